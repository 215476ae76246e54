//! Picks one of a row's samples, without the key.

use std::cmp::Reverse;

use serde_json::Value;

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

/// Where one sample stands among a row's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Vote {
    pub rank: u32,
    /// The position of the first sample that gives its answer.
    pub answer: u32,
}

/// Readable beats unreadable, whole beats cut off, passing the shown checks beats failing them, and then merit counts.
pub fn rank(ballot: Option<&Ballot>, is_cut_off: bool, merit: u32) -> u32 {
    ballot.map_or(0, |ballot| 1000 * (1 + 2 * u32::from(!is_cut_off) + u32::from(ballot.passes_shown_checks)) + merit)
}

pub fn count(vote: Vote, all: &[Vote]) -> usize {
    all.iter().filter(|other| **other == vote).count()
}

/// Among the best in rank, the commonest answer wins, and the earliest breaks a tie.
pub fn winner(all: &[Vote]) -> Option<usize> {
    (0..all.len()).max_by_key(|position| (all[*position].rank, count(all[*position], all), Reverse(*position)))
}
