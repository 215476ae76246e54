//! The suite's settings and prompts, as one study has them.

use rtin_core::model::Prompt;
use rtin_eval::templates::{PromptError, PromptFiles};

use crate::brief::Brief;
use crate::conditions::{Condition, Phase};
use crate::parts::{Divisible, bytes_in, divide};
use crate::prompts::{Prompts, Step};
use crate::settings::Settings;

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
    pub fn first_prompt(&self, brief: &Brief, condition: Condition) -> Result<Prompt, PromptError> {
        self.opening(condition.first_step(), condition.dropped(), brief)
    }

    /// The largest child's prompt, when the task is divided as finely as the settings allow.
    pub fn child_prompt(&self, brief: &Brief) -> Result<Prompt, PromptError> {
        let task = Divisible::of(brief);
        let parts = divide(&task.pieces, self.settings.children as usize);
        let largest = parts.into_iter().max_by_key(|part| bytes_in(part));
        self.opening(Step::Child, None, &task.showing(&largest.unwrap_or_default()))
    }
}
