//! `spend = "fill"`: fresh episodes while the budget lasts, and a vote among them on what they did.

use rtin_core::bank::SampleCost;
use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::meter::{Spent, Stop};
use serde_json::{Value, json};

use super::{Closing, Episode};
use crate::condition::{Condition, Structure};
use crate::question::input_name;
use rtin_eval::row::has_room;
use rtin_eval::vote::{self, Vote};

pub struct Samples<'a> {
    /// The episode that is scored.
    pub chosen: Episode<'a>,
    /// Those that lost the vote or were cut short. What they did to the world still counts.
    pub others: Vec<Episode<'a>>,
    pub finished: u64,
    /// Each finished episode's vote and tokens, in the order drawn.
    pub votes: Vec<(Vote, SampleCost)>,
    /// The position of `chosen` in that order.
    pub winner: usize,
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
    let (mut episodes, mut cut_short, mut cheapest) = (Vec::new(), None, (u64::MAX, u64::MAX));
    let mut costs = Vec::new();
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
                    votes: Vec::new(),
                    winner: 0,
                    stop: Some(stop),
                };
            }
        }
        let cost = (meter.spent().tokens - before.tokens, meter.spent().output_tokens - before.output_tokens);
        costs.push(meter.cost_of_sample(sample));
        cheapest = cheapest.min(cost);
        let invocations = match condition.structure {
            Structure::Program => meter.spent().invocations - before.invocations,
            _ => 1 + condition.phase_calls(),
        };
        let next = Spent { tokens: cheapest.0, output_tokens: cheapest.1, invocations };
        if !budget.is_some_and(|budget| has_room(budget, meter.spent(), next)) {
            break;
        }
    }
    // One that closed beats one that did not.
    let (ballots, mut votes) = (Vec::from_iter(episodes.iter().map(ballot)), Vec::new());
    for (episode, own) in episodes.iter().zip(&ballots) {
        let answer = ballots.iter().position(|other| other == own).unwrap_or(0) as u32;
        votes.push(Vote { rank: 1 + u32::from(episode.closing.is_some()), answer });
    }
    let winner = vote::winner(&votes).unwrap_or(0);
    let chosen = episodes.remove(winner);
    episodes.extend(cut_short);
    Samples {
        chosen,
        others: episodes,
        finished: votes.len() as u64,
        votes: votes.into_iter().zip(costs).collect(),
        winner,
        stop: None,
    }
}
