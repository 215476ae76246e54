//! `spend = "fill"`: fresh episodes while the budget lasts, and a vote among them on what they did.

use std::cmp::Reverse;

use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::meter::{Spent, Stop};
use serde_json::{Value, json};

use super::{Closing, Episode};
use crate::condition::{Condition, Structure};
use crate::score::input_name;
use rtin_eval::vote::{FEWEST_FOR_A_VOTE, has_room};

pub struct Samples<'a> {
    /// The episode that is scored.
    pub chosen: Episode<'a>,
    /// Those that lost the vote or were cut short. What they did to the world still counts.
    pub others: Vec<Episode<'a>>,
    pub finished: u64,
    /// Of the episodes that could not change the choice. `None` unless the row filled a budget.
    pub idle_tokens: Option<u64>,
    /// Why the row did not reach its end.
    pub stop: Option<Stop>,
}

/// The calls that ran, and the kind of closing: nothing that the agent was not shown.
fn ballot(episode: &Episode<'_>) -> Value {
    let ran = episode.executor.calls().iter().filter(|call| !call.was_blocked());
    let closing = episode.closing.as_ref().map(|closing| match closing {
        Closing::Answer(_) => json!("answer"),
        Closing::Ask(name) => json!({"ask": input_name(name)}),
        Closing::Decline(_) => json!("decline"),
    });
    json!([ran.map(|call| json!([call.route, call.arguments])).collect::<Value>(), closing])
}

pub async fn draw<'a>(fresh: impl Fn() -> Episode<'a>, condition: Condition, budget: Option<&Budget>) -> Samples<'a> {
    let budget = budget.filter(|budget| budget.spend == Spend::Fill);
    let (mut episodes, mut cut_short, mut cheapest) = (Vec::new(), None, u64::MAX);
    // The row's tokens when each episode ended.
    let mut tokens_so_far = Vec::new();
    for sample in 0..SAMPLES_PER_ROW {
        let mut episode = Episode { sample, ..fresh() };
        let (meter, before) = (episode.meter, episode.meter.spent());
        match episode.run(condition.structure).await {
            Ok(()) => episodes.push(episode),
            Err(Stop::BudgetExceeded(_) | Stop::ContextOverflow(_) | Stop::Unrunnable { code: "rejected", .. })
                if sample > 0 =>
            {
                cut_short = Some(episode);
                break;
            }
            Err(stop) => {
                return Samples {
                    chosen: episode,
                    others: episodes,
                    finished: sample.into(),
                    idle_tokens: None,
                    stop: Some(stop),
                };
            }
        }
        tokens_so_far.push(meter.spent().tokens);
        cheapest = cheapest.min(meter.spent().tokens - before.tokens);
        let invocations = match condition.structure {
            Structure::Program => meter.spent().invocations - before.invocations,
            _ => 1 + condition.phase_calls(),
        };
        let next = Spent { tokens: cheapest, invocations };
        if !budget.is_some_and(|budget| has_room(budget, meter.spent(), next)) {
            break;
        }
    }
    // One that closed beats one that did not. Then the commonest wins, and the earliest breaks a tie.
    let ballots: Vec<_> = episodes.iter().map(ballot).collect();
    let standing = |n: &usize| {
        (episodes[*n].closing.is_some(), ballots.iter().filter(|other| **other == ballots[*n]).count(), Reverse(*n))
    };
    let winner = (0..episodes.len()).max_by_key(standing).unwrap_or(0);
    let (_, votes, _) = standing(&winner);
    // Episodes that all differ may differ only in how their arguments are worded.
    let has_vote = episodes.len() >= FEWEST_FOR_A_VOTE && votes > 1;
    let tokens_that_count = tokens_so_far[if has_vote { episodes.len() - 1 } else { winner }];
    let chosen = episodes.remove(winner);
    let idle_tokens = budget.map(|_| chosen.meter.spent().tokens.saturating_sub(tokens_that_count));
    episodes.extend(cut_short);
    Samples { chosen, others: episodes, finished: ballots.len() as u64, idle_tokens, stop: None }
}
