//! A study's `conditions`: a list of solvers' names, or a table of `[conditions.NAME]` tables.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::bank::Select;
use crate::manifest::{Condition, LIKELIHOOD, PromptTemplates, RECORDED, Sampling};

/// The solver of a condition that names none.
pub const DEFAULT_SOLVER: &str = "chat";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [conditions.NAME] table")]
pub struct ConditionTable {
    #[serde(skip)]
    pub name: String,
    /// Where it stands in the file, such as `conditions[1]` or `conditions.terse`.
    #[serde(skip)]
    pub key: String,
    /// `chat`, `refine`, `likelihood`, `recorded`, a suite's condition or a program's name.
    pub solver: Option<String>,
    /// A Jinja template over the task's fields.
    pub prompt: Option<String>,
    /// Likewise, for the system message.
    pub system: Option<String>,
    /// The number of worked examples.
    #[serde(default)]
    pub fewshot: u32,
    /// One of `[models.NAME]`, which then runs only where it is named.
    pub model: Option<String>,
    /// The name of a `[[budget]]`, which then applies only where it is named.
    pub budget: Option<String>,
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub reasoning_effort: Option<String>,
    /// Texts at which a reply ends.
    pub stop: Option<OneOrMany>,
    /// How many replies to draw for each task.
    #[schemars(range(min = 1, max = crate::limits::SAMPLES_IN_A_BANK))]
    pub samples: Option<u32>,
    pub select: Option<Select>,
    /// For `recorded`: JSON Lines of `id` and `reply`, an Inspect log, or lm-eval's samples.
    pub replies: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give text in quotes, or a list of texts")]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn to_vec(&self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text.clone()],
            Self::Many(texts) => texts.clone(),
        }
    }
}

/// Only for the schema.
#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "`list_or_tables` reads it")]
pub(super) enum ListOrTables {
    List(std::collections::BTreeSet<String>),
    Tables(std::collections::BTreeMap<String, ConditionTable>),
}

impl ConditionTable {
    fn listed(name: String, position: usize) -> Self {
        Self { solver: Some(name.clone()), name, key: format!("conditions[{position}]"), ..Self::default() }
    }

    pub fn solver(&self) -> &str {
        self.solver.as_deref().unwrap_or(if self.replies.is_some() { RECORDED } else { DEFAULT_SOLVER })
    }

    /// The path of one of its keys, for a message. A name in a list stands for all of them.
    pub fn key_of(&self, name: &str) -> String {
        if self.key.ends_with(']') { self.key.clone() } else { format!("{}.{name}", self.key) }
    }

    pub fn templates(&self) -> PromptTemplates {
        PromptTemplates { prompt: self.prompt.clone(), system: self.system.clone(), fewshot: self.fewshot }
    }

    pub fn sampling(&self) -> Sampling {
        Sampling {
            temperature: self.temperature,
            top_p: self.top_p,
            max_output_tokens: self.max_output_tokens,
            reasoning_effort: self.reasoning_effort.clone(),
            stop: self.stop.as_ref().map(OneOrMany::to_vec).unwrap_or_default(),
            ranks_choices: self.solver() == LIKELIHOOD,
        }
    }

    /// `id` names the solver to a worker.
    pub fn frozen(&self, id: &str, max_calls: u32) -> Condition {
        Condition {
            label: self.name.clone(),
            id: id.to_owned(),
            max_calls: max_calls + u32::from(self.select == Some(Select::Judge)),
            samples: self.samples.filter(|samples| *samples > 1),
            select: self.select.unwrap_or_default(),
            templates: self.templates(),
            sampling: self.sampling(),
            model: self.model.clone(),
            budget: self.budget.clone(),
        }
    }
}

pub(super) fn one_plain_condition() -> Vec<ConditionTable> {
    vec![ConditionTable { key: "conditions".into(), ..ConditionTable::listed(DEFAULT_SOLVER.into(), 0) }]
}

/// Keeps the file's order.
pub(super) fn list_or_tables<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ConditionTable>, D::Error> {
    struct Conditions;

    impl<'de> de::Visitor<'de> for Conditions {
        type Value = Vec<ConditionTable>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("[conditions.NAME] tables, or a list in brackets such as [\"chat\", \"refine\"]")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut names: A) -> Result<Self::Value, A::Error> {
            let mut tables = Vec::new();
            while let Some(name) = names.next_element()? {
                tables.push(ConditionTable::listed(name, tables.len()));
            }
            Ok(tables)
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut tables = Vec::new();
            while let Some((name, table)) = entries.next_entry::<String, ConditionTable>()? {
                tables.push(ConditionTable { key: format!("conditions.{name}"), name, ..table });
            }
            Ok(tables)
        }
    }

    deserializer.deserialize_any(Conditions)
}
