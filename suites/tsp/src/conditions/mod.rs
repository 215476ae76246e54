//! The calls that make one sample of a condition.

mod children;
mod name;
mod recursive;
mod typed;

use std::sync::Arc;

use rtin_core::meter::{Call, Meter, Reply, Stop};
use rtin_core::metric::Metrics;
use rtin_core::model::{Finish, Message};
use rtin_core::program::ProgramRequest;
use rtin_core::transcript::Packet;
use serde_json::{Value, json};

pub use self::name::{Condition, Phase, Split};
use super::Tsp;
use super::brief::Brief;
use super::packets::citable;
use super::parts::Divisible;
use super::prompts::{Handoff, Step};
use super::schemas::Decoding;

/// Counts over all of a row's samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Replies that had a form to follow: frames and packets.
    pub replies_read: u64,
    pub unparsable: u64,
    pub repairs: u64,
    pub escalations: u64,
}

impl Tally {
    pub fn count_reply(&mut self, parsed: bool) {
        self.replies_read += 1;
        self.unparsable += u64::from(!parsed);
    }
}

/// What one sample left on its way to a result.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    pub packets: Vec<Packet>,
    pub children: u32,
    /// Of the trigger and the merge.
    pub metrics: Metrics,
}

/// One call, before its messages are written.
#[derive(Clone, Copy)]
struct Turn<'a> {
    step: Step,
    role: &'static str,
    /// Its name in the transcript.
    name: &'a str,
    /// The task with the sources that this call sees.
    task: &'a str,
    handoff: Handoff<'a>,
    max_tokens: Option<u32>,
}

impl<'a> Turn<'a> {
    fn new(step: Step, task: &'a str, handoff: Handoff<'a>) -> Self {
        let (role, name, _) = step.parts();
        Self { step, role, name, task, handoff, max_tokens: None }
    }

    fn taken_by(self, role: &'static str) -> Self {
        Self { role, name: role, ..self }
    }
}

/// One row in progress.
pub struct Episode<'a> {
    tsp: &'a Tsp,
    pub condition: Condition,
    pub brief: &'a Brief,
    task_text: &'a str,
    pub meter: &'a dyn Meter,
    pub tally: Tally,
    sample: u32,
    /// Of the latest sample.
    pub trail: Trail,
}

impl<'a> Episode<'a> {
    pub fn new(tsp: &'a Tsp, condition: Condition, brief: &'a Brief, task_text: &'a str, meter: &'a dyn Meter) -> Self {
        Self { tsp, condition, brief, task_text, meter, tally: Tally::default(), sample: 0, trail: Trail::default() }
    }

    /// Runs the condition once. `None` when no result was reached: a packet stayed invalid, or a program failed.
    pub async fn draw(&mut self, sample: u32) -> Result<Option<Reply>, Stop> {
        (self.sample, self.trail) = (sample, Trail::default());
        let result = match self.condition {
            Condition::OneCall | Condition::PlanThenAnswer => {
                Some(self.ask(Turn::new(self.condition.first_step(), self.task_text, Handoff::default())).await?)
            }
            Condition::RawHandoff(_) => Some(self.prose_handoff(false).await?),
            Condition::SummaryHandoff(_) => Some(self.prose_handoff(true).await?),
            Condition::SamePrompt => Some(self.same_prompt().await?),
            Condition::TypedHandoff(_) => self.typed_handoff().await?,
            Condition::Recursive(split) => self.recursive(split).await?,
            Condition::Program => self.program().await?,
        };
        Ok(result)
    }

    /// It is given what C0 would send, and the parts that this is made of.
    async fn program(&self) -> Result<Option<Reply>, Stop> {
        let task = json!({
            "messages": self.messages(Turn::new(Step::Direct, self.task_text, Handoff::default()))?,
            "schema": self.schema(Step::Direct),
            "input": self.brief.input,
            "sources": self.brief.sources,
        });
        let start = ProgramRequest { sample: self.sample, text: self.task_text, task, tools: None };
        let exit = self.meter.run_program(start).await?;
        let finish = if exit.is_cut_off { Finish::Length } else { Finish::Stop };
        Ok(exit.printed.map(|text| Reply { text, tool_calls: Vec::new(), finish }))
    }

