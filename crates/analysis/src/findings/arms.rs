//! Each model, condition and budget on its own.

use std::collections::BTreeMap;

use rtin_core::metric::{Metric, MetricGroup};
use rtin_core::row::{Outcome, OutcomeCounts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::statistics::{Design, mean, standard_deviation};
use crate::table::{Cost, Ratio, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Arm {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    pub catalog_size: Option<u32>,
    pub rows: OutcomeCounts,
    pub metrics: BTreeMap<String, Summary>,
    /// Attempts that gave no row its result.
    pub waste: Cost,
}

/// Over tasks, each taken as the mean of its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub n: u32,
    pub mean: Option<f64>,
    /// Why the mean is null.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sd: Option<f64>,
    /// For verdicts only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci_low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci_high: Option<f64>,
    /// For a ratio: the rows' numerators and denominators, added up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pooled: Option<Ratio>,
}

pub(crate) fn summarise(table: &Table, design: &Design) -> Vec<Arm> {
    let specs = &table.state().manifest().metrics;
    let describe = |(arm, row): (usize, rtin_core::manifest::Row<'_>)| {
        let mut rows = OutcomeCounts::default();
        table.rows_of_arm(arm).for_each(|row| *rows.of(table.outcome(row)) += 1);
        let manifest = table.state().manifest();
        rows.skipped =
            (manifest.corpus.tasks.len() as u64 - u64::from(table.task_count())) * u64::from(manifest.repeats);
        let summary = |metric: usize| (specs[metric].name.clone(), summary(table, design, arm, metric, rows));
        let key = row.key();
        Arm {
            model: key.model,
            condition: key.condition,
            budget: key.budget,
            catalog_size: key.catalog_size,
            rows,
            metrics: (0..specs.len()).map(summary).collect(),
            waste: table.arms[arm].waste,
        }
    };
    table.arm_rows().enumerate().map(describe).collect()
}

fn summary(table: &Table, design: &Design, arm: usize, metric: usize, rows: OutcomeCounts) -> Summary {
    let manifest = table.state().manifest();
    let spec = &manifest.metrics[metric];
    let by_task = table.task_means(&[arm], metric);
    let known: Vec<f64> = by_task.iter().copied().flatten().collect();
    let estimate = (spec.group == MetricGroup::Verdict).then(|| design.estimate(&by_task, Some((0.0, 1.0))));
    let (ci_low, ci_high) = estimate.flatten().and_then(|estimate| estimate.interval).unzip();

    let mut pooled = table.arms[arm].ratios.get(&metric).copied();
    let with_tasks = (0..).map(|position| position / manifest.repeats).zip(table.rows_of_arm(arm));
    for (task, _) in with_tasks.filter(|(_, row)| table.outcome(*row) == Outcome::Error) {
        if let Some(Metric::Ratio(part, whole @ 1..)) = table.unanswered(metric, task) {
            pooled.get_or_insert_default().add(*part, *whole);
        }
    }
    let reason = if rows.results() == 0 { "no row has a result" } else { &spec.absent };
    Summary {
        n: known.len() as u32,
        // A corrected rate can pass its range.
        mean: mean(known.iter().copied()).map(|mean| if spec.scale.is_rate() { mean.clamp(0.0, 1.0) } else { mean }),
        reason: known.is_empty().then(|| reason.to_owned()),
        sd: standard_deviation(&known),
        ci_low,
        ci_high,
        pooled,
    }
}
