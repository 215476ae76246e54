//! The messages that TSP makes from its prompt files.

use std::collections::BTreeMap;

use rtin_core::model::{Message, Speaker};
use rtin_core::text::spaced_json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::brief::Brief;
use super::conditions::handoff;
use super::schemas::PacketSchema;
use super::settings::Settings;
use crate::templates::{PromptError, PromptFiles, Templates, in_file, prompt_files, text_of};

pub fn builtin_prompts() -> PromptFiles {
    prompt_files!["tsp/prompts":
        "beginning.md",
        "close.md",
        "direct.md",
        "end.md",
        "examples.toml",
        "fetched.md",
        "frame.md",
        "frame.schema.json",
        "middle.md",
        "packet.md",
        "packet.schema.json",
        "plan-then-answer.md",
        "repair.md",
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
}

impl Step {
    const ALL: [Self; 12] = [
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
            Self::Close => ("end", "end", "close.md"),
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
}

#[derive(Serialize)]
struct StepValues<'a> {
    task: &'a str,
    structured: bool,
    can_fetch: bool,
    words: u32,
    #[serde(flatten)]
    handoff: &'a Handoff<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExampleFile {
    plain: Vec<Example>,
    structured: Vec<Example>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    task: Brief,
    plan: String,
    plan_summary: String,
    work: String,
    work_summary: String,
    frame: String,
    packet: String,
    result: String,
}

pub struct Prompts {
    templates: Templates,
    settings: Settings,
    pub frame: PacketSchema,
    pub packet: PacketSchema,
    /// The system message and worked examples, by step and by whether the task is structured.
    openings: BTreeMap<(Step, bool), Vec<Message>>,
}

impl Prompts {
    /// Renders every template once, so that a broken one is found before any model is called.
    pub fn compile(files: &PromptFiles, settings: &Settings) -> Result<Self, PromptError> {
        let text = |name| text_of(files, name);
        let schema = |name| PacketSchema::parse(text(name)?).map_err(in_file(name));
        let mut prompts = Self {
            templates: Templates::compile(files)?,
            settings: settings.clone(),
            frame: schema("frame.schema.json")?,
            packet: schema("packet.schema.json")?,
            openings: BTreeMap::new(),
        };
        let examples: ExampleFile = toml::from_str(text("examples.toml")?).map_err(in_file("examples.toml"))?;
        for (structured, examples) in [(false, examples.plain), (true, examples.structured)] {
            if examples.len() < settings.examples as usize {
                let problem = format!("it has {} of a kind, fewer than `protocol.examples` asks for", examples.len());
                return Err(in_file("examples.toml")(problem));
            }
            for step in Step::ALL {
                let mut opening = vec![Message::new(Speaker::System, prompts.templates.render("system.md", ())?)];
                opening.retain(|system| !system.content.is_empty());
                let turns = examples.iter().map(|example| prompts.example_turns(step, example));
                let turns = turns.collect::<Result<Vec<_>, _>>()?;
                opening.extend(turns.into_iter().take(settings.examples as usize).flatten());
                prompts.openings.insert((step, structured), opening);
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

    fn user_turn(&self, step: Step, brief: &Brief, task: &str, handoff: &Handoff<'_>) -> Result<Message, PromptError> {
        // English runs at about three words to four tokens; asking for fewer leaves room to finish the sentence.
        let words = self.settings.summary_tokens / 2;
        let can_fetch = self.settings.escalations > 0;
        let values = StepValues { task, structured: brief.is_structured(), can_fetch, words, handoff };
        Ok(Message::new(Speaker::User, self.templates.render(step.parts().2, values)?))
    }

    pub fn messages(
        &self,
        step: Step,
        brief: &Brief,
        task: &str,
        handoff: &Handoff<'_>,
    ) -> Result<Vec<Message>, PromptError> {
        let mut messages = self.openings.get(&(step, brief.is_structured())).cloned().unwrap_or_default();
        messages.push(self.user_turn(step, brief, task, handoff)?);
        Ok(messages)
    }

    pub fn repair(&self, problem: &str) -> Result<String, PromptError> {
        self.templates.render("repair.md", BTreeMap::from([("problem", problem)]))
    }

    pub fn fetched(&self, reference: &str, text: &str) -> Result<String, PromptError> {
        self.templates.render("fetched.md", BTreeMap::from([("reference", reference), ("text", text)]))
    }

    fn example_turns(&self, step: Step, example: &Example) -> Result<[Message; 2], PromptError> {
        let Example { task: brief, plan, plan_summary, work, work_summary, result, .. } = example;
        let invalid = in_file::<String>("examples.toml");
        let frame = handoff(self.frame.read(&example.frame).map_err(&invalid)?, "beginning", brief);
        let packet = handoff(self.packet.read(&example.packet).map_err(&invalid)?, "middle", brief);
        let typed = Handoff { frame: &frame, packet: &packet, ..Handoff::default() };
        let raw = Handoff { beginning: plan, middle: work, ..Handoff::default() };
        let summarised = Handoff { beginning: plan_summary, middle: work_summary, ..Handoff::default() };
        let planned = with_plan(plan, result);
        let (handoff, reply) = match step {
            Step::Direct | Step::End => (raw, result),
            Step::PlanThenAnswer => (raw, &planned),
            Step::Beginning => (raw, plan),
            Step::Middle => (raw, work),
            Step::BeginningSummary => (Handoff { notes: plan, ..raw }, plan_summary),
            Step::MiddleSummary => (Handoff { notes: work, ..raw }, work_summary),
            Step::MiddleAfterSummary => (summarised, work),
            Step::EndAfterSummaries => (summarised, result),
            Step::Frame => (typed, &example.frame),
            Step::Packet => (typed, &example.packet),
            Step::Close => (typed, result),
        };
        Ok([self.user_turn(step, brief, &self.task_text(brief)?, &handoff)?, Message::new(Speaker::Assistant, reply)])
    }
}

/// An example's result as C1 would give it.
fn with_plan(plan: &str, result: &str) -> String {
    match serde_json::from_str(result) {
        Ok(Value::Object(fields)) => {
            spaced_json(&Value::Object([("plan".to_owned(), plan.into())].into_iter().chain(fields).collect()))
        }
        _ => format!("Plan: {plan}\n{result}"),
    }
}
