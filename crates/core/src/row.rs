//! A row's identity, and the record that a worker signs for one attempt at it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::metric::Metrics;
use crate::model::ServedAs;

pub const ROW_FORMAT: u32 = 1;
/// Of a record's `answer`.
pub const ANSWER_CHARS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowKey {
    pub model: String,
    pub task_id: String,
    pub condition: String,
    pub budget: Option<String>,
    pub catalog_size: Option<u32>,
    pub repeat: u32,
}

impl RowKey {
    /// Depends on the study's seed and the row's identity alone, never on where or when the row ran.
    pub fn seed(&self, study_seed: u64) -> u64 {
        let numbers = format!("{study_seed}/{}/{}", self.catalog_size.unwrap_or(0), self.repeat);
        let budget = self.budget.as_deref().unwrap_or("");
        Digest::of_parts([&numbers, &self.model, &self.task_id, &self.condition, budget]).seed()
    }
}

impl fmt::Display for RowKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} under {}", self.task_id, self.condition)?;
        if let Some(budget) = &self.budget {
            write!(f, ", budget {budget}")?;
        }
        if let Some(size) = self.catalog_size {
            write!(f, ", catalog {size}")?;
        }
        write!(f, ", repeat {}, on {}", self.repeat, self.model)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    ContextOverflow,
    BudgetExceeded,
    Error,
    Missing,
    /// The run stopped early, and did not need it.
    Skipped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::ContextOverflow => "context_overflow",
            Self::BudgetExceeded => "budget_exceeded",
            Self::Error => "error",
            Self::Missing => "missing",
            Self::Skipped => "skipped",
        }
    }

    /// A result counts as it stands and is never retried.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Completed | Self::ContextOverflow | Self::BudgetExceeded)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OutcomeCounts {
    pub completed: u64,
    pub context_overflow: u64,
    pub budget_exceeded: u64,
    pub error: u64,
    pub missing: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl OutcomeCounts {
    pub fn of(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Completed => &mut self.completed,
            Outcome::ContextOverflow => &mut self.context_overflow,
            Outcome::BudgetExceeded => &mut self.budget_exceeded,
            Outcome::Error => &mut self.error,
            Outcome::Missing => &mut self.missing,
            Outcome::Skipped => &mut self.skipped,
        }
    }

    pub fn results(&self) -> u64 {
        self.completed + self.context_overflow + self.budget_exceeded
    }

    pub fn ended(&self) -> u64 {
        self.results() + self.error
    }

    pub fn planned(&self) -> u64 {
        self.ended() + self.missing + self.skipped
    }
}

/// Lists the outcomes that some row has.
impl fmt::Display for OutcomeCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcomes = [
            (self.completed, "completed"),
            (self.context_overflow, "context_overflow"),
            (self.budget_exceeded, "budget_exceeded"),
            (self.error, "error"),
            (self.missing, "missing"),
            (self.skipped, "skipped"),
        ];
        let present = outcomes.iter().filter(|(count, _)| *count > 0);
        f.write_str(
            &present
                .map(|(count, name)| format!("{} {name}", crate::text::grouped(*count)))
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

/// Whether an `error` attempt leaves its row open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retry {
    /// An infrastructure fault, which uses up one of the row's bounded attempts.
    Counted,
    /// The worker was stopped, or its server was away, which uses up none.
    Free,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub code: String,
    pub message: String,
}

impl Reason {
    /// The code of an attempt that ended because its worker or its server did, whatever the row had drawn.
    pub const INTERRUPTED: &str = "interrupted";
}

/// The signed payload. Its bytes are stored as the worker wrote them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowRecord {
    pub format: u32,
    pub run_id: String,
    pub configuration_digest: Digest,
    /// The row's position in the manifest's layout.
    pub index: u32,
    pub row: RowKey,
    pub lease: u64,
    pub attempt: u32,
    /// The digest of the pin behind each model that the row needs, by the model's name in the manifest.
    pub pins: BTreeMap<String, Digest>,
    pub started_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Whether a server refused one of its calls, which another server might take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// The digest of the task as the condition was shown it.
    pub brief: Option<Digest>,
    /// The answer that was scored, cut to a readable length. The transcript has it whole.
    pub answer: Option<String>,
    pub metrics: Metrics,
    /// The digests of the transcript's chunks, in order.
    pub transcript: Vec<Digest>,
    /// The suite's own findings, such as which tests failed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// What each model's server called itself in its replies, by the model's name in the manifest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub served_as: BTreeMap<String, ServedAs>,
    /// The version of the suite that scored the row, if it is not the manifest's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite_version: Option<String>,
}
