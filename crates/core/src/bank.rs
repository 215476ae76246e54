//! A bank is the samples that one row drew. Its record lists them, so that the pass rate of any smaller number of
//! samples can be worked out without a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The key in a row's `details`.
pub const DETAIL: &str = "samples";

/// How one of a row's samples is chosen. Samples that are level then vote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Select {
    #[default]
    Vote,
    /// The condition's own model rates each.
    Judge,
    /// Those that pass the tests shown in the prompt come first.
    Tests,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleScore {
    /// `None` where the scorer gave no verdict.
    pub passed: Option<bool>,
    /// Only those of the highest rank vote. 0 is for a sample with no answer.
    pub rank: u32,
    /// The same for samples that give one answer.
    pub answer: u32,
    pub tokens: u64,
    /// Spent on rating it, beside `tokens`.
    pub select_tokens: u64,
}
