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

/// What some of a sample's calls were charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SampleCost {
    pub tokens: u64,
    /// Its part of the row's cost in the study's unit: tokens, output tokens or nanodollars. GPU time goes by tokens.
    pub weight: u64,
}

impl SampleCost {
    pub fn since(self, earlier: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(earlier.tokens), weight: self.weight.saturating_sub(earlier.weight) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleScore {
    /// `None` where the scorer gave no verdict.
    pub passed: Option<bool>,
    /// Only those of the highest rank vote. 0 is for a sample with no answer.
    pub rank: u32,
    /// The same for samples that give one answer.
    pub answer: u32,
    pub drawing: SampleCost,
    /// Of rating it.
    pub choosing: SampleCost,
}

impl SampleScore {
    pub fn tokens(&self) -> u64 {
        self.drawing.tokens.saturating_add(self.choosing.tokens)
    }

    pub fn weight(&self) -> u64 {
        self.drawing.weight.saturating_add(self.choosing.weight)
    }
}
