//! The suite on a worker.

use std::sync::Arc;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::{Manifest, Row};
use rtin_core::meter::{Meter, Stop};
use rtin_core::sandbox::Sandbox;
use rtin_eval::runner::{Blobs, OpenError, Runner, StoredRow, SuiteRunner};
use rtin_eval::templates::PROMPTS_BLOB;
use rtin_eval::{RowResult, Score, unrunnable};

use crate::agent::{self, Episode, Supply, View};
use crate::corpus::{Catalog, Task};
use crate::executor::Executor;
use crate::{CANDIDATES_BLOB, CATALOG_BLOB, Candidates, Condition, Heldout, HeldoutSuite, Rankings, score};

impl SuiteRunner for HeldoutSuite {
    fn open(&self, manifest: &Manifest, blobs: &Blobs, _: Arc<dyn Sandbox>) -> Result<Arc<dyn Runner>, OpenError> {
        Ok(Arc::new(Run::open(manifest, blobs)?))
    }
}

/// The suite with one run's candidate sets.
pub(crate) struct Run {
    pub suite: Heldout,
    pub catalog_sizes: Vec<u32>,
    pub candidates: Candidates,
}

impl Run {
    pub fn open(manifest: &Manifest, blobs: &Blobs) -> Result<Self, OpenError> {
        let blob = |name| blobs.get(name).map(Vec::as_slice);
        let catalog = Catalog::new(serde_json::from_slice(blob(CATALOG_BLOB).unwrap_or_default())?)
            .map_err(|error| OpenError::Material(error.into()))?;
        let files = serde_json::from_slice(blob(PROMPTS_BLOB).unwrap_or_default())?;
        Ok(Self {
            suite: Heldout::new(serde_json::from_value(manifest.protocol.clone())?, &files, catalog)?,
            catalog_sizes: manifest.catalog_sizes.clone(),
            candidates: serde_json::from_slice(blob(CANDIDATES_BLOB).unwrap_or(b"[]"))?,
        })
    }

    /// `None` if the row has none, or if they name a tool outside its catalog.
    fn rankings(&self, row: Row<'_>, catalog: &[usize]) -> Option<&Rankings> {
        let size = self.catalog_sizes.iter().position(|size| Some(*size) == row.catalog_size)?;
        let rankings = self.candidates.get(row.task_index as usize)?.get(size)?;
        let mut named = rankings.first.iter().chain(rankings.again.iter().flat_map(|(_, ranking)| ranking));
        named.all(|tool| catalog.binary_search(tool).is_ok()).then_some(rankings)
    }
}

#[async_trait]
impl Runner for Run {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<RowResult, Stop> {
        let (suite, unranked) = (&self.suite, Rankings::default());
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let task = task.resolve(&suite.catalog).map_err(|error| unrunnable("task", error))?;
        let condition: Condition = row.condition.id.parse().map_err(|error| unrunnable("condition", error))?;
        let catalog = suite.catalog.for_task(&task, row.catalog_size.unwrap_or(u32::MAX));
        let rankings = match condition.visibility.depth() {
            Some(_) => {
                self.rankings(row, &catalog).ok_or_else(|| unrunnable("candidates", "they do not fit the row"))?
            }
            None => &unranked,
        };
        let supply = Supply {
            visibility: condition.visibility,
            catalog,
            oracle: suite.catalog.positions(task.oracle_routes()),
            rankings,
        };
        let request = suite.prompts.request(&task)?;
        let fresh = || Episode::new(suite, meter, &request, Executor::new(&suite.catalog, &task), View::new(&supply));
        let samples = agent::draw(fresh, condition, row.budget).await;
        Ok(RowResult { brief: Some(Digest::of(&request)), ..score::verdict(&task, &suite.catalog, samples, &supply) })
    }

    async fn rescore(&self, task: &str, StoredRow { transcript, .. }: StoredRow<'_>) -> Result<Score, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let task = task.resolve(&self.suite.catalog).map_err(|error| unrunnable("task", error))?;
        let output = transcript.output.as_deref().unwrap_or("");
        let played = serde_json::from_str(output).map_err(|error| unrunnable("transcript", error))?;
        let RowResult { answer, metrics, details, .. } = score::replayed(&task, &self.suite.catalog, played);
        Ok(Score { answer, metrics, details })
    }
}
