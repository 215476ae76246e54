//! The texts that the suite makes from its prompt files.

use serde::Serialize;
use serde_json::json;

use super::corpus::Task;
use super::settings::{Calling, Settings};
use rtin_eval::json_reply::PacketSchema;
use rtin_eval::prompt_files;
use rtin_eval::templates::{PromptError, PromptFiles, Templates, in_file, text_of};

pub fn builtin_prompts() -> PromptFiles {
    prompt_files!["prompts":
        "beginning.md", "end.md", "fetched.md", "frame.md", "frame.schema.json", "middle.md", "packet.md",
        "packet.schema.json", "repair.md", "request.md", "result.md", "summary.md", "system.md"
    ]
}

/// What a phase's template is given.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Handoff<'a> {
    pub request: &'a str,
    pub beginning: &'a str,
    pub middle: &'a str,
    pub notes: &'a str,
    /// A child's part of the work.
    pub goal: &'a str,
    /// Whether `beginning` is a frame, and `middle` a list of packets.
    pub typed: bool,
    pub plan_first: bool,
    pub can_fetch: bool,
}

pub struct Prompts {
    templates: Templates,
    is_native: bool,
    summary_words: u32,
    pub frame: PacketSchema,
    pub packet: PacketSchema,
}

impl Prompts {
    /// Renders every template once, so that a broken one is found before any model is called.
    pub fn compile(files: &PromptFiles, settings: &Settings) -> Result<Self, PromptError> {
        let schema = |name| PacketSchema::parse(text_of(files, name)?).map_err(in_file(name));
        let prompts = Self {
            templates: Templates::compile(files)?,
            is_native: settings.calling == Calling::Native,
            summary_words: settings.summary_tokens / 2,
            frame: schema("frame.schema.json")?,
            packet: schema("packet.schema.json")?,
        };
        let text = "text";
        let filled = Handoff {
            request: text,
            beginning: text,
            middle: text,
            notes: text,
            goal: text,
            typed: true,
            plan_first: true,
            can_fetch: true,
        };
        for file in ["beginning.md", "end.md", "frame.md", "middle.md", "packet.md", "summary.md"] {
            [Handoff::default(), filled].into_iter().try_for_each(|handoff| prompts.phase(file, handoff).map(drop))?;
        }
        if !prompts.is_native && prompts.system(&[text], true)? == prompts.system(&[], true)? {
            return Err(in_file("system.md")("it does not list `tools`, so the agent would see none"));
        }
        let task = Task { context: Some(text.to_owned()), ..Task::default() };
        let others = [
            prompts.system(&[], false),
            prompts.request(&task),
            prompts.result(text),
            prompts.repair(text),
            prompts.fetched(text, text),
        ];
        others.into_iter().try_for_each(|rendered| rendered.map(drop))?;
        Ok(prompts)
    }

    /// `tools` holds their signatures.
    pub fn system(&self, tools: &[&str], can_widen: bool) -> Result<String, PromptError> {
        self.templates.render("system.md", json!({"tools": tools, "native": self.is_native, "can_widen": can_widen}))
    }

    /// All of a task that a model is ever shown.
    pub fn request(&self, task: &Task) -> Result<String, PromptError> {
        self.templates.render("request.md", json!({"query": task.query, "context": task.context}))
    }

    pub fn phase(&self, file: &str, handoff: Handoff<'_>) -> Result<String, PromptError> {
        let mut values = json!(handoff);
        (values["native"], values["words"]) = (self.is_native.into(), self.summary_words.into());
        self.templates.render(file, values)
    }

    pub fn result(&self, result: &str) -> Result<String, PromptError> {
        self.templates.render("result.md", json!({"result": result}))
    }

    pub fn repair(&self, problem: &str) -> Result<String, PromptError> {
        self.templates.render("repair.md", json!({"problem": problem}))
    }

    pub fn fetched(&self, reference: &str, text: &str) -> Result<String, PromptError> {
        self.templates.render("fetched.md", json!({"reference": reference, "text": text}))
    }
}
