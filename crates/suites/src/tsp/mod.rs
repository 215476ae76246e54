//! The TSP protocol: does phased inference beat one pass? `docs/tsp.md` describes it.

mod brief;
mod conditions;
mod fill;
pub(crate) mod metrics;
mod prompts;
mod reply;
mod schemas;
mod score;
mod settings;
mod task;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::Row;
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric};
use rtin_core::model::Prompt;

use self::brief::Brief;
pub use self::conditions::Condition;
use self::conditions::Episode;
pub(crate) use self::fill::has_room;
pub use self::metrics::{is_never_measured, metric_specs};
use self::prompts::Prompts;
pub use self::prompts::builtin_prompts;
pub(crate) use self::schemas::PacketSchema;
pub use self::score::{parse_number, unanswered};
pub use self::settings::Settings;
pub use self::task::{Family, Match, Task, TaskError};
use crate::{PromptError, PromptFiles, Protocol, Verdict, unrunnable};

pub const ID: &str = "tsp";
/// Raise this with any change to what a condition sends or how a reply is scored. A run never mixes two versions.
pub const VERSION: &str = "1";
/// `builtin:dev`, as JSON Lines.
pub const DEV_CORPUS: &str = include_str!("../../tsp/corpus/dev.jsonl");

pub struct Tsp {
    settings: Settings,
    prompts: Prompts,
}

impl Tsp {
    pub fn new(settings: Settings, files: &PromptFiles) -> Result<Self, PromptError> {
        Ok(Self { prompts: Prompts::compile(files, &settings)?, settings })
    }

    /// The prompt of a condition's first call, for sizing a study without a model.
    pub fn first_prompt(&self, task: &Task, condition: Condition) -> Result<Prompt, PromptError> {
        let brief = Brief::of(task);
        self.prompts
            .messages(condition.first_step(), &brief, &self.prompts.task_text(&brief)?, &Default::default())
            .map(Prompt::from)
    }

    async fn run_task(&self, task: &Task, row: Row<'_>, meter: &dyn Meter) -> Result<Verdict, Stop> {
        let condition =
            Condition::from_id(&row.condition.id).ok_or_else(|| unrunnable("condition", "it is unknown"))?;
        let brief = Brief::of(task);
        let task_text = self.prompts.task_text(&brief)?;
        let mut verdict = Verdict { brief: Some(Digest::of(&task_text)), ..Verdict::default() };
        let mut episode = Episode::new(self, &brief, task_text, meter);
        match fill::draw_and_pick(&mut episode, condition, row.budget).await {
            Ok(output) => {
                let score = score::score(task, output.as_deref().unwrap_or(""));
                (verdict.answer, verdict.metrics, verdict.details) = (score.answer, score.metrics, score.details);
                verdict.output = output;
            }
            Err(stop) => (verdict.stop, verdict.metrics) = (Some(stop), unanswered(task)),
        }
        let tally = episode.tally;
        let counts = [
            (metric::SAMPLES, Metric::Count(tally.samples)),
            (metric::UNPARSABLE_RATE, Metric::Ratio(tally.unparsable, tally.replies_read)),
            (metrics::REPAIRS, Metric::Count(tally.repairs)),
            (metrics::ESCALATIONS, Metric::Count(tally.escalations)),
            (metrics::DEPTH, Metric::Count(0)),
            (metrics::CHILD_CELLS, Metric::Count(0)),
        ];
        verdict.metrics.extend(counts.map(|(name, value)| (name.to_owned(), value)));
        Ok(verdict)
    }
}

#[async_trait]
impl Protocol for Tsp {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Verdict {
        let verdict = match serde_json::from_str(task) {
            Ok(task) => self.run_task(&task, row, meter).await,
            Err(error) => Err(unrunnable("task", error)),
        };
        verdict.unwrap_or_else(|stop| Verdict { stop: Some(stop), ..Verdict::default() })
    }
}
