//! The interface between the meter and a model runtime.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pin::Pin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
    /// The result of a native tool call.
    Tool,
}

/// A call in a server's native tool calling.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    /// What the service wants sent back with the call, such as signed reasoning. The calls of one reply share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<Arc<serde_json::Value>>,
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), echo: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
    /// The call that an assistant's message makes, or that a tool's message answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<ToolCall>,
}

impl Message {
    pub fn new(role: Speaker, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), tool_call: None }
    }
}

/// All that a model reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prompt {
    pub messages: Vec<Message>,
    /// For native tool calling: each has `name`, `description` and `parameters`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Arc<serde_json::Value>>,
}

impl From<Vec<Message>> for Prompt {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, tools: Vec::new() }
    }
}

impl Prompt {
    /// As a base model reads it: worked examples stand between blank lines, and a reply follows its question after a space.
    pub fn as_text(&self) -> String {
        let mut text = String::new();
        for Message { role, content, .. } in &self.messages {
            text += match role {
                _ if text.is_empty() => "",
                Speaker::Assistant if text.ends_with(char::is_whitespace) => "",
                Speaker::Assistant => " ",
                _ => "\n\n",
            };
            text += content;
        }
        text
    }

    /// The start of [`Self::as_text`], before the last message and the spaces that lead up to it.
    pub fn context_text(&self) -> String {
        let earlier = self.messages.split_last().map_or(Vec::new(), |(_, earlier)| earlier.to_vec());
        Self::from(earlier).as_text().trim_end().to_owned()
    }
    /// The text of each message, call and tool, before any chat template.
    pub fn parts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let made = self.messages.iter().filter(|message| message.role == Speaker::Assistant);
        let calls = made.filter_map(|message| message.tool_call.as_ref());
        (self.messages.iter().map(|message| message.content.as_str().into()))
            .chain(calls.map(|call| format!("{} {}", call.name, call.arguments).into()))
            .chain(self.tools.iter().map(|tool| tool.to_string().into()))
    }
}

/// Whether a call may reuse the work done on earlier prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    Warm,
    Cold,
}

/// What a study fixes for every call to one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallSettings {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_k: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub chat_template_args: serde_json::Map<String, serde_json::Value>,
    /// Warm when it is not stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
    /// Whether prompts go as plain text, with no chat template.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub base: bool,
}

impl CallSettings {
    pub fn is_cold(&self) -> bool {
        self.cache == Some(Cache::Cold)
    }

    /// All that a chat template is told besides the messages.
    pub fn template_values(&self) -> serde_json::Map<String, serde_json::Value> {
        let effort = self.reasoning_effort.iter().map(|effort| ("reasoning_effort".into(), effort.as_str().into()));
        effort.chain(self.chat_template_args.clone()).collect()
    }
}

/// All that can change a prompt's size.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub prompt: &'a Prompt,
    pub schema: Option<&'a serde_json::Value>,
    pub settings: &'a CallSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub prompt: Prompt,
    /// A JSON Schema that the reply should follow. Servers may ignore it, so callers check the reply.
    pub schema: Option<Arc<serde_json::Value>>,
    pub max_tokens: u32,
    pub temperature: f64,
    /// Below 2^31, which every server accepts.
    pub seed: u32,
    /// Texts at which the reply ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// In the form of the chat completions API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<serde_json::Value>,
    /// Asks for the likelihood of the prompt's last message, and for no reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_likelihood: bool,
    #[serde(flatten)]
    pub settings: CallSettings,
}

