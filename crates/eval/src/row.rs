//! One row: draws its samples, picks one, and scores it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use rtin_core::Digest;
use rtin_core::bank::Select;
use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::manifest::Row;
use rtin_core::meter::{Meter, Spent, Stop};
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::model::{Message, Speaker};
use rtin_core::transcript::{Packet, SampleRecord};

use crate::bank::{self, Graded, Grader};
use crate::reading::patterns;
use crate::reading::statement::without_reasoning;
use crate::solvers::ask;
use crate::{Question, Sample, Score, Solver};

/// The worker's slots bound them too.
const DRAWN_AT_ONCE: usize = 64;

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
    /// Each sample, unless the row has one that its calls show.
    pub samples: Vec<SampleRecord>,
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
    fn grader(&self) -> &dyn Grader;

    /// `None` when the sample reached no reply.
    async fn draw(&mut self, sample: u32) -> Result<Option<Sample>, Stop>;

    /// The solver and its question, where samples share no state and so can be drawn side by side.
    fn stateless(&self) -> Option<(&'static dyn Solver, &Question)> {
        None
    }

    /// The calls that another sample would make. `None` where only the last sample can tell.
    fn calls_of_next_sample(&self) -> Option<u32>;

    /// The task as the model was shown it.
    fn question_text(&self) -> &str;

    async fn passes_shown_tests(&self, _sample: &Sample) -> Result<bool, Stop> {
        Ok(true)
    }

    /// The scores of a row with no reply.
    fn unanswered(&self) -> Metrics;
}

/// A sample that ran to its end, with a reply or without, and what its solver measured.
type Drawn = (SampleRecord, Metrics);

/// The condition's own model rates a reply from 0 to 10. A rating that cannot be read is the middle one.
async fn rating(question: &str, reply: &str, number: u32, meter: &dyn Meter) -> Result<u32, Stop> {
    patterns! { RATING = r"(?i)(?:rating\W{1,6}|\A\W*)(10|[0-9])\b"; }
    let prompt = format!(
        "<task>\n{question}\n</task>\n\n<reply>\n{}\n</reply>\n\nHow likely is this reply to be right? Check it briefly. \
         End with the line \"Rating: N\", where N is from 0 to 10.",
        without_reasoning(reply).trim()
    );
    let verdict = ask(meter, "select", number, vec![Message::new(Speaker::User, prompt)]).await?;
    Ok(RATING.captures_iter(&verdict.text).last().and_then(|found| found[1].parse().ok()).unwrap_or(5))
}

/// The sample's record, with what `select` makes of it.
async fn record_of(
    trial: &dyn Trial,
    sample: Option<Sample>,
    number: u32,
    select: Select,
    meter: &dyn Meter,
) -> Result<Drawn, Stop> {
    let drawing = meter.cost_of_sample(number);
    let Some(sample) = sample else { return Ok((SampleRecord { drawing, ..SampleRecord::default() }, Metrics::new())) };
    let merit = match select {
        Select::Vote => 0,
        Select::Judge => rating(trial.question_text(), &sample.text, number, meter).await?,
        Select::Tests => trial.passes_shown_tests(&sample).await?.into(),
    };
    let (Sample { text, is_cut_off, packets, metrics }, choosing) =
        (sample, meter.cost_of_sample(number).since(drawing));
    Ok((SampleRecord { text: Some(text), is_cut_off, packets, merit, drawing, choosing }, metrics))
}

/// Whether the budget has room for a sample that costs `next`. One that cannot finish is not begun, since its tokens
/// would buy nothing. Nor is one that makes no call, which would never use the budget up.
pub fn has_room(budget: &Budget, spent: Spent, next: Spent) -> bool {
    let fits = |most: Option<u64>, spent: u64, next| most.is_none_or(|most| spent.saturating_add(next) <= most);
    next.invocations > 0
        && fits(budget.total_tokens, spent.tokens, next.tokens)
        && fits(budget.output_tokens, spent.output_tokens, next.output_tokens.max(1))
        && fits(budget.model_invocations.map(u64::from), spent.invocations.into(), next.invocations.into())
}

