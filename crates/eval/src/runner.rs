//! What a worker runs a manifest's rows with: the ordinary runner, or a suite's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::{Manifest, ORDINARY, Row, SuiteName};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{Metric, Metrics};
use rtin_core::row::RowRecord;
use rtin_core::sandbox::Sandbox;
use rtin_core::study::StudyError;
use rtin_core::transcript::Transcript;

use crate::bank::{self, Grader};
use crate::question::{EXAMPLES_BLOB, Prompter, SuppliedReplies, whole_input};
use crate::row::{self, Trial};
use crate::scorers::{Scorers, ScoringTools};
use crate::templates::PromptError;
use crate::vote::Ballot;
use crate::{Question, RowResult, Sample, Score, Scorer, Solver, Task, solvers, unrunnable};

/// The content of a manifest's named blobs.
pub type Blobs = BTreeMap<String, Vec<u8>>;

/// Set up with one run's frozen material. A `task` is a line of a task page.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Runs the row's condition on the task, and scores the result.
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<RowResult, Stop>;

    /// Scores a stored row again.
    async fn rescore(&self, task: &str, stored: StoredRow<'_>) -> Result<Score, Stop>;
}

#[derive(Clone, Copy)]
pub struct StoredRow<'a> {
    pub row: Row<'a>,
    pub record: &'a RowRecord,
    pub transcript: &'a Transcript,
    pub judge: Option<&'a dyn Meter>,
}

/// A suite's solvers and scorers.
pub trait SuiteRunner: SuiteName {
    fn open(&self, manifest: &Manifest, blobs: &Blobs, sandbox: Arc<dyn Sandbox>)
    -> Result<Arc<dyn Runner>, OpenError>;
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("this build has no suite `{0}`")]
    UnknownSuite(String),
    #[error("the manifest's settings or prompts are malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Prompt(#[from] PromptError),
    #[error(transparent)]
    Scorer(#[from] StudyError),
    #[error("the run's material cannot be used: {0}")]
    Material(Box<dyn std::error::Error + Send + Sync>),
}

/// The suites of a build.
#[derive(Clone, Copy, Default)]
pub struct Runners(pub &'static [&'static dyn SuiteRunner]);

impl Runners {
    /// By id, with ordinary studies among them.
    pub fn versions(self) -> BTreeMap<String, String> {
        let mut versions = BTreeMap::from([(ORDINARY.to_owned(), crate::VERSION.to_owned())]);
        versions.extend(self.0.iter().map(|suite| (suite.id().to_owned(), suite.version().to_owned())));
        versions
    }

    pub fn open(
        self,
        manifest: &Manifest,
        blobs: &Blobs,
        sandbox: Arc<dyn Sandbox>,
    ) -> Result<Arc<dyn Runner>, OpenError> {
        let id = &manifest.suite.id;
        match self.0.iter().find(|suite| suite.id() == id) {
            Some(suite) => suite.open(manifest, blobs, sandbox),
            None if id == ORDINARY => Ok(Arc::new(Ordinary::open(manifest, blobs, sandbox)?)),
            None => Err(OpenError::UnknownSuite(id.clone())),
        }
    }
}

/// Runs ordinary tasks. A suite may use one for its conditions' prompts and its plain tasks.
pub struct Ordinary {
    /// By the condition's label.
    prompters: BTreeMap<String, Prompter>,
    /// Likewise.
    supplied: BTreeMap<String, SuppliedReplies>,
    examples: Vec<Task>,
    pub scorers: Scorers,
    pub sandbox: Arc<dyn Sandbox>,
}

impl Ordinary {
    pub fn open(manifest: &Manifest, blobs: &Blobs, sandbox: Arc<dyn Sandbox>) -> Result<Self, OpenError> {
        let (mut prompters, mut supplied) = (BTreeMap::new(), BTreeMap::new());
        for condition in &manifest.conditions {
            prompters.insert(
                condition.label.clone(),
                Prompter::new(&condition.templates, condition.sampling.ranks_choices)?,
            );
            if let Some(replies) = blobs.get(&condition.replies_blob()) {
                supplied.insert(condition.label.clone(), serde_json::from_slice(replies)?);
            }
        }
        let examples = serde_json::from_slice(blobs.get(EXAMPLES_BLOB).map_or(b"[]", Vec::as_slice))?;
        Ok(Self { prompters, supplied, examples, scorers: Scorers::new(&manifest.scorer)?, sandbox })
    }

