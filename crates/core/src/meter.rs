//! The interface between a condition and the meter, which is the condition's only way to a model.

use std::sync::Arc;

use async_trait::async_trait;

use crate::bank::SampleCost;
use crate::model::{Finish, Prompt, ToolCall};
use crate::program::{Exit, ProgramRequest};

#[derive(Clone, Debug)]
pub struct Call {
    /// The role whose model answers. A lineup may give a role a model of its own.
    pub role: &'static str,
    /// Names the call within its sample, such as `middle` or `middle/repair-1`. The call's seed derives from it.
    pub step: String,
    /// 0 runs at the model's temperature; later samples fill the budget at its `fill_temperature`.
    pub sample: u32,
    pub prompt: Prompt,
    /// The same prompt with no catalog in it. The difference in size is counted as schema tokens.
    pub without_catalog: Option<Prompt>,
    pub schema: Option<Arc<serde_json::Value>>,
    /// A bound below the model's `max_output_tokens`.
    pub max_tokens: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub finish: Finish,
}

/// Why a call gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    BudgetExceeded(String),
    #[error("{0}")]
    ContextOverflow(String),
    /// The row cannot be run, and another attempt would end the same way.
    #[error("{message}")]
    Unrunnable { code: &'static str, message: String },
    /// An infrastructure fault. The row gets another attempt, up to a bound.
    #[error("{0}")]
    Fault(String),
    /// The worker is stopping, through no fault of the row.
    #[error("{0}")]
    Interrupted(String),
}

/// What a row has been charged so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    pub tokens: u64,
    /// Those of them that the model wrote.
    pub output_tokens: u64,
    pub invocations: u32,
}

/// How a prompt would sit within its role's context, or within less under a memory limit. All are in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub tokens: u64,
    /// The most that may be live at once.
    pub limit: u64,
    /// What is left of it, with a margin where `tokens` is an estimate.
    pub spare: u64,
    /// What to allow for one reply.
    pub reply: u64,
}

impl Room {
    /// A reply is allowed its bound, or an eighth of the limit if that is less.
    pub fn new(tokens: u64, margin: u64, limit: u64, max_output_tokens: u32) -> Self {
        let spare = limit.saturating_sub(tokens.saturating_add(margin));
        Self { tokens, limit, spare, reply: (limit / 8).min(max_output_tokens.into()).max(1) }
    }

    pub fn fits(&self, replies: u64) -> bool {
        self.spare >= replies * self.reply
    }
}

#[async_trait]
pub trait Meter: Send + Sync {
    async fn call(&self, call: Call) -> Result<Reply, Stop>;

    fn spent(&self) -> Spent;

    /// What one sample has been charged so far.
    fn cost_of_sample(&self, _sample: u32) -> SampleCost {
        SampleCost::default()
    }

    /// The meter of the study's judge, if it has one. What that spends is not the condition's.
    fn judge(&self) -> Option<&dyn Meter> {
        None
    }

    /// The natural logarithm of the chance that the model writes the prompt's last message, after the others.
    async fn log_likelihood(&self, _step: String, _prompt: Prompt) -> Result<f64, Stop> {
        Err(Stop::Unrunnable { code: "likelihood", message: "this meter only generates".into() })
    }

    /// Sizes a prompt without sending it, for a condition that can work in pieces.
    async fn room_for(&self, role: &str, prompt: &Prompt) -> Result<Room, Stop>;

    /// Starts the row's program, with this meter as its endpoint.
    async fn run_program(&self, _start: ProgramRequest<'_>) -> Result<Exit, Stop> {
        Err(Stop::Unrunnable { code: "program", message: "this worker does not run programs".into() })
    }
}
