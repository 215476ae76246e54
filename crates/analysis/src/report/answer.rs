//! The result in plain words.

use rtin_core::manifest::{Direction, Hypothesis, Resource};
use rtin_core::metric;
use rtin_core::text::counted;

use super::Report;
use super::figures::{amount, interval_by, percent, points};
use crate::findings::{Comparison, Judgement, Match, Verdict};
use crate::receipt::{ModelRecord, ResultState};

pub const FIXTURE: &str = "Fixture run: the replies are scripted, and no figure is model performance.";

impl Report {
    pub fn uses_fixture(&self) -> bool {
        self.models.iter().any(ModelRecord::is_fixture)
    }

    fn unit_of(&self, metric: &String) -> (fn(f64) -> String, &'static str) {
        if self.rate_metrics.contains(metric) { (points, " points") } else { (amount, "") }
    }

    pub(super) fn claim_in_words(&self, claim: &Hypothesis) -> String {
        let (show, unit) = self.unit_of(&claim.metric);
        let side = if claim.direction == Direction::Above { "above" } else { "below" };
        let view = |view| if view == Resource::Compute { "at matched compute" } else { "at matched memory" };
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
        self.comparison(|pair| pair.is_subject_of(claim), &claim.metric)
    }

    pub(super) fn verdict_in_words(&self, judgement: &Judgement) -> String {
        let Judgement { hypothesis: claim, verdict, reason, confidence, ci_low, ci_high } = judgement;
        let (show, _) = self.unit_of(&claim.metric);
        let verdict = match verdict {
            Verdict::Holds => "Holds",
            Verdict::Refuted => "Refuted",
            Verdict::Undecided => "Undecided",
        };
        let level = match self.findings.hypotheses.len() {
            1 => String::new(),
            _ => format!(", at {} by Holm's method", percent(*confidence)),
        };
        let found = self.tested(claim).map(|found| {
            format!(" Found {} ({}{level}).", show(found.estimate), interval_by(found.method, *ci_low, *ci_high, show))
        });
        format!("{verdict}: {reason}.{}", found.unwrap_or_default())
    }

    fn headline(&self) -> String {
        let primary = self.findings.hypotheses.first();
        let tested = primary.and_then(|own| Some((own, self.tested(&own.hypothesis)?)));
        match (self.result_state, tested) {
            _ if self.uses_fixture() => FIXTURE.to_owned(),
            (ResultState::Invalid, _) => format!("This run is invalid, and answers nothing: {}.", self.result_reason),
            (ResultState::AwaitingLocalRun, _) => "This run is not finished, so it has no answer yet.".to_owned(),
            (_, None) if primary.is_none() => {
                "No hypothesis was registered, so every comparison is exploratory.".to_owned()
            }
            (_, None) => format!("There is no answer: {}.", self.result_reason),
            (_, Some((Judgement { hypothesis: claim, verdict, .. }, found))) => {
                let (show, unit) = self.unit_of(&claim.metric);
                let is_above = claim.direction == Direction::Above;
                let (own, baseline) = (&claim.condition, &found.pair.baseline);
                let mut said = match (claim.metric == metric::PASSED, is_above) {
                    (true, true) => format!("{own} passes more tasks than {baseline}"),
                    (true, false) => format!("{own} passes fewer tasks than {baseline}"),
                    (false, true) => format!("{own} has a higher {} than {baseline}", claim.metric),
                    (false, false) => format!("{own} has a lower {} than {baseline}", claim.metric),
                };
                if claim.margin != 0.0 {
                    let side = if is_above { "above" } else { "below" };
                    said = format!("{own} less {baseline} is {side} {}{unit} in {}", show(claim.margin), claim.metric);
                }
                match verdict {
                    Verdict::Holds => format!("Yes: {said}."),
                    Verdict::Refuted => format!("No: the run refutes that {said}."),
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
            let views = findings.views.iter().find(|views| views.pair.is_subject_of(&primary.hypothesis));
            sentences.extend(views.map(|views| {
                let ratio = views.compute.condition_mean.zip(views.compute.baseline_mean.filter(|own| *own > 0.0));
                match (views.compute.status, ratio) {
                    (Match::Matched, _) => "The two used the same number of tokens, within the tolerance.".to_owned(),
                    (_, Some((own, baseline))) => format!(
                        "It is not at equal cost: {} used {:.2} times the tokens of {}.",
                        views.pair.condition,
                        own / baseline,
                        views.pair.baseline
                    ),
                    _ => "Their token use was not measured, so the cost may differ.".to_owned(),
                }
            }));
        }
        let models: Vec<_> = self.models.iter().map(|model| model.spec.name.as_str()).collect();
        sentences.push(format!(
            "This rests on {} and {}, on {}, and says nothing of other models or tasks.",
            counted(findings.tasks.into(), "task"),
            counted(findings.rows.planned(), "row"),
            models.join(" and ")
        ));
        sentences
    }
}
