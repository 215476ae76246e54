//! What attempts cost, whether or not they gave a result.

use rtin_core::metric::{self, Metric, Metrics};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Sums of the figures that are known. A sum is null when there are attempts and none of them has the figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub attempts: u64,
    /// Attempts that were leased and never reported. They may not have started.
    pub lost_attempts: u64,
    /// Whether some attempt's cost is unknown, so that the sums are lower bounds.
    pub at_least: bool,
    pub model_invocations: Option<u64>,
    pub input_tokens_total: Option<u64>,
    pub output_tokens_total: Option<u64>,
    pub estimated_cost_usd: Option<f64>,
}

impl Default for Cost {
    fn default() -> Self {
        Self { model_invocations: Some(0), input_tokens_total: Some(0), output_tokens_total: Some(0), ..Self::UNKNOWN }
    }
}

impl Cost {
    const UNKNOWN: Self = Self {
        attempts: 0,
        lost_attempts: 0,
        at_least: false,
        model_invocations: None,
        input_tokens_total: None,
        output_tokens_total: None,
        estimated_cost_usd: None,
    };

    pub fn total_tokens(&self) -> Option<u64> {
        Some(self.input_tokens_total?.saturating_add(self.output_tokens_total?))
    }

    pub(crate) fn add(&mut self, other: Self) {
        if self.attempts == 0 || other.attempts == 0 {
            *self = if self.attempts == 0 { other } else { *self };
            return;
        }
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        *self = Self {
            attempts: self.attempts + other.attempts,
            lost_attempts: self.lost_attempts + other.lost_attempts,
            at_least: self.at_least || other.at_least,
            model_invocations: sum(self.model_invocations, other.model_invocations),
            input_tokens_total: sum(self.input_tokens_total, other.input_tokens_total),
            output_tokens_total: sum(self.output_tokens_total, other.output_tokens_total),
            estimated_cost_usd: self
                .estimated_cost_usd
                .into_iter()
                .chain(other.estimated_cost_usd)
                .reduce(|a, b| a + b),
        };
    }

    pub(crate) fn add_attempt(&mut self, metrics: &Metrics) {
        let count = |name| metrics.get(name).and_then(Metric::count);
        self.add(Self {
            attempts: 1,
            lost_attempts: 0,
            at_least: count(metric::TOTAL_TOKENS).is_none() || count(metric::RETRIED_CALLS) > Some(0),
            model_invocations: count(metric::INVOCATIONS),
            input_tokens_total: count(metric::INPUT_TOKENS),
            output_tokens_total: count(metric::OUTPUT_TOKENS),
            estimated_cost_usd: metrics.get(metric::COST).and_then(Metric::value),
        });
    }

    pub(crate) fn add_lost(&mut self) {
        self.add(Self { attempts: 1, lost_attempts: 1, at_least: true, ..Self::UNKNOWN });
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ratio {
    pub numerator: u64,
    pub denominator: u64,
}

impl Ratio {
    pub(crate) fn add(&mut self, part: u64, whole: u64) {
        (self.numerator, self.denominator) =
            (self.numerator.saturating_add(part), self.denominator.saturating_add(whole));
    }
}
