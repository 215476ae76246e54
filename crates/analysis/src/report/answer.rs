//! The result in plain words, for someone who has not read the manual.

use rtin_core::manifest::{CostView, Direction, Factor, Hypothesis};
use rtin_core::metric;
use rtin_core::text::{counted, grouped};
use rtin_ledger::event::Ending;
use serde::Serialize;

use super::Report;
use crate::contrasts::Comparison;
use crate::figures::amount;
use crate::receipt::{CheckStatus, ModelRecord, ResultState};
use crate::verdict::{Judgement, Verdict};

pub const FIXTURE: &str = "Fixture run: the replies are scripted, and no figure is model performance.";

/// What became of the run's first hypothesis. The result state is coarser: it calls a refuted run and a cancelled one FAILED.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Holds,
    HoldsAtHigherCost,
    Refuted,
    Negligible,
    Undecided,
    /// It was decided on dev tasks, or against an earlier run.
    NotVerified,
    ScoresOnly,
    Fixture,
    Unfinished,
    Cancelled,
    NoResults,
    Invalid,
}

impl Conclusion {
    pub fn label(self) -> &'static str {
        match self {
            Self::Holds => "Holds",
            Self::HoldsAtHigherCost => "Holds only at a higher cost",
            Self::Refuted => "Refuted",
            Self::Negligible => "Too small to matter",
            Self::Undecided => "Undecided",
            Self::NotVerified => "Not verified",
            Self::ScoresOnly => "Scores only",
            Self::Fixture => "Rehearsal",
            Self::Unfinished => "Not finished",
            Self::Cancelled => "Cancelled",
            Self::NoResults => "No results",
            Self::Invalid => "Invalid",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub conclusion: Conclusion,
    pub label: &'static str,
    pub headline: String,
    /// Why there is no plain verdict, and what to do about it.
    pub advice: Option<String>,
    /// By how much the two sides' scores differ.
    pub difference: Option<String>,
    /// What varies between them.
    pub contrast: Option<String>,
    /// The tasks and rows on which the figures rest.
    pub basis: String,
}

/// A claim in words, and what is true if it is refuted.
struct Wording {
    claim: String,
    opposite: String,
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    format!("{}{}.", letters.next().map(|first| first.to_uppercase().to_string()).unwrap_or_default(), letters.as_str())
}

impl Report {
    pub fn uses_fixture(&self) -> bool {
        self.models.iter().any(ModelRecord::is_fixture)
    }

    fn conclusion(&self) -> Conclusion {
        let verdict = self.findings.hypotheses.first().map(|primary| primary.verdict);
        match (self.result_state, self.ending, verdict) {
            (ResultState::Invalid, ..) => Conclusion::Invalid,
            (_, None, _) => Conclusion::Unfinished,
            (_, Some(Ending::Cancelled), _) => Conclusion::Cancelled,
            _ if self.findings.rows.results() == 0 => Conclusion::NoResults,
            _ if self.uses_fixture() => Conclusion::Fixture,
            (.., None) => Conclusion::ScoresOnly,
            (ResultState::Inconclusive, _, Some(Verdict::Holds | Verdict::Refuted | Verdict::Negligible)) => {
                Conclusion::NotVerified
            }
            (.., Some(Verdict::Holds)) => Conclusion::Holds,
            (.., Some(Verdict::HoldsAtHigherCost)) => Conclusion::HoldsAtHigherCost,
            (.., Some(Verdict::Refuted)) => Conclusion::Refuted,
            (.., Some(Verdict::Negligible)) => Conclusion::Negligible,
            (.., Some(Verdict::Undecided)) => Conclusion::Undecided,
        }
    }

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

    fn wording(&self, claim: &Hypothesis) -> Wording {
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
        let [claim, opposite] = match claim.margin == 0.0 {
            true if is_passed => amounts.map(|amount| format!("{condition} passes {amount} tasks than {baseline}")),
            true => sides.map(|side| format!("{condition} is {side} than {baseline}{measure}")),
            false if claim.is_non_inferiority() => ["at most", "more than"]
                .map(|bound| format!("{condition} is {bound} {margin} {other} than {baseline}{measure}")),
            false => ["is", "is not"]
                .map(|verb| format!("{condition} {verb} over {margin} {claimed} than {baseline}{measure}")),
        };
        Wording { claim, opposite }
    }

    /// The hypothesis as a statement, such as `“new” passes more tasks than “old”`.
    pub fn statement(&self, claim: &Hypothesis) -> String {
        self.wording(claim).claim
    }

