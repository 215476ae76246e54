//! What a worker runs a manifest's rows with: the ordinary runner, or a suite's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::{Condition, Manifest, ORDINARY, Row, SuiteName};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::Metrics;
use rtin_core::row::RowRecord;
use rtin_core::sandbox::Sandbox;
use rtin_core::study::StudyError;
use rtin_core::transcript::Transcript;

use crate::question::{EXAMPLES_BLOB, Prompter, whole_input};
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
    async fn rescore(&self, task: &str, record: &RowRecord, transcript: &Transcript) -> Result<Score, Stop>;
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
    examples: Vec<Task>,
    pub scorers: Scorers,
    pub sandbox: Arc<dyn Sandbox>,
}

impl Ordinary {
    pub fn open(manifest: &Manifest, blobs: &Blobs, sandbox: Arc<dyn Sandbox>) -> Result<Self, OpenError> {
        let mut prompters = BTreeMap::new();
        for condition in &manifest.conditions {
            prompters.insert(condition.label.clone(), Prompter::new(&condition.templates)?);
        }
        let examples = serde_json::from_slice(blobs.get(EXAMPLES_BLOB).map_or(b"[]", Vec::as_slice))?;
        Ok(Self { prompters, examples, scorers: Scorers::new(&manifest.scorer)?, sandbox })
    }

    pub fn question(&self, task: &Task, condition: &Condition) -> Result<Question, Stop> {
        let prompter = self.prompters.get(&condition.label).ok_or_else(|| unrunnable("condition", "it is unknown"))?;
        Ok(prompter.question(task, &self.examples)?)
    }

    pub fn scorer(&self, task: &Task) -> Result<&dyn Scorer, Stop> {
        self.scorers.of_kind(&task.r#match).map_err(|error| unrunnable("task", error))
    }

    pub fn tools(&self) -> ScoringTools<'_> {
        ScoringTools { sandbox: &*self.sandbox }
    }
}

/// The scores of an ordinary row with no reply.
pub fn unanswered() -> Metrics {
    Score::new(false, None).metrics
}

struct OrdinaryTrial<'a> {
    task: &'a Task,
    question: Question,
    solver: &'static dyn Solver,
    scorer: &'a dyn Scorer,
    tools: ScoringTools<'a>,
    meter: &'a dyn Meter,
}

#[async_trait]
impl Trial for OrdinaryTrial<'_> {
    async fn draw(&mut self, sample: u32) -> Result<Option<Sample>, Stop> {
        self.solver.solve(&self.question, sample, self.meter).await
    }

    fn calls_of_next_sample(&self) -> Option<u32> {
        self.solver.calls()
    }

    fn ballot(&self, sample: &Sample) -> Option<Ballot> {
        self.scorer.ballot(sample).map(Ballot::from)
    }

    async fn score(&self, sample: &Sample) -> Result<Score, Stop> {
        self.scorer.score(self.task, sample, self.tools).await
    }

    fn is_costly_to_score(&self) -> bool {
        false
    }

    fn unanswered(&self) -> Metrics {
        unanswered()
    }
}

#[async_trait]
impl Runner for Ordinary {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<RowResult, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let mut trial = OrdinaryTrial {
            task: &task,
            question: self.question(&task, row.condition)?,
            solver: solvers::named(&row.condition.id).ok_or_else(|| unrunnable("condition", "it is unknown"))?,
            scorer: self.scorer(&task)?,
            tools: self.tools(),
            meter,
        };
        Ok(RowResult { brief: Some(Digest::of(whole_input(&task))), ..row::run(&mut trial, row, meter).await })
    }

    async fn rescore(&self, task: &str, _: &RowRecord, transcript: &Transcript) -> Result<Score, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        self.scorer(&task)?.score(&task, &stored_sample(transcript), self.tools()).await
    }
}

/// The sample that a row's transcript says was scored.
pub fn stored_sample(transcript: &Transcript) -> Sample {
    let text = transcript.output.clone().unwrap_or_default();
    let mut replies =
        transcript.calls.iter().filter_map(|call| call.completion.as_ref()).filter(|reply| reply.text == text);
    let is_cut_off =
        replies.clone().next().is_some() && replies.all(|reply| reply.finish == rtin_core::model::Finish::Length);
    Sample { is_cut_off, packets: transcript.packets.clone(), ..Sample::whole(text) }
}
