//! One row: draws its samples, picks one, and scores it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::manifest::Row;
use rtin_core::meter::{Meter, Spent, Stop};
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::transcript::Packet;

use crate::vote::{self, Ballot, Candidate, FEWEST_FOR_A_VOTE};
use crate::{Sample, Score};

/// What became of one row.
#[derive(Clone, Debug, Default)]
pub struct RowResult {
    /// The digest of the task without its key, before any condition's prompt.
    pub brief: Option<Digest>,
    /// Why the condition did not reach its end.
    pub stop: Option<Stop>,
    /// The reply that was scored.
    pub output: Option<String>,
    /// What the output may cite.
    pub packets: Vec<Packet>,
    /// Spent on scoring, and so not by the condition.
    pub scoring_time: Duration,
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, serde_json::Value>,
}

impl From<Score> for RowResult {
    fn from(Score { answer, metrics, details }: Score) -> Self {
        Self { answer, metrics, details, ..Self::default() }
    }
}

impl From<Stop> for RowResult {
    fn from(stop: Stop) -> Self {
        Self { stop: Some(stop), ..Self::default() }
    }
}

/// One task with a condition's solver and the task's scorer.
#[async_trait]
pub trait Trial: Send + Sync {
    /// `None` when the sample reached no reply.
    async fn draw(&mut self, sample: u32) -> Result<Option<Sample>, Stop>;

    /// The calls that another sample would make. `None` where only the last sample can tell.
    fn calls_of_next_sample(&self) -> Option<u32>;

    /// Must not read the key.
    fn ballot(&self, sample: &Sample) -> Option<Ballot>;

    async fn score(&self, sample: &Sample) -> Result<Score, Stop>;

    /// Whether scoring runs tests or calls a model, so that only the winner is scored.
    fn is_costly_to_score(&self) -> bool;

    /// The scores of a row with no reply.
    fn unanswered(&self) -> Metrics;
}

#[derive(Default)]
struct Drawn {
    candidates: Vec<Candidate>,
    /// Samples that ran to their end, with a reply or without.
    finished: u64,
}

/// Draws once or, with a budget to fill, while that lasts.
async fn draw(trial: &mut dyn Trial, fill: Option<&Budget>, meter: &dyn Meter, drawn: &mut Drawn) -> Result<(), Stop> {
    // Of the samples that reached a reply. One that gave up early says little about what a whole one costs.
    let mut cheapest: Option<u64> = None;
    for number in 0..SAMPLES_PER_ROW {
        let before = meter.spent();
        let sample = match trial.draw(number).await {
            Ok(sample) => sample,
            Err(Stop::BudgetExceeded(_) | Stop::ContextOverflow(_)) if number > 0 => break,
            Err(Stop::Unrunnable { code: "rejected", .. }) if !drawn.candidates.is_empty() => break,
            Err(stop) => return Err(stop),
        };
        let after = meter.spent();
        drawn.finished += 1;
        if let Some(sample) = sample {
            drawn.candidates.push(Candidate { ballot: trial.ballot(&sample), sample, tokens_so_far: after.tokens });
            cheapest = Some(cheapest.unwrap_or(u64::MAX).min(after.tokens - before.tokens));
        }
        let invocations = trial.calls_of_next_sample().unwrap_or(after.invocations - before.invocations);
        let next = Spent { tokens: cheapest.unwrap_or(0), invocations };
        if !fill.is_some_and(|budget| vote::has_room(budget, after, next)) {
            break;
        }
    }
    Ok(())
}

/// Records whether the samples could change the answer. This reads the key, and comes after the winner is chosen.
async fn review_vote(trial: &dyn Trial, candidates: &[Candidate], tokens: u64, score: &mut Score) -> Result<(), Stop> {
    let Some((winner, last)) = vote::winner(candidates).zip(candidates.last()) else { return Ok(()) };
    let votes = winner.votes(candidates);
    // Where only the winner is scored, the others may all be right.
    let (mut is_unheard, mut is_split) = (votes == 1, false);
    if !trial.is_costly_to_score() {
        let mut right = 0;
        for rival in candidates.iter().filter(|rival| rival.rank() == winner.rank()) {
            right += usize::from(trial.score(&rival.sample).await?.passed());
        }
        (is_unheard, is_split) = (votes == 1 && right > 1, !score.passed() && right > votes);
    }
    let has_vote = candidates.len() >= FEWEST_FOR_A_VOTE && !is_unheard && !is_split;
    let last_that_counts = if has_vote { last } else { winner };
    score.set(metric::IDLE_TOKENS, Metric::Count(tokens.saturating_sub(last_that_counts.tokens_so_far)));
    score.set(metric::SPLIT_VOTE_RATE, Metric::flag(is_split));
    Ok(())
}

async fn draw_and_score(
    trial: &mut dyn Trial,
    row: Row<'_>,
    meter: &dyn Meter,
    drawn: &mut Drawn,
) -> Result<RowResult, Stop> {
    let fill = row.budget.filter(|budget| budget.spend == Spend::Fill);
    draw(trial, fill, meter, drawn).await?;
    let (began, winner) = (Instant::now(), vote::winner(&drawn.candidates));
    let sample = winner.map(|winner| winner.sample.clone()).unwrap_or_default();
    let mut score = trial.score(&sample).await?;
    if fill.is_some() {
        review_vote(trial, &drawn.candidates, meter.spent().tokens, &mut score).await?;
    }
    score.metrics.extend(sample.metrics);
    let output = winner.map(|_| sample.text);
    Ok(RowResult { output, packets: sample.packets, scoring_time: began.elapsed(), ..score.into() })
}

pub async fn run(trial: &mut dyn Trial, row: Row<'_>, meter: &dyn Meter) -> RowResult {
    let mut drawn = Drawn::default();
    let mut result = match draw_and_score(trial, row, meter, &mut drawn).await {
        Ok(result) => result,
        Err(stop) => RowResult { metrics: trial.unanswered(), ..stop.into() },
    };
    let unreadable = drawn.candidates.iter().filter(|candidate| candidate.ballot.is_none()).count();
    result.metrics.insert(metric::SAMPLES.to_owned(), Metric::Count(drawn.finished));
    result.metrics.insert(metric::UNPARSABLE_RATE.to_owned(), Metric::share(unreadable, drawn.candidates.len()));
    result
}
