//! Limits on one row's compute and memory, and the memory model that they are judged by.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spend {
    /// The condition runs once and leaves the rest unspent.
    #[default]
    Cap,
    /// The condition spends the rest on fresh samples and picks among them.
    Fill,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub name: String,
    pub total_tokens: Option<u64>,
    pub model_invocations: Option<u32>,
    pub peak_memory_bytes: Option<u64>,
    pub spend: Spend,
    pub fill_temperature: f64,
    /// How far two conditions' mean use may differ, as a share of the larger, and still be matched.
    pub tolerance: f64,
}

pub const DEFAULT_TOLERANCE: f64 = 0.1;

impl Budget {
    pub fn limits_compute(&self) -> bool {
        self.total_tokens.is_some() || self.model_invocations.is_some()
    }
}

/// What a model needs to hold a number of tokens. A GPU server reserves its whole cache at start, so a device
/// reading cannot tell two conditions apart; this can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryModel {
    pub weights_bytes: u64,
    pub overhead_bytes: u64,
    pub kv_bytes_per_token: u64,
}

impl MemoryModel {
    pub fn resident_bytes(&self) -> u64 {
        self.weights_bytes.saturating_add(self.overhead_bytes)
    }

    pub fn kv_bytes(&self, live_tokens: u64) -> u64 {
        self.kv_bytes_per_token.saturating_mul(live_tokens)
    }

    /// The most tokens that may be live at once within `limit_bytes`.
    pub fn tokens_within(&self, limit_bytes: u64) -> u64 {
        limit_bytes.saturating_sub(self.resident_bytes()) / self.kv_bytes_per_token.max(1)
    }
}
