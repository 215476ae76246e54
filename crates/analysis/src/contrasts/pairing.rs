//! Which conditions are compared with which.

use rtin_core::manifest::{Contrast, Hypothesis, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{Series, Table};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    pub model: String,
    pub condition: String,
    pub baseline: String,
    pub budget: Option<String>,
    /// `None` when the study has several, or none.
    pub catalog_size: Option<u32>,
    #[serde(default)]
    pub baseline_model: String,
    #[serde(default)]
    pub baseline_budget: Option<String>,
}

impl Pair {
    /// `claim` has been through [`rtin_core::manifest::Manifest::completed`].
    pub fn is_subject_of(&self, claim: &Hypothesis) -> bool {
        (&self.model, &self.condition, &self.budget) == (&claim.model, &claim.condition, &claim.budget)
            && claim.baseline.as_ref() == Some(&self.baseline)
            && claim.baseline_model.as_ref() == Some(&self.baseline_model)
            && claim.baseline_budget == self.baseline_budget
    }

    pub fn has_one_setting(&self) -> bool {
        self.model == self.baseline_model && self.budget == self.baseline_budget
    }

    /// What to call the condition and the baseline. One condition at two budgets is told apart by them.
    pub fn names(&self) -> [String; 2] {
        if self.condition != self.baseline {
            return [self.condition.clone(), self.baseline.clone()];
        }
        [&self.budget, &self.baseline_budget]
            .map(|budget| format!("{} at {}", self.condition, budget.as_deref().unwrap_or("")))
    }
}

pub struct Pairing<'a> {
    pub pair: Pair,
    /// The first row of each side, which describes it.
    pub row: Row<'a>,
    pub baseline_row: Row<'a>,
    pub arms: Vec<usize>,
    pub baseline_arms: Vec<usize>,
}

impl<'a> Pairing<'a> {
    fn new(series: &Series<'a>, baseline: &Series<'a>) -> Self {
        let (key, baseline_key) = (series.row.key(), baseline.row.key());
        let pair = Pair {
            model: key.model,
            condition: key.condition,
            baseline: baseline_key.condition,
            budget: key.budget,
            catalog_size: key.catalog_size.filter(|_| series.arms.len() == 1),
            baseline_model: baseline_key.model,
            baseline_budget: baseline_key.budget,
        };
        Self {
            pair,
            row: series.row,
            baseline_row: baseline.row,
            arms: series.arms.clone(),
            baseline_arms: baseline.arms.clone(),
        }
    }

    pub fn contrast(&self) -> Contrast {
        Contrast::between(self.row, self.baseline_row)
    }
}

/// The two sides share a model and a budget, unless one of them names its own.
fn are_comparable(row: Row<'_>, baseline: Row<'_>) -> bool {
    let names_model = row.condition.model.is_some() || baseline.condition.model.is_some();
    let names_budget = row.condition.budget.is_some() || baseline.condition.budget.is_some();
    (names_model || row.lineup.model == baseline.lineup.model) && (names_budget || row.budget == baseline.budget)
}

/// Each condition against each baseline, a baseline against those before it, and the two sides of each hypothesis. A
/// reference model's conditions are compared with the first of their own.
pub fn pairings(table: &Table) -> Vec<Pairing<'_>> {
    let (layout, manifest) = (table.state().layout(), table.state().manifest());
    let first = std::slice::from_ref(&manifest.conditions[0].label);
    let listed = if manifest.baselines.is_empty() { first } else { &manifest.baselines };
    let (all, mut pairings) = (table.series(), Vec::new());
    for series in &all {
        let row = series.row;
        let labels = if row.lineup.reference { &row.lineup.conditions[..1] } else { listed };
        for label in labels.iter().take_while(|label| **label != row.condition.label) {
            let baselines =
                all.iter().filter(|other| other.row.condition.label == *label && are_comparable(row, other.row));
            pairings.extend(baselines.map(|baseline| Pairing::new(series, baseline)));
        }
    }
    for sides in manifest.hypotheses.iter().filter_map(|claim| layout.sides_of(claim)) {
        let [series, baseline] = sides.map(|row| all.iter().find(|series| series.row.index == row.index));
        let Some(pairing) = series.zip(baseline).map(|(series, baseline)| Pairing::new(series, baseline)) else {
            continue;
        };
        if pairings.iter().all(|listed| listed.pair != pairing.pair) {
            pairings.push(pairing);
        }
    }
    pairings
}
