//! The result in plain words.

use rtin_core::manifest::{CostView, Direction, Hypothesis};
use rtin_core::metric;
use rtin_core::text::counted;

use super::Report;
use crate::contrasts::Comparison;
use crate::figures::{amount, interval_by, points};
use crate::receipt::{ModelRecord, ResultState};
use crate::verdict::{Judgement, Verdict};

pub const FIXTURE: &str = "Fixture run: the replies are scripted, and no figure is model performance.";

impl Report {
    pub fn uses_fixture(&self) -> bool {
        self.models.iter().any(ModelRecord::is_fixture)
    }

    fn unit_of(&self, metric: &String) -> (fn(f64) -> String, &'static str) {
        if self.metrics.iter().any(|spec| spec.name == *metric && spec.scale.is_rate()) {
            (points, " points")
        } else {
            (amount, "")
        }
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

    fn tested(&self, claim: &Hypothesis) -> Option<&Comparison> {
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

    fn headline(&self) -> String {
        let primary = self.findings.hypotheses.first();
        let tested = primary.and_then(|judgement| Some((judgement, self.tested(&judgement.hypothesis)?)));
        match (self.result_state, tested) {
            _ if self.uses_fixture() => FIXTURE.to_owned(),
            (ResultState::Invalid, _) => format!("This run is invalid, and answers nothing: {}.", self.result_reason),
            (ResultState::AwaitingLocalRun, _) => format!("There is no answer yet: {}.", self.result_reason),
            (_, None) if primary.is_none() => {
                "No hypothesis was registered, so every comparison is exploratory.".to_owned()
            }
            (_, None) => format!("There is no answer: {}.", self.result_reason),
            (state, Some((Judgement { hypothesis: claim, verdict, cost_ratio, .. }, found))) => {
                let (show, unit) = self.unit_of(&claim.metric);
                let is_above = claim.direction == Direction::Above;
                let [condition, baseline] = found.pair.names();
                let mut said = match (claim.metric == metric::PASSED, is_above) {
                    (true, true) => format!("{condition} passes more tasks than {baseline}"),
                    (true, false) => format!("{condition} passes fewer tasks than {baseline}"),
                    (false, true) => format!("{condition} has a higher {} than {baseline}", claim.metric),
                    (false, false) => format!("{condition} has a lower {} than {baseline}", claim.metric),
                };
                if claim.margin != 0.0 {
                    let side = if is_above { "above" } else { "below" };
                    said = format!(
                        "{condition} less {baseline} is {side} {}{unit} in {}",
                        show(claim.margin),
                        claim.metric
                    );
                }
                let unit = if claim.view == Some(CostView::Memory) { "memory" } else { self.findings.cost.in_words() };
                let cost = cost_ratio.map_or(String::new(), |ratio| format!(", with {ratio:.2} times the {unit}"));
                match verdict {
                    Verdict::Holds | Verdict::Refuted if state == ResultState::Inconclusive => {
                        format!("Not verified: {}.", self.result_reason)
                    }
                    Verdict::Holds => format!("Yes: {said}{cost}."),
                    Verdict::HoldsAtHigherCost => format!("Not at the same cost: {said}{cost}."),
                    Verdict::Refuted => format!("No: the run refutes that {said}."),
                    Verdict::Negligible => {
                        format!("No difference worth having: the run rules out that {said} by much{cost}.")
                    }
                    Verdict::Undecided => format!("This run cannot tell whether {said}."),
                }
            }
        }
    }

    /// The first sentence is the headline.
    pub fn answer(&self) -> Vec<String> {
        let findings = &self.findings;
        let mut sentences = vec![self.headline()];
        if let Some(primary) = findings.hypotheses.first() {
            sentences.push(format!(
                "The primary hypothesis was that {}. {}",
                self.claim_in_words(&primary.hypothesis),
                self.verdict_in_words(primary)
            ));
            sentences.push(format!("The two sides differ in {}.", primary.contrast.in_words()));
        }
        let models: Vec<_> = self.models.iter().map(|model| model.spec.name.as_str()).collect();
        sentences.push(format!(
            "This rests on {} and {}, on {}, and says nothing of other models or tasks.",
            counted(findings.tasks.into(), "task"),
            counted(findings.rows.ended(), "row"),
            models.join(" and ")
        ));
        sentences
    }
}
