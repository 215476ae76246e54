//! The result in plain words, for someone who has not read the manual.

use rtin_core::metric;
use rtin_core::text::{counted, grouped};
use rtin_ledger::event::Ending;
use serde::Serialize;

use super::Report;
use super::claims::Wording;
use crate::figures::percent;
use crate::receipt::{ModelRecord, ResultState};
use crate::verdict::Verdict;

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
    /// Those of the later hypotheses.
    pub other_verdicts: Option<String>,
    /// By how much the two sides' scores differ.
    pub difference: Option<String>,
    /// What varies between them.
    pub contrast: Option<String>,
    /// The tasks and rows on which the figures rest.
    pub basis: String,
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
            return format!("{} passes {} of {}.", only.model, percent(rate), counted(passed.n.into(), "task"));
        }
        "These are scores, with no verdict: the study states no hypothesis.".to_owned()
    }

    pub fn answer(&self) -> Answer {
        let (conclusion, primary) = (self.conclusion(), self.findings.hypotheses.first());
        let tested = primary.and_then(|primary| Some((primary, self.tested(&primary.hypothesis)?)));
        let is_unsaid_fixture = self.uses_fixture() && conclusion != Conclusion::Fixture;
        Answer {
            conclusion,
            label: conclusion.label(),
            headline: format!("{}{}", if is_unsaid_fixture { "Fixture run. " } else { "" }, self.headline(conclusion)),
            other_verdicts: self.other_verdicts(),
            advice: self.advice(conclusion),
            difference: tested.map(|(primary, found)| self.difference_in_words(primary, found)),
            contrast: tested.map(|(primary, _)| format!("The two sides differ in {}.", primary.contrast.in_words())),
            basis: self.basis(),
        }
    }
}
