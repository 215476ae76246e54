//! The held-out tool-use protocol: do a few retrieved tools serve an agent as well as the whole catalog?
//! `docs/heldout.md` describes it.

mod agent;
mod candidates;
mod cards;
mod condition;
pub mod corpus;
pub mod executor;
mod metrics;
mod prompts;
pub mod retrieval;
mod score;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::evidence::Packet;
use rtin_core::manifest::{Manifest, Row};
use rtin_core::meter::{Meter, Stop};

use self::agent::{Episode, Supply, View};
pub use self::candidates::{Candidates, Held, Ranking, Rankings, reachable_states};
use self::cards::Cards;
pub use self::condition::{Condition, ConditionError, Structure, Visibility};
use self::corpus::{Catalog, Task};
use self::executor::Executor;
pub use self::metrics::metric_specs;
use self::prompts::Prompts;
pub use self::prompts::builtin_prompts;
pub use self::score::unanswered;
pub use self::settings::{Calling, Constrain, Settings};
use crate::{OpenError, PROMPTS_BLOB, PromptError, PromptFiles, Protocol, Verdict, unrunnable};

pub const ID: &str = "heldout";
/// Raise this with any change to what a condition sends, how an episode is scored, or the form of the suite's blobs.
pub const VERSION: &str = "1";
pub const CATALOG_BLOB: &str = "catalog";
pub const CANDIDATES_BLOB: &str = "candidates";

pub struct Heldout {
    settings: Settings,
    prompts: Prompts,
    catalog: Catalog,
    cards: Cards,
}

impl Heldout {
    pub fn new(settings: Settings, files: &PromptFiles, catalog: Catalog) -> Result<Self, PromptError> {
        Ok(Self { prompts: Prompts::compile(files, &settings)?, cards: Cards::of(&catalog), settings, catalog })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The bytes of a first turn with no tools, for sizing a study without a model.
    pub fn bare_prompt_bytes(&self, task: &Task) -> Result<usize, PromptError> {
        Ok(self.prompts.system(&[], false)?.len() + self.prompts.request(task)?.len())
    }

    /// The bytes that each tool adds to a turn.
    pub fn tool_bytes(&self) -> Vec<usize> {
        let is_native = self.settings.calling == Calling::Native;
        self.cards
            .all
            .iter()
            .map(|card| if is_native { card.definition.to_string().len() } else { card.signature.len() + 1 })
            .collect()
    }
}

/// The suite with one run's candidate sets.
pub(crate) struct Run {
    suite: Heldout,
    catalog_sizes: Vec<u32>,
    candidates: Candidates,
}

impl Run {
    pub fn open(manifest: &Manifest, blobs: &BTreeMap<String, Vec<u8>>) -> Result<Self, OpenError> {
        let blob = |name| blobs.get(name).map(Vec::as_slice);
        let catalog = Catalog::new(serde_json::from_slice(blob(CATALOG_BLOB).unwrap_or_default())?)?;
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

    async fn run_task(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Result<Verdict, Stop> {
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
        Ok(Verdict { brief: Some(Digest::of(&request)), ..score::verdict(&task, &suite.catalog, samples, &supply) })
    }
}

#[async_trait]
impl Protocol for Run {
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Verdict {
        self.run_task(task, row, meter).await.unwrap_or_else(|stop| Verdict { stop: Some(stop), ..Verdict::default() })
    }

    async fn rescore(&self, task: &str, output: Option<&str>, _: &[Packet]) -> Result<Verdict, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let task = task.resolve(&self.suite.catalog).map_err(|error| unrunnable("task", error))?;
        let played = serde_json::from_str(output.unwrap_or("")).map_err(|error| unrunnable("transcript", error))?;
        Ok(score::replayed(&task, &self.suite.catalog, played))
    }
}
