//! Holds an attempt's figures to its own transcript, and finds where our limits cut its replies.

use std::collections::BTreeSet;

use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::model::{Finish, Usage};
use rtin_core::row::{Outcome, RowRecord};
use rtin_core::transcript::Packet;
use rtin_ledger::RunState;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::abridge;
use super::handicap::Handicap;

/// The one cell that code fills, from its children's packets.
const MERGE: &str = "merge";

/// Of a transcript. Prompts are passed over, which is most of its size.
#[derive(Deserialize)]
pub struct Outline {
    calls: Vec<Call>,
    #[serde(default)]
    packets: Vec<Packet>,
    #[serde(default)]
    output: Option<String>,
    #[serde(skip)]
    pub abridged: Option<Box<RawValue>>,
}

impl Outline {
    pub fn read(transcript: &[u8]) -> Option<Self> {
        serde_json::from_slice(transcript).ok()
    }

    pub fn read_and_abridge(transcript: &[u8]) -> Option<Self> {
        let Some(abridged) = abridge(transcript) else { return Self::read(transcript) };
        let outline = Self::read(abridged.get().as_bytes())?;
        Some(Self { abridged: Some(abridged), ..outline })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    step: String,
    sample: u32,
    model: String,
    request: Limit,
    admitted_tokens: u64,
    completion: Option<Reply>,
}

#[derive(Default, Deserialize)]
struct Limit {
    max_tokens: u32,
}

#[derive(Deserialize)]
struct Reply {
    usage: Option<Usage>,
    finish: Option<Finish>,
}

#[derive(Clone, Copy, Default)]
pub struct Recount {
    pub is_unreadable: bool,
    /// The transcript has calls or tokens that the row's totals lack.
    pub is_undercharged: bool,
    /// The row has a packet, or a pass, that no call produced.
    pub is_unearned: bool,
    pub handicap: Option<Handicap>,
    pub answered: Answered,
}

/// The calls that got a reply.
#[derive(Clone, Copy, Default)]
pub struct Answered {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Answered {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }

    pub fn total_tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

fn default_context(state: &RunState, model: &str) -> Option<u32> {
    state.manifest().default_context(state.manifest().model(model)?, state.pin(model)?)
}

/// Which of our limits cut the reply off. A budget's, a protocol's and a program's own are part of the question.
fn cut_by(state: &RunState, row: Row<'_>, call: &Call) -> Option<Handicap> {
    call.completion.as_ref().filter(|reply| reply.finish == Some(Finish::Length))?;
    let model = if call.model == row.model.name { row.model } else { state.manifest().model(&call.model)? };
    if call.request.max_tokens >= model.max_output_tokens {
        return Some(Handicap::CutOff);
    }
    let held = call.admitted_tokens.saturating_add(call.request.max_tokens.into());
    (held >= default_context(state, &call.model)?.into()).then_some(Handicap::DefaultContext)
}

fn handicap(state: &RunState, record: &RowRecord, Outline { calls, output, .. }: &Outline) -> Option<Handicap> {
    if record.outcome == Outcome::ContextOverflow {
        let is_ours = record.pins.keys().any(|model| default_context(state, model).is_some());
        return is_ours.then_some(Handicap::DefaultContext);
    }
    let row = state.layout().row(record.index)?;
    let limit = calls.iter().find_map(|call| cut_by(state, row, call))?;
    let samples: BTreeSet<u32> = calls.iter().map(|call| call.sample).collect();
    let cut: BTreeSet<u32> =
        calls.iter().filter(|call| cut_by(state, row, call).is_some()).map(|call| call.sample).collect();
    // A few samples that are cut off leave a vote to the others.
    if 2 * cut.len() < samples.len() {
        return None;
    }
    // With no marked answer in it, the whole of a reply is taken as its answer.
    let is_whole_reply =
        |answer: &String| output.as_ref().is_some_and(|output| output.trim().starts_with(answer.trim_end_matches('…')));
    let ends_cut_off = calls.last().is_some_and(|call| cut_by(state, row, call).is_some());
    let has_answer = record.answer.as_ref().is_some_and(|answer| !(ends_cut_off && is_whole_reply(answer)));
    Some(if limit == Handicap::CutOff && has_answer { Handicap::Shortened } else { limit })
}

impl Recount {
    pub fn of(state: &RunState, record: &RowRecord, outline: Option<Outline>) -> Self {
        let Some(outline) = outline else {
            return Self { is_unreadable: true, ..Self::default() };
        };
        let Outline { calls, packets, .. } = &outline;
        let count = |name| record.metrics.get(name).and_then(Metric::count);
        let charged = count(metric::INVOCATIONS).unwrap_or(0).saturating_add(count(metric::RETRIED_CALLS).unwrap_or(0));
        let mut answered = Answered::default();
        for reply in calls.iter().filter_map(|call| call.completion.as_ref()) {
            let Usage { input_tokens, output_tokens, .. } = reply.usage.unwrap_or_default();
            answered.add(Answered { calls: 1, input_tokens, output_tokens });
        }
        let has_no_call = |Packet { cell, body }: &Packet| {
            !body.is_null() && cell != MERGE && !calls.iter().any(|call| call.step.starts_with(cell))
        };
        Self {
            is_unreadable: false,
            is_undercharged: charged < calls.len() as u64
                || count(metric::TOTAL_TOKENS).is_some_and(|charged_tokens| charged_tokens < answered.total_tokens()),
            is_unearned: packets.iter().any(has_no_call) || (calls.is_empty() && count(metric::PASSED) == Some(1)),
            handicap: handicap(state, record, &outline),
            answered,
        }
    }
}
