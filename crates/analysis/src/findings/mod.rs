//! What a run found. This is the receipt's `metric_records`, and the body of `report --json`.

mod arms;
mod breakdowns;
mod comparisons;
mod cost;

mod ratings;
pub mod tool_use;
mod views;

use rtin_core::row::OutcomeCounts;
use serde::{Deserialize, Serialize};

pub use self::arms::{Arm, Ratio, Summary};
pub use self::breakdowns::Breakdown;
pub use self::comparisons::{Comparison, Pair};
pub(crate) use self::comparisons::{Pairing, difference};
pub use self::cost::{Cost, Totals};
pub use self::ratings::{RatedArm, Ratings};
use self::tool_use::ToolUseFindings;
pub use self::views::{Match, View, Views};
use crate::statistics::Design;
use crate::table::Table;
use crate::verdict::{self, Judgement};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub tasks: u32,
    pub clusters: u32,
    /// Planned rows by outcome.
    pub rows: OutcomeCounts,
    pub conditions: Vec<Arm>,
    pub comparisons: Vec<Comparison>,
    pub views: Vec<Views>,
    pub hypotheses: Vec<Judgement>,
    pub totals: Totals,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use: Option<ToolUseFindings>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<Breakdown>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratings: Option<Ratings>,
}

impl Findings {
    pub(crate) fn of(table: &Table) -> Self {
        let manifest = table.state().manifest();
        let design = Design::new(&manifest.corpus, manifest.statistics);
        let pairings = comparisons::pairings(table);
        Self {
            tasks: table.task_count(),
            clusters: design.clusters() as u32,
            rows: table.state().counts(),
            conditions: arms::summarise(table, &design),
            comparisons: pairings.iter().flat_map(|pairing| comparisons::compare(table, &design, pairing)).collect(),
            views: pairings.iter().map(|pairing| Views::of(table, pairing, &[])).collect(),
            hypotheses: verdict::judge_all(table, &design, &pairings),
            ratings: Ratings::of(table),
            totals: Totals::of(table),
            tool_use: ToolUseFindings::of(table, &design, &pairings),
            breakdowns: pairings.iter().flat_map(|pairing| breakdowns::break_down(table, &design, pairing)).collect(),
        }
    }
}
