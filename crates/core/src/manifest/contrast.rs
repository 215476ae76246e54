//! What varies between a condition and its baseline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Factor {
    Solver,
    Prompt,
    Model,
    Sampling,
    Budget,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Contrast {
    pub varies: Vec<Factor>,
    /// Each difference in words, such as `temperature (0.7 against 0.0)`.
    pub differences: Vec<String>,
}

impl Contrast {
    /// Each row stands for its model, condition and budget.
    pub fn between(row: Row<'_>, baseline: Row<'_>) -> Self {
        let mut contrast = Self::default();
        let mut compare = |factor: Factor, name: &str, shows_values: bool, value_of: fn(Row<'_>) -> Value| {
            let (value, baseline_value) = (value_of(row), value_of(baseline));
            if value == baseline_value {
                return;
            }
            if !contrast.varies.contains(&factor) {
                contrast.varies.push(factor);
            }
            contrast.differences.push(match shows_values {
                true => format!("{name} ({} against {})", shown(&value), shown(&baseline_value)),
                false => name.to_owned(),
            });
        };
        compare(Factor::Solver, "the solver", true, solver_of);
        compare(Factor::Prompt, "the prompt", false, |row| json!(row.condition.templates.prompt));
        compare(Factor::Prompt, "the system prompt", false, |row| json!(row.condition.templates.system));
        compare(Factor::Prompt, "worked examples", true, |row| json!(row.condition.templates.fewshot));
        compare(Factor::Prompt, "the chat template", false, |row| json!(row.model.settings.base));
        compare(Factor::Model, "the model", true, model_of);
        compare(Factor::Model, "the models in its roles", false, |row| json!(row.lineup.roles));
        compare(Factor::Sampling, "temperature", true, |row| json!(row.model.temperature));
        compare(Factor::Sampling, "top_p", true, |row| json!(row.model.settings.top_p));
        compare(Factor::Sampling, "top_k", true, |row| json!(row.model.settings.top_k));
        compare(Factor::Sampling, "reasoning_effort", true, |row| json!(row.model.settings.reasoning_effort));
        compare(Factor::Sampling, "chat_template_args", true, |row| json!(row.model.settings.chat_template_args));
        compare(Factor::Sampling, "stop", true, |row| json!(row.condition.sampling.stop));
        compare(Factor::Sampling, "samples", true, |row| json!(row.condition.samples.unwrap_or(1)));
        compare(Factor::Sampling, "select", true, |row| json!(row.condition.select));
        compare(Factor::Budget, "max_output_tokens", true, |row| json!(row.model.max_output_tokens));
        compare(Factor::Budget, "context_tokens", true, |row| json!(row.model.context_tokens));
        compare(Factor::Budget, "the budget", true, |row| json!(row.budget.map(|budget| &budget.name)));
        contrast
    }

    /// Such as "the prompt, and temperature (0.7 against 0.0)".
    pub fn in_words(&self) -> String {
        match self.differences.split_last() {
            None => "nothing but their seeds".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{}, and {last}", others.join(", ")),
        }
    }
}

/// Every program has one solver id, so a program goes by its label. So do supplied replies.
fn solver_of(row: Row<'_>) -> Value {
    let condition = row.condition;
    json!(if condition.id.starts_with(crate::program::ID) || condition.is_recorded() {
        &condition.label
    } else {
        &condition.id
    })
}

fn model_of(row: Row<'_>) -> Value {
    match row.model.weights_name() {
        (id, crate::pin::DEFAULT_REVISION) => json!(id),
        (id, revision) => json!(format!("{id}@{revision}")),
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
