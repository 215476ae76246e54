//! The suite's settings and prompts, as one study has them.

use rtin_core::model::Prompt;
use rtin_eval::templates::{PromptError, PromptFiles};

use crate::brief::Brief;
use crate::conditions::{Condition, Phase};
use crate::parts;
use crate::prompts::{Prompts, Step};
use crate::settings::Settings;
use crate::task::Task;

pub struct Tsp {
    pub(crate) settings: Settings,
    pub(crate) prompts: Prompts,
}

impl Tsp {
    pub fn new(settings: Settings, files: &PromptFiles) -> Result<Self, PromptError> {
        Ok(Self { prompts: Prompts::compile(files, &settings)?, settings })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    fn opening(&self, step: Step, dropped: Option<Phase>, brief: &Brief) -> Result<Prompt, PromptError> {
        self.prompts
            .messages(step, dropped, brief, &self.prompts.task_text(brief)?, &Default::default())
            .map(Prompt::from)
    }

    /// The prompt of a condition's first call, for sizing a study without a model.
    pub fn first_prompt(&self, task: &Task, condition: Condition) -> Result<Prompt, PromptError> {
        self.opening(condition.first_step(), condition.dropped(), &Brief::of(task))
    }

    /// The largest child's prompt, when the sources are divided as finely as the settings allow.
    pub fn child_prompt(&self, task: &Task) -> Result<Prompt, PromptError> {
        let brief = Brief::of(task);
        let parts = parts::divide(&brief.sources, self.settings.children as usize).into_iter();
        let largest = parts.max_by_key(|part| part.iter().map(|piece| piece.text.len()).sum::<usize>());
        self.opening(Step::Child, None, &brief.with_sources(largest.unwrap_or_default()))
    }
}
