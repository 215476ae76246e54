//! The study keys that only TSP has.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub const PATHS: &[&str] = &["ablations", "reference", "tasks.families", "tasks.tiers"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    /// Solvers whose roles have other models, by name.
    pub ablations: BTreeMap<String, AblationTable>,
    pub reference: Option<ReferenceTable>,
    pub tasks: TaskFilters,
}

/// With either, only the tasks that it lists are run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskFilters {
    pub families: Vec<String>,
    pub tiers: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `condition` and `roles`")]
pub struct AblationTable {
    pub condition: String,
    /// Models' names, by role.
    pub roles: BTreeMap<String, String>,
}

/// What C6 runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [reference] table with `model` and `condition`")]
pub struct ReferenceTable {
    pub model: String,
    pub condition: String,
}
