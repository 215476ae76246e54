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
use rtin_core::manifest::{Choices, Manifest, Row};
use rtin_core::meter::{Meter, Stop};
use rtin_core::row::RowRecord;
use rtin_core::transcript::Transcript;

use self::agent::{Episode, Supply, View};
pub use self::candidates::{Candidates, Held, Ranking, Rankings, reachable_states};
use self::cards::Cards;
pub use self::condition::{Condition, ConditionError, Structure, Visibility};
use self::corpus::{Catalog, Task};
use self::executor::Executor;
pub use self::metrics::metric_specs;
pub use self::prompts::builtin_prompts;
use self::prompts::{Handoff, Prompts};
pub use self::score::unanswered;
pub use self::settings::{Calling, Constrain, Settings};
use crate::templates::{add_file_choices, in_file, shows};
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

    /// The prompts and settings that these conditions use.
    pub fn choices(&self, files: &PromptFiles, conditions: &[Condition]) -> Choices {
        const TYPED: [&str; 7] =
            ["frame.md", "frame.schema.json", "packet.md", "packet.schema.json", "repair.md", "fetched.md", "end.md"];
        let (mut choices, settings) = (Choices::new(), serde_json::json!(self.settings));
        add_file_choices(files, &["system.md", "request.md", "middle.md", "result.md"], &mut choices);
        for condition in conditions {
            let (names, keys): (&[&str], &[&str]) = match condition.structure {
                Structure::Plain | Structure::PlanFirst | Structure::Program => (&[], &["turns"]),
                Structure::RawHandoff => (&["beginning.md", "end.md"], &["turns"]),
                Structure::SummaryHandoff => (&["beginning.md", "summary.md", "end.md"], &["turns", "summary_tokens"]),
                Structure::TypedHandoff => (&TYPED, &["turns", "repairs", "escalations"]),
                Structure::Recursive => (&TYPED, &["turns", "repairs", "escalations", "children"]),
            };
            add_file_choices(files, names, &mut choices);
            for key in keys {
                choices.entry(format!("`protocol.{key}`")).or_default().insert(settings[key].to_string());
            }
        }
        choices
    }

    /// Fails if a condition would not be shown all of the task.
    pub fn require_task_is_shown(&self, task: &Task) -> Result<(), PromptError> {
        let request = self.prompts.request(task)?;
        if ![&task.query].into_iter().chain(&task.context).all(|part| shows(&request, part)) {
            return Err(in_file("request.md")(format!("it leaves out the query or context of task {}", task.id)));
        }
        let plain = Handoff { request: &request, ..Handoff::default() };
        for file in ["middle.md", "beginning.md", "frame.md"] {
            for handoff in [plain, Handoff { plan_first: true, ..plain }] {
                if !shows(&self.prompts.phase(file, handoff)?, &request) {
                    return Err(in_file(file)("it does not show the task to the model; put {{ request }} in it"));
                }
            }
        }
        Ok(())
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

    async fn rescore(&self, task: &str, _: &RowRecord, transcript: &Transcript) -> Result<Verdict, Stop> {
        let task: Task = serde_json::from_str(task).map_err(|error| unrunnable("task", error))?;
        let task = task.resolve(&self.suite.catalog).map_err(|error| unrunnable("task", error))?;
        let output = transcript.output.as_deref().unwrap_or("");
        let played = serde_json::from_str(output).map_err(|error| unrunnable("transcript", error))?;
        Ok(score::replayed(&task, &self.suite.catalog, played))
    }
}