    pub fn question(&self, task: &Task, row: Row<'_>) -> Result<Question, Stop> {
        let condition = row.condition;
        let prompter = self.prompters.get(&condition.label).ok_or_else(|| unrunnable("condition", "it is unknown"))?;
        let replies = self.supplied.get(&condition.label).and_then(|replies| replies.get(&task.id));
        let of_repeat =
            replies.and_then(|all| all.chunks(condition.samples.unwrap_or(1).max(1) as usize).nth(row.repeat as usize));
        Ok(Question { supplied: of_repeat.unwrap_or_default().to_vec(), ..prompter.question(task, &self.examples)? })
    }

    pub fn tools<'a>(&'a self, judge: Option<&'a dyn Meter>) -> ScoringTools<'a> {
        ScoringTools { sandbox: &*self.sandbox, judge }
    }

    fn grader<'a>(
        &'a self,
        task: &'a Task,
        row: Row<'_>,
        judge: Option<&'a dyn Meter>,
    ) -> Result<OrdinaryGrader<'a>, Stop> {
        Ok(OrdinaryGrader {
            task,
            solver: solvers::named(&row.condition.id).ok_or_else(|| unrunnable("condition", "it is unknown"))?,
            scorer: self.scorers.of_kind(&task.r#match).map_err(|error| unrunnable("task", error))?,
            tools: self.tools(judge),
        })
    }
}

struct OrdinaryGrader<'a> {
    task: &'a Task,
    solver: &'static dyn Solver,
    scorer: &'a dyn Scorer,
    tools: ScoringTools<'a>,
}

#[async_trait]
impl Grader for OrdinaryGrader<'_> {
    fn ballot(&self, sample: &Sample) -> Option<Ballot> {
        self.scorer.ballot(self.task, sample).map(Ballot::from)
    }

    async fn score(&self, sample: &Sample) -> Result<Score, Stop> {
        let mut score = self.scorer.score(self.task, sample, self.tools).await?;
        if let Some((name, answer)) = self.solver.second_metric().zip(self.solver.second_answer(sample)) {
            score.set(
                name,
                Metric::flag(self.scorer.score(self.task, &Sample::whole(answer), self.tools).await?.passed()),
            );
        }
        Ok(score)
    }
}

struct OrdinaryTrial<'a> {
    grader: OrdinaryGrader<'a>,
    question: Question,
    meter: &'a dyn Meter,
}

#[async_trait]
impl Trial for OrdinaryTrial<'_> {
    fn grader(&self) -> &dyn Grader {
        &self.grader
    }

    async fn draw(&mut self, sample: u32) -> Result<Option<Sample>, Stop> {
        self.grader.solver.solve(&self.question, sample, self.meter).await
    }

    fn stateless(&self) -> Option<(&'static dyn Solver, &Question)> {
        Some((self.grader.solver, &self.question))
    }

    fn calls_of_next_sample(&self) -> Option<u32> {
        self.grader.solver.calls()
    }

    fn question_text(&self) -> &str {
        &self.question.text
    }

    async fn passes_shown_tests(&self, sample: &Sample) -> Result<bool, Stop> {
        let OrdinaryGrader { task, scorer, tools, .. } = self.grader;
        scorer.passes_shown_tests(task, &self.question, sample, tools.sandbox).await
    }

    fn unanswered(&self) -> Metrics {
        let mut metrics = self.grader.scorer.unanswered(self.grader.task);
        metrics.extend(self.grader.solver.second_metric().map(|name| (name.to_owned(), Metric::flag(false))));
        metrics
    }
}

#[async_trait]
impl Runner for Ordinary {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<RowResult, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let mut trial = OrdinaryTrial {
            grader: self.grader(&task, row, meter.judge())?,
            question: self.question(&task, row)?,
            meter,
        };
        Ok(RowResult { brief: Some(Digest::of(whole_input(&task))), ..row::run(&mut trial, row, meter).await })
    }

    async fn rescore(&self, task: &str, stored: StoredRow<'_>) -> Result<Score, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let grader = self.grader(&task, stored.row, stored.judge)?;
        Ok(bank::grade(&grader, &bank::stored_samples(stored.transcript)).await?.score)
    }
}
