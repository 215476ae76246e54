//! A study's `[[budget]]` tables. One whose limit is a list is a ladder, and stands for a budget at each rung.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{HypothesisTable, Size, Study};
use crate::budget::{Budget, DEFAULT_TOLERANCE, Spend};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[budget]] table")]
pub struct BudgetTable {
    pub name: String,
    pub total_tokens: Option<Rungs>,
    pub output_tokens: Option<Rungs>,
    pub model_invocations: Option<u32>,
    pub peak_memory: Option<Size>,
    #[serde(default)]
    pub spend: Spend,
    pub fill_temperature: Option<f64>,
    pub tolerance: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number without quotes, or a list of them")]
pub enum Rungs {
    One(u64),
    Ladder(Vec<u64>),
}

impl Rungs {
    pub fn all(&self) -> &[u64] {
        match self {
            Self::One(limit) => std::slice::from_ref(limit),
            Self::Ladder(limits) => limits,
        }
    }
}

impl BudgetTable {
    /// Of a ladder, its first rung.
    pub fn frozen(&self) -> Budget {
        let first = |rungs: &Option<Rungs>| rungs.as_ref()?.all().first().copied();
        Budget {
            name: self.name.clone(),
            total_tokens: first(&self.total_tokens),
            output_tokens: first(&self.output_tokens),
            model_invocations: self.model_invocations,
            peak_memory_bytes: self.peak_memory.map(|size| size.0),
            spend: self.spend,
            fill_temperature: self.fill_temperature.unwrap_or(0.7),
            tolerance: self.tolerance.unwrap_or(DEFAULT_TOLERANCE),
        }
    }

    /// Each rung is named after its limit, as in `sweep-2000`.
    fn rungs(&self) -> Vec<Self> {
        let named = |limit: &u64| Self { name: format!("{}-{limit}", self.name), ..self.clone() };
        match (&self.total_tokens, &self.output_tokens) {
            (Some(Rungs::Ladder(limits)), _) => {
                limits.iter().map(|limit| Self { total_tokens: Some(Rungs::One(*limit)), ..named(limit) }).collect()
            }
            (_, Some(Rungs::Ladder(limits))) => {
                limits.iter().map(|limit| Self { output_tokens: Some(Rungs::One(*limit)), ..named(limit) }).collect()
            }
            _ => vec![self.clone()],
        }
    }
}

/// A hypothesis at a ladder becomes one at each rung.
pub(super) fn expand_ladders(study: &mut Study) {
    let mut hypotheses = Vec::new();
    for table in &study.hypothesis {
        let is_meant =
            |budget: &&BudgetTable| table.budget.as_ref().map_or(study.budget.len() == 1, |name| *name == budget.name);
        match study
            .budget
            .iter()
            .find(is_meant)
            .map(BudgetTable::rungs)
            .filter(|rungs| rungs.len() > 1 || table.budget.is_some())
        {
            Some(rungs) => hypotheses
                .extend(rungs.into_iter().map(|rung| HypothesisTable { budget: Some(rung.name), ..table.clone() })),
            None => hypotheses.push(table.clone()),
        }
    }
    (study.hypothesis, study.budget) = (hypotheses, study.budget.iter().flat_map(BudgetTable::rungs).collect());
}
