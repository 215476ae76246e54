//! `spend = "fill"`: draws fresh samples while the budget lasts, and picks one without the hidden key.

use std::cmp::Reverse;

use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::meter::{Spent, Stop};
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::model::Finish;

use super::conditions::{Condition, Episode, Trail};
use super::score::{Ballot, ballot, score_tested};
use super::task::Task;
use crate::samples::{FEWEST_FOR_A_VOTE, has_room};

/// A sample that reached a result.
pub struct Candidate {
    pub text: String,
    pub trail: Trail,
    /// `None` when no answer can be read from it.
    ballot: Option<Ballot>,
    cut_off: bool,
    /// The row's tokens when it ended.
    tokens_so_far: u64,
}

/// A row's samples, in the order of drawing.
pub struct Vote {
    candidates: Vec<Candidate>,
    /// `None` when no sample reached a result.
    winner: Option<usize>,
}

pub async fn draw_and_pick(episode: &mut Episode<'_>, budget: Option<&Budget>) -> Result<Vote, Stop> {
    let budget = budget.filter(|budget| budget.spend == Spend::Fill);
    let mut candidates = Vec::new();
    // Of the samples that reached a result. One that gave up early says little about what a whole one costs.
    let mut cheapest: Option<u64> = None;
    for sample in 0..SAMPLES_PER_ROW {
        let before = episode.meter.spent();
        match episode.sample().await {
            Ok(None) => {}
            Ok(Some(reply)) => {
                let ballot = ballot(episode.brief, &reply.text, &episode.trail.packets);
                episode.tally.count_reply(ballot.is_some());
                let (cut_off, trail) = (reply.finish == Finish::Length, episode.trail.clone());
                let tokens_so_far = episode.meter.spent().tokens;
                candidates.push(Candidate { text: reply.text, trail, ballot, cut_off, tokens_so_far });
                let cost = tokens_so_far - before.tokens;
                cheapest = Some(cheapest.map_or(cost, |least| least.min(cost)));
            }
            Err(Stop::BudgetExceeded(_) | Stop::ContextOverflow(_)) if sample > 0 => break,
            Err(Stop::Unrunnable { code: "rejected", .. }) if !candidates.is_empty() => break,
            Err(stop) => return Err(stop),
        }
        let invocations = match episode.condition {
            Condition::Program => episode.meter.spent().invocations - before.invocations,
            built_in => built_in.usual_calls() + episode.trail.children,
        };
        let next = Spent { tokens: cheapest.unwrap_or(0), invocations };
        if !budget.is_some_and(|budget| has_room(budget, episode.meter.spent(), next)) {
            break;
        }
    }
    Ok(Vote { winner: pick(&candidates), candidates })
}

/// Readable beats unreadable, whole beats cut off, and passing the shown checks beats failing them.
fn rank(candidate: &Candidate) -> Option<(bool, bool)> {
    candidate.ballot.as_ref().map(|ballot| (!candidate.cut_off, ballot.passes_shown_checks))
}

/// The samples of its rank that give its answer, itself included.
fn votes_for(candidate: &Candidate, all: &[Candidate]) -> usize {
    all.iter().filter(|other| rank(other) == rank(candidate) && other.ballot == candidate.ballot).count()
}

/// Among the best in rank, the commonest answer wins, and the earliest breaks a tie.
fn pick(candidates: &[Candidate]) -> Option<usize> {
    (0..candidates.len()).max_by_key(|n| (rank(&candidates[*n]), votes_for(&candidates[*n], candidates), Reverse(*n)))
}

impl Vote {
    pub fn winner(&self) -> Option<&Candidate> {
        self.candidates.get(self.winner?)
    }

    /// Whether the samples could change the answer. This reads the key, and comes after the winner is chosen.
    /// `tokens` are the whole row's.
    pub fn metrics(&self, task: &Task, winner_passed: bool, tokens: u64) -> Metrics {
        let Some((winner, last)) = self.winner().zip(self.candidates.last()) else { return Metrics::new() };
        let votes = votes_for(winner, &self.candidates);
        let rivals = self.candidates.iter().filter(|other| rank(other) == rank(winner));
        let (is_unheard, is_split) = match task.repository {
            // Only the winning patch is tested, so the others may all be right.
            Some(_) => (votes == 1, false),
            None => {
                let right = rivals.filter(|other| score_tested(task, &other.text, &other.trail.packets, None).passed());
                let right = right.count();
                (votes == 1 && right > 1, !winner_passed && right > votes)
            }
        };
        let has_vote = self.candidates.len() >= FEWEST_FOR_A_VOTE && !is_unheard && !is_split;
        let last_that_counts = if has_vote { last } else { winner };
        Metrics::from([
            (metric::IDLE_TOKENS.to_owned(), Metric::Count(tokens.saturating_sub(last_that_counts.tokens_so_far))),
            (metric::SPLIT_VOTE_RATE.to_owned(), Metric::flag(is_split)),
        ])
    }
}
