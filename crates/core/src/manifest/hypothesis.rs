//! A registered claim about two conditions.

use serde::{Deserialize, Serialize};

use super::{Lineup, Manifest};
use crate::metric::{MetricSpec, Scale};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Above,
    Below,
}

/// The cost at which a claim is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hypothesis {
    pub model: String,
    pub condition: String,
    /// Stated only where the study has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    pub metric: String,
    pub budget: Option<String>,
    pub direction: Direction,
    pub margin: f64,
    /// Format 1 left the default out. [`Manifest::with_view`] fills it in.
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
    /// The hypothesis with its view written out.
    pub fn with_view(&self, claim: &Hypothesis) -> Hypothesis {
        let default = self.metrics.iter().find(|spec| spec.name == claim.metric).map(CostView::default_for);
        Hypothesis { view: claim.view.or(default), ..claim.clone() }
    }

    /// The label of the condition that the hypothesis compares with.
    pub fn baseline_of<'a>(&'a self, claim: &'a Hypothesis) -> &'a str {
        claim.baseline.as_ref().or(self.conditions.first().map(|first| &first.label)).map_or("", String::as_str)
    }

    /// The lineup in which a condition runs on a model.
    pub fn lineup_of(&self, model: &str, label: &str) -> Option<&Lineup> {
        self.lineups.iter().find(|lineup| lineup.model == model && lineup.conditions.iter().any(|own| own == label))
    }
}
