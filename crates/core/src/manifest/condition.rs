//! One side of a comparison: a solver, with its prompt and sampling.

use serde::{Deserialize, Serialize};

use super::ModelSpec;
use crate::bank::Select;

/// The solvers that general code must tell from the rest.
pub const RECORDED: &str = "recorded";
pub const LIKELIHOOD: &str = "likelihood";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// The name under which results are reported.
    pub label: String,
    /// The solver that runs.
    pub id: String,
    /// The most calls that one sample may make. The meter enforces it.
    pub max_calls: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub templates: PromptTemplates,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sampling: Sampling,
    /// The only model on which it runs, if it names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The only budget at which it runs, if it names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<String>,
    /// The size of each row's bank, if it draws one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub select: Select,
}

impl Condition {
    /// Whether the study supplies its replies.
    pub fn is_recorded(&self) -> bool {
        self.id == RECORDED
    }

    /// The name of the blob that holds them.
    pub fn replies_blob(&self) -> String {
        format!("replies/{}", self.label)
    }
}

/// Jinja templates over a task's fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptTemplates {
    /// `None` sends the task's input.
    pub prompt: Option<String>,
    pub system: Option<String>,
    /// The number of worked examples before the task.
    pub fewshot: u32,
}

impl PromptTemplates {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.system.iter().chain(&self.prompt).map(String::as_str)
    }
}

/// What a condition sets in place of its model's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub reasoning_effort: Option<String>,
    /// Texts at which a reply ends.
    pub stop: Vec<String>,
    /// Whether its answer is the likeliest of the task's choices, and is not generated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranks_choices: bool,
}

impl Sampling {
    pub fn applied_to(&self, model: &ModelSpec) -> ModelSpec {
        let mut spec = model.clone();
        spec.temperature = self.temperature.or(spec.temperature);
        spec.max_output_tokens = self.max_output_tokens.unwrap_or(spec.max_output_tokens);
        spec.settings.base |= self.ranks_choices;
        spec.settings.top_p = self.top_p.or(spec.settings.top_p);
        spec.settings.reasoning_effort = self.reasoning_effort.clone().or(spec.settings.reasoning_effort);
        spec
    }
}
