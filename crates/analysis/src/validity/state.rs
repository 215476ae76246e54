//! The result state, which is derived and never typed in.

use rtin_core::text::{counted, grouped};
use rtin_ledger::event::{Ending, Registration};
use rtin_ledger::note::{Note, Review};
use rtin_ledger::run::Replayed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{Check, CheckStatus};
use crate::findings::Findings;
use crate::verdict::{Judgement, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ResultState {
    Hypothesis,
    Specified,
    SourceReviewed,
    AwaitingLocalRun,
    Implemented,
    Inconclusive,
    VerifiedMechanism,
    Reproduced,
    Failed,
    Invalid,
}

impl ResultState {
    /// Before any run.
    pub fn of_study(study: &Registration, reviews: &[Review]) -> Self {
        match study.material {
            None => Self::Hypothesis,
            Some(material) if reviews.iter().any(|review| review.vouches_for(material)) => Self::SourceReviewed,
            Some(_) => Self::Specified,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hypothesis => "HYPOTHESIS",
            Self::Specified => "SPECIFIED",
            Self::SourceReviewed => "SOURCE_REVIEWED",
            Self::Reproduced => "REPRODUCED",
            Self::AwaitingLocalRun => "AWAITING_LOCAL_RUN",
            Self::Implemented => "IMPLEMENTED",
            Self::Inconclusive => "INCONCLUSIVE",
            Self::VerifiedMechanism => "VERIFIED_MECHANISM",
            Self::Failed => "FAILED",
            Self::Invalid => "INVALID",
        }
    }
}

/// Invalid comes first, then unfinished, then fixture, then the primary hypothesis. Returns the state and its reason.
pub fn derive(replayed: &Replayed, checks: &[Check], findings: &Findings) -> (ResultState, String) {
    let run = &replayed.state;

    if let Some(check) = checks.iter().find(|check| check.status == CheckStatus::Tripped) {
        return (
            ResultState::Invalid,
            format!("check {} tripped: {}; {}", check.number, check.condition, check.detail),
        );
    }
    let (state, reason) = match (run.ending(), findings.hypotheses.first()) {
        (None, _) => {
            let (ended, planned) = (grouped(findings.rows.ended()), counted(findings.rows.planned(), "row"));
            return (
                ResultState::AwaitingLocalRun,
                format!("the run is not finished; rates are of the {ended} of {planned} so far"),
            );
        }
        (Some(Ending::Cancelled), _) => (ResultState::Failed, "the run could not finish: it was cancelled"),
        _ if findings.rows.results() == 0 => (ResultState::Failed, "the run could not finish: every row is an error"),
        _ if run.uses_fixture() => {
            (ResultState::Implemented, "fixture replies show that the study runs, not how a model performs")
        }
        (_, None) => (ResultState::Inconclusive, "no hypothesis was registered"),
        (_, Some(primary)) => return of_verdict(replayed, primary),
    };
    (state, reason.to_owned())
}

fn of_verdict(replayed: &Replayed, Judgement { verdict, reason, .. }: &Judgement) -> (ResultState, String) {
    let (state, found) = match verdict {
        Verdict::Holds => (ResultState::VerifiedMechanism, "holds"),
        Verdict::HoldsAtHigherCost => (ResultState::Inconclusive, "holds only at a higher cost"),
        Verdict::Refuted => (ResultState::Failed, "is refuted"),
        Verdict::Negligible => (ResultState::Failed, "finds a negligible effect"),
        Verdict::Undecided => (ResultState::Inconclusive, "is undecided"),
    };
    let said = format!("the primary hypothesis {found}");
    if state == ResultState::Inconclusive {
        return (state, format!("{said}: {reason}"));
    }
    if *verdict == Verdict::Holds && replayed.state.manifest().corpus.is_for_tuning() {
        return (
            ResultState::Inconclusive,
            format!("{said} on dev tasks, which are for tuning; to verify it, run it on other tasks"),
        );
    }
    for note in &replayed.notes {
        let Note::Reproduces { run_id, verdict: original, .. } = note else { continue };
        // A repeat is no new try, so it can confirm or contradict a finding, and cannot make one.
        return match original.as_deref() {
            Some(original) if original == verdict.name() => {
                (ResultState::Reproduced, format!("{said}, as in run {run_id}"))
            }
            Some(_) if *verdict == Verdict::Refuted => (state, format!("{said}, unlike in run {run_id}")),
            _ => (
                ResultState::Inconclusive,
                format!("{said} here, but not in run {run_id}, which this repeats; to try again, run the study"),
            ),
        };
    }
    (state, format!("{said}: {reason}"))
}
