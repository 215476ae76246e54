//! `spend = "fill"`: draws fresh samples while the budget lasts, and picks one without the hidden key.

use std::cmp::Reverse;

use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::meter::{Spent, Stop};
use rtin_core::model::Finish;

use super::conditions::{Condition, Episode, Trail};
use super::score::{Ballot, ballot};

struct Candidate {
    text: String,
    /// `None` when no answer can be read from it.
    ballot: Option<Ballot>,
    cut_off: bool,
    trail: Trail,
}

/// The reply to score, whose trail is left in the episode. `None` when no sample reached a result.
pub async fn draw_and_pick(episode: &mut Episode<'_>, budget: Option<&Budget>) -> Result<Option<String>, Stop> {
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
                candidates.push(Candidate { text: reply.text, ballot, cut_off, trail });
                let cost = episode.meter.spent().tokens - before.tokens;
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
    let Some(Candidate { text, trail, .. }) = pick(candidates) else { return Ok(None) };
    episode.trail = trail;
    Ok(Some(text))
}

/// A sample that cannot finish is not begun: its tokens would make two conditions look matched while buying nothing.
/// Nor is one that makes no call, which would never use the budget up.
pub fn has_room(budget: &Budget, spent: Spent, next: Spent) -> bool {
    next.invocations > 0
        && budget.total_tokens.is_none_or(|most| spent.tokens.saturating_add(next.tokens) <= most)
        && budget.model_invocations.is_none_or(|most| spent.invocations + next.invocations <= most)
}

/// Readable beats unreadable, whole beats cut off, and passing the shown checks beats failing them. Among the best,
/// the commonest answer wins, and the earliest breaks a tie.
fn pick(mut candidates: Vec<Candidate>) -> Option<Candidate> {
    let rank = |candidate: &Candidate| {
        candidate.ballot.as_ref().map(|ballot| (!candidate.cut_off, ballot.passes_shown_checks))
    };
    let best = candidates.iter().map(rank).max()?;
    candidates.retain(|candidate| rank(candidate) == best);
    let votes = |candidate: &Candidate| candidates.iter().filter(|other| other.ballot == candidate.ballot).count();
    let winner = (0..candidates.len()).max_by_key(|n| (votes(&candidates[*n]), Reverse(*n)))?;
    Some(candidates.swap_remove(winner))
}
