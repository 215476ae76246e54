//! The `[model]` table of a study or a worker's configuration.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use crate::budget::MemoryModel;
use crate::manifest::ModelSpec;
use crate::model::Price;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [model] table with `id`")]
pub struct ModelTable {
    pub id: String,
    pub revision: Option<String>,
    pub context_tokens: Option<u32>,
    pub max_output_tokens: Option<u32>,
    #[serde(default)]
    pub temperature: f64,
    pub memory: Option<MemoryTable>,
    #[serde(default)]
    pub runtime: RuntimeTable,
}

impl ModelTable {
    pub fn is_same_model(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|table| table.revision.as_deref().unwrap_or(crate::pin::DEFAULT_REVISION));
        self.id == other.id && own == others
    }

    pub fn frozen(&self, name: &str, commit: Option<String>) -> ModelSpec {
        let defaults = ModelSpec::named(&self.id);
        let context_tokens = self.context_tokens.unwrap_or(defaults.context_tokens);
        ModelSpec {
            name: name.to_owned(),
            revision: self.revision.clone(),
            commit,
            context_tokens,
            max_output_tokens: self.max_output_tokens.unwrap_or(defaults.max_output_tokens.min(context_tokens)),
            temperature: self.temperature,
            memory: self.memory.map(|memory| MemoryModel {
                weights_bytes: memory.weights.0,
                overhead_bytes: memory.overhead.0,
                kv_bytes_per_token: memory.kv_per_token.0,
            }),
            ..defaults
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `weights` and `kv_per_token`")]
pub struct MemoryTable {
    pub weights: Size,
    pub kv_per_token: Size,
    #[serde(default)]
    pub overhead: Size,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuntimeKind {
    #[default]
    Embedded,
    Openai,
    Fixture,
}

impl RuntimeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Openai => "openai",
            Self::Fixture => "fixture",
        }
    }
}

/// The request key that bounds a reply. Some hosted models accept only the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenLimitKey {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

/// Where and how a model is served. None of it enters a manifest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [model.runtime] table with `kind`")]
pub struct RuntimeTable {
    #[serde(default)]
    pub kind: RuntimeKind,
    pub slots: Option<u32>,
    pub price_per_million_tokens: Option<Price>,
    pub max_spend_usd: Option<f64>,

    pub path: Option<String>,

    pub url: Option<String>,
    pub api_key_env: Option<String>,
    pub timeout_seconds: Option<u32>,
    pub token_limit_key: Option<TokenLimitKey>,
    pub send_sampling: Option<bool>,

    pub script: Option<String>,
    pub delay_ms: Option<u32>,
}

impl RuntimeTable {
    /// Calls in flight for each worker.
    pub fn slots(&self) -> u32 {
        self.slots.unwrap_or(if self.kind == RuntimeKind::Embedded { 1 } else { 16 })
    }

    /// The keys that are set and belong to one kind, with that kind.
    pub(super) fn kind_keys(&self) -> impl Iterator<Item = (&'static str, RuntimeKind)> {
        let keys = [
            ("path", self.path.is_some(), RuntimeKind::Embedded),
            ("url", self.url.is_some(), RuntimeKind::Openai),
            ("api_key_env", self.api_key_env.is_some(), RuntimeKind::Openai),
            ("timeout_seconds", self.timeout_seconds.is_some(), RuntimeKind::Openai),
            ("token_limit_key", self.token_limit_key.is_some(), RuntimeKind::Openai),
            ("send_sampling", self.send_sampling.is_some(), RuntimeKind::Openai),
            ("script", self.script.is_some(), RuntimeKind::Fixture),
            ("delay_ms", self.delay_ms.is_some(), RuntimeKind::Fixture),
        ];
        keys.into_iter().filter(|(_, set, _)| *set).map(|(key, _, kind)| (key, kind))
    }
}

/// Bytes, written as a whole number or with a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SizeVisitor;

        impl de::Visitor<'_> for SizeVisitor {
            type Value = Size;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a size such as \"2 GiB\" or \"512 MB\"")
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
                u64::try_from(bytes).map(Size).map_err(|_| E::invalid_value(de::Unexpected::Signed(bytes), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
                let size = text.trim().parse::<bytesize::ByteSize>();
                size.map(|size| Size(size.as_u64())).map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_any(SizeVisitor)
    }
}
