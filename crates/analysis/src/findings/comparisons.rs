//! Paired differences from the baseline. A task is averaged over its catalog sizes; models and budgets are never pooled.

use rtin_core::manifest::{Hypothesis, Row};
use rtin_core::metric::Scale;
use rtin_core::row::RowKey;
use serde::{Deserialize, Serialize};

use crate::statistics::{Design, Estimate, Method};
use crate::table::{Series, Table};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub model: String,
    pub condition: String,
    pub baseline: String,
    pub budget: Option<String>,
    /// `None` when the study has several, or none.
    pub catalog_size: Option<u32>,
}

impl Pair {
    pub fn is_subject_of(&self, claim: &Hypothesis) -> bool {
        (&self.model, &self.condition, &self.budget) == (&claim.model, &claim.condition, &claim.budget)
            && claim.baseline.as_ref().is_none_or(|baseline| *baseline == self.baseline)
    }
}

/// The mean over tasks of the condition's value less the baseline's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

pub(crate) struct Pairing<'a> {
    pub pair: Pair,
    pub row: Row<'a>,
    pub arms: Vec<usize>,
    pub baseline_arms: Vec<usize>,
}

/// Each condition against each baseline, and a baseline against those before it. A reference has its own first.
pub(super) fn pairings(table: &Table) -> Vec<Pairing<'_>> {
    let manifest = table.state().manifest();
    let listed: Vec<_> = if manifest.baselines.is_empty() {
        vec![&manifest.conditions[0].label]
    } else {
        manifest.baselines.iter().collect()
    };
    let (all, mut pairings) = (table.series(), Vec::new());
    for own @ Series { row, arms } in &all {
        let labels = if row.lineup.reference { row.lineup.conditions.iter().take(1).collect() } else { listed.clone() };
        for baseline in labels.into_iter().take_while(|label| **label != row.condition.label) {
            let other = all.iter().find(|other| other.row.condition.label == *baseline && other.has_setting_of(own));
            let RowKey { model, condition, budget, catalog_size, .. } = row.key();
            let catalog_size = catalog_size.filter(|_| arms.len() == 1);
            let pair = Pair { model, condition, baseline: baseline.clone(), budget, catalog_size };
            pairings.extend(other.map(|other| Pairing {
                pair,
                row: *row,
                arms: arms.clone(),
                baseline_arms: other.arms.clone(),
            }));
        }
    }
    pairings
}

pub(super) fn differences(own: &[Option<f64>], baseline: &[Option<f64>]) -> Vec<Option<f64>> {
    own.iter().zip(baseline).map(|(own, baseline)| Some((*own)? - (*baseline)?)).collect()
}

pub(crate) fn difference(
    design: &Design,
    own: &[Option<f64>],
    baseline: &[Option<f64>],
    scale: Scale,
) -> Option<Estimate> {
    design.estimate(&differences(own, baseline), scale.is_rate().then_some((-1.0, 1.0)))
}

/// One comparison for each metric that some task has on both sides.
pub(super) fn compare(table: &Table, design: &Design, pairing: &Pairing<'_>) -> Vec<Comparison> {
    let specs = table.state().manifest().metrics.iter().enumerate();
    let comparisons = specs.filter_map(|(metric, spec)| {
        let [own, baseline] = [&pairing.arms, &pairing.baseline_arms].map(|arms| table.task_means(arms, metric));
        let Estimate { tasks, clusters, mean, interval, method } = difference(design, &own, &baseline, spec.scale)?;
        let (ci_low, ci_high) = interval.unzip();
        let (pair, metric) = (pairing.pair.clone(), spec.name.clone());
        let claims = &table.state().manifest().hypotheses;
        let exploratory = !claims.iter().any(|claim| claim.metric == metric && pair.is_subject_of(claim));
        Some(Comparison { exploratory, pair, metric, n: tasks, clusters, estimate: mean, ci_low, ci_high, method })
    });
    comparisons.collect()
}
