//! A registered claim about two conditions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Layout, Manifest, Row};
use crate::metric::{MetricSpec, Scale};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Above,
    Below,
}

/// The cost at which a claim is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostView {
    Compute,
    Memory,
    /// At whatever cost.
    None,
}

impl CostView {
    pub fn default_for(metric: &MetricSpec) -> Self {
        if metric.is_quality() { Self::Compute } else { Self::None }
    }
}

/// Claims that the interval of `condition` minus the baseline lies wholly on the `direction` side of `margin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hypothesis {
    /// The condition's model.
    pub model: String,
    pub condition: String,
    /// Format 1 left out a baseline that was the first condition. [`Manifest::completed`] fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// `None` in format 1, where the baseline had the condition's model and budget.
    #[serde(default)]
    pub baseline_model: Option<String>,
    #[serde(default)]
    pub baseline_budget: Option<String>,
    pub metric: String,
    pub budget: Option<String>,
    pub direction: Direction,
    pub margin: f64,
    /// Format 1 left the default out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<CostView>,
}

impl Hypothesis {
    /// Whether it says that the condition is the better side, and not the baseline.
    pub fn favours_condition(&self, scale: Scale) -> bool {
        (self.direction == Direction::Above) == (scale == Scale::GoodRate)
    }

    /// Whether it would hold for two sides that are equal.
    pub fn is_non_inferiority(&self) -> bool {
        match self.direction {
            Direction::Above => self.margin < 0.0,
            Direction::Below => self.margin > 0.0,
        }
    }

    /// Non-inferiority, as people run it on every change. Under half a point, it is a claim to be better in disguise.
    pub fn is_regression_check(&self) -> bool {
        self.is_non_inferiority() && self.margin.abs() >= 0.005
    }
}

impl Manifest {
    /// The hypothesis with all that format 1 left out.
    pub fn completed(&self, claim: &Hypothesis) -> Hypothesis {
        let mut completed = claim.clone();
        completed.view = claim.view.or(self.metric(&claim.metric).map(CostView::default_for));
        completed.baseline = Some(self.baseline_of(claim).to_owned());
        if claim.baseline_model.is_none() {
            (completed.baseline_model, completed.baseline_budget) = (Some(claim.model.clone()), claim.budget.clone());
        }
        completed
    }

    /// The label of the condition that the hypothesis compares with.
    pub fn baseline_of<'a>(&'a self, claim: &'a Hypothesis) -> &'a str {
        claim.baseline.as_ref().or(self.conditions.first().map(|first| &first.label)).map_or("", String::as_str)
    }
}

impl Layout {
    /// The first row of the hypothesis's condition, and of its baseline.
    pub fn sides_of(&self, claim: &Hypothesis) -> Option<[Row<'_>; 2]> {
        let claim = self.manifest().completed(claim);
        let baseline = self.first_row_of(&claim.baseline_model?, &claim.baseline?, claim.baseline_budget.as_deref())?;
        Some([self.first_row_of(&claim.model, &claim.condition, claim.budget.as_deref())?, baseline])
    }
}
