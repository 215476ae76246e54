//! The messages that TSP makes from its prompt files.

use std::collections::BTreeMap;

use rtin_core::model::{Message, Speaker};
use serde::Serialize;

use super::brief::{Brief, Form};
use super::conditions::Phase;
use super::examples::{self, Example};
use super::schemas::PacketSchema;
use super::settings::Settings;
use rtin_eval::prompt_files;
use rtin_eval::templates::{PromptError, PromptFiles, Templates, in_file, text_of};

pub fn builtin_prompts() -> PromptFiles {
    prompt_files!["prompts":
        "beginning.md",
        "child-summary.md",
        "child.md",
        "close.md",
        "direct.md",
        "end.md",
        "examples-planning.toml",
        "examples-repository.toml",
        "examples-synthesis.toml",
        "examples.toml",
        "fetched.md",
        "frame.md",
        "frame.schema.json",
        "merge.md",
        "middle.md",
        "packet-form.md",
        "packet.md",
        "packet.schema.json",
        "plan-then-answer.md",
        "repair.md",
        "same.md",
        "summary.md",
        "system.md",
        "task.md"
    ]
}

/// One kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Direct,
    PlanThenAnswer,
    Beginning,
    Middle,
    End,
    BeginningSummary,
    MiddleSummary,
    MiddleAfterSummary,
    EndAfterSummaries,
    Frame,
    Packet,
    Close,
    Same,
    Child,
    ChildSummary,
    Merge,
    MergeSummaries,
    CloseMerged,
}

impl Step {
    const ALL: [Self; 18] = [
        Self::Direct,
        Self::PlanThenAnswer,
        Self::Beginning,
        Self::Middle,
        Self::End,
        Self::BeginningSummary,
        Self::MiddleSummary,
        Self::MiddleAfterSummary,
        Self::EndAfterSummaries,
        Self::Frame,
        Self::Packet,
        Self::Close,
        Self::Same,
        Self::Child,
        Self::ChildSummary,
        Self::Merge,
        Self::MergeSummaries,
        Self::CloseMerged,
    ];

    /// The role that takes the call, its name in a transcript, and its template.
    pub fn parts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Direct => ("main", "answer", "direct.md"),
            Self::PlanThenAnswer => ("main", "answer", "plan-then-answer.md"),
            Self::Beginning => ("beginning", "beginning", "beginning.md"),
            Self::Middle | Self::MiddleAfterSummary => ("middle", "middle", "middle.md"),
            Self::End | Self::EndAfterSummaries => ("end", "end", "end.md"),
            Self::BeginningSummary => ("summariser", "beginning-summary", "summary.md"),
            Self::MiddleSummary => ("summariser", "middle-summary", "summary.md"),
            Self::Frame => ("beginning", "beginning", "frame.md"),
            Self::Packet => ("middle", "middle", "packet.md"),
            Self::Close | Self::CloseMerged => ("end", "end", "close.md"),
            Self::Same => ("main", "answer", "same.md"),
            Self::Child => ("child", "child", "child.md"),
            Self::ChildSummary => ("child", "child", "child-summary.md"),
            Self::Merge | Self::MergeSummaries => ("middle", "middle", "merge.md"),
        }
    }
}

/// What earlier phases pass to a step's template.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Handoff<'a> {
    pub beginning: &'a str,
    pub middle: &'a str,
    pub notes: &'a str,
    pub frame: &'a str,
    pub packet: &'a str,
    /// The children's merge.
    pub children: &'a str,
    pub subtask: &'a str,
}

#[derive(Serialize)]
struct StepValues<'a> {
    task: &'a str,
    form: Form,
    structured: bool,
    cites: bool,
    summaries: bool,
    can_fetch: bool,
    words: u32,
    #[serde(flatten)]
    handoff: &'a Handoff<'a>,
}

pub struct Prompts {
    templates: Templates,
    settings: Settings,
    pub frame: PacketSchema,
    pub packet: PacketSchema,
    examples: BTreeMap<Form, Vec<Example>>,
    /// The system message and worked examples of each step, where no phase is dropped.
    openings: BTreeMap<(Step, Form), Vec<Message>>,
}

