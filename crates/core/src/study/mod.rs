//! The study file, as people write it. `docs/study.md` describes every key.

mod budget;
mod columns;
mod condition;
mod model;
mod model_rules;
mod parse;
mod recorded;
mod rules;
mod runtime;
mod services;
mod size;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::budget::{BudgetTable, Rungs};
pub use self::columns::{Column, ColumnOrMany, Columns};
pub use self::condition::{ConditionTable, DEFAULT_SOLVER, OneOrMany};
pub use self::model::{MemoryTable, ModelTable, PinTable};
pub use self::parse::{StudyError, from_table, parse_toml};
pub use self::recorded::with_recorded_model;
pub use self::rules::check_ranges;
pub use self::runtime::{Dtype, GpuChoice, GpuName, RopeScaling, RopeType, RuntimeKind, RuntimeTable, TokenLimitKey};
pub use self::services::{Api, SchemaForm, Service};
pub use self::size::Size;
use crate::Digest;
use crate::budget::CostUnit;
use crate::manifest::{CostView, Direction};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Study {
    #[schemars(pattern(r"\S"))]
    pub name: String,
    /// With none, the tasks are ordinary questions.
    pub suite: Option<String>,
    #[serde(default)]
    pub seed: u64,
    /// The first is the baseline.
    #[serde(default = "condition::one_plain_condition", deserialize_with = "condition::list_or_tables")]
    #[schemars(with = "condition::ListOrTables")]
    pub conditions: Vec<ConditionTable>,
    /// The conditions that others are compared with. With none, the first is.
    #[serde(default)]
    pub baselines: Vec<String>,
    /// Solvers that are the study's own programs, by name.
    #[serde(default)]
    pub programs: BTreeMap<String, ProgramTable>,
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub repeats: u32,
    /// A folder of files that replace the suite's prompts.
    pub prompts: Option<String>,
    #[serde(default)]
    pub disclosures: Vec<String>,
    pub tasks: TasksTable,
    pub model: Option<ModelTable>,
    #[serde(default)]
    pub models: BTreeMap<String, ModelTable>,
    #[serde(default)]
    pub budget: Vec<BudgetTable>,
    #[serde(default)]
    pub hypothesis: Vec<HypothesisTable>,
    /// What "compute" is measured in.
    #[serde(default)]
    pub cost: CostUnit,
    /// Ends the run once every hypothesis is decided.
    pub stopping: Option<StoppingTable>,
    /// `kind`, and that scorer's own settings.
    #[serde(default)]
    pub scorer: serde_json::Map<String, serde_json::Value>,
    /// The suite's own settings, which the suite reads.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub protocol: toml::Table,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [programs.NAME] table with `command` and `files`")]
pub struct ProgramTable {
    pub command: Vec<String>,
    /// Files and folders, relative to the study file.
    pub files: Vec<String>,
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// Names of the worker's variables.
    #[serde(default)]
    pub secrets: Vec<String>,
    pub max_calls: Option<u32>,
    #[serde(default)]
    #[schemars(with = "Option<crate::sandbox::Limits>")]
    pub limits: toml::Table,
}

impl ProgramTable {
    pub fn max_calls(&self) -> u32 {
        self.max_calls.unwrap_or(64)
    }
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [tasks] table with `source`")]
pub struct TasksTable {
    /// A file, `benchmark:NAME`, `builtin:NAME` or `hf://datasets/OWNER/NAME@REVISION/GLOB`.
    pub source: String,
    /// A benchmark's published file or folder, in place of its download.
    pub file: Option<String>,
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
    /// A file of worked examples, for `fewshot`.
    pub examples: Option<String>,
    #[serde(default)]
    pub columns: Columns,
    /// For tasks of one's own.
    pub split: Option<Split>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    Dev,
    Heldout,
}

impl Split {
    /// `None` for any other name, such as `test`.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
            "dev" => Some(Self::Dev),
            "heldout" => Some(Self::Heldout),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Dev { "dev" } else { "heldout" }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [stopping] table")]
pub struct StoppingTable {
    /// A difference that is not worth having, such as 0.02 for two points.
    pub smallest_effect: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[hypothesis]] table")]
pub struct HypothesisTable {
    pub condition: String,
    pub baseline: Option<String>,
    pub metric: Option<String>,
    pub budget: Option<String>,
    /// The baseline's budget, if it is another.
    pub baseline_budget: Option<String>,
    pub model: Option<String>,
    pub direction: Option<Direction>,
    #[serde(default)]
    pub margin: f64,
    pub view: Option<CostView>,
}

/// One of a file's models, with the name it is reported under and the key it stands at.
#[derive(Clone, Debug)]
pub struct NamedModel {
    pub name: String,
    pub key: String,
    pub table: ModelTable,
}

/// `[model]` goes by its id and comes first; `[models.NAME]` goes by NAME.
fn named_models(model: Option<&ModelTable>, models: &BTreeMap<String, ModelTable>) -> Vec<NamedModel> {
    let main = model.map(|table| (table.id.clone(), "model".to_owned(), table));
    let others = models.iter().map(|(name, table)| (name.clone(), format!("models.{name}"), table));
    main.into_iter()
        .chain(others)
        .map(|(name, key, table)| NamedModel { name, key, table: Service::complete(table.clone()) })
        .collect()
}

impl Study {
    /// Checks all that can be checked without knowing the suite.
    pub fn from_table(table: &toml::Table) -> Result<Self, StudyError> {
        let mut study: Self = from_table(table, "")?;
        rules::check_ladders(&study)?;
        budget::expand_ladders(&mut study);
        rules::check_study(&study)?;
        Ok(study)
    }

    pub fn condition(&self, name: &str) -> Option<&ConditionTable> {
        self.conditions.iter().find(|table| table.name == name)
    }

    pub fn named_models(&self) -> Vec<NamedModel> {
        named_models(self.model.as_ref(), &self.models)
    }
}

/// The models of a worker's configuration. That file may be a whole study, whose other keys are passed over.
pub fn worker_models(table: &toml::Table) -> Result<Vec<NamedModel>, StudyError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct WorkerFile {
        model: Option<ModelTable>,
        #[serde(default)]
        models: BTreeMap<String, ModelTable>,
    }
    let mut models_only = with_recorded_model(table.clone());
    if table.contains_key("name") || table.contains_key("tasks") {
        models_only.retain(|key, _| ["model", "models"].contains(&key));
    }
    let file: WorkerFile = from_table(&models_only, "")?;
    let models = named_models(file.model.as_ref(), &file.models);
    model_rules::check_models(&models)?;
    Ok(models)
}

/// The variables that the programs of a study file name as their `secrets`.
pub fn secret_names(table: &toml::Table) -> Vec<String> {
    let mut names = Vec::new();
    for program in table.get("programs").and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::values) {
        let secrets = program.get("secrets").and_then(toml::Value::as_array).into_iter().flatten();
        names.extend(secrets.filter_map(toml::Value::as_str).map(str::to_owned));
    }
    names
}

/// Identifies a study's settings, whatever their order and comments. Where files lie and where models are served is
/// left out: a run may resume with another URL, more slots or a higher spending cap.
/// `suite_locations` are the starts of the suite's own paths to files, such as `/evidence/`.
pub fn settings_digest(table: &toml::Table, suite_locations: &[&str]) -> Digest {
    const LOCATIONS: [&str; 7] = [
        "/tasks/source",
        "/tasks/file",
        "/scorer/labels",
        "/scorer/files/",
        "/tasks/examples",
        "/tasks/columns/",
        "/prompts",
    ];
    let mut lines = Vec::new();
    for (key, value) in table {
        list_settings(&format!("/{key}"), value, &mut lines);
    }
    lines.retain(|line| !LOCATIONS.iter().chain(suite_locations).any(|location| line.starts_with(location)));
    lines.retain(|line| {
        !(line.starts_with("/conditions/") && line.split('=').next().is_some_and(|key| key.ends_with("/replies")))
    });
    // The first table of conditions is the baseline, so their order counts.
    if let Some(toml::Value::Table(conditions)) = table.get("conditions") {
        lines.push(format!("/conditions={:?}", conditions.keys().collect::<Vec<_>>()));
    }
    lines.sort_unstable();
    Digest::of_parts(lines)
}

/// Adds a line such as `/budget/0/name=small` for each value below `path`.
fn list_settings(path: &str, value: &toml::Value, lines: &mut Vec<String>) {
    match value {
        toml::Value::Table(table) => {
            let holds_runtime = path == "/model" || path.starts_with("/models/");
            for (key, value) in table.iter().filter(|(key, _)| !(holds_runtime && *key == "runtime")) {
                list_settings(&format!("{path}/{key}"), value, lines);
            }
        }
        toml::Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                list_settings(&format!("{path}/{position}"), item, lines);
            }
        }
        toml::Value::String(text) => lines.push(format!("{path}={text}")),
        toml::Value::Float(number) => lines.push(format!("{path}={number}")),
        other => lines.push(format!("{path}={other}")),
    }
}
