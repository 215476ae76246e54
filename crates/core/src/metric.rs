//! Measured values, and the descriptions that let analysis treat any suite's metrics alike.

use std::collections::BTreeMap;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub const PASSED: &str = "passed";
pub const INPUT_TOKENS: &str = "input_tokens_total";
pub const OUTPUT_TOKENS: &str = "output_tokens_total";
/// The part of the output that was thinking.
pub const REASONING_TOKENS: &str = "reasoning_tokens_total";
pub const TOTAL_TOKENS: &str = "total_tokens";
pub const INVOCATIONS: &str = "model_invocations";
pub const RETRIED_CALLS: &str = "retried_calls";
pub const PEAK_LIVE_TOKENS: &str = "peak_live_tokens";
pub const PEAK_KV_BYTES: &str = "peak_kv_bytes";
pub const PEAK_NEEDED_BYTES: &str = "peak_needed_bytes";
pub const PEAK_VRAM_BYTES: &str = "peak_vram_bytes";
pub const PEAK_HOST_BYTES: &str = "peak_host_bytes";
pub const ENERGY: &str = "energy_joules";
pub const GPU_SECONDS: &str = "gpu_seconds";
pub const CONCURRENCY: &str = "peak_concurrent_calls";
pub const WALL_TIME: &str = "wall_time_ms";
pub const WAIT_TIME: &str = "wait_time_ms";
pub const ORCHESTRATION_TIME: &str = "orchestration_time_ms";
pub const NETWORK_BYTES: &str = "network_bytes";
pub const COST: &str = "estimated_cost_usd";
pub const CACHE_HIT_RATE: &str = "cache_hit_rate";
pub const CUT_OFF_RATE: &str = "cut_off_rate";
pub const REFUSAL_RATE: &str = "refusal_rate";
pub const UNPARSABLE_RATE: &str = "unparsable_rate";
pub const SAMPLES: &str = "samples";
/// The tokens of samples that could not change the row's answer.
pub const IDLE_TOKENS: &str = "idle_tokens";
/// 1 when the row's right samples outnumbered the winning ones, and lost the vote by their different wordings.
pub const SPLIT_VOTE_RATE: &str = "split_vote_rate";
/// The judge's own verdict, where `passed` is corrected for its bias.
pub const JUDGE_PASSED: &str = "judge_passed";
pub const JUDGE_TOKENS: &str = "judge_tokens";
pub const JUDGE_COST: &str = "judge_cost_usd";
/// The calls whose replies were taken from an earlier run.
pub const REUSED_CALLS: &str = "reused_calls";
pub const REUSED_TOKENS: &str = "reused_tokens";
pub const REUSED_COST: &str = "reused_cost_usd";
pub const SCHEMA_TOKENS: &str = "schema_tokens";
/// These two also count a prompt that a limit kept from being sent.
pub const OFFERED_SCHEMA_TOKENS: &str = "offered_schema_tokens";
pub const OFFERED_INPUT_TOKENS: &str = "offered_input_tokens";

/// Stored as a number, a `[numerator, denominator]` pair, or the reason why it is unknown.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Metric {
    Count(u64),
    Real(f64),
    Ratio(u64, u64),
    Unknown(String),
}

/// The derived reader tries each form in turn and makes an error for each miss, which is slow at millions of rows.
impl<'de> Deserialize<'de> for Metric {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = Metric;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a number, a pair of counts or a reason")
            }

            fn visit_u64<E: Error>(self, count: u64) -> Result<Metric, E> {
                Ok(Metric::Count(count))
            }

            fn visit_i64<E: Error>(self, value: i64) -> Result<Metric, E> {
                Ok(u64::try_from(value).map_or(Metric::Real(value as f64), Metric::Count))
            }

            fn visit_f64<E: Error>(self, value: f64) -> Result<Metric, E> {
                Ok(Metric::Real(value))
            }

            fn visit_str<E: Error>(self, why: &str) -> Result<Metric, E> {
                Ok(Metric::Unknown(why.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, pair: A) -> Result<Metric, A::Error> {
                Deserialize::deserialize(SeqAccessDeserializer::new(pair))
                    .map(|(part, whole)| Metric::Ratio(part, whole))
            }
        }
        deserializer.deserialize_any(Forms)
    }
}