impl Prompts {
    /// Renders every template once, so that a broken one is found before any model is called.
    pub fn compile(files: &PromptFiles, settings: &Settings) -> Result<Self, PromptError> {
        let text = |name| text_of(files, name);
        let schema = |name| PacketSchema::parse(text(name)?).map_err(in_file(name));
        let (frame, packet) = (schema("frame.schema.json")?, schema("packet.schema.json")?);
        let mut prompts = Self {
            templates: Templates::compile(files)?,
            settings: settings.clone(),
            examples: examples::read(files, settings.examples as usize, &frame, &packet)?,
            frame,
            packet,
            openings: BTreeMap::new(),
        };
        for (form, examples) in &prompts.examples {
            for step in Step::ALL {
                examples.iter().take(1).try_for_each(|example| prompts.example_turns(step, None, example).map(drop))?;
                let opening = prompts.opening(step, None, *form)?;
                prompts.openings.insert((step, *form), opening);
            }
        }
        prompts.repair("")?;
        prompts.fetched("", "")?;
        Ok(prompts)
    }

    /// The sources, instructions and output contract, as every call of every condition is shown them.
    pub fn task_text(&self, brief: &Brief) -> Result<String, PromptError> {
        self.templates.render("task.md", brief)
    }

    /// The system message and worked examples of a step.
    pub fn kept_opening(&self, step: Step, form: Form) -> &[Message] {
        self.openings.get(&(step, form)).map_or(&[], Vec::as_slice)
    }

    pub fn user_turn(
        &self,
        step: Step,
        brief: &Brief,
        task: &str,
        handoff: &Handoff<'_>,
    ) -> Result<Message, PromptError> {
        // English runs at about three words to four tokens; asking for fewer leaves room to finish the sentence.
        let words = self.settings.summary_tokens / 2;
        let can_fetch = self.settings.escalations > 0;
        let (form, structured, summaries) = (brief.form, brief.is_structured(), step == Step::MergeSummaries);
        let values = StepValues { task, form, structured, cites: brief.cites(), summaries, can_fetch, words, handoff };
        Ok(Message::new(Speaker::User, self.templates.render(step.parts().2, values)?))
    }

    pub fn messages(
        &self,
        step: Step,
        dropped: Option<Phase>,
        brief: &Brief,
        task: &str,
        handoff: &Handoff<'_>,
    ) -> Result<Vec<Message>, PromptError> {
        let kept = self.openings.get(&(step, brief.form)).filter(|_| dropped.is_none());
        let mut messages = kept.cloned().map_or_else(|| self.opening(step, dropped, brief.form), Ok)?;
        messages.push(self.user_turn(step, brief, task, handoff)?);
        Ok(messages)
    }

    pub fn repair(&self, problem: &str) -> Result<String, PromptError> {
        self.templates.render("repair.md", BTreeMap::from([("problem", problem)]))
    }

    pub fn fetched(&self, reference: &str, text: &str) -> Result<String, PromptError> {
        self.templates.render("fetched.md", BTreeMap::from([("reference", reference), ("text", text)]))
    }

    fn opening(&self, step: Step, dropped: Option<Phase>, form: Form) -> Result<Vec<Message>, PromptError> {
        let mut opening = vec![Message::new(Speaker::System, self.templates.render("system.md", ())?)];
        opening.retain(|system| !system.content.is_empty());
        for example in self.examples.get(&form).into_iter().flatten().take(self.settings.examples as usize) {
            opening.extend(self.example_turns(step, dropped, example)?);
        }
        Ok(opening)
    }

    fn example_turns(
        &self,
        step: Step,
        dropped: Option<Phase>,
        example: &Example,
    ) -> Result<[Message; 2], PromptError> {
        let (brief, handoff, reply) = example.at(step, dropped);
        Ok([self.user_turn(step, brief, &self.task_text(brief)?, &handoff)?, Message::new(Speaker::Assistant, reply)])
    }
}
