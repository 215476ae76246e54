//! The sentences under a headline: the size of the difference, what it rests on, and what to do next.

use rtin_core::metric;
use rtin_core::text::{counted, grouped};
use rtin_ledger::event::Ending;

use super::gate::too_many_errors;
use super::{Conclusion, Report};
use crate::contrasts::Comparison;
use crate::receipt::CheckStatus;
use crate::statistics::correction::FEWEST_LABELS;
use crate::verdict::Judgement;

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    format!("{}{}.", letters.next().map(|first| first.to_uppercase().to_string()).unwrap_or_default(), letters.as_str())
}

/// Without its closing note on earlier tries, which [`Report::basis`] puts in plainer words.
fn reason_of(judgement: &Judgement) -> &str {
    judgement.reason.split(" (try ").next().unwrap_or_default()
}

impl Report {
    fn why_undecided(&self, primary: &Judgement) -> Option<String> {
        let (claim, rows) = (&primary.hypothesis, &self.findings.rows);
        let (show, unit) = self.unit_of(&claim.metric);
        let margin = if claim.margin == 0.0 { "zero".to_owned() } else { format!("{}{unit}", show(claim.margin)) };
        Some(match primary.reason_code.as_str() {
            _ if rows.completed == 0 => "no row fitted its limits; raise the budget or `context_tokens`".to_owned(),
            "includes_margin" => {
                format!("the true difference could be above or below {margin}; more tasks would narrow it")
            }
            "lost_while_cheaper" => {
                format!(
                    "it falls short, but it also costs less; to compare at one cost, {}",
                    reason_of(primary).split_once("; ")?.1
                )
            }
            _ => reason_of(primary).to_owned(),
        })
    }

    pub(super) fn advice(&self, conclusion: Conclusion) -> Option<String> {
        let (primary, rows) = (self.findings.hypotheses.first(), &self.findings.rows);
        let said = match conclusion {
            Conclusion::Invalid => {
                let check =
                    self.invalid_conditions_checked.iter().find(|check| check.status == CheckStatus::Tripped)?;
                format!("a check found this: “{}” ({})", check.condition, check.detail)
            }
            Conclusion::Cancelled => "nothing was shown or refuted; `rtinctl retry` runs the rest".to_owned(),
            Conclusion::Unfinished if rows.error > rows.results() => {
                format!("{} of them ended in error, so the rates below say little of the model", grouped(rows.error))
            }
            _ if let Some(errors) = too_many_errors(rows) => errors,
            Conclusion::NotVerified => self.result_reason.clone(),
            Conclusion::Negligible => reason_of(primary?).to_owned(),
            Conclusion::HoldsAtHigherCost => {
                format!("to compare at one cost, {}", reason_of(primary?).split_once("; ")?.1)
            }
            Conclusion::Undecided => self.why_undecided(primary?)?,
            _ => return None,
        };
        Some(sentence(&said))
    }

    pub(super) fn other_verdicts(&self) -> Option<String> {
        let mut said = Vec::new();
        for judgement in self.findings.hypotheses.iter().skip(1).filter(|_| self.ending == Some(Ending::Finished)) {
            said.push(format!(
                "that {} ({})",
                self.statement(&judgement.hypothesis),
                judgement.verdict.name().replace('_', " ")
            ));
        }
        (!said.is_empty()).then(|| format!("The study also claimed {}.", said.join("; ")))
    }

    pub(super) fn difference_in_words(&self, primary: &Judgement, found: &Comparison) -> String {
        let (metric, estimate) = (&primary.hypothesis.metric, primary.estimate.unwrap_or(found.estimate));
        let (show, unit) = self.unit_of(metric);
        let measure = if metric == metric::PASSED { "pass rate".to_owned() } else { metric.replace('_', " ") };
        let so_far = if self.ending == Some(Ending::Finished) { "" } else { " so far" };
        let mut said = format!("The difference in {measure}{so_far} is {}{unit}", show(estimate));
        if let Some((low, high)) = primary.ci_low.zip(primary.ci_high).filter(|(low, high)| low < high) {
            said += &format!(", and likely between {} and {}", show(low), show(high));
            said += &match (primary.confidence * 1e4 + 1e-6).floor() / 100.0 {
                level if level > 95.0 => format!(" ({level}% confidence, to allow for several hypotheses or tries)"),
                level => format!(" ({level}% confidence)"),
            };
        }
        if let Some(matched) = &primary.matched {
            let [condition, baseline] =
                [matched.condition_samples, matched.baseline_samples].map(|samples| (samples * 100.0).round() / 100.0);
            said += &format!(". That is with {condition} against {baseline} samples a task");
        }
        said + "."
    }

    fn models_in_words(&self) -> String {
        if self.uses_fixture() {
            return "scripted replies".to_owned();
        }
        let mut ids: Vec<&str> = Vec::new();
        for model in &self.models {
            let answers = self.findings.conditions.iter().any(|arm| arm.model == model.spec.name);
            if answers && !ids.contains(&model.spec.id.as_str()) {
                ids.push(&model.spec.id);
            }
        }
        ids.join(" and ")
    }

    fn sample_in_words(&self) -> String {
        let (findings, rows) = (&self.findings, &self.findings.rows);
        let (models, tasks) = (self.models_in_words(), counted(findings.tasks.into(), "task"));
        match &findings.stopping {
            _ if rows.missing > 0 => format!(
                "These figures rest on the {} of {} that have run, with {models}. A row is one task under one condition, \
                 and quick ones end first, so the figures may be off.",
                grouped(rows.ended()),
                counted(rows.planned(), "row"),
            ),
            Some(stopping) if rows.skipped > 0 => format!(
                "This rests on {tasks} of {}, with {models}. The run stopped once its answer was known, which tends to \
                 overstate the difference.",
                grouped(stopping.tasks_planned.into()),
            ),
            _ => format!("This rests on {tasks}, with {models}, and says nothing of other models or tasks."),
        }
    }

    pub(super) fn basis(&self) -> String {
        let (findings, rows) = (&self.findings, &self.findings.rows);
        let mut said = vec![self.sample_in_words()];
        let unanswered = [
            (rows.error, "ended in error"),
            (rows.budget_exceeded, "went over budget"),
            (rows.context_overflow, "did not fit the context"),
        ];
        for (count, how) in unanswered.into_iter().filter(|(count, _)| *count > 0) {
            said.push(format!("The rates count {} that {how} as failed.", counted(count, "row")));
        }
        if self.terms.is_judged {
            let fewest_labels = findings.judge_agreement.iter().map(|arm| arm.labels).min();
            let check = if fewest_labels >= Some(FEWEST_LABELS) { "corrected" } else { "not corrected" };
            said.push(format!("A model judged the replies, and its bias is {check} by people's labels."));
        }
        if let Some(number @ 2..) = findings.hypotheses.first().and_then(|primary| primary.try_number) {
            said.push(format!("This is try {number} on these tasks."));
        }
        said.join(" ")
    }
}
