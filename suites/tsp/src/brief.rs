//! The part of a task that a model may see. Conditions and the vote get this and never the task, so no hidden key can
//! reach a prompt or a choice among samples.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::documents_in;
use super::quotes;
use super::task::{Family, Match, Source, Task};

/// What a result looks like. Artifact and closure tasks share one, so that it does not tell them apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    #[default]
    Plain,
    Artifact,
    Claims,
    Plan,
    Patch,
}

impl Form {
    pub fn of(family: Family) -> Self {
        match family {
            Family::Plain => Self::Plain,
            Family::Artifact | Family::Closure => Self::Artifact,
            Family::Synthesis => Self::Claims,
            Family::Planning => Self::Plan,
            Family::Repository => Self::Patch,
        }
    }

    /// The artifact's schema, where the form fixes it.
    pub fn schema(self) -> Option<Value> {
        let text = || json!({"type": "string"});
        let list = |items| json!({"type": "array", "items": items});
        let edit = || {
            json!({
                "type": "object",
                "properties": {"path": text(), "old": text(), "new": {"type": ["string", "null"]}},
                "required": ["path", "old", "new"],
                "additionalProperties": false,
            })
        };
        let (key, value) = match self {
            Self::Plan => ("stages", list(list(text()))),
            Self::Patch => ("edits", list(edit())),
            _ => return None,
        };
        Some(json!({"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": false}))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    #[serde(skip_deserializing)]
    pub form: Form,
    pub input: String,
    /// The long documents within `input`, in order.
    #[serde(skip)]
    pub documents: Vec<Range<usize>>,
    #[serde(default)]
    pub sources: Vec<Source>,
    #[serde(default)]
    pub r#match: Match,
    /// The task's own schema, as a prompt shows it.
    #[serde(default, rename = "schema")]
    pub schema_text: Option<String>,
    #[serde(skip)]
    pub schema: Option<Value>,
    #[serde(default)]
    pub prohibited: Vec<String>,
    #[serde(default)]
    pub requirements: Vec<ShownRequirement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShownRequirement {
    pub id: String,
    pub text: String,
}

/// The question, after any earlier turns of its conversation.
fn after_history(task: &Task, question: &str) -> String {
    let mut text = String::new();
    for turn in &task.history {
        text += &format!("{:?}: {}\n", turn.role, turn.content);
    }
    text + question
}

impl Brief {
    pub fn of(task: &Task) -> Self {
        match task.choices.is_empty() {
            true => Self::asking(task, &task.input),
            false => Self::asking(task, &format!("{}\n{}", task.input, rtin_eval::question::lettered(&task.choices))),
        }
    }

    /// `question` is the task's input and choices, as a prompt words them.
    pub fn asking(task: &Task, question: &str) -> Self {
        let input = after_history(task, question);
        let shown = task
            .requirements
            .iter()
            .map(|requirement| ShownRequirement { id: requirement.id.clone(), text: requirement.text.clone() });
        let files = task.repository.iter().flat_map(|repository| repository.shown());
        let form = Form::of(task.family);
        Self {
            form,
            documents: documents_in(task, &input),
            input,
            sources: task.sources.iter().cloned().chain(files).collect(),
            r#match: task.r#match.clone(),
            schema_text: task.schema.as_ref().map(rtin_core::text::spaced_json),
            schema: task.schema.clone().or_else(|| form.schema()),
            prohibited: task.prohibited.clone(),
            requirements: shown.collect(),
        }
    }

    /// The same task, with these in place of its sources.
    pub fn with_sources(&self, sources: Vec<Source>) -> Self {
        Self {
            sources,
            input: self.input.clone(),
            documents: self.documents.clone(),
            schema_text: self.schema_text.clone(),
            schema: self.schema.clone(),
            prohibited: self.prohibited.clone(),
            requirements: self.requirements.clone(),
            r#match: self.r#match.clone(),
            form: self.form,
        }
    }

    /// With each source's size in place of its text.
    pub fn outline(&self) -> Self {
        let size = |source: &Source| format!("[{} bytes, read in parts by child cells]", source.text.len());
        self.with_sources(
            self.sources.iter().map(|source| Source { id: source.id.clone(), text: size(source) }).collect(),
        )
    }

    pub fn is_structured(&self) -> bool {
        self.form != Form::Plain
    }

    /// Whether the result has claims with evidence.
    pub fn cites(&self) -> bool {
        self.form == Form::Claims || (self.is_structured() && !self.sources.is_empty())
    }

    pub fn source_text(&self, id: &str) -> Option<&str> {
        quotes::source_text(&self.sources, &self.input, id)
    }
}
