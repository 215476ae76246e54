//! A hypothesis as an everyday sentence.

use rtin_core::manifest::{CostView, Direction, Factor, Hypothesis};
use rtin_core::metric;

use super::Report;
use crate::figures::amount;
use crate::verdict::Judgement;

/// A claim in words, and what is true if it is refuted.
pub(super) struct Wording {
    pub claim: String,
    pub opposite: String,
}

impl Report {
    /// A study's own name in quotes, or a suite's label after what it means.
    fn name_in_words(&self, label: &str) -> String {
        match self.terms.title_of(label) {
            Some(title) => format!("{title} ({label})"),
            None => format!("“{label}”"),
        }
    }

    /// The condition's and the baseline's. One condition at two budgets is told apart by them.
    fn names_in_words(&self, claim: &Hypothesis) -> [String; 2] {
        let baseline = claim.baseline.as_deref().unwrap_or("the baseline");
        [(claim.condition.as_str(), &claim.budget), (baseline, &claim.baseline_budget)].map(|(label, budget)| {
            match budget.as_ref().filter(|_| claim.budget != claim.baseline_budget) {
                Some(budget) => format!("{} at budget {budget}", self.name_in_words(label)),
                None => self.name_in_words(label),
            }
        })
    }

    /// Such as "2.5 points", with no sign.
    fn size_in_words(&self, metric: &str, difference: f64) -> String {
        match self.terms.is_rate(metric) {
            true => format!("{} points", (difference.abs() * 1e4).round() / 100.0),
            false => amount(difference.abs()),
        }
    }

    pub(super) fn wording(&self, claim: &Hypothesis) -> Wording {
        let [condition, baseline] = self.names_in_words(claim);
        let is_passed = claim.metric == metric::PASSED;
        let mut sides = if is_passed { ["better", "worse"] } else { ["higher", "lower"] };
        let mut amounts = ["more", "fewer"];
        if claim.direction == Direction::Below {
            sides.reverse();
            amounts.reverse();
        }
        let ([claimed, other], margin) = (sides, self.size_in_words(&claim.metric, claim.margin));
        let measure = if is_passed { String::new() } else { format!(" in {}", claim.metric.replace('_', " ")) };
        let mut arms = self.findings.conditions.iter().filter(|arm| arm.condition == claim.condition);
        let model =
            if arms.any(|arm| arm.model != claim.model) { format!(" on {}", claim.model) } else { String::new() };
        let [claim, opposite] = match claim.margin == 0.0 {
            true if is_passed => amounts.map(|amount| format!("{condition} passes {amount} tasks than {baseline}")),
            true => sides.map(|side| format!("{condition} is {side} than {baseline}{measure}")),
            false if claim.is_non_inferiority() => ["at most", "more than"]
                .map(|bound| format!("{condition} is {bound} {margin} {other} than {baseline}{measure}")),
            false => ["is", "is not"]
                .map(|verb| format!("{condition} {verb} over {margin} {claimed} than {baseline}{measure}")),
        };
        Wording { claim: claim + &model, opposite: opposite + &model }
    }

    /// The hypothesis as a statement, such as `“new” passes more tasks than “old”`.
    pub fn statement(&self, claim: &Hypothesis) -> String {
        self.wording(claim).claim
    }

    pub(super) fn cost_clause(&self, Judgement { hypothesis: claim, cost_ratio, contrast, .. }: &Judgement) -> String {
        let unit = if claim.view == Some(CostView::Memory) { "memory" } else { self.findings.cost.in_words() };
        let is_incomparable = claim.view != Some(CostView::Memory)
            && contrast.varies.contains(&Factor::Model)
            && !self.findings.cost.spans_models();
        match cost_ratio {
            Some(ratio) if is_incomparable => format!(", with {ratio:.2} times as many of its own {unit}"),
            Some(ratio) if (ratio - 1.0).abs() < 0.005 => format!(", for the same {unit}"),
            Some(ratio) => format!(", for {ratio:.2} times the {unit}"),
            None => String::new(),
        }
    }
}