    fn cost_clause(&self, Judgement { hypothesis: claim, cost_ratio, contrast, .. }: &Judgement) -> String {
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

    fn headline(&self, conclusion: Conclusion) -> String {
        let rows = &self.findings.rows;
        let progress = format!("{} of {}", grouped(rows.ended()), counted(rows.planned(), "row"));
        match (conclusion, self.findings.hypotheses.first()) {
            (Conclusion::Invalid, _) => "This run is invalid, and answers nothing.".to_owned(),
            (Conclusion::Unfinished, _) => format!("There is no answer yet: {progress} have run."),
            (Conclusion::Cancelled, _) => format!("This run was cancelled after {progress}, and has no verdict."),
            (Conclusion::NoResults, _) => "Every row ended in error, so there is no result.".to_owned(),
            (Conclusion::Fixture, _) => FIXTURE.to_owned(),
            (_, None) => self.scores_in_words(),
            (_, Some(primary)) => {
                let (Wording { claim, opposite }, cost) =
                    (self.wording(&primary.hypothesis), self.cost_clause(primary));
                match (conclusion, primary.verdict) {
                    (Conclusion::NotVerified, Verdict::Holds) => {
                        format!("Here {claim}{cost}, but that is not verified.")
                    }
                    (Conclusion::Holds, _) => format!("Yes: {claim}{cost}."),
                    (Conclusion::HoldsAtHigherCost, _) => format!("Only at a higher cost: {claim}{cost}."),
                    (Conclusion::Refuted, _) => format!("No: {opposite}{cost}."),
                    (Conclusion::Negligible, _) => format!("No: if {claim}, it is by too little to matter."),
                    _ => format!("This run cannot tell whether {claim}."),
                }
            }
        }
    }

    /// For a study with no hypothesis.
    fn scores_in_words(&self) -> String {
        if let [only] = &self.findings.conditions[..]
            && let Some(passed) = only.metrics.get(metric::PASSED)
            && let Some(rate) = passed.mean
        {
            return format!(
                "{} passes {} of {}.",
                only.model,
                crate::figures::percent(rate),
                counted(passed.n.into(), "task")
            );
        }
        "These are scores, with no verdict: the study states no hypothesis.".to_owned()
    }

    fn advice(&self, conclusion: Conclusion) -> Option<String> {
        let primary = self.findings.hypotheses.first();
        let said = match conclusion {
            Conclusion::Invalid => {
                let check =
                    self.invalid_conditions_checked.iter().find(|check| check.status == CheckStatus::Tripped)?;
                format!("a run is invalid if {}, and here {}", check.condition, check.detail)
            }
            Conclusion::Cancelled => "nothing was shown or refuted; `rtinctl retry` runs the rest".to_owned(),
            Conclusion::NotVerified => self.result_reason.clone(),
            Conclusion::Negligible => primary?.reason.clone(),
            Conclusion::HoldsAtHigherCost => format!("to compare at one cost, {}", primary?.reason.split_once("; ")?.1),
            Conclusion::Undecided => match primary?.reason_code.as_str() {
                "includes_margin" => {
                    "the difference may lie on either side of that; more tasks would narrow it".to_owned()
                }
                "lost_while_cheaper" => {
                    format!(
                        "it falls short, but it also costs less; to compare at one cost, {}",
                        primary?.reason.split_once("; ")?.1
                    )
                }
                _ => primary?.reason.clone(),
            },
            _ => return None,
        };
        Some(sentence(&said))
    }

    fn difference_in_words(&self, primary: &Judgement, found: &Comparison) -> String {
        let (metric, estimate) = (&primary.hypothesis.metric, primary.estimate.unwrap_or(found.estimate));
        let (show, unit) = self.unit_of(metric);
        let measure = if metric == metric::PASSED { "pass rate".to_owned() } else { metric.replace('_', " ") };
        let so_far = if self.ending == Some(Ending::Finished) { "" } else { " so far" };
        let mut said = format!("The difference in {measure}{so_far} is {}{unit}", show(estimate));
        if let Some((low, high)) = primary.ci_low.zip(primary.ci_high).filter(|(low, high)| low < high) {
            let level = (primary.confidence * 1e4).floor() / 100.0;
            said += &format!(", and with {level}% confidence it is between {} and {}", show(low), show(high));
        }
        said + "."
    }

    fn basis(&self) -> String {
        let (findings, rows) = (&self.findings, &self.findings.rows);
        let mut models: Vec<&str> = Vec::new();
        for model in
            self.models.iter().filter(|model| findings.conditions.iter().any(|arm| arm.model == model.spec.name))
        {
            if !models.contains(&model.spec.id.as_str()) {
                models.push(&model.spec.id);
            }
        }
        let (models, tasks) = (models.join(" and "), counted(findings.tasks.into(), "task"));
        let mut said = match &findings.stopping {
            _ if rows.missing > 0 => format!(
                "These figures rest on the {} of {} that have run, on {models}. A row is one try at one task, and quick \
                 ones end first, so the figures may yet change.",
                grouped(rows.ended()),
                counted(rows.planned(), "row"),
            ),
            Some(stopping) if rows.skipped > 0 => format!(
                "This rests on {tasks} of {}, on {models}. The run stopped once its answer was known, which tends to \
                 overstate the difference.",
                grouped(stopping.tasks_planned.into()),
            ),
            _ => format!("This rests on {tasks}, on {models}, and says nothing of other models or tasks."),
        };
        if rows.error > 0 {
            said += &format!(" The rates count {} that ended in error as failed.", counted(rows.error, "row"));
        }
        said
    }

    pub fn answer(&self) -> Answer {
        let (conclusion, primary) = (self.conclusion(), self.findings.hypotheses.first());
        let tested = primary.and_then(|primary| Some((primary, self.tested(&primary.hypothesis)?)));
        Answer {
            conclusion,
            label: conclusion.label(),
            headline: self.headline(conclusion),
            advice: self.advice(conclusion),
            difference: tested.map(|(primary, found)| self.difference_in_words(primary, found)),
            contrast: tested.map(|(primary, _)| format!("The two sides differ in {}.", primary.contrast.in_words())),
            basis: self.basis(),
        }
    }
}
