//! The TSP protocol: does phased inference beat one pass? `docs/tsp.md` describes it.

mod brief;
mod conditions;
pub mod corpus;
mod examples;
mod fill;
pub(crate) mod metrics;
mod packets;
mod parts;
mod prompts;
mod quotes;
mod reply;
mod review;
mod schemas;
mod score;
mod settings;
mod task;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::budget::Spend;
use rtin_core::manifest::Row;
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric};
use rtin_core::model::Prompt;
use rtin_core::row::RowRecord;
use rtin_core::sandbox::Sandbox;
use rtin_core::transcript::Transcript;

use self::brief::Brief;
pub use self::conditions::{Condition, Phase, Split};
use self::conditions::{Episode, Trail};

pub use self::metrics::{metric_specs, never_measured};
pub use self::prompts::builtin_prompts;
use self::prompts::{Prompts, Step};
pub(crate) use self::schemas::PacketSchema;
pub use self::score::{fixed_reply_pass_rate, parse_number, unanswered};
pub use self::settings::{Constrain, Settings};
pub use self::task::{Family, Match, Task, TaskError};
use crate::{PromptError, PromptFiles, Protocol, Verdict, unrunnable};

pub const ID: &str = "tsp";
/// Raise this with any change to what a condition sends or how a reply is scored. A verdict never rests on two versions.
pub const VERSION: &str = "2";

/// A study's settings and prompts.
pub struct Tsp {
    settings: Settings,
    prompts: Prompts,
}

impl Tsp {
    pub fn new(settings: Settings, files: &PromptFiles) -> Result<Self, PromptError> {
        Ok(Self { prompts: Prompts::compile(files, &settings)?, settings })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    fn opening(&self, step: Step, dropped: Option<Phase>, brief: &Brief) -> Result<Prompt, PromptError> {
        self.prompts
            .messages(step, dropped, brief, &self.prompts.task_text(brief)?, &Default::default())
            .map(Prompt::from)
    }

    /// The prompt of a condition's first call, for sizing a study without a model.
    pub fn first_prompt(&self, task: &Task, condition: Condition) -> Result<Prompt, PromptError> {
        self.opening(condition.first_step(), condition.dropped(), &Brief::of(task))
    }

    /// The largest child's prompt, when the sources are divided as finely as the settings allow.
    pub fn child_prompt(&self, task: &Task) -> Result<Prompt, PromptError> {
        let brief = Brief::of(task);
        let parts = parts::divide(&brief.sources, self.settings.children as usize).into_iter();
        let largest = parts.max_by_key(|part| part.iter().map(|piece| piece.text.len()).sum::<usize>());
        self.opening(Step::Child, None, &brief.with_sources(largest.unwrap_or_default()))
    }
}

/// The suite on a worker.
pub struct Run {
    tsp: Tsp,
    sandbox: Arc<dyn Sandbox>,
    /// The tasks whose tests are known to work in the sandbox.
    rehearsed: Mutex<HashSet<String>>,
}

impl Run {
    pub fn new(tsp: Tsp, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { tsp, sandbox, rehearsed: Mutex::default() }
    }

    /// Comes before any call, so that no tokens go to a patch that cannot be tested.
    async fn rehearse(&self, task: &Task) -> Result<(), Stop> {
        let rehearsed = || self.rehearsed.lock().unwrap_or_else(PoisonError::into_inner);
        if task.repository.is_some() && !rehearsed().contains(&task.id) {
            score::rehearse(task, &*self.sandbox).await?;
            rehearsed().insert(task.id.clone());
        }
        Ok(())
    }

    async fn run_task(&self, task: &Task, row: Row<'_>, meter: &dyn Meter) -> Result<Verdict, Stop> {
        let condition =
            Condition::from_id(&row.condition.id).ok_or_else(|| unrunnable("condition", "it is unknown"))?;
        let began = Instant::now();
        self.rehearse(task).await?;
        let mut verdict = Verdict { scoring_time: began.elapsed(), ..Verdict::default() };
        let brief = Brief::of(task);
        let task_text = self.tsp.prompts.task_text(&brief)?;
        verdict.brief = Some(Digest::of(&task_text));
        let mut episode = Episode::new(&self.tsp, condition, &brief, &task_text, meter);
        let vote = fill::draw_and_pick(&mut episode, row.budget).await;
        let winner = vote.as_ref().ok().and_then(fill::Vote::winner);
        let output = winner.map(|winner| winner.text.clone());
        let Trail { packets, children, metrics } = winner.map_or(episode.trail, |winner| winner.trail.clone());
        let tally = episode.tally;
        match vote {
            Ok(vote) => {
                let began = Instant::now();
                let mut score = score::score(task, output.as_deref().unwrap_or(""), &packets, &*self.sandbox).await?;
                if row.budget.is_some_and(|budget| budget.spend == Spend::Fill) {
                    score.metrics.extend(vote.metrics(task, score.passed(), meter.spent().tokens));
                }
                (verdict.answer, verdict.metrics, verdict.details) = (score.answer, score.metrics, score.details);
                (verdict.output, verdict.scoring_time) = (output, verdict.scoring_time + began.elapsed());
            }
            Err(stop) => (verdict.stop, verdict.metrics) = (Some(stop), unanswered(task)),
        }
        let counts = [
            (metric::SAMPLES, Metric::Count(tally.samples)),
            (metric::UNPARSABLE_RATE, Metric::Ratio(tally.unparsable, tally.replies_read)),
            (metrics::REPAIRS, Metric::Count(tally.repairs)),
            (metrics::ESCALATIONS, Metric::Count(tally.escalations)),
            (metrics::DEPTH, Metric::flag(children > 0)),
            (metrics::CHILD_CELLS, Metric::Count(children.into())),
        ];
        verdict.metrics.extend(counts.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(metrics));
        Ok(Verdict { packets, ..verdict })
    }
}

#[async_trait]
impl Protocol for Run {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Verdict {
        let verdict = match serde_json::from_str(task) {
            Ok(task) => self.run_task(&task, row, meter).await,
            Err(error) => Err(unrunnable("task", error)),
        };
        verdict.unwrap_or_else(|stop| Verdict { stop: Some(stop), ..Verdict::default() })
    }

    async fn rescore(&self, task: &str, record: &RowRecord, transcript: &Transcript) -> Result<Verdict, Stop> {
        let task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let output = transcript.output.as_deref().unwrap_or("");
        let score = match score::score_by_stored_tests(&task, output, &transcript.packets, &record.details) {
            Some(score) => score,
            None => {
                self.rehearse(&task).await?;
                score::score(&task, output, &transcript.packets, &*self.sandbox).await?
            }
        };
        Ok(Verdict { answer: score.answer, metrics: score.metrics, details: score.details, ..Verdict::default() })
    }
}