    fn has(&self, phase: Phase) -> bool {
        self.condition.dropped() != Some(phase)
    }

    async fn prose_handoff(&self, summarised: bool) -> Result<Reply, Stop> {
        let (task, nothing) = (self.task_text, Handoff::default());
        let (work, end) =
            if summarised { (Step::MiddleAfterSummary, Step::EndAfterSummaries) } else { (Step::Middle, Step::End) };
        let beginning = &match self.has(Phase::Beginning) {
            true => self.notes(Turn::new(Step::Beginning, task, nothing), summarised).await?,
            false => String::new(),
        };
        let middle = &match self.has(Phase::Middle) && self.has(Phase::End) {
            true => self.notes(Turn::new(work, task, Handoff { beginning, ..nothing }), summarised).await?,
            false => String::new(),
        };
        let last = Turn::new(end, task, Handoff { beginning, middle, ..nothing });
        self.ask(if self.has(Phase::End) { last } else { last.taken_by("middle") }).await
    }

    /// A phase's output, or its summary. The summariser is not sent the sources, which would only add to its cost.
    async fn notes(&self, turn: Turn<'_>, summarised: bool) -> Result<String, Stop> {
        let notes = self.ask(turn).await?.text;
        if !summarised {
            return Ok(notes);
        }
        let step = if turn.step == Step::Beginning { Step::BeginningSummary } else { Step::MiddleSummary };
        let task = self.tsp.prompts.task_text(&Divisible::of(self.brief).question)?;
        let summary = Turn::new(step, &task, Handoff { notes: &notes, ..Handoff::default() });
        Ok(self.ask(Turn { max_tokens: Some(self.tsp.settings.summary_tokens), ..summary }).await?.text)
    }

    async fn same_prompt(&self) -> Result<Reply, Stop> {
        let (task, nothing) = (self.task_text, Handoff::default());
        let turn = |role, handoff| Turn::new(Step::Same, task, handoff).taken_by(role);
        let beginning = self.ask(turn("beginning", nothing)).await?.text;
        let middle = self.ask(turn("middle", Handoff { beginning: &beginning, ..nothing })).await?.text;
        self.ask(turn("end", Handoff { beginning: &beginning, middle: &middle, ..nothing })).await
    }

    fn messages(&self, turn: Turn<'_>) -> Result<Vec<Message>, Stop> {
        Ok(self.tsp.prompts.messages(turn.step, self.condition.dropped(), self.brief, turn.task, &turn.handoff)?)
    }

    fn schema(&self, step: Step) -> Option<Value> {
        let Tsp { prompts, settings, .. } = self.tsp;
        let citable = if step == Step::Child { Vec::new() } else { citable(&self.trail.packets) };
        let decoding = Decoding::new(self.brief, settings.constrain, citable)?;
        match step {
            Step::Frame => Some(prompts.frame.as_written()),
            Step::Packet | Step::Merge | Step::MergeSummaries => Some(decoding.packet(&prompts.packet, false)),
            Step::Child => Some(decoding.packet(&prompts.packet, true)),
            Step::PlanThenAnswer => decoding.result(true),
            Step::Direct | Step::Same | Step::End | Step::EndAfterSummaries | Step::Close | Step::CloseMerged => {
                decoding.result(false)
            }
            _ => None,
        }
    }

    async fn ask(&self, turn: Turn<'_>) -> Result<Reply, Stop> {
        self.call(turn, "", self.messages(turn)?, self.schema(turn.step)).await
    }

    async fn call(
        &self,
        turn: Turn<'_>,
        suffix: &str,
        messages: Vec<Message>,
        schema: Option<Value>,
    ) -> Result<Reply, Stop> {
        let call = Call {
            role: turn.role,
            step: format!("{}{suffix}", turn.name),
            sample: self.sample,
            prompt: messages.into(),
            without_catalog: None,
            schema: schema.map(Arc::new),
            max_tokens: turn.max_tokens,
        };
        self.meter.call(call).await
    }
}