impl Request {
    pub fn input(&self) -> Input<'_> {
        Input { prompt: &self.prompt, schema: self.schema.as_deref(), settings: &self.settings }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Stop,
    /// Cut off at `max_tokens`.
    Length,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    /// Reasoning tokens included.
    pub output_tokens: u64,
    pub cached_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    /// Of a call on which the runtime did no work.
    pub const NOTHING: Self = Self {
        input_tokens: 0,
        output_tokens: 0,
        cached_tokens: None,
        cache_write_tokens: None,
        reasoning_tokens: None,
    };

    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// What a server calls itself in a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ServedAs {
    /// The model's name, which may be the snapshot behind an alias.
    pub name: Option<String>,
    /// Of the server's configuration.
    pub fingerprint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Completion {
    pub text: String,
    /// Thinking that the server returned apart from the reply. It is charged and never scored.
    pub reasoning: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    pub finish: Finish,
    /// The words of a refusal, or why a filter withheld the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_likelihood: Option<f64>,
    /// `None` when the server did not say.
    pub usage: Option<Usage>,
    /// Time spent waiting for the runtime rather than being served: its queue, or a server's `Retry-After`.
    #[serde(skip)]
    pub waited: Duration,
    /// Bytes of request and reply bodies. `None` when the runtime is in this process.
    pub network_bytes: Option<u64>,
    /// The row's record keeps it.
    #[serde(skip)]
    pub served_as: ServedAs,
}

impl Completion {
    /// Not every server ends its reply there.
    pub fn cut_at(&mut self, stops: &[String]) {
        if let Some(end) = stops.iter().filter_map(|stop| self.text.find(stop)).min() {
            self.text.truncate(end);
            self.finish = Finish::Stop;
        }
    }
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
    pub fn estimate(prompt: &Prompt) -> Self {
        let (mut likely, mut at_least) = (0, 0);
        for part in prompt.parts() {
            let (words, bytes) =
                part.split_whitespace().fold((0, 0), |(words, bytes), word| (words + 1, bytes + word.len()));
            likely += words.max(part.len().div_ceil(4) as u64) + 4;
            at_least += words.max(bytes as u64 / 12);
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
    /// This request was refused.
    #[error("{0}")]
    Rejected(String),
    /// The call failed, and another may not. `usage` is what it is known to have cost.
    #[error("{message}")]
    Failed { message: String, usage: Option<Usage> },
    /// The server died with this call in flight, which may or may not be to blame. It is being started again.
    #[error("{0}")]
    Crashed(String),
    /// The server did no work, for a reason that may pass.
    #[error("{message}")]
    TurnedAway { message: String, cause: Absence },
    /// No call can succeed until a person acts, as on a setting that the server does not take.
    #[error("{0}")]
    Unavailable(String),
}

/// Why a server is not serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Unreachable,
    /// With the rest that it asks for.
    Busy(Option<Duration>),
    /// It knows no such path or model, as while it restarts, or after a typing mistake.
    NotFound,
    /// It refuses the key or the account.
    Denied,
}

/// How a model's server stands at the moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Serving {
    /// Tells one start of the server from the next. `None` while it may still be putting processes on its GPUs.
    pub start: Option<u32>,
    /// Of a server that this worker launched.
    pub process_group: Option<u32>,
    /// Why calls are waiting.
    pub delay: Option<String>,
    /// Why no call will succeed again.
    pub failure: Option<String>,
}

#[async_trait]
pub trait Model: Send + Sync {
    fn pin(&self) -> &Pin;

    /// The prompt's size, without calling the model.
    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError>;

    /// Dropping the future abandons the call.
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError>;

    fn serving(&self) -> Serving {
        Serving::default()
    }

    /// Waits out a restart.
    async fn ready(&self) -> Result<(), ModelError> {
        Ok(())
    }

    /// Ends any process that was launched for the model, and waits until it is gone.
    async fn close(&self) {}
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { input = 0.15, output = 0.60 }")]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// For input that is read from the server's cache, and that is written to it.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    /// With no cache.
    pub fn usd(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        (input_tokens as f64 * self.input + output_tokens as f64 * self.output) / 1e6
    }

    pub fn of(&self, usage: Usage) -> f64 {
        let beyond_input = |tokens: Option<u64>, price: Option<f64>| {
            tokens.unwrap_or(0) as f64 * (price.unwrap_or(self.input) - self.input)
        };
        let of_cache = beyond_input(usage.cached_tokens, self.cache_read)
            + beyond_input(usage.cache_write_tokens, self.cache_write);
        self.usd(usage.input_tokens, usage.output_tokens) + of_cache / 1e6
    }

    pub fn at_most(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        Self { input: self.cache_write.unwrap_or(0.0).max(self.input), ..*self }.usd(input_tokens, output_tokens)
    }
}
