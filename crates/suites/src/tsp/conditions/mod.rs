//! Conditions C0 to C4: the calls that make one sample.

mod typed;

use std::sync::Arc;

use rtin_core::meter::{Call, Meter, Reply, Stop};
use rtin_core::model::Message;
use serde_json::Value;

pub use self::typed::handoff;
use super::Tsp;
use super::brief::Brief;
use super::prompts::{Handoff, Step};
use super::schemas::result_schema;
use super::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    OneCall,
    PlanThenAnswer,
    RawHandoff,
    SummaryHandoff,
    TypedHandoff,
}

impl Condition {
    pub const IDS: [&str; 5] = ["C0", "C1", "C2", "C3", "C4"];

    pub fn from_id(id: &str) -> Option<Self> {
        let all = [Self::OneCall, Self::PlanThenAnswer, Self::RawHandoff, Self::SummaryHandoff, Self::TypedHandoff];
        Self::IDS.iter().position(|own| *own == id).map(|position| all[position])
    }

    /// The calls of a sample that needs no repair or escalation.
    pub fn usual_calls(self) -> u32 {
        match self {
            Self::OneCall | Self::PlanThenAnswer => 1,
            Self::RawHandoff | Self::TypedHandoff => 3,
            Self::SummaryHandoff => 5,
        }
    }

    pub fn max_calls(self, settings: &Settings) -> u32 {
        self.usual_calls() + if self == Self::TypedHandoff { 2 * settings.repairs + settings.escalations } else { 0 }
    }

    pub(super) fn first_step(self) -> Step {
        match self {
            Self::OneCall => Step::Direct,
            Self::PlanThenAnswer => Step::PlanThenAnswer,
            Self::RawHandoff | Self::SummaryHandoff => Step::Beginning,
            Self::TypedHandoff => Step::Frame,
        }
    }
}

/// Counts over all of a row's samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Samples that ran to their end.
    pub samples: u64,
    /// Replies that had a form to follow: frames, packets and results.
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

/// One row in progress.
pub struct Episode<'a> {
    tsp: &'a Tsp,
    pub brief: &'a Brief,
    task_text: String,
    pub meter: &'a dyn Meter,
    pub tally: Tally,
}

impl<'a> Episode<'a> {
    pub fn new(tsp: &'a Tsp, brief: &'a Brief, task_text: String, meter: &'a dyn Meter) -> Self {
        Self { tsp, brief, task_text, meter, tally: Tally::default() }
    }

    /// Runs the condition once. `None` when a frame or packet stayed invalid, so that no result was reached.
    pub async fn sample(&mut self, condition: Condition) -> Result<Option<Reply>, Stop> {
        let nothing = Handoff::default();
        let result = match condition {
            Condition::OneCall | Condition::PlanThenAnswer => Some(self.ask(condition.first_step(), nothing).await?),
            Condition::RawHandoff => {
                let beginning = &self.ask(Step::Beginning, nothing).await?.text;
                let middle = &self.ask(Step::Middle, Handoff { beginning, ..nothing }).await?.text;
                Some(self.ask(Step::End, Handoff { beginning, middle, ..nothing }).await?)
            }
            Condition::SummaryHandoff => {
                let notes = &self.ask(Step::Beginning, nothing).await?.text;
                let beginning = &self.ask(Step::BeginningSummary, Handoff { notes, ..nothing }).await?.text;
                let notes = &self.ask(Step::MiddleAfterSummary, Handoff { beginning, ..nothing }).await?.text;
                let middle = &self.ask(Step::MiddleSummary, Handoff { notes, ..nothing }).await?.text;
                Some(self.ask(Step::EndAfterSummaries, Handoff { beginning, middle, ..nothing }).await?)
            }
            Condition::TypedHandoff => self.typed_handoff().await?,
        };
        self.tally.samples += 1;
        Ok(result)
    }

    fn messages(&self, step: Step, handoff: Handoff<'_>) -> Result<Vec<Message>, Stop> {
        Ok(self.tsp.prompts.messages(step, self.brief, &self.task_text, &handoff)?)
    }

    fn schema(&self, step: Step) -> Option<Value> {
        let Tsp { prompts, settings } = self.tsp;
        match step {
            Step::Frame => prompts.frame.for_decoding(self.brief, settings.constrain),
            Step::Packet => prompts.packet.for_decoding(self.brief, settings.constrain),
            Step::Direct | Step::PlanThenAnswer | Step::End | Step::EndAfterSummaries | Step::Close => {
                result_schema(self.brief, settings.constrain, step == Step::PlanThenAnswer)
            }
            _ => None,
        }
    }

    async fn ask(&self, step: Step, handoff: Handoff<'_>) -> Result<Reply, Stop> {
        self.call(step, "", self.messages(step, handoff)?, self.schema(step)).await
    }

    async fn call(
        &self,
        step: Step,
        suffix: &str,
        messages: Vec<Message>,
        schema: Option<Value>,
    ) -> Result<Reply, Stop> {
        let (role, name, _) = step.parts();
        let is_summary = matches!(step, Step::BeginningSummary | Step::MiddleSummary);
        let call = Call {
            role,
            step: format!("{name}{suffix}"),
            sample: self.tally.samples as u32,
            prompt: messages.into(),
            without_catalog: None,
            schema: schema.map(Arc::new),
            max_tokens: is_summary.then_some(self.tsp.settings.summary_tokens),
        };
        self.meter.call(call).await
    }
}