/// Draws the first sample alone, so that the server has the prompt in its cache, and then the rest side by side.
async fn draw_together(trial: &dyn Trial, row: Row<'_>, meter: &dyn Meter, drawn: &mut Vec<Drawn>) -> Result<(), Stop> {
    let Some((solver, question)) = trial.stateless() else { return Ok(()) };
    let select = row.condition.select;
    for numbers in [0..1, 1..row.condition.samples.unwrap_or(1)] {
        let draw_one = |number| async move {
            record_of(trial, solver.solve(question, number, meter).await?, number, select, meter).await
        };
        // Every call is waited for, so that each is charged.
        let results: Vec<_> = stream::iter(numbers.clone()).map(draw_one).buffered(DRAWN_AT_ONCE).collect().await;
        for (number, result) in numbers.zip(results) {
            drawn.push(match result {
                // A later step of this sample did not fit, so it has no reply.
                Err(Stop::ContextOverflow(_) | Stop::BudgetExceeded(_)) if number > 0 => {
                    record_of(trial, None, number, select, meter).await?
                }
                result => result?,
            });
        }
    }
    Ok(())
}

/// Draws the condition's samples or, with a budget to fill, as many as that allows.
async fn draw(trial: &mut dyn Trial, row: Row<'_>, meter: &dyn Meter, drawn: &mut Vec<Drawn>) -> Result<(), Stop> {
    let budget = row.budget.filter(|budget| budget.limits_compute() && !row.condition.is_recorded());
    if budget.is_none() && trial.stateless().is_some() && trial.calls_of_next_sample().is_some() {
        return draw_together(trial, row, meter, drawn).await;
    }
    let fills = budget.is_some_and(|budget| budget.spend == Spend::Fill) && !row.condition.sampling.ranks_choices;
    // Of the samples that reached a reply. One that gave up early says little about what a whole one costs.
    let mut cheapest: Option<(u64, u64)> = None;
    for number in 0..row.condition.samples.unwrap_or(if fills { SAMPLES_PER_ROW } else { 1 }) {
        let before = meter.spent();
        let recorded = match trial.draw(number).await {
            Ok(sample) => record_of(trial, sample, number, row.condition.select, meter).await,
            Err(stop) => Err(stop),
        };
        let (record, metrics) = match recorded {
            Ok(recorded) => recorded,
            Err(Stop::BudgetExceeded(_) | Stop::ContextOverflow(_)) if number > 0 => break,
            Err(Stop::Unrunnable { code: "rejected", .. }) if cheapest.is_some() => break,
            Err(stop) => return Err(stop),
        };
        let after = meter.spent();
        if record.text.is_some() {
            let cost = (after.tokens - before.tokens, after.output_tokens - before.output_tokens);
            cheapest = Some(cheapest.unwrap_or(cost).min(cost));
        }
        drawn.push((record, metrics));
        let calls = trial.calls_of_next_sample().map(|calls| calls + u32::from(row.condition.select == Select::Judge));
        let (tokens, output_tokens) = cheapest.unwrap_or_default();
        let next =
            Spent { tokens, output_tokens, invocations: calls.unwrap_or(after.invocations - before.invocations) };
        if budget.is_some_and(|budget| !has_room(budget, after, next)) {
            break;
        }
    }
    Ok(())
}

async fn score(trial: &dyn Trial, row: Row<'_>, drawn: Vec<Drawn>) -> Result<RowResult, Stop> {
    let (began, (records, mut metrics)) = (Instant::now(), drawn.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
    let Graded { mut score, winner } = bank::grade(trial.grader(), &records).await?;
    let chosen = winner.map(|winner| records[winner].clone()).unwrap_or_default();
    score.metrics.extend(winner.map(|winner| metrics.swap_remove(winner)).unwrap_or_default());
    let is_listed = records.len() > 1 || (chosen.is_cut_off && row.condition.is_recorded());
    let samples = if is_listed { records } else { Vec::new() };
    Ok(RowResult {
        output: chosen.text,
        packets: chosen.packets,
        samples,
        scoring_time: began.elapsed(),
        ..score.into()
    })
}

pub async fn run(trial: &mut dyn Trial, row: Row<'_>, meter: &dyn Meter) -> RowResult {
    let mut drawn = Vec::new();
    let drawing = draw(trial, row, meter, &mut drawn).await;
    let samples = drawn.len() as u64;
    let scored = match drawing {
        Ok(()) => score(trial, row, drawn).await,
        Err(stop) => Err(stop),
    };
    let mut result = scored.unwrap_or_else(|stop| RowResult { metrics: trial.unanswered(), ..stop.into() });
    result.metrics.insert(metric::SAMPLES.to_owned(), Metric::Count(samples));
    result.metrics.entry(metric::UNPARSABLE_RATE.to_owned()).or_insert(Metric::share(0, 0));
    result
}
