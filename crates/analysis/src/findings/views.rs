//! Whether the two sides of a comparison really used the same compute, and the same memory.

use rtin_core::budget::DEFAULT_TOLERANCE;
use rtin_core::metric;
use serde::{Deserialize, Serialize};

use super::comparisons::{Pair, Pairing};
use crate::statistics::mean;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    Matched,
    Unmatched,
    Unmeasured,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub status: Match,
    /// The metric whose means are compared.
    pub metric: String,
    /// Whether the budget sets a limit of this kind.
    pub limited: bool,
    pub condition_mean: Option<f64>,
    pub baseline_mean: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Views {
    #[serde(flatten)]
    pub pair: Pair,
    pub tolerance: f64,
    pub compute: View,
    pub memory: View,
}

/// The means over tasks with results on both sides. `None` if any result lacks the figure: the rest could mislead.
fn paired_means(table: &Table, pairing: &Pairing<'_>, metric: &str) -> Option<(f64, f64)> {
    let metric = table.metric_position(metric)?;
    let sides = [&pairing.arms, &pairing.baseline_arms];
    let mut results =
        sides.iter().flat_map(|arms| table.rows_of_arms(arms)).filter(|row| table.outcome(*row).is_result());
    results.try_for_each(|row| table.measured(metric, row).map(drop))?;
    let [own, baseline] = sides.map(|arms| table.task_means(arms, metric));
    let pairs = || own.iter().zip(&baseline).filter_map(|(own, baseline)| own.zip(*baseline));
    mean(pairs().map(|(own, _)| own)).zip(mean(pairs().map(|(_, baseline)| baseline)))
}

pub(super) fn judge(table: &Table, pairing: &Pairing<'_>) -> Views {
    let budget = pairing.row.budget;
    let tolerance = budget.map_or(DEFAULT_TOLERANCE, |budget| budget.tolerance);
    let view = |metric: &str, limited| {
        let means = paired_means(table, pairing, metric).filter(|_| !pairing.row.lineup.reference);
        let status = match means {
            None => Match::Unmeasured,
            Some((own, baseline)) if (own - baseline).abs() <= tolerance * own.max(baseline) => Match::Matched,
            Some(_) => Match::Unmatched,
        };
        let (condition_mean, baseline_mean) = means.unzip();
        View { status, metric: metric.to_owned(), limited, condition_mean, baseline_mean }
    };
    // Weights that are the same on both sides would drown any difference.
    let baseline = table.arm_rows().nth(pairing.baseline_arms[0]);
    let has_same_weights = baseline.is_some_and(|baseline| baseline.lineup.models() == pairing.row.lineup.models());
    let memory = if has_same_weights { metric::PEAK_KV_BYTES } else { metric::PEAK_NEEDED_BYTES };
    Views {
        pair: pairing.pair.clone(),
        tolerance,
        compute: view(metric::TOTAL_TOKENS, budget.is_some_and(|budget| budget.limits_compute())),
        memory: view(memory, budget.is_some_and(|budget| budget.peak_memory_bytes.is_some())),
    }
}
