//! Each hypothesis and its verdict, in exact words.

use rtin_core::manifest::{CostView, Direction, Hypothesis};

use super::Report;
use crate::contrasts::Comparison;
use crate::figures::{amount, interval_by, points};
use crate::verdict::{Judgement, Verdict};

impl Report {
    pub(super) fn unit_of(&self, metric: &str) -> (fn(f64) -> String, &'static str) {
        if self.terms.is_rate(metric) { (points, " points") } else { (amount, "") }
    }

    pub(super) fn claim_in_words(&self, claim: &Hypothesis) -> String {
        let (show, unit) = self.unit_of(&claim.metric);
        let side = if claim.direction == Direction::Above { "above" } else { "below" };
        let view = |view| match view {
            CostView::Compute => "at the same compute or less",
            CostView::Memory => "at the same memory or less",
            CostView::None => "at whatever cost",
        };
        let parts = [
            Some(format!(
                "the change in {} under {} is {side} {}{unit}",
                claim.metric,
                claim.condition,
                show(claim.margin)
            )),
            claim.baseline.as_ref().map(|baseline| format!("against {baseline}")),
            claim.budget.as_ref().map(|budget| format!("at budget {budget}")),
            claim.view.map(view).map(str::to_owned),
            Some(format!("on {}", claim.model)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    pub(super) fn tested(&self, claim: &Hypothesis) -> Option<&Comparison> {
        self.findings.comparison(|pair| pair.is_subject_of(claim), &claim.metric)
    }

    pub(super) fn verdict_in_words(&self, judgement: &Judgement) -> String {
        let Judgement { hypothesis: claim, verdict, reason, confidence, ci_low, ci_high, .. } = judgement;
        let (show, _) = self.unit_of(&claim.metric);
        let verdict = match verdict {
            Verdict::Holds => "Holds",
            Verdict::HoldsAtHigherCost => "Holds only at a higher cost",
            Verdict::Refuted => "Refuted",
            Verdict::Negligible => "Negligible",
            Verdict::Undecided => "Undecided",
        };
        let level =
            if *confidence > 0.951 { format!(", at {}%", (confidence * 1e6).round() / 1e4) } else { String::new() };
        let found = self.tested(claim).map(|found| {
            let (estimate, interval) = (
                show(judgement.estimate.unwrap_or(found.estimate)),
                interval_by(found.method, *ci_low, *ci_high, show),
            );
            let stopped = self
                .findings
                .stopping
                .as_ref()
                .filter(|_| self.findings.rows.skipped > 0)
                .map(|_| "; after an early stop, an estimate tends to overstate its verdict");
            let matched = judgement.matched.as_ref().map(|matched| {
                format!(
                    " That is at {:.2} samples of {}, against {:.2} of {}.",
                    matched.condition_samples, found.pair.condition, matched.baseline_samples, found.pair.baseline
                )
            });
            format!(" Found {estimate} ({interval}{level}{}).{}", stopped.unwrap_or(""), matched.unwrap_or_default())
        });
        format!("{verdict}: {reason}.{}", found.unwrap_or_default())
    }
}
