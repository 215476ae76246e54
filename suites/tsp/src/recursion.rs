//! When a cell splits, and when a split was worth it. The suite applies the first, and the analysis the second.

use serde::{Deserialize, Serialize};

/// The metrics in which a row records what its trigger saw, in the order of [`Signals::values`].
pub const SIGNALS: [&str; 4] =
    ["recursion_pressure", "decomposability", "expected_focus_gain", "estimated_coordination_cost"];
pub const DECISION: &str = "split_decision";
/// The task had no room to run whole, so no threshold had a say.
pub const NEEDED: &str = "split_needed";
pub const CHILD_CELLS: &str = "child_cells";
/// The analysis adds these four, since each needs other rows.
pub const QUALITY_DELTA: &str = "actual_quality_delta";
pub const COST_DELTA: &str = "actual_cost_delta";
pub const PRECISION: &str = "split_precision";
pub const RECALL: &str = "split_recall";
/// A task's label, `true` or `false`, that stands in for a forced split.
pub const ORACLE: &str = "split_helps";

/// One task's figures, or the thresholds that they are held to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Signals {
    pub pressure: f64,
    pub decomposability: f64,
    pub focus_gain: f64,
    pub coordination_cost: f64,
}

impl Signals {
    /// Of a study's `[protocol.trigger]`.
    pub const KEYS: [&str; 4] = ["pressure", "decomposability", "focus_gain", "coordination_cost"];

    pub fn values(self) -> [f64; 4] {
        [self.pressure, self.decomposability, self.focus_gain, self.coordination_cost]
    }

    pub fn from_values([pressure, decomposability, focus_gain, coordination_cost]: [f64; 4]) -> Self {
        Self { pressure, decomposability, focus_gain, coordination_cost }
    }

    pub fn meet(self, thresholds: Self) -> bool {
        self.pressure >= thresholds.pressure
            && self.decomposability >= thresholds.decomposability
            && self.focus_gain >= thresholds.focus_gain
            && self.coordination_cost <= thresholds.coordination_cost
    }
}

/// What the analysis needs to judge splits. Conditions go by their labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recursion {
    /// The same condition with no split, if the study has it.
    pub unsplit: Option<String>,
    pub forced: Option<String>,
    /// Those in which the trigger decides.
    pub triggered: Vec<String>,
    /// The metric that a split should raise.
    pub quality: String,
    /// The rise in it that pays for twice the tokens.
    pub price: f64,
}

impl Recursion {
    /// Its name in a manifest's `suite_data`.
    pub const KEY: &str = "recursion";

    pub fn of(manifest: &rtin_core::manifest::Manifest) -> Option<Self> {
        manifest.suite_data(Self::KEY)
    }
}
