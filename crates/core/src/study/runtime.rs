//! The `[model.runtime]` table: where and how a model is served. None of it enters a manifest.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Size;
use crate::model::Price;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuntimeKind {
    #[default]
    Embedded,
    Vllm,
    Sglang,
    LlamaServer,
    Openai,
    Fixture,
    /// Stands for whatever wrote the replies that a study supplies. It is never called.
    #[schemars(skip)]
    Recorded,
}

impl RuntimeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Vllm => "vllm",
            Self::Sglang => "sglang",
            Self::LlamaServer => "llama-server",
            Self::Openai => "openai",
            Self::Fixture => "fixture",
            Self::Recorded => crate::manifest::RECORDED,
        }
    }

    /// Whether the worker knows this server's own API, and can launch it.
    pub fn is_server(self) -> bool {
        SERVERS.contains(&self)
    }
}

const SERVERS: &[RuntimeKind] = &[RuntimeKind::Vllm, RuntimeKind::Sglang, RuntimeKind::LlamaServer];

/// The request key that bounds a reply. Some hosted models accept only the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenLimitKey {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a number of GPUs, such as 2, or a list of their numbers or UUIDs, such as [0, 1]")]
pub enum GpuChoice {
    /// Any that no other worker has.
    Count(u16),
    Listed(Vec<GpuName>),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum GpuName {
    Position(u16),
    /// A UUID or the start of one.
    Text(String),
}

impl GpuChoice {
    pub fn count(&self) -> usize {
        match self {
            Self::Count(count) => (*count).into(),
            Self::Listed(names) => names.len(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RopeType {
    Yarn,
    Linear,
}

/// A schema has no aliases, so `type` is written out beside `rope_type`.
fn allow_type(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Object(properties)) = schema.get_mut("properties") {
        properties.extend(properties.get("rope_type").cloned().map(|kind| ("type".to_owned(), kind)));
    }
    schema.insert("required".to_owned(), serde_json::json!(["factor"]));
}

/// With the names that a model's `config.json` uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { rope_type = \"yarn\", factor = 4.0 }")]
#[schemars(transform = allow_type)]
pub struct RopeScaling {
    #[serde(alias = "type")]
    pub rope_type: RopeType,
    pub factor: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_max_position_embeddings: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dtype {
    Bfloat16,
    Float16,
    Float32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [model.runtime] table with `kind`")]
pub struct RuntimeTable {
    #[serde(default)]
    pub kind: RuntimeKind,
    #[schemars(range(min = 1, max = crate::limits::SLOTS))]
    pub slots: Option<u32>,
    pub price_per_million_tokens: Option<Price>,
    pub max_spend_usd: Option<f64>,

    pub path: Option<String>,
    pub file: Option<String>,

    pub url: Option<String>,
    pub api_key_env: Option<String>,
    pub timeout_seconds: Option<u32>,
    pub patience_seconds: Option<u32>,
    pub token_limit_key: Option<TokenLimitKey>,
    pub send_sampling: Option<bool>,
    /// Found by a probe if it is not stated.
    pub api: Option<super::Api>,
    /// For each header, the variable that holds its value.
    pub headers: Option<BTreeMap<String, String>>,
    /// Further keys of every request.
    pub body: Option<serde_json::Map<String, serde_json::Value>>,

    pub gpus: Option<GpuChoice>,
    pub gpu_memory_ceiling: Option<Size>,
    pub price_per_gpu_hour: Option<f64>,

    pub program: Option<String>,
    pub args: Option<Vec<String>>,
    pub env: Option<BTreeMap<String, String>>,
    pub dtype: Option<Dtype>,
    pub kv_dtype: Option<String>,
    pub kv_cache: Option<Size>,
    pub deterministic: Option<bool>,
    pub rope_scaling: Option<RopeScaling>,
    pub chat_template: Option<String>,
    pub tool_parser: Option<String>,
    pub reasoning_parser: Option<String>,
    pub max_restarts: Option<u32>,
    pub start_timeout_seconds: Option<u32>,

    pub script: Option<String>,
    pub delay_ms: Option<u32>,
}

/// A key that only some runtimes use.
pub(super) struct Restricted {
    pub key: &'static str,
    pub kinds: &'static [RuntimeKind],
    pub only_at_launch: bool,
}

impl RuntimeTable {
    /// Calls in flight for each worker.
    pub fn slots(&self) -> u32 {
        self.slots.unwrap_or(match self.kind {
            RuntimeKind::Embedded => 1,
            RuntimeKind::LlamaServer => 4,
            _ => 16,
        })
    }

    /// Whether the worker starts the server itself.
    pub fn launches(&self) -> bool {
        self.kind.is_server() && self.url.is_none()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(600).into())
    }

    /// How long an outage is waited out.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.patience_seconds.unwrap_or(3600).into())
    }

    /// Those that are set.
    pub(super) fn restricted_keys(&self) -> impl Iterator<Item = Restricted> {
        use RuntimeKind::{Embedded, Fixture, LlamaServer, Openai, Sglang, Vllm};
        const REMOTE: &[RuntimeKind] = &[Openai, Vllm, Sglang, LlamaServer];
        const PYTHON: &[RuntimeKind] = &[Vllm, Sglang];
        let keys: [(_, _, &'static [RuntimeKind], _); _] = [
            ("path", self.path.is_some(), &[Embedded, Vllm, Sglang, LlamaServer], false),
            ("file", self.file.is_some(), &[LlamaServer], true),
            ("url", self.url.is_some(), REMOTE, false),
            ("api_key_env", self.api_key_env.is_some(), REMOTE, false),
            ("timeout_seconds", self.timeout_seconds.is_some(), REMOTE, false),
            ("patience_seconds", self.patience_seconds.is_some(), REMOTE, false),
            ("token_limit_key", self.token_limit_key.is_some(), &[Openai], false),
            ("send_sampling", self.send_sampling.is_some(), &[Openai], false),
            ("api", self.api.is_some(), &[Openai], false),
            ("headers", self.headers.is_some(), &[Openai], false),
            ("body", self.body.is_some(), &[Openai], false),
            ("gpus", self.gpus.is_some(), REMOTE, false),
            ("gpu_memory_ceiling", self.gpu_memory_ceiling.is_some(), REMOTE, false),
            ("price_per_gpu_hour", self.price_per_gpu_hour.is_some(), REMOTE, false),
            ("program", self.program.is_some(), SERVERS, true),
            ("args", self.args.is_some(), SERVERS, true),
            ("env", self.env.is_some(), SERVERS, true),
            ("dtype", self.dtype.is_some(), PYTHON, false),
            ("kv_dtype", self.kv_dtype.is_some(), SERVERS, false),
            ("kv_cache", self.kv_cache.is_some(), PYTHON, true),
            ("deterministic", self.deterministic.is_some(), SERVERS, true),
            ("rope_scaling", self.rope_scaling.is_some(), SERVERS, true),
            ("chat_template", self.chat_template.is_some(), SERVERS, true),
            ("tool_parser", self.tool_parser.is_some(), PYTHON, true),
            ("reasoning_parser", self.reasoning_parser.is_some(), SERVERS, true),
            ("max_restarts", self.max_restarts.is_some(), SERVERS, false),
            ("start_timeout_seconds", self.start_timeout_seconds.is_some(), SERVERS, false),
            ("script", self.script.is_some(), &[Fixture], false),
            ("delay_ms", self.delay_ms.is_some(), &[Fixture], false),
        ];
        let set = keys.into_iter().filter(|(_, is_set, ..)| *is_set);
        set.map(|(key, _, kinds, only_at_launch)| Restricted { key, kinds, only_at_launch })
    }
}
