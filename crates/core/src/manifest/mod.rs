//! A frozen study. The digest of its stored bytes is the run's configuration digest.
//!
//! It holds all that a coordinator and the analysis need, and nothing of where a model is served.

mod condition;
mod contrast;
mod format_1;
mod hypothesis;
mod layout;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::condition::{Condition, LIKELIHOOD, PromptTemplates, RECORDED, Sampling};
pub use self::contrast::{Contrast, Factor};
pub use self::hypothesis::{CostView, Direction, Hypothesis};
pub use self::layout::{Layout, LayoutError, Row};
use crate::Digest;
use crate::budget::{Budget, CostUnit, MemoryModel};
use crate::metric::{MetricSpec, Metrics};
use crate::model::CallSettings;
use crate::pin::{self, Pin};
use crate::sketch::Sketch;

pub const MANIFEST_FORMAT: u32 = 2;
/// The suite id of a study that names no suite.
pub const ORDINARY: &str = "eval";
/// What format 1 wrote as a model's context where the study stated none.
const FORMAT_1_CONTEXT_TOKENS: u32 = 8192;

/// What a study has chosen, among the things that could be tuned on its tasks. Each is under its name in words.
pub type Choices = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub name: String,
    /// Identifies the study's own settings and prompt files, apart from what the planner added.
    pub study_digest: Digest,
    pub suite: SuiteId,
    /// The suite's settings, with every default written out.
    pub protocol: serde_json::Value,
    #[serde(with = "decimal_string")]
    pub seed: u64,
    pub models: Vec<ModelSpec>,
    /// The first is the baseline.
    pub conditions: Vec<Condition>,
    pub lineups: Vec<Lineup>,
    /// Empty when rows run without one.
    pub budgets: Vec<Budget>,
    /// Empty in a suite without catalogs.
    pub catalog_sizes: Vec<u32>,
    pub repeats: u32,
    /// How many infrastructure faults end a row as `error`.
    pub max_attempts: u32,
    /// Frozen material other than tasks, by name: prompts, catalogs, candidate sets.
    pub blobs: BTreeMap<String, Digest>,
    pub metrics: Vec<MetricSpec>,
    /// The first is primary.
    pub hypotheses: Vec<Hypothesis>,
    pub statistics: Statistics,
    pub disclosures: Vec<String>,
    pub corpus: Corpus,
    /// What the suite's own analysis needs, by a name of the suite's choosing.
    pub suite_data: serde_json::Map<String, serde_json::Value>,
    /// The labels that others are compared with, if not the first condition alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<String>,
    /// The task labels by which pass rates are broken down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<String>,
    /// Empty in format 1.
    pub choices: Choices,
    /// The digest of the suite's tunable thresholds, by which the history knows them in a run that has no `choices`.
    pub thresholds: Option<Digest>,
    /// The study's `[scorer]` table.
    pub scorer: serde_json::Map<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    #[serde(default)]
    pub cost: CostUnit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopping: Option<Stopping>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
}

/// When a run may end early. Its tasks stand in a seeded order, of which each look takes a prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    pub smallest_effect: Option<f64>,
    /// The number of tasks at each look before the end, rising.
    pub looks: Vec<u32>,
}

/// The earlier run whose replies this one takes, wherever it would send the same request to the same pin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reused {
    pub run_id: String,
    pub receipt: Digest,
    /// For each hypothesis, which try this is at least, given that run.
    pub tries: Vec<u32>,
}

/// People's verdicts on some rows' replies, by the row's number. They correct a judge's bias.
pub type Labels = BTreeMap<u32, bool>;

/// The name of the model that a `[scorer]` table makes its judge.
pub fn judge_of(scorer: &serde_json::Map<String, serde_json::Value>) -> Option<&str> {
    scorer.get("model")?.as_str()
}

/// What each part of a suite knows of it.
pub trait SuiteName: Sync {
    /// As a study's `suite` has it.
    fn id(&self) -> &'static str;

    /// A whole number, raised with any change to what a condition sends or how a reply is scored.
    fn version(&self) -> &'static str;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuiteId {
    pub id: String,
    /// Rises whenever a condition or scorer changes.
    pub version: String,
}

