//! The result state, which is derived and never typed in.

use rtin_ledger::event::{Ending, Registration};
use rtin_ledger::note::{Note, Review};
use rtin_ledger::run::Replayed;
use serde::{Deserialize, Serialize};

use super::checks::{Check, CheckStatus};
use crate::findings::{Findings, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    let agreeing_run = |own: Verdict| {
        replayed.notes.iter().find_map(|note| match note {
            Note::Reproduces { run_id, verdict, .. } if verdict.as_deref() == Some(own.name()) => Some(run_id),
            _ => None,
        })
    };
    if let Some(check) = checks.iter().find(|check| check.status == CheckStatus::Tripped) {
        return (
            ResultState::Invalid,
            format!("check {} tripped: {}; {}", check.number, check.condition, check.detail),
        );
    }
    let (state, reason) = match (run.ending(), findings.hypotheses.first()) {
        (None, _) => (ResultState::AwaitingLocalRun, "the run is not finished"),
        (Some(Ending::Cancelled), _) => (ResultState::Failed, "the run could not finish: it was cancelled"),
        _ if findings.rows.results() == 0 => (ResultState::Failed, "the run could not finish: every row is an error"),
        _ if run.uses_fixture() => {
            (ResultState::Implemented, "fixture replies show that the study runs, not how a model performs")
        }
        (_, None) => (ResultState::Inconclusive, "no hypothesis was registered"),
        (_, Some(primary)) if primary.verdict != Verdict::Undecided && agreeing_run(primary.verdict).is_some() => {
            let found = if primary.verdict == Verdict::Holds { "holds" } else { "is refuted" };
            let earlier = agreeing_run(primary.verdict).map_or("", String::as_str);
            return (ResultState::Reproduced, format!("the primary hypothesis {found}, as in run {earlier}"));
        }
        (_, Some(primary)) => match primary.verdict {
            Verdict::Holds => (ResultState::VerifiedMechanism, "the primary hypothesis holds"),
            Verdict::Refuted => (ResultState::Failed, "the primary hypothesis is refuted"),
            Verdict::Undecided => {
                return (ResultState::Inconclusive, format!("the primary hypothesis is undecided: {}", primary.reason));
            }
        },
    };
    (state, reason.to_owned())
}