pub type Metrics = BTreeMap<String, Metric>;

impl Metric {
    pub fn flag(set: bool) -> Self {
        Self::Count(set.into())
    }

    pub fn share(part: usize, whole: usize) -> Self {
        Self::Ratio(part as u64, whole as u64)
    }

    pub fn value(&self) -> Option<f64> {
        match *self {
            Self::Count(count) => Some(count as f64),
            Self::Real(value) => Some(value),
            Self::Ratio(_, 0) | Self::Unknown(_) => None,
            Self::Ratio(part, whole) => Some(part as f64 / whole as f64),
        }
    }

    pub fn count(&self) -> Option<u64> {
        match *self {
            Self::Count(count) => Some(count),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricGroup {
    Verdict,
    Primary,
    Diagnostic,
    Resource,
    Topology,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// From 0 to 1, and more is better.
    GoodRate,
    /// From 0 to 1, and less is better.
    BadRate,
    /// Zero or more, with no upper bound.
    Amount,
}

impl Scale {
    pub fn is_rate(self) -> bool {
        self != Self::Amount
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetricSpec {
    pub name: String,
    pub group: MetricGroup,
    pub scale: Scale,
    /// Why the metric is null in a row that does not mention it.
    pub absent: String,
}

impl MetricSpec {
    pub fn new(name: &str, group: MetricGroup, scale: Scale, absent: &str) -> Self {
        Self { name: name.to_owned(), group, scale, absent: absent.to_owned() }
    }

    /// Whether it says how good a result is, and not what it cost or how it was reached.
    pub fn is_quality(&self) -> bool {
        match self.group {
            MetricGroup::Verdict | MetricGroup::Primary => true,
            MetricGroup::Diagnostic => self.scale.is_rate(),
            MetricGroup::Resource | MetricGroup::Topology => false,
        }
    }
}

/// The metrics that belong to the meter, in every suite.
pub fn meter_metrics() -> Vec<MetricSpec> {
    const NO_USAGE: &str = "the server reported no usage";
    const NO_RESULT: &str = "the row has no result";
    const NO_MEMORY_MODEL: &str = "no memory figures are stated for this endpoint";
    const NO_DEVICE: &str = "no GPU was measured";
    let resource = |name, absent| MetricSpec::new(name, MetricGroup::Resource, Scale::Amount, absent);
    vec![
        resource(INPUT_TOKENS, NO_USAGE),
        resource(OUTPUT_TOKENS, NO_USAGE),
        resource(REASONING_TOKENS, "the server did not count reasoning apart"),
        resource(TOTAL_TOKENS, NO_USAGE),
        resource(INVOCATIONS, NO_RESULT),
        resource(PEAK_LIVE_TOKENS, NO_USAGE),
        resource(PEAK_KV_BYTES, NO_MEMORY_MODEL),
        resource(PEAK_NEEDED_BYTES, NO_MEMORY_MODEL),
        resource(PEAK_VRAM_BYTES, NO_DEVICE),
        resource(PEAK_HOST_BYTES, "the system reported no memory use"),
        resource(WALL_TIME, NO_RESULT),
        resource(WAIT_TIME, NO_RESULT),
        resource(ORCHESTRATION_TIME, NO_RESULT),
        resource(NETWORK_BYTES, "no call is known to have crossed a network"),
        resource(ENERGY, NO_DEVICE),
        resource(GPU_SECONDS, NO_DEVICE),
        resource(COST, "no price is stated, or it is for GPU-hours and no GPU was measured"),
        MetricSpec::new(CACHE_HIT_RATE, MetricGroup::Topology, Scale::GoodRate, "the runtime reported no cache use"),
        MetricSpec::new(IDLE_TOKENS, MetricGroup::Diagnostic, Scale::Amount, "the row filled no budget"),
        MetricSpec::new(RETRIED_CALLS, MetricGroup::Diagnostic, Scale::Amount, NO_RESULT),
        MetricSpec::new(CONCURRENCY, MetricGroup::Diagnostic, Scale::Amount, "the row made no call"),
        MetricSpec::new(REFUSAL_RATE, MetricGroup::Diagnostic, Scale::BadRate, "the row has no reply"),
        MetricSpec::new(CUT_OFF_RATE, MetricGroup::Diagnostic, Scale::BadRate, "the row has no reply"),
    ]
}