impl SuiteId {
    /// Whether a build with this version of the suite can run the rows. A later one can, so that a stopped run resumes.
    pub fn runs_on(&self, version: &str) -> bool {
        version == self.version || version.parse::<u32>().ok() > self.version.parse().ok().or(Some(u32::MAX))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelSpec {
    /// The name under which results are reported.
    pub name: String,
    pub id: String,
    pub revision: Option<String>,
    /// What `revision` resolved to, for a model on the Hub.
    pub commit: Option<String>,
    /// `None` leaves it to the model or its server.
    pub context_tokens: Option<u32>,
    pub max_output_tokens: u32,
    /// Null in a receipt where the server was not sent it.
    pub temperature: Option<f64>,
    /// Figures that the study states. They take the place of the pin's.
    pub memory: Option<MemoryModel>,
    #[serde(flatten)]
    pub settings: CallSettings,
    /// Values that a worker's pin must have, by the field's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub required_pin: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// The most native tools that one request may list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_tools: Option<u32>,
}

/// What a study asks of a server, which the server may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Schemas,
    Tools,
    MemoryFigures,
    /// A condition sets its own temperature or `top_p`.
    Sampling,
    Likelihood,
}

impl ModelSpec {
    /// A model with the default limits and greedy decoding.
    pub fn named(id: &str) -> Self {
        Self {
            name: id.to_owned(),
            id: id.to_owned(),
            revision: None,
            commit: None,
            context_tokens: None,
            max_output_tokens: 1024,
            temperature: Some(0.0),
            most_tools: None,
            memory: None,
            settings: CallSettings::default(),
            required_pin: BTreeMap::new(),
            needs: Vec::new(),
        }
    }

    /// The same for two tables of one model, whatever their sampling and limits.
    pub fn weights_name(&self) -> (&str, &str) {
        (&self.id, self.commit.as_deref().or(self.revision.as_deref()).unwrap_or(pin::DEFAULT_REVISION))
    }
}

/// A set of models, and the conditions that run on it. A shard is one task on one lineup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineup {
    /// The model under which rows are reported. It takes every role not named in `roles`.
    pub model: String,
    pub roles: BTreeMap<String, String>,
    pub conditions: Vec<String>,
    /// A stronger model shown for scale, whose comparisons stand outside both matched views.
    pub reference: bool,
}

impl Lineup {
    pub fn model_for(&self, role: &str) -> &str {
        self.roles.get(role).unwrap_or(&self.model)
    }

    /// The names of the models that its conditions call, each once.
    pub fn models(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.roles.values().chain([&self.model]).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Corpus {
    /// `builtin:NAME`, or the task file's name without its folder.
    pub source: String,
    /// `heldout` if any task is, and `dev` if all are.
    pub split: Option<String>,
    /// Whether any task is for tuning.
    pub has_dev_tasks: bool,
    /// Of every task from which `tasks.limit` chose.
    pub sketch: Sketch,
    /// Likewise, without the sentences that most tasks share, such as an instruction that was added to each.
    pub bare_sketch: Sketch,
    /// The share of tasks that one fixed reply would pass, such as always "A". `None` where no reply would pass any.
    pub fixed_reply_pass_rate: Option<f64>,
    /// Of the tasks' content, however the file spelled it.
    pub digest: Digest,
    pub groups: Vec<TaskGroup>,
    /// The tasks as JSON Lines, in the order of `tasks`.
    pub pages: Vec<Page>,
    pub tasks: Vec<TaskEntry>,
}

impl Corpus {
    /// The number of independent tasks.
    pub fn clusters(&self) -> usize {
        let named: BTreeSet<_> = self.tasks.iter().filter_map(|task| task.cluster.as_ref()).collect();
        named.len() + self.tasks.iter().filter(|task| task.cluster.is_none()).count()
    }

    pub fn is_held_out(&self) -> bool {
        self.split.as_deref() == Some("heldout")
    }

    pub fn is_for_tuning(&self) -> bool {
        self.has_dev_tasks || self.split.as_deref() == Some("dev")
    }

    pub fn page_of(&self, task: u32) -> Option<&Page> {
        self.pages[..self.pages.partition_point(|page| page.first_task <= task)].last()
    }
}

/// What a number of tasks have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskGroup {
    /// Resampling happens within a stratum.
    pub stratum: String,
    /// Other ways to break results down, such as `family` or `language`.
    pub labels: BTreeMap<String, String>,
    /// The scores of a row that gave no answer. They keep such a row in every denominator.
    pub unanswered: Metrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub digest: Digest,
    pub first_task: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEntry {
    pub id: String,
    /// A position in `Corpus::groups`.
    pub group: u32,
    /// Tasks of one cluster are resampled together. Without one, a task stands alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// Tasks with one number begin their prompts alike, so a worker that has run one is warm for the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub iterations: u32,
    #[serde(with = "decimal_string")]
    pub seed: u64,
    /// Whether deviations are widened by √(n/(n−1)) within each stratum. If not, the interval is the plain
    /// percentile one that the held-out protocol preregisters.
    pub widened: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("the manifest has format {0}, and this rtinctl reads up to {MANIFEST_FORMAT}; upgrade rtinctl")]
    Format(u32),
    #[error("the manifest is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

impl Manifest {
    /// Reads stored bytes and checks that every reference inside them resolves.
    pub fn open(bytes: &[u8]) -> Result<Layout, ManifestError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match serde_json::from_slice::<Versioned>(bytes)?.format {
            1 => Ok(Layout::new(format_1::read(bytes)?)?),
            MANIFEST_FORMAT => Ok(Layout::new(serde_json::from_slice(bytes)?)?),
            other => Err(ManifestError::Format(other)),
        }
    }

    pub fn model(&self, name: &str) -> Option<&ModelSpec> {
        self.models.iter().find(|model| model.name == name)
    }

    pub fn looks(&self) -> &[u32] {
        self.stopping.as_ref().map_or(&[], |stopping| &stopping.looks)
    }

    /// Whether the costs of two lineups can be compared.
    pub fn has_common_cost(&self, lineup: &Lineup, other: &Lineup) -> bool {
        self.cost.spans_models() || self.is_one_model(lineup, other)
    }

    pub fn judge(&self) -> Option<&ModelSpec> {
        self.model(judge_of(&self.scorer)?)
    }

    /// The names of the models that a worker must serve to run the lineup, with the judge's.
    pub fn models_of<'a>(&'a self, lineup: &'a Lineup) -> Vec<&'a str> {
        let mut names = lineup.models();
        names.extend(judge_of(&self.scorer).filter(|judge| !names.contains(judge)));
        names
    }

    pub fn condition(&self, label: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.label == label)
    }

