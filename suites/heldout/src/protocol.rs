//! The suite's settings, prompts and catalog, as one study has them.

use rtin_core::manifest::Choices;
use rtin_eval::templates::{PromptError, PromptFiles, add_file_choices, in_file, shows};

use crate::cards::Cards;
use crate::condition::{Condition, Structure};
use crate::corpus::{Catalog, Task};
use crate::prompts::{Handoff, Prompts};
use crate::settings::{Calling, Settings};

pub struct Heldout {
    pub(crate) settings: Settings,
    pub(crate) prompts: Prompts,
    pub(crate) catalog: Catalog,
    pub(crate) cards: Cards,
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
