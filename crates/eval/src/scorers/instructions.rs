//! The reply follows every verifiable instruction of its task, as in IFEval.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::metric::{Metric, MetricGroup, MetricSpec, Metrics, Scale};
use serde_json::json;

use super::{NoSettings, ScoringTools};
use crate::instructions::{self, Instruction};
use crate::{Sample, Score, Scorer, Task, TaskError, unrunnable};

const PASSED_LOOSELY: &str = "passed_loosely";
const FOLLOWED: &str = "instructions_followed";
const FOLLOWED_LOOSELY: &str = "instructions_followed_loosely";

pub struct Instructions;

pub fn new(_: NoSettings) -> Instructions {
    Instructions
}

fn score_of(instructions: &[Instruction], reply: &str) -> Score {
    let strict: Vec<_> = instructions.iter().map(|instruction| instruction.is_followed_by(reply)).collect();
    let loose: Vec<_> = instructions.iter().map(|instruction| instruction.is_loosely_followed_by(reply)).collect();
    let share =
        |verdicts: &[bool]| Metric::share(verdicts.iter().filter(|followed| **followed).count(), verdicts.len());
    let mut score = Score::new(!strict.contains(&false), Some(reply));
    score.set(PASSED_LOOSELY, Metric::flag(!loose.contains(&false)));
    score.set(FOLLOWED, share(&strict));
    score.set(FOLLOWED_LOOSELY, share(&loose));
    score.details.insert("instructions".into(), json!({"strict": strict, "loose": loose}));
    score
}

#[async_trait]
impl Scorer for Instructions {
    fn check_task(&self, task: &Task) -> Result<(), TaskError> {
        instructions::of_task(task).map(drop)
    }

    fn needs_target(&self) -> bool {
        false
    }

    fn fields(&self) -> &'static [&'static str] {
        &[instructions::IDS, "kwargs"]
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        let instructions = instructions::of_task(task).map_err(|error| unrunnable("task", error))?;
        Ok(score_of(&instructions, &rtin_core::reasoning::split(&reply.text).0))
    }

    fn unanswered(&self, task: &Task) -> Metrics {
        score_of(&instructions::of_task(task).unwrap_or_default(), "").metrics
    }

    fn metrics(&self) -> Vec<MetricSpec> {
        let spec = |name| MetricSpec::new(name, MetricGroup::Primary, Scale::GoodRate, "the task has another scorer");
        [PASSED_LOOSELY, FOLLOWED, FOLLOWED_LOOSELY].map(spec).into()
    }
}
