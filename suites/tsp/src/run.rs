//! The suite on a worker.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::{Manifest, Row};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::sandbox::Sandbox;
use rtin_eval::bank::{self, Grader};
use rtin_eval::row::{self, Trial};
use rtin_eval::runner::{Blobs, OpenError, Ordinary, Runner, StoredRow, SuiteRunner};
use rtin_eval::scorers::ScoringTools;
use rtin_eval::templates::PROMPTS_BLOB;
use rtin_eval::vote::Ballot;
use rtin_eval::{Question, RowResult, Sample, Score, Solver, solvers, unrunnable};

use crate::brief::Brief;
use crate::conditions::{Condition, Episode, Tally, Trail};
use crate::prompts::builtin_prompts;
use crate::{Family, Task, Tsp, TspSuite, metrics, score};

struct Run {
    tsp: Tsp,
    ordinary: Ordinary,
    /// The tasks whose tests are known to work in the sandbox.
    rehearsed: Mutex<HashSet<String>>,
}

impl SuiteRunner for TspSuite {
    fn open(
        &self,
        manifest: &Manifest,
        blobs: &Blobs,
        sandbox: Arc<dyn Sandbox>,
    ) -> Result<Arc<dyn Runner>, OpenError> {
        // A run frozen before a prompt existed has no condition that uses it.
        let mut files = builtin_prompts();
        files.append(&mut serde_json::from_slice(blobs.get(PROMPTS_BLOB).map_or(b"{}", Vec::as_slice))?);
        let tsp = Tsp::new(serde_json::from_value(manifest.protocol.clone())?, &files)?;
        Ok(Arc::new(Run { tsp, ordinary: Ordinary::open(manifest, blobs, sandbox)?, rehearsed: Mutex::default() }))
    }
}

enum Drawer<'a> {
    Phases(Episode<'a>),
    /// A solver that is not the suite's.
    General(&'static dyn Solver, Question),
}

struct TspGrader<'a> {
    run: &'a Run,
    task: &'a Task,
    brief: &'a Brief,
    tools: ScoringTools<'a>,
}

#[async_trait]
impl Grader for TspGrader<'_> {
    fn ballot(&self, sample: &Sample) -> Option<Ballot> {
        if self.brief.is_structured() {
            return score::ballot(self.brief, &sample.text, &sample.packets);
        }
        self.run
            .ordinary
            .scorers
            .of_kind(&self.brief.r#match.0)
            .ok()?
            .ballot(&self.task.ordinary(), sample)
            .map(Ballot::from)
    }

    async fn score(&self, sample: &Sample) -> Result<Score, Stop> {
        score::score(self.task, sample, &self.run.ordinary.scorers, self.tools).await
    }
}

struct TspTrial<'a> {
    grader: TspGrader<'a>,
    task_text: &'a str,
    meter: &'a dyn Meter,
    drawer: Drawer<'a>,
}

fn metrics_of(trail: &Trail) -> Metrics {
    let mut recorded = trail.metrics.clone();
    recorded.insert(metrics::DEPTH.to_owned(), Metric::flag(trail.children > 0));
    recorded.insert(metrics::CHILD_CELLS.to_owned(), Metric::Count(trail.children.into()));
    recorded
}

#[async_trait]
impl Trial for TspTrial<'_> {
    async fn draw(&mut self, number: u32) -> Result<Option<Sample>, Stop> {
        let (sample, trail) = match &mut self.drawer {
            Drawer::Phases(episode) => (episode.draw(number).await?.map(Sample::from), episode.trail.clone()),
            Drawer::General(solver, question) => (solver.solve(question, number, self.meter).await?, Trail::default()),
        };
        Ok(sample.map(|sample| Sample { metrics: metrics_of(&trail), packets: trail.packets, ..sample }))
    }

    fn calls_of_next_sample(&self) -> Option<u32> {
        match &self.drawer {
            Drawer::Phases(Episode { condition: Condition::Program, .. }) => None,
            Drawer::Phases(episode) => Some(episode.condition.usual_calls() + episode.trail.children),
            Drawer::General(solver, _) => solver.calls(),
        }
    }

    fn grader(&self) -> &dyn Grader {
        &self.grader
    }

    fn question_text(&self) -> &str {
        self.task_text
    }

    fn unanswered(&self) -> Metrics {
        score::unanswered(self.grader.task)
    }
}

