//! The result state, which is derived and never typed in.

use rtin_ledger::RunState;
use rtin_ledger::event::Ending;
use serde::{Deserialize, Serialize};

use super::checks::{Check, CheckStatus};
use crate::findings::{Findings, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ResultState {
    AwaitingLocalRun,
    Implemented,
    Inconclusive,
    VerifiedMechanism,
    Failed,
    Invalid,
}

impl ResultState {
    pub fn name(self) -> &'static str {
        match self {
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
pub fn derive(run: &RunState, checks: &[Check], findings: &Findings) -> (ResultState, String) {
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
