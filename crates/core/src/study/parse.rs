//! Turns TOML into typed tables, and a parser's complaints into a key and a likely fix.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::text::{excerpt, suggest};

/// Keys that people write below a table by mistake, where TOML makes them that table's.
const TOP_LEVEL_KEYS: [&str; 9] =
    ["cost", "name", "suite", "seed", "conditions", "baselines", "repeats", "prompts", "disclosures"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StudyError {
    #[error("{problem}")]
    Syntax { line: usize, problem: String },
    /// `key` is a path such as `budget[0].total_tokens`.
    #[error("`{key}`: {problem}")]
    Key { key: String, problem: String },
}

impl StudyError {
    pub fn at(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Key { key: key.into(), problem: problem.into() }
    }

    /// The line of `text` that holds the key or, for a missing key, the table that lacks it.
    pub fn line_in(&self, text: &str) -> Option<usize> {
        let key = match self {
            Self::Syntax { line, .. } => return Some(*line),
            Self::Key { key, .. } => key,
        };
        let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for step in key.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let inner = match step.parse::<usize>() {
                Ok(position) if value.is_array() => value.get(position),
                _ => value.get(step),
            };
            let Some(inner) = inner else { break };
            (value, offset) = (inner.get_ref(), Some(inner.span().start));
        }
        offset.map(|offset| line_at(text, offset))
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

pub fn parse_toml(text: &str) -> Result<toml::Table, StudyError> {
    text.parse().map_err(|error: toml::de::Error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let source = text.lines().nth(line - 1).unwrap_or("").trim();
        let fix = if source.contains(['“', '”', '‘', '’']) { "; use straight quotes (\")" } else { "" };
        StudyError::Syntax { line, problem: format!("`{}` is not TOML: {}{fix}", excerpt(source, 80), error.message()) }
    })
}

/// Reads `table`, which stands at the key `within` (empty for the top level).
pub fn from_table<T: DeserializeOwned>(table: &toml::Table, within: &str) -> Result<T, StudyError> {
    serde_path_to_error::deserialize(toml::Value::Table(table.clone())).map_err(|error| {
        let path = error.path().to_string();
        let steps: Vec<&str> = [within, &path].into_iter().filter(|step| !matches!(*step, "" | ".")).collect();
        explain(&steps.join("."), error.inner().message())
    })
}

/// Serde words its errors in fixed forms, with names between backticks.
fn explain(key: &str, message: &str) -> StudyError {
    let mut names = message.split('`').skip(1).step_by(2);
    let subject = names.next().unwrap_or("");
    let expected: Vec<&str> = names.collect();
    if message.starts_with("missing field") {
        let key = if key.is_empty() { subject.to_owned() } else { format!("{key}.{subject}") };
        return StudyError::at(key, "this key is required; add it (a top-level key goes above the first [table])");
    }
    if message.starts_with("unknown field") {
        let misplaced = key.contains('.') && TOP_LEVEL_KEYS.contains(&subject);
        let fix = match subject {
            _ if misplaced => "it is a top-level key, so move it above the first [table]".to_owned(),
            "url" | "slots" | "kind" | "api_key_env" | "path" | "gpus" | "rope_scaling" | "tool_parser"
            | "reasoning_parser" | "dtype" | "kv_dtype" | "args"
                if expected.contains(&"runtime") =>
            {
                "move it under [model.runtime]".to_owned()
            }
            "cache" | "top_p" | "top_k" | "reasoning_effort" | "chat_template_args" if expected.contains(&"slots") => {
                "move it up, under [model]".to_owned()
            }
            _ => suggest(subject, &expected),
        };
        return StudyError::at(key, format!("unknown key; {fix}"));
    }
    if message.starts_with("unknown variant") {
        return StudyError::at(key, format!("unknown value \"{subject}\"; {}", suggest(subject, &expected)));
    }
    let Some((found, wanted)) = message.split_once(": ").and_then(|(_, rest)| rest.rsplit_once(", expected ")) else {
        return StudyError::at(key, message);
    };
    let wanted = match wanted {
        "u32" => "a whole number from 0 to 4294967295, without quotes".to_owned(),
        "u64" => "a whole number, 0 or more, without quotes".to_owned(),
        "f64" => "a number, without quotes".to_owned(),
        "a string" | "string only" => "text in quotes".to_owned(),
        "a boolean" => "true or false, without quotes".to_owned(),
        "a sequence" if found == "map" => format!("a list of tables: write [[{key}]], with double brackets"),
        "a sequence" => "a list in brackets, such as [\"a\", \"b\"]".to_owned(),
        other => other.to_owned(),
    };
    let found = match found {
        "map" => "a table",
        "sequence" => "a list",
        "unit variant" => "another type",
        other => other,
    };
    StudyError::at(key, format!("found {}; expected {wanted}", excerpt(found, 60)))
}
