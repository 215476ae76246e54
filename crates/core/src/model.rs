//! The interface between the meter and a model runtime.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::pin::Pin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
}

impl Message {
    pub fn new(role: Speaker, content: impl Into<String>) -> Self {
        Self { role, content: content.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub messages: Vec<Message>,
    /// A JSON Schema that the reply should follow. Servers may ignore it, so callers check the reply.
    pub schema: Option<Arc<serde_json::Value>>,
    pub max_tokens: u32,
    pub temperature: f64,
    /// Below 2^31, which every server accepts.
    pub seed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Stop,
    /// Cut off at `max_tokens`.
    Length,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    /// Reasoning tokens included.
    pub output_tokens: u64,
    pub cached_tokens: Option<u64>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub text: String,
    /// Thinking that the server returned apart from the reply. It is charged and never scored.
    pub reasoning: Option<String>,
    pub finish: Finish,
    /// `None` when the server did not say.
    pub usage: Option<Usage>,
    /// Time spent waiting for the runtime rather than being served: its queue, or a server's `Retry-After`.
    #[serde(skip)]
    pub waited: Duration,
    /// Bytes of request and reply bodies. `None` when the runtime is in this process.
    pub network_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptSize {
    Exact(u64),
    /// No tokenizer is at hand. `at_least` is a floor that tokenizers do not go far below.
    Estimated {
        likely: u64,
        at_least: u64,
    },
}

impl PromptSize {
    /// Four bytes to a token, plus a chat template's framing. The floor counts words.
    pub fn estimate(messages: &[Message]) -> Self {
        let (mut likely, mut at_least) = (0, 0);
        for message in messages {
            let words = message.content.split_whitespace().count() as u64;
            likely += words.max(message.content.len().div_ceil(4) as u64) + 4;
            at_least += words.max(message.content.split_whitespace().map(str::len).sum::<usize>() as u64 / 12);
        }
        Self::Estimated { likely, at_least }
    }

    pub fn likely(self) -> u64 {
        match self {
            Self::Exact(tokens) | Self::Estimated { likely: tokens, .. } => tokens,
        }
    }

    pub fn at_least(self) -> u64 {
        match self {
            Self::Exact(tokens) | Self::Estimated { at_least: tokens, .. } => tokens,
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ModelError {
    /// The prompt does not fit. This is a result.
    #[error("{0}")]
    ContextOverflow(String),
    /// This request was refused, and would be again.
    #[error("{0}")]
    Rejected(String),
    /// The call failed, and another may not. `usage` is what it is known to have cost.
    #[error("{message}")]
    Failed { message: String, usage: Option<Usage> },
    /// No call can succeed until a person acts: a wrong key, a dead endpoint.
    #[error("{0}")]
    Unavailable(String),
}

#[async_trait]
pub trait Model: Send + Sync {
    fn pin(&self) -> &Pin;

    /// The size of the prompt that these messages make, without calling the model.
    async fn prompt_size(&self, messages: &[Message]) -> Result<PromptSize, ModelError>;

    /// Dropping the future abandons the call.
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError>;
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { input = 0.15, output = 0.60 }")]
pub struct Price {
    pub input: f64,
    pub output: f64,
}

impl Price {
    pub fn usd(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        (input_tokens as f64 * self.input + output_tokens as f64 * self.output) / 1e6
    }
}