    pub fn metric(&self, name: &str) -> Option<&MetricSpec> {
        self.metrics.iter().find(|spec| spec.name == name)
    }

    /// The budgets at which a condition runs: the one that it names, or else all that no condition names.
    pub fn budgets_of(&self, condition: &Condition) -> Vec<Option<&Budget>> {
        let is_named = |name: &String| self.conditions.iter().any(|other| other.budget.as_ref() == Some(name));
        let mut budgets = Vec::new();
        for budget in &self.budgets {
            if condition.budget.as_ref().map_or(!is_named(&budget.name), |name| *name == budget.name) {
                budgets.push(Some(budget));
            }
        }
        if budgets.is_empty() { vec![None] } else { budgets }
    }

    /// The entry of `suite_data` under this name, if it is there and has this form.
    pub fn suite_data<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.suite_data.get(name)?).ok()
    }

    /// The lineup's models, with one for each set of weights.
    pub fn resident_models(&self, lineup: &Lineup) -> Vec<&ModelSpec> {
        let mut models: Vec<_> = lineup.models().into_iter().filter_map(|name| self.model(name)).collect();
        models.sort_by_key(|spec| (spec.weights_name(), spec.memory.is_none()));
        models.dedup_by_key(|spec| spec.weights_name());
        models
    }

    /// Whether every call of both lineups goes to one set of weights, so that their tokens can be compared.
    pub fn is_one_model(&self, lineup: &Lineup, other: &Lineup) -> bool {
        let models = [self.resident_models(lineup), self.resident_models(other)].concat();
        models.windows(2).all(|pair| pair[0].weights_name() == pair[1].weights_name())
    }

    /// The model's context, if rtinctl chose it and the model may hold more.
    pub fn default_context(&self, spec: &ModelSpec, pin: &Pin) -> Option<u32> {
        match spec.context_tokens {
            Some(FORMAT_1_CONTEXT_TOKENS) if self.format == 1 => spec.context_tokens,
            None if pin.settings.contains_key(pin::lacks::CONTEXT) => pin.max_context_tokens,
            _ => None,
        }
    }

    /// Whether one of the study's disclosures names this invalid-run check, as in "Check 6: the prompt was tuned."
    /// One that names an ablation, or a model that takes a role, names check 2.
    pub fn discloses(&self, check: u32) -> bool {
        let mut names = vec![format!("check {check}")];
        for lineup in self.lineups.iter().filter(|lineup| check == 2 && !lineup.roles.is_empty()) {
            names.extend(lineup.conditions.iter().cloned());
            for spec in lineup.roles.values().filter_map(|name| self.model(name)) {
                names.extend([spec.name.clone(), spec.id.clone()]);
            }
        }
        self.disclosures.iter().any(|text| names.iter().any(|name| crate::text::has_phrase(text, name)))
    }

    /// Every blob that a run needs besides the manifest.
    pub fn blob_digests(&self) -> impl Iterator<Item = Digest> {
        self.blobs.values().copied().chain(self.corpus.pages.iter().map(|page| page.digest))
    }
}

/// Many JSON readers turn integers into doubles, which would change a large seed.
mod decimal_string {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
