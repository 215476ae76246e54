//! What a run found. This is the receipt's `metric_records`, and the body of `report --json`.

mod arms;
mod breakdowns;
mod ratings;
mod stopping;
mod totals;

use rtin_core::row::OutcomeCounts;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::arms::summarise;
pub use self::arms::{Arm, Summary};
pub(crate) use self::breakdowns::break_down;
pub use self::breakdowns::{Breakdown, Grouping};
pub use self::ratings::{RatedArm, RatingNote, Ratings};
pub use self::stopping::Stopping;
pub use self::totals::Totals;
use crate::contrasts::{Comparison, Pair, Views};
use crate::curves::{Curve, Lead};
use crate::table::JudgeAgreement;
use crate::verdict::Judgement;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The unit of each `cost`.
    #[serde(default)]
    pub cost: rtin_core::budget::CostUnit,
    #[serde(default)]
    pub curves: Vec<Curve>,
    #[serde(default)]
    pub frontier: Vec<Lead>,
    #[serde(default)]
    pub stopping: Option<Stopping>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judge_agreement: Vec<JudgeAgreement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<rtin_core::manifest::Reused>,
    /// The suite's own.
    #[serde(flatten)]
    pub suite: serde_json::Map<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<Breakdown>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratings: Option<Ratings>,
}

impl Findings {
    pub fn comparison(&self, wanted: impl Fn(&Pair) -> bool, metric: &str) -> Option<&Comparison> {
        self.comparisons.iter().find(|comparison| comparison.metric == metric && wanted(&comparison.pair))
    }
}
