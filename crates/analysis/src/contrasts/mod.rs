//! Paired differences from the baseline. A task is averaged over its catalog sizes; models and budgets are never pooled.

pub mod handicaps;
mod pairing;
mod views;

use rtin_core::metric::Scale;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::pairing::{Pair, Pairing, pairings};
pub use self::views::{Match, View, Views};
use crate::figures::interval_by;
use crate::statistics::{Design, Estimate, Method};
use crate::table::Table;

/// The mean over tasks of the condition's value less the baseline's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    #[serde(flatten)]
    pub pair: Pair,
    pub metric: String,
    /// Tasks with a value on both sides.
    pub n: u32,
    pub clusters: u32,
    pub estimate: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub method: Method,
    /// No hypothesis names it, so it suggests and does not test.
    #[serde(default)]
    pub exploratory: bool,
}

impl Comparison {
    pub fn worded_interval(&self, show: fn(f64) -> String) -> String {
        interval_by(self.method, self.ci_low, self.ci_high, show)
    }

    pub fn standing(&self) -> &'static str {
        if self.exploratory { "exploratory" } else { "registered" }
    }
}

pub fn differences(values: &[Option<f64>], baseline: &[Option<f64>]) -> Vec<Option<f64>> {
    values.iter().zip(baseline).map(|(value, baseline)| Some((*value)? - (*baseline)?)).collect()
}

pub(crate) fn difference(
    design: &Design,
    values: &[Option<f64>],
    baseline: &[Option<f64>],
    scale: Scale,
) -> Option<Estimate> {
    design.estimate(&differences(values, baseline), scale.is_rate().then_some((-1.0, 1.0)))
}

/// One comparison for each metric that some task has on both sides.
pub(crate) fn compare(table: &Table, design: &Design, pairing: &Pairing<'_>) -> Vec<Comparison> {
    let manifest = table.state().manifest();
    let claims = manifest.hypotheses.iter().filter(|claim| pairing.pair.is_subject_of(&manifest.completed(claim)));
    let claimed: Vec<_> = claims.map(|claim| &claim.metric).collect();
    let mut comparisons = Vec::new();
    for (metric, spec) in manifest.metrics.iter().enumerate() {
        let [values, baseline] = [&pairing.arms, &pairing.baseline_arms].map(|arms| table.task_means(arms, metric));
        let Some(found) = difference(design, &values, &baseline, spec.scale) else { continue };
        let (ci_low, ci_high) = found.interval.unzip();
        comparisons.push(Comparison {
            pair: pairing.pair.clone(),
            metric: spec.name.clone(),
            n: found.tasks,
            clusters: found.clusters,
            estimate: found.mean,
            ci_low,
            ci_high,
            method: found.method,
            exploratory: !claimed.contains(&&spec.name),
        });
    }
    comparisons
}
