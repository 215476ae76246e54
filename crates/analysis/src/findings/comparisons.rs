//! Paired differences from the baseline. A task is averaged over its catalog sizes; models and budgets are never pooled.

use rtin_core::manifest::Row;
use rtin_core::metric::Scale;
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
}

pub(super) struct Pairing<'a> {
    pub pair: Pair,
    pub row: Row<'a>,
    pub arms: Vec<usize>,
    pub baseline_arms: Vec<usize>,
}

pub(super) fn pairings(table: &Table) -> Vec<Pairing<'_>> {
    let baseline = &table.state().manifest().conditions[0].label;
    let (baselines, others): (Vec<_>, Vec<_>) =
        table.series().into_iter().partition(|series| series.row.condition.label == *baseline);
    let pairing = |own| {
        let baseline_arms = baselines.iter().find(|baseline| baseline.has_setting_of(&own))?.arms.clone();
        let (key, Series { row, arms }) = (own.row.key(), own);
        let catalog_size = key.catalog_size.filter(|_| arms.len() == 1);
        let pair = Pair {
            model: key.model,
            condition: key.condition,
            baseline: baseline.clone(),
            budget: key.budget,
            catalog_size,
        };
        Some(Pairing { pair, row, arms, baseline_arms })
    };
    others.into_iter().filter_map(pairing).collect()
}

pub(super) fn differences(own: &[Option<f64>], baseline: &[Option<f64>]) -> Vec<Option<f64>> {
    own.iter().zip(baseline).map(|(own, baseline)| Some((*own)? - (*baseline)?)).collect()
}

pub(super) fn difference(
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
        Some(Comparison { pair, metric, n: tasks, clusters, estimate: mean, ci_low, ci_high, method })
    });
    comparisons.collect()
}
