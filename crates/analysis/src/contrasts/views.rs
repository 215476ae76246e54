//! Whether the two sides of a comparison really used the same compute, and the same memory.

use std::fmt;

use rtin_core::bank::Select;
use rtin_core::budget::DEFAULT_TOLERANCE;
use rtin_core::manifest::{Contrast, ModelSpec};
use rtin_core::metric;
use rtin_core::row::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairing::{Pair, Pairing};
use crate::statistics::mean;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    Matched,
    Unmatched,
    Unmeasured,
}

impl Match {
    pub fn of(used: f64, baseline: f64, tolerance: f64) -> Self {
        if (used - baseline).abs() <= tolerance * used.max(baseline) { Self::Matched } else { Self::Unmatched }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct View {
    pub status: Match,
    /// The metric whose means are compared.
    pub metric: String,
    /// Whether the budget sets a limit of this kind.
    pub limited: bool,
    pub condition_mean: Option<f64>,
    pub baseline_mean: Option<f64>,
    /// The means leave out the tokens of samples that could not change an answer.
    #[serde(default)]
    pub has_idle_samples: bool,
    /// The tokens are those of different models, which never match.
    #[serde(default)]
    pub different_models: bool,
}

impl View {
    /// The condition's mean over the baseline's.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.condition_mean? / self.baseline_mean.filter(|mean| *mean > 0.0)?)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Views {
    #[serde(flatten)]
    pub pair: Pair,
    #[serde(flatten)]
    pub contrast: Contrast,
    pub tolerance: f64,
    pub compute: View,
    pub memory: View,
}

/// The means over tasks with results on both sides. `None` if any result lacks the figure: the rest could mislead.
fn paired_means(
    table: &Table,
    pairing: &Pairing<'_>,
    winner: &[usize],
    figure: impl Fn(u32) -> Option<f64>,
) -> Option<(f64, f64)> {
    let sides = [&pairing.arms, &pairing.baseline_arms];
    for row in sides.iter().flat_map(|arms| table.rows_of_arms(arms)) {
        if table.outcome(row).is_result() {
            figure(row)?;
        }
    }
    let [of_condition, baseline] = sides.map(|arms| {
        let is_left_out = |row| arms[..] == *winner && table.outcome(row) == Outcome::ContextOverflow;
        table.task_means_by(arms, |_, row| figure(row).filter(|_| !is_left_out(row)))
    });
    let pairs = || of_condition.iter().zip(&baseline).filter_map(|(value, baseline)| value.zip(*baseline));
    mean(pairs().map(|(value, _)| value)).zip(mean(pairs().map(|(_, baseline)| baseline)))
}

impl Views {
    /// `winner` has the arms of the side that a verdict would find better, if there is one. A task that did not fit its
    /// context cost it little, and is left out so that it does not look cheap.
    pub(crate) fn of(table: &Table, pairing: &Pairing<'_>, winner: &[usize]) -> Self {
        let (manifest, budget, lineup) = (table.state().manifest(), pairing.row.budget, pairing.row.lineup);
        let tolerance = budget.map_or(DEFAULT_TOLERANCE, |budget| budget.tolerance);
        let view = |metric: &str, limited, means: Option<(f64, f64)>| {
            let means = means.filter(|_| !lineup.reference);
            let status = match means {
                None => Match::Unmeasured,
                Some((used, baseline)) => Match::of(used, baseline, tolerance),
            };
            let ((condition_mean, baseline_mean), metric) = (means.unzip(), metric.to_owned());
            View {
                status,
                metric,
                limited,
                condition_mean,
                baseline_mean,
                has_idle_samples: false,
                different_models: false,
            }
        };
        let baseline = pairing.baseline_row.lineup;

        let [total, idle, samples] =
            [metric::TOTAL_TOKENS, metric::IDLE_TOKENS, metric::SAMPLES].map(|name| table.metric_position(name));
        let unit = table.metric_position(manifest.cost.metric());
        let cost = |row| table.measured(unit?, row);
        let idle_share = |row| match table.measured(samples?, row) {
            // The second of two samples never wins a vote.
            Some(2.0) if table.state().layout().row(row)?.condition.select == Select::Vote => Some(0.5),
            _ => Some(table.measured(idle?, row)? / table.measured(total?, row)?.max(1.0)),
        };
        let counted =
            paired_means(table, pairing, winner, |row| Some(cost(row)? * (1.0 - idle_share(row).unwrap_or(0.0))));
        let mut compute = view(manifest.cost.metric(), budget.is_some_and(|budget| budget.limits_compute()), counted);
        compute.has_idle_samples = counted != paired_means(table, pairing, winner, cost);
        compute.different_models = !manifest.has_common_cost(lineup, baseline);
        if compute.different_models && compute.status == Match::Matched {
            compute.status = Match::Unmatched;
        }

        // Weights that are the same on both sides would drown any difference.
        let [weights, baseline_weights] = [lineup, baseline].map(|lineup| {
            manifest.resident_models(lineup).into_iter().map(ModelSpec::weights_name).collect::<Vec<_>>()
        });
        let memory = if weights == baseline_weights { metric::PEAK_KV_BYTES } else { metric::PEAK_NEEDED_BYTES };
        let position = table.metric_position(memory);
        let bytes = paired_means(table, pairing, winner, |row| table.measured(position?, row));
        let memory = view(memory, budget.is_some_and(|budget| budget.peak_memory_bytes.is_some()), bytes);
        Self { pair: pairing.pair.clone(), contrast: pairing.contrast(), tolerance, compute, memory }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.status {
            Match::Matched => "matched",
            Match::Unmatched => "unmatched",
            Match::Unmeasured => "unmeasured",
        })?;
        match self.ratio() {
            Some(ratio) if self.metric == metric::PEAK_NEEDED_BYTES => write!(f, ", {ratio:.2}x with weights"),
            Some(ratio) if self.different_models => write!(f, ", {ratio:.2}x of another model"),
            Some(ratio) if self.has_idle_samples => write!(f, ", {ratio:.2}x without idle samples"),
            Some(ratio) => write!(f, ", {ratio:.2}x"),
            None => Ok(()),
        }
    }
}
