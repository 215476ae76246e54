//! What a tool-use study adds: results by slice, further intervals for the pass rate, and the claim gate.

use crate::frozen::{RetrievalCost, ToolUse, WORLD};
use rtin_core::manifest::Statistics;
use rtin_core::metric;
use serde::{Deserialize, Serialize};

use super::breakdowns::{self, Breakdown};
use super::gate::{self, Gate};
use rtin_analysis::contrasts::{Pair, Pairing, differences};
use rtin_analysis::statistics::{Design, across_groups};
use rtin_analysis::table::Table;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUseFindings {
    /// Whether the intervals of `comparisons` are the protocol's preregistered ones, rather than widened.
    pub preregistered: bool,
    pub intervals: Vec<Intervals>,
    pub breakdowns: Vec<Breakdown>,
    pub gates: Vec<Gate>,
    pub retrieval: Option<RetrievalCost>,
}

/// Further 95% intervals for a comparison's difference in pass rate, each as its two ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    #[serde(flatten)]
    pub pair: Pair,
    pub widened: Option<(f64, f64)>,
    /// Student's t over the worlds' means.
    pub across_worlds: Option<(f64, f64)>,
}

impl ToolUseFindings {
    pub fn within(findings: &rtin_analysis::findings::Findings) -> Option<Self> {
        Self::deserialize(findings.suite.get(ToolUse::KEY)?).ok()
    }

    pub(super) fn of(table: &Table, design: &Design, pairings: &[Pairing<'_>]) -> Option<Self> {
        let manifest = table.state().manifest();
        let (frozen, passed) = (ToolUse::of(manifest)?, table.metric_position(metric::PASSED)?);
        let widened = Design::new(&manifest.corpus, Statistics { widened: true, ..manifest.statistics });
        let worlds: Option<Vec<_>> = (0..table.task_count()).map(|task| table.label(task, WORLD)).collect();
        let intervals = |pairing: &Pairing<'_>| {
            let by_task = differences(
                &table.task_means(&pairing.arms, passed),
                &table.task_means(&pairing.baseline_arms, passed),
            );
            Intervals {
                pair: pairing.pair.clone(),
                widened: widened.estimate(&by_task, Some((-1.0, 1.0))).and_then(|estimate| estimate.interval),
                across_worlds: worlds
                    .as_ref()
                    .and_then(|worlds| across_groups(&by_task, worlds))
                    .map(|(low, high)| (low.max(-1.0), high.min(1.0))),
            }
        };
        Some(Self {
            preregistered: !manifest.statistics.widened,
            intervals: pairings.iter().map(intervals).collect(),
            breakdowns: breakdowns::of(table, design, passed),
            gates: gate::judge_all(table, design, &frozen, passed),
            retrieval: frozen.retrieval.clone(),
        })
    }
}
