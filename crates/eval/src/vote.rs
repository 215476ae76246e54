//! Picks one of a row's samples, without the key.

use std::cmp::Reverse;

use rtin_core::budget::Budget;
use rtin_core::meter::Spent;
use serde_json::Value;

use crate::Sample;

/// With fewer, the earliest sample wins every vote.
pub const FEWEST_FOR_A_VOTE: usize = 3;

/// What a reply votes for, judged only by what the model was shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ballot {
    /// The answer, in a form that is equal for equal answers.
    pub choice: Value,
    pub passes_shown_checks: bool,
}

impl From<String> for Ballot {
    fn from(choice: String) -> Self {
        Self { choice: choice.into(), passes_shown_checks: true }
    }
}

/// A sample that reached a reply.
pub struct Candidate {
    pub sample: Sample,
    /// `None` when no answer can be read from it.
    pub ballot: Option<Ballot>,
    /// The row's tokens when it ended.
    pub tokens_so_far: u64,
}

impl Candidate {
    /// Readable beats unreadable, whole beats cut off, and passing the shown checks beats failing them.
    pub fn rank(&self) -> Option<(bool, bool)> {
        self.ballot.as_ref().map(|ballot| (!self.sample.is_cut_off, ballot.passes_shown_checks))
    }

    /// The samples of its rank that give its answer, itself included.
    pub fn votes(&self, all: &[Self]) -> usize {
        all.iter().filter(|other| other.rank() == self.rank() && other.ballot == self.ballot).count()
    }
}

/// Among the best in rank, the commonest answer wins, and the earliest breaks a tie.
pub fn winner(candidates: &[Candidate]) -> Option<&Candidate> {
    let best = candidates.iter().enumerate().max_by_key(|(n, one)| (one.rank(), one.votes(candidates), Reverse(*n)));
    best.map(|(_, candidate)| candidate)
}

/// Whether the budget has room for a sample that costs `next`. One that cannot finish is not begun, since its tokens
/// would buy nothing. Nor is one that makes no call, which would never use the budget up.
pub fn has_room(budget: &Budget, spent: Spent, next: Spent) -> bool {
    next.invocations > 0
        && budget.total_tokens.is_none_or(|most| spent.tokens.saturating_add(next.tokens) <= most)
        && budget.model_invocations.is_none_or(|most| spent.invocations + next.invocations <= most)
}
