//! What a suite adds to planning: its keys, its tasks and its conditions.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rtin_core::Digest;
use rtin_core::embedder::{EmbedError, Embedder};
use rtin_core::manifest::{Choices, Condition, Corpus, Lineup, Manifest, Need, Statistics, SuiteName};
use rtin_core::metric::MetricSpec;
use rtin_core::study::{Study, from_table};
use rtin_eval::templates::{PROMPTS_BLOB, PromptError};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::corpus::{self, Selection};
use crate::input::{InputError, TomlFile};
use crate::leaks::Keys;
use crate::listed::Listed;
use crate::prompts::StudyPrompts;
use crate::source::{Described, Download};
use crate::workload::{SampleSize, Workload};
use crate::{Purpose, lineups};

const BOOTSTRAP_ITERATIONS: u32 = 10_000;

pub trait SuitePlanner: SuiteName {
    /// The study keys that are the suite's own, such as `tasks.tiers` or `programs.*.tools`.
    fn keys(&self) -> &'static [&'static str];

    /// Those of its keys that say where a file lies, as `settings_digest` takes them.
    fn locations(&self) -> &'static [&'static str] {
        &[]
    }

    fn has_solver(&self, name: &str) -> bool;

    /// Whether its solvers run on ordinary tasks, so that a study can name one with no `suite`.
    fn takes_ordinary_tasks(&self) -> bool {
        false
    }

    fn prepare(&self, planning: &mut Planning<'_>) -> Result<(Prepared, Box<dyn Plan>), InputError>;
}

/// The suites of a build, and its way to data sets.
#[derive(Clone, Copy, Default)]
pub struct Planners {
    pub suites: &'static [&'static dyn SuitePlanner],
    pub download: Option<Download>,
}

/// A study that is being planned.
pub struct Planning<'a> {
    pub file: &'a TomlFile,
    pub study: Study,
    pub purpose: Purpose,
    /// The manifest of a run that the study is to resume.
    pub stored: Option<&'a Manifest>,
    pub warnings: Vec<String>,
    pub(crate) suite_keys: toml::Table,
    pub(crate) benchmark: Option<Described>,
    pub(crate) download: Option<Download>,
    /// What the manifest calls the source of the tasks.
    pub(crate) source_name: String,
    pub(crate) task_file: Option<PathBuf>,
}

impl Planning<'_> {
    /// Reads the keys that [`SuitePlanner::keys`] lists.
    pub fn suite_keys<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        from_table(&self.suite_keys, "").map_err(|error| self.file.locate(error))
    }
}

/// A suite's share of the manifest.
pub struct Prepared {
    pub protocol: Value,
    pub conditions: Vec<Condition>,
    pub lineups: Vec<Lineup>,
    pub breakdowns: Vec<String>,
    pub metrics: Vec<MetricSpec>,
    pub catalog_sizes: Vec<u32>,
    pub statistics: Statistics,
    pub suite_data: Map<String, Value>,
    pub thresholds: Option<Digest>,
    /// What the suite asks of every model's server.
    pub needs: Vec<Need>,
    /// The most native tools that one request may list.
    pub most_tools: Option<u32>,
    pub corpus: Corpus,
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// What the study's own files hold beyond its settings and tasks. A resume needs the same.
    pub identity: Vec<Vec<u8>>,
    pub choices: Choices,
    /// A file that holds the answers, which no program may be given.
    pub task_file: Option<PathBuf>,
    pub(crate) pages: Vec<Vec<u8>>,
    /// What no program or prompt may hold.
    pub(crate) keys: Keys,
    /// The texts that the study gives conditions, each with the study key that has it.
    pub(crate) given_texts: Vec<(String, String)>,
}

impl Prepared {
    /// With no condition or metric yet. `templated` names the fields that templates show.
    pub fn new(
        planning: &mut Planning<'_>,
        selection: &Selection<impl Listed>,
        templated: &BTreeSet<String>,
    ) -> Result<Self, InputError> {
        let Planning { file, study, warnings, source_name, task_file, .. } = planning;
        let (mut corpus, pages) =
            corpus::freeze(selection, study, templated, warnings).map_err(|error| file.unwritable(error))?;
        if source_name.starts_with("hf://") {
            corpus.source = source_name.clone();
        }
        Ok(Self {
            most_tools: None,
            protocol: Value::Null,
            conditions: Vec::new(),
            lineups: lineups::of(study, &BTreeMap::new(), &[]),
            breakdowns: Vec::new(),
            metrics: Vec::new(),
            catalog_sizes: Vec::new(),
            statistics: Statistics { iterations: BOOTSTRAP_ITERATIONS, seed: study.seed, widened: true },
            suite_data: Map::new(),
            thresholds: None,
            needs: Vec::new(),
            corpus,
            blobs: BTreeMap::new(),
            identity: Vec::new(),
            choices: Choices::new(),
            task_file: task_file.clone(),
            pages,
            keys: Keys::of(&selection.tasks),
            given_texts: Vec::new(),
        })
    }

    /// A row with no reply scores 0 on each rate.
    pub fn add_scorer_metrics(&mut self, specs: impl IntoIterator<Item = MetricSpec>) {
        for spec in specs {
            for group in self.corpus.groups.iter_mut().filter(|_| spec.scale.is_rate()) {
                group.unanswered.insert(spec.name.clone(), rtin_core::metric::Metric::flag(false));
            }
            self.metrics.push(spec);
        }
    }

    /// Freezes a suite's prompt files.
    pub fn add_prompts(&mut self, prompts: &StudyPrompts) -> serde_json::Result<()> {
        self.blobs.insert(PROMPTS_BLOB.to_owned(), serde_json::to_vec(&prompts.files)?);
        self.identity.push(serde_json::to_vec(&prompts.replaced)?);
        self.given_texts.push(("prompts".to_owned(), prompts.replaced.values().map(String::as_str).collect()));
        Ok(())
    }
}

/// An embedding model that a study needs before it can be frozen.
pub struct EmbedderChoice {
    /// The study key that names it.
    pub key: &'static str,
    pub model: String,
    pub revision: Option<String>,
    /// A folder that holds it, relative to the study file.
    pub path: Option<String>,
    /// The `/v1/embeddings` endpoint that serves it.
    pub endpoint: Option<rtin_core::study::RuntimeTable>,
    /// How to do without it.
    pub alternative: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum CompletionError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Embed(#[from] EmbedError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// What a suite keeps of a study once it has been checked.
pub trait Plan: Any + Send + Sync {
    /// `None` for a condition that the suite does not know.
    fn workload(&self, condition: &Condition, catalog_size: Option<u32>) -> Result<Option<Workload>, PromptError>;

    /// `None` where it depends on what the model does.
    fn sample_size(&self, _condition: &Condition) -> Option<SampleSize> {
        None
    }

    /// Why the metric would be null in every row of the condition.
    fn never_measures(&self, _metric: &str, _condition: &Condition) -> Option<&'static str> {
        None
    }

    /// The margin of non-inferiority that the suite's protocol registers.
    fn margin(&self) -> Option<f64> {
        None
    }

    fn embedder(&self) -> Option<EmbedderChoice> {
        None
    }

    /// Does the work that is too slow for `plan`. Returns the blobs that it adds to the manifest.
    fn complete(
        &self,
        _manifest: &mut Manifest,
        _embedder: Option<&dyn Embedder>,
    ) -> Result<Vec<Vec<u8>>, CompletionError> {
        Ok(Vec::new())
    }
}
