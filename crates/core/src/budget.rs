//! Limits on one row's compute and memory, and the memory model that they are judged by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metric;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    pub model_invocations: Option<u32>,
    pub peak_memory_bytes: Option<u64>,
    pub spend: Spend,
    pub fill_temperature: f64,
    /// How far two conditions' mean use may differ, as a share of the larger, and still be matched.
    pub tolerance: f64,
}

/// What "compute" is measured in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostUnit {
    #[default]
    Tokens,
    OutputTokens,
    Usd,
    GpuSeconds,
}

impl CostUnit {
    pub fn metric(self) -> &'static str {
        match self {
            Self::Tokens => metric::TOTAL_TOKENS,
            Self::OutputTokens => metric::OUTPUT_TOKENS,
            Self::Usd => metric::COST,
            Self::GpuSeconds => metric::GPU_SECONDS,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Tokens => "tokens",
            Self::OutputTokens => "output tokens",
            Self::Usd => "dollars",
            Self::GpuSeconds => "GPU seconds",
        }
    }

    /// Whether one model's can be set against another's.
    pub fn spans_models(self) -> bool {
        matches!(self, Self::Usd | Self::GpuSeconds)
    }
}

pub const DEFAULT_TOLERANCE: f64 = 0.1;

impl Budget {
    pub fn limits_compute(&self) -> bool {
        self.total_tokens.is_some() || self.output_tokens.is_some() || self.model_invocations.is_some()
    }
}

/// What a model needs to hold a number of tokens. A GPU server reserves its whole cache at start, so a device
/// reading cannot tell two conditions apart; this can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryModel {
    pub weights_bytes: u64,
    pub overhead_bytes: u64,
    /// Of the layers that attend to every token.
    pub kv_bytes_per_token: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<SlidingWindow>,
    /// Of the layers that keep a recurrent state, which has one size however long the call.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub state_bytes: u64,
}

/// The layers that keep only the latest tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SlidingWindow {
    pub tokens: u64,
    pub kv_bytes_per_token: u64,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

impl MemoryModel {
    pub fn resident_bytes(&self) -> u64 {
        self.weights_bytes.saturating_add(self.overhead_bytes)
    }

    pub fn kv_bytes(&self, live_tokens: u64) -> u64 {
        let windowed =
            self.window.map_or(0, |window| window.kv_bytes_per_token.saturating_mul(live_tokens.min(window.tokens)));
        self.kv_bytes_per_token.saturating_mul(live_tokens).saturating_add(windowed).saturating_add(self.state_bytes)
    }

    /// What a token takes while no window is full.
    pub fn most_kv_bytes_per_token(&self) -> u64 {
        (self.kv_bytes(1) - self.state_bytes).max(1)
    }

    /// The most tokens whose cache fits in `kv_bytes`.
    pub fn tokens_cached_in(&self, kv_bytes: u64) -> u64 {
        let window = self.window.map_or(u64::MAX, |window| window.tokens);
        match kv_bytes.saturating_sub(self.state_bytes) / self.most_kv_bytes_per_token() {
            tokens if tokens < window => tokens,
            _ => (kv_bytes.saturating_sub(self.kv_bytes(window)).checked_div(self.kv_bytes_per_token))
                .map_or(u64::MAX, |beyond| beyond.saturating_add(window)),
        }
    }

    /// The most tokens that may be live at once within `limit_bytes`.
    pub fn tokens_within(&self, limit_bytes: u64) -> u64 {
        self.tokens_cached_in(limit_bytes.saturating_sub(self.resident_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windowed_layers_stop_growing() {
        let window = Some(SlidingWindow { tokens: 10, kv_bytes_per_token: 5 });
        let mixed = MemoryModel { weights_bytes: 0, overhead_bytes: 0, kv_bytes_per_token: 2, window, state_bytes: 0 };
        assert_eq!([4, 10, 30].map(|tokens| mixed.kv_bytes(tokens)), [28, 70, 110]);
        for bytes in 0..200 {
            let tokens = mixed.tokens_cached_in(bytes);
            assert!(mixed.kv_bytes(tokens) <= bytes && mixed.kv_bytes(tokens + 1) > bytes, "{bytes}");
        }
        let only_windowed = MemoryModel { kv_bytes_per_token: 0, ..mixed };
        assert_eq!([49, 50].map(|bytes| only_windowed.tokens_cached_in(bytes)), [9, u64::MAX]);
    }
}
