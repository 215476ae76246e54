//! An ordinary task, with its key. `docs/tasks.md` describes the fields.

use rtin_core::model::Message;
use rtin_core::text::{excerpt, suggest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::reading::literal::Literal;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub input: String,
    /// The messages of a conversation that come before `input`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// Options, which are lettered from A.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// The accepted answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target: Vec<String>,
    /// The kind of its scorer.
    pub r#match: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stratum: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// The file's other columns, for templates and scorers.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

/// One for each letter.
pub const MOST_CHOICES: usize = 26;

/// The texts of a list that a table's cell holds, as JSON or Python writes it.
pub fn list_in_text(text: &str) -> Option<Vec<String>> {
    let as_python = || {
        let Literal::List(items) = Literal::parse(text)? else { return None };
        items.into_iter().map(|item| if let Literal::Text(text) = item { Some(text) } else { None }).collect()
    };
    text.starts_with('[')
        .then(|| serde_json::from_str(text).ok().or_else(as_python))?
        .filter(|items: &Vec<_>| !items.is_empty())
}

#[derive(Debug, thiserror::Error)]
#[error("`{field}`: {problem}")]
pub struct TaskError {
    pub field: String,
    pub problem: String,
}

impl TaskError {
    pub fn at(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

/// Reads a task of any suite from its fields. The error names the field at fault.
pub fn from_fields<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, TaskError> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let message = error.inner().to_string();
        let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let problem = match names.split_first() {
            Some((name, known)) if message.starts_with("unknown") => {
                format!("`{name}` is unknown; {}", suggest(name, known))
            }
            _ => excerpt(&message, 200),
        };
        TaskError::at(error.path().to_string(), problem)
    })
}
