//! A task with its hidden key. `suites/tsp/tasks.md` describes the format.

mod repository;
mod rules;

use rtin_core::model::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::repository::{Repository, Test, USUAL_TESTS, matches_any};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Plain,
    Artifact,
    Closure,
    Synthesis,
    Planning,
    Repository,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Artifact => "artifact",
            Self::Closure => "closure",
            Self::Synthesis => "synthesis",
            Self::Planning => "planning",
            Self::Repository => "repository",
        }
    }
}

/// The kind of a plain task's scorer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Match(pub String);

impl Default for Match {
    fn default() -> Self {
        Self("exact".to_owned())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub id: String,
    #[serde(default)]
    pub family: Family,
    pub input: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stratum: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    /// A registered oracle, for `split_recall` in a study with no forced split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_helps: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,

    /// A plain task's accepted answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target: Vec<String>,
    #[serde(default)]
    pub r#match: Match,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Names of fields that may stand nowhere in the artifact.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prohibited: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,

    /// A result that passes, and some that fail. Each is a reply's object or its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_result: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrong_results: Vec<Value>,
    /// These three are as in an ordinary task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `id` and `text`")]
pub struct Source {
    pub id: String,
    pub text: String,
}

/// Only `id` and `text` are shown. Of the four kinds of key, a requirement has its family's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `id`, `text` and its key")]
pub struct Requirement {
    pub id: String,
    pub text: String,
    #[serde(default)]
    pub checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<Test>,
    /// Outside synthesis: the passages that show how it is met. Claims on it must quote each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Link>,
    #[serde(default = "satisfiable")]
    pub satisfiable: bool,
}

fn satisfiable() -> bool {
    true
}

impl Requirement {
    /// With no id or key yet.
    pub fn saying(text: String) -> Self {
        let (id, checks, facts, rules, tests, evidence) = Default::default();
        Self { id, text, checks, facts, rules, tests, evidence, satisfiable: true }
    }

    /// The word or number that its one check asks for.
    pub fn keyed_value(&self) -> Option<String> {
        match &self.checks[..] {
            [Check { equals: Some(Value::String(text)), .. }] => Some(text.clone()),
            [Check { equals: Some(Value::Number(number)), .. }] => Some(number.to_string()),
            _ => None,
        }
    }

    pub fn test_count(&self) -> usize {
        self.checks.len() + self.facts.len() + self.rules.len() + self.tests.len()
    }
}

/// A test of the value at `path`, a JSON Pointer into the artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `path`, and `equals` or `schema`")]
pub struct Check {
    pub path: String,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
}

/// `"equals": null` asks for null; only an absent key asks for nothing.
fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// A value that must be claimed, with a citation of one of `spans` and of each of `links`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `value` and `spans`")]
pub struct Fact {
    /// Text or a number.
    pub value: Value,
    /// Other ways to write it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    pub spans: Vec<Citation>,
    /// The other passages that it is worked out from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// A caveat, a minority finding or one side of a contradiction: what a summary tends to drop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_loop: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `source` and `quote`")]
pub struct Citation {
    pub source: String,
    pub quote: String,
}

/// One step of the evidence for a value. A quote of any one of these passages shows it.
pub type Link = Vec<Citation>;

/// A test of a plan, which is a list of stages that each hold steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Each of these stands exactly once.
    Includes(Vec<String>),
    /// No other step stands.
    Only(Vec<String>),
    /// The first is in an earlier stage than the second.
    Before(String, String),
    /// No two of these share a stage.
    Apart(Vec<String>),
    /// This step has a stage to itself.
    Alone(String),
    MostStages(usize),
    MostAtOnce(usize),
}

impl Rule {
    fn steps(&self) -> Vec<&String> {
        match self {
            Self::Includes(steps) | Self::Only(steps) | Self::Apart(steps) => steps.iter().collect(),
            Self::Before(first, then) => vec![first, then],
            Self::Alone(step) => vec![step],
            Self::MostStages(_) | Self::MostAtOnce(_) => Vec::new(),
        }
    }
}

impl Task {
    /// What it has in common with an ordinary task.
    pub fn ordinary(&self) -> rtin_eval::Task {
        rtin_eval::Task {
            id: self.id.clone(),
            input: self.input.clone(),
            history: self.history.clone(),
            choices: self.choices.clone(),
            target: self.target.clone(),
            r#match: self.r#match.0.clone(),
            stratum: self.stratum.clone(),
            cluster: self.cluster.clone(),
            split: self.split.clone(),
            fields: self.fields.clone(),
        }
    }

    /// The text that evidence may quote under this id. `task` is the input, unless a source has that id.
    pub fn source_text(&self, id: &str) -> Option<&str> {
        super::quotes::source_text(&self.sources, &self.input, id)
    }
}

impl From<rtin_eval::Task> for Task {
    fn from(task: rtin_eval::Task) -> Self {
        let rtin_eval::Task { id, input, history, choices, target, r#match, stratum, cluster, split, fields } = task;
        Self {
            id,
            input,
            history,
            choices,
            target,
            r#match: Match(r#match),
            stratum,
            cluster,
            split,
            fields,
            ..Self::default()
        }
    }
}
