//! A task as one condition shows it to a model. Solvers get this and never the task, so no key can reach a prompt.

use std::collections::BTreeSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use rtin_core::manifest::PromptTemplates;
use rtin_core::model::{Message, Speaker};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Task;
use crate::templates::{PromptError, in_file};

/// The name of the manifest's blob that holds the worked examples.
pub const EXAMPLES_BLOB: &str = "examples";
/// What every template can use, besides the task's other fields.
pub const VARIABLES: [&str; 5] = ["input", "choices", "lettered_choices", "id", "stratum"];
const PROMPT: &str = "prompt";
const SYSTEM: &str = "system";
/// The steps after which a template is taken to loop for ever.
const MOST_STEPS: u64 = 10_000_000;

#[derive(Clone, Debug, Default)]
pub struct Question {
    /// The system message, worked examples and earlier turns.
    pub opening: Vec<Message>,
    /// The last message, which is the user's.
    pub text: String,
    /// For the likelihood solver, these are the letters if the prompt lists the choices.
    pub choices: Vec<String>,
    /// For the recorded solver, one for each sample.
    pub supplied: Vec<SuppliedReply>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuppliedReply {
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut_off: bool,
}

/// By the task's id.
pub type SuppliedReplies = std::collections::BTreeMap<String, Vec<SuppliedReply>>;

impl Question {
    pub fn messages(&self) -> Vec<Message> {
        let mut messages = self.opening.clone();
        messages.push(Message::new(Speaker::User, &self.text));
        messages
    }
}

/// The letter of the option at this position.
pub fn letter(position: usize) -> char {
    ('A'..='Z').nth(position).unwrap_or('?')
}

pub fn lettered(choices: &[String]) -> String {
    let lines: Vec<_> = choices.iter().enumerate().map(|(n, choice)| format!("{}. {choice}", letter(n))).collect();
    lines.join("\n")
}

/// The task's input, with its lettered choices if it has any.
pub fn whole_input(task: &Task) -> String {
    if task.choices.is_empty() { task.input.clone() } else { format!("{}\n{}", task.input, lettered(&task.choices)) }
}

/// One condition's templates, compiled.
pub struct Prompter {
    templates: Environment<'static>,
    variables: BTreeSet<String>,
    fewshot: usize,
    ranks_choices: bool,
}

impl Prompter {
    /// An error's `file` is `prompt` or `system`.
    pub fn new(written: &PromptTemplates, ranks_choices: bool) -> Result<Self, PromptError> {
        let (mut templates, mut variables) = (Environment::new(), BTreeSet::new());
        templates.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().map_err(in_file(PROMPT))?);
        templates.set_auto_escape_callback(|_| AutoEscape::None);
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        templates.set_fuel(Some(MOST_STEPS));
        for (name, source) in [(PROMPT, &written.prompt), (SYSTEM, &written.system)] {
            let Some(source) = source else { continue };
            templates.add_template_owned(name, source.clone()).map_err(in_file(name))?;
            variables.extend(templates.get_template(name).map_err(in_file(name))?.undeclared_variables(false));
        }
        for (function, _) in templates.globals() {
            variables.remove(function);
        }
        Ok(Self { templates, variables, fewshot: written.fewshot as usize, ranks_choices })
    }

    /// The names that the templates use.
    pub fn variables(&self) -> &BTreeSet<String> {
        &self.variables
    }

    fn lists_choices(&self) -> bool {
        self.variables.contains("choices") || self.variables.contains("lettered_choices")
    }

    /// The whole question, unless a template shows the choices its own way, or they are to be ranked.
    fn input(&self, task: &Task) -> String {
        if self.lists_choices() || self.ranks_choices { task.input.clone() } else { whole_input(task) }
    }

    fn choices(&self, task: &Task) -> Vec<String> {
        match self.ranks_choices && self.lists_choices() {
            true => (0..task.choices.len()).map(|position| letter(position).into()).collect(),
            false => task.choices.clone(),
        }
    }

    /// An example's `reply` field, or else its target.
    fn worked_reply(&self, example: &Task) -> String {
        let target = example.target.first().cloned().unwrap_or_default();
        if self.ranks_choices {
            let position = (0..example.choices.len()).position(|position| target.starts_with(letter(position)));
            return position.map_or(target, |position| self.choices(example).swap_remove(position));
        }
        example.fields.get("reply").and_then(Value::as_str).map_or(target, str::to_owned)
    }

    /// A field that this task lacks is empty.
    fn values(&self, task: &Task) -> Map<String, Value> {
        let mut values = Map::new();
        for name in &self.variables {
            let value = match name.as_str() {
                "input" => self.input(task).into(),
                "choices" => task.choices.clone().into(),
                "lettered_choices" => lettered(&task.choices).into(),
                "id" => task.id.clone().into(),
                "stratum" => task.stratum.clone().unwrap_or_default().into(),
                other => task.fields.get(other).cloned().unwrap_or_else(|| "".into()),
            };
            values.insert(name.clone(), value);
        }
        values
    }

    /// `None` if the condition has no such template.
    fn render(&self, name: &str, task: &Task) -> Result<Option<String>, PromptError> {
        let Ok(template) = self.templates.get_template(name) else { return Ok(None) };
        template.render(Serde(self.values(task))).map(Some).map_err(in_file(name))
    }

    pub fn user_text(&self, task: &Task) -> Result<String, PromptError> {
        Ok(self.render(PROMPT, task)?.unwrap_or_else(|| self.input(task)))
    }

    /// Examples of the task's own stratum come first.
    pub fn question(&self, task: &Task, examples: &[Task]) -> Result<Question, PromptError> {
        let mut opening = Vec::from_iter(self.render(SYSTEM, task)?.map(|text| Message::new(Speaker::System, text)));
        // The condition's system message takes the place of the task's.
        let (systems, turns): (Vec<_>, Vec<_>) =
            task.history.iter().cloned().partition(|turn| turn.role == Speaker::System);
        if opening.is_empty() {
            opening = systems;
        }
        let alike = examples.iter().filter(|example| example.stratum == task.stratum);
        let others = examples.iter().filter(|example| example.stratum != task.stratum);
        for example in alike.chain(others).take(self.fewshot) {
            opening.push(Message::new(Speaker::User, self.user_text(example)?));
            opening.push(Message::new(Speaker::Assistant, self.worked_reply(example)));
        }
        opening.extend(turns);
        Ok(Question { opening, text: self.user_text(task)?, choices: self.choices(task), supplied: Vec::new() })
    }
}
