//! Paired differences from the baseline. Models, budgets and catalog sizes are never pooled.

use std::collections::HashMap;

use rtin_core::manifest::Row;
use rtin_core::metric::Scale;
use serde::{Deserialize, Serialize};

use crate::statistics::{Design, Estimate, Method};
use crate::table::Table;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub model: String,
    pub condition: String,
    pub baseline: String,
    pub budget: Option<String>,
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
    pub arm: usize,
    pub baseline_arm: usize,
}

pub(super) fn pairings(table: &Table) -> Vec<Pairing<'_>> {
    let baseline = &table.state().manifest().conditions[0].label;
    let pair = |row: Row<'_>| {
        let key = row.key();
        let baseline = baseline.clone();
        Pair {
            model: key.model,
            condition: key.condition,
            baseline,
            budget: key.budget,
            catalog_size: key.catalog_size,
        }
    };
    let setting = |pair: &Pair| (pair.model.clone(), pair.budget.clone(), pair.catalog_size);
    let (baselines, others): (Vec<_>, Vec<_>) =
        table.arm_rows().enumerate().partition(|(_, row)| row.condition.label == *baseline);
    let baselines: HashMap<_, _> = baselines.into_iter().map(|(arm, row)| (setting(&pair(row)), arm)).collect();
    let pairing =
        |(arm, row)| Some(Pairing { baseline_arm: *baselines.get(&setting(&pair(row)))?, pair: pair(row), row, arm });
    others.into_iter().filter_map(pairing).collect()
}

pub(super) fn difference(
    design: &Design,
    own: &[Option<f64>],
    baseline: &[Option<f64>],
    scale: Scale,
) -> Option<Estimate> {
    let differences: Vec<_> = own.iter().zip(baseline).map(|(own, baseline)| Some((*own)? - (*baseline)?)).collect();
    design.estimate(&differences, scale.is_rate().then_some((-1.0, 1.0)))
}

/// One comparison for each metric that some task has on both sides.
pub(super) fn compare(table: &Table, design: &Design, pairing: &Pairing<'_>) -> Vec<Comparison> {
    let specs = table.state().manifest().metrics.iter().enumerate();
    let comparisons = specs.filter_map(|(metric, spec)| {
        let [own, baseline] = [pairing.arm, pairing.baseline_arm].map(|arm| table.task_means(arm, metric));
        let Estimate { tasks, clusters, mean, interval, method } = difference(design, &own, &baseline, spec.scale)?;
        let (ci_low, ci_high) = interval.unzip();
        let (pair, metric) = (pairing.pair.clone(), spec.name.clone());
        Some(Comparison { pair, metric, n: tasks, clusters, estimate: mean, ci_low, ci_high, method })
    });
    comparisons.collect()
}
