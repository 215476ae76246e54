//! The part of a task that a model may see. Conditions and the vote get this and never the task, so no hidden key can
//! reach a prompt or a choice among samples.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::task::{Match, Source, Task};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    pub input: String,
    #[serde(default)]
    pub sources: Vec<Source>,
    #[serde(default)]
    pub r#match: Match,
    /// The artifact's schema as a prompt shows it. Only structured tasks have one.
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

impl Brief {
    pub fn of(task: &Task) -> Self {
        let shown = task.requirements.iter().map(|own| ShownRequirement { id: own.id.clone(), text: own.text.clone() });
        Self {
            input: task.input.clone(),
            sources: task.sources.clone(),
            r#match: task.r#match,
            schema_text: task.schema.as_ref().map(rtin_core::text::spaced_json),
            schema: task.schema.clone(),
            prohibited: task.prohibited.clone(),
            requirements: shown.collect(),
        }
    }

    pub fn is_structured(&self) -> bool {
        self.schema_text.is_some()
    }

    /// The text that evidence may quote under this id. `task` is the input, unless a source has that id.
    pub fn source_text(&self, id: &str) -> Option<&str> {
        let source = self.sources.iter().find(|source| source.id == id).map(|source| source.text.as_str());
        source.or((id == "task").then_some(&self.input))
    }
}