impl Tsp {
    /// The task as a solver that is not the suite's gets it. Sources and requirements become part of its input.
    pub fn as_ordinary(&self, task: &Task) -> Result<rtin_eval::Task, rtin_eval::templates::PromptError> {
        if task.family == Family::Plain && task.sources.is_empty() {
            return Ok(task.ordinary());
        }
        let input = self.prompts.task_text(&Brief::of(task))?;
        Ok(rtin_eval::Task { input, history: Vec::new(), choices: Vec::new(), ..task.ordinary() })
    }
}

/// Adds what the phases counted over all of the row's samples.
fn add_tally(result: &mut RowResult, tally: Tally, latest: Trail) {
    if result.output.is_none() {
        result.metrics.extend(metrics_of(&latest));
        result.packets = latest.packets;
    }
    if let Some(Metric::Ratio(unparsable, read)) = result.metrics.get_mut(metric::UNPARSABLE_RATE) {
        (*unparsable, *read) = (*unparsable + tally.unparsable, *read + tally.replies_read);
    }
    result.metrics.insert(metrics::REPAIRS.to_owned(), Metric::Count(tally.repairs));
    result.metrics.insert(metrics::ESCALATIONS.to_owned(), Metric::Count(tally.escalations));
}

impl Run {
    /// Comes before any call, so that no tokens go to a patch that cannot be tested.
    async fn rehearse(&self, task: &Task) -> Result<(), Stop> {
        let rehearsed = || self.rehearsed.lock().unwrap_or_else(PoisonError::into_inner);
        if task.repository.is_some() && !rehearsed().contains(&task.id) {
            score::rehearse(task, &*self.ordinary.sandbox).await?;
            rehearsed().insert(task.id.clone());
        }
        Ok(())
    }
}

#[async_trait]
impl Runner for Run {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<RowResult, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let began = Instant::now();
        self.rehearse(&task).await?;
        let rehearsal_time = began.elapsed();

        let mut brief = Brief::of(&task);
        let mut task_text = self.tsp.prompts.task_text(&brief)?;
        let digest = Digest::of(&task_text);
        let drawer = match Condition::from_id(&row.condition.id) {
            Some(condition) => {
                if row.condition.templates.prompt.is_some() {
                    brief = Brief::asking(&task, &self.ordinary.question(&task.ordinary(), row)?.text);
                    task_text = self.tsp.prompts.task_text(&brief)?;
                }
                Drawer::Phases(Episode::new(&self.tsp, condition, &brief, &task_text, meter))
            }
            None => Drawer::General(
                solvers::named(&row.condition.id).ok_or_else(|| unrunnable("condition", "it is unknown"))?,
                self.ordinary.question(&self.tsp.as_ordinary(&task)?, row)?,
            ),
        };
        let grader = TspGrader { run: self, task: &task, brief: &brief, tools: self.ordinary.tools(meter.judge()) };
        let mut trial = TspTrial { grader, task_text: &task_text, meter, drawer };
        let mut result = row::run(&mut trial, row, meter).await;
        match trial.drawer {
            Drawer::Phases(episode) => add_tally(&mut result, episode.tally, episode.trail),
            Drawer::General(..) => add_tally(&mut result, Tally::default(), Trail::default()),
        }
        Ok(RowResult { brief: Some(digest), scoring_time: result.scoring_time + rehearsal_time, ..result })
    }

    async fn rescore(
        &self,
        task: &str,
        StoredRow { record, transcript, judge, .. }: StoredRow<'_>,
    ) -> Result<Score, Stop> {
        let task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let output = transcript.output.as_deref().unwrap_or("");
        if let Some(score) = score::score_by_stored_tests(&task, output, &transcript.packets, &record.details) {
            return Ok(score);
        }
        self.rehearse(&task).await?;
        let grader = TspGrader { run: self, task: &task, brief: &Brief::of(&task), tools: self.ordinary.tools(judge) };
        let mut score = bank::grade(&grader, &bank::stored_samples(transcript)).await?.score;
        // The row's own also counts the phases' replies.
        score.metrics.remove(metric::UNPARSABLE_RATE);
        Ok(score)
    }
}
