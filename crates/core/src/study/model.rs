//! The `[model]` table of a study or a worker's configuration.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{RuntimeKind, RuntimeTable, Size};
use crate::Digest;
use crate::budget::MemoryModel;
use crate::manifest::ModelSpec;
use crate::model::{Cache, CallSettings};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [model] table with `id`")]
pub struct ModelTable {
    pub id: String,
    pub revision: Option<String>,
    pub context_tokens: Option<u32>,
    pub max_output_tokens: Option<u32>,
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub reasoning_effort: Option<String>,
    #[serde(default)]
    pub chat_template_args: BTreeMap<String, serde_json::Value>,
    pub cache: Option<Cache>,
    /// A base model is sent plain text, with no chat template.
    #[serde(default)]
    pub base: bool,
    pub memory: Option<MemoryTable>,
    #[serde(default)]
    pub pin: PinTable,
    #[serde(default)]
    pub runtime: RuntimeTable,
}

impl ModelTable {
    pub fn is_same_model(&self, other: &Self) -> bool {
        let [revision, others] =
            [self, other].map(|table| table.revision.as_deref().unwrap_or(crate::pin::DEFAULT_REVISION));
        self.id == other.id && revision == others
    }

    pub fn frozen(&self, name: &str, commit: Option<String>) -> ModelSpec {
        let defaults = ModelSpec::named(&self.id);
        let default_output = defaults.max_output_tokens.min(self.context_tokens.unwrap_or(u32::MAX));
        ModelSpec {
            name: name.to_owned(),
            revision: self.revision.clone(),
            commit,
            context_tokens: self.context_tokens,
            max_output_tokens: self.max_output_tokens.unwrap_or(default_output),
            temperature: self.temperature.or(Some(0.0)),
            memory: self.memory.map(|memory| MemoryModel {
                weights_bytes: memory.weights.0,
                overhead_bytes: memory.overhead.0,
                kv_bytes_per_token: memory.kv_per_token.0,
                window: None,
                state_bytes: 0,
            }),
            settings: CallSettings {
                top_p: self.top_p,
                top_k: self.top_k,
                reasoning_effort: self.reasoning_effort.clone(),
                chat_template_args: self.chat_template_args.clone().into_iter().collect(),
                cache: Some(self.cache.unwrap_or(Cache::Warm)),
                base: self.base,
            },
            required_pin: self.pin.by_name(),
            ..defaults
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `weights` and `kv_per_token`")]
pub struct MemoryTable {
    pub weights: Size,
    pub kv_per_token: Size,
    #[serde(default)]
    pub overhead: Size,
}

/// What a worker's pin must say. Without it, the first worker's pin binds the run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { weights = \"sha256:…\" }")]
pub struct PinTable {
    pub runtime: Option<RuntimeKind>,
    pub runtime_version: Option<String>,
    pub weights: Option<Digest>,
    pub tokenizer: Option<Digest>,
    pub chat_template: Option<Digest>,
}

impl PinTable {
    fn by_name(&self) -> BTreeMap<String, String> {
        let shown = |digest: Option<Digest>| digest.map(|digest| digest.to_string());
        let fields = [
            ("runtime", self.runtime.map(|kind| kind.name().to_owned())),
            ("runtime_version", self.runtime_version.clone()),
            ("weights", shown(self.weights)),
            ("tokenizer", shown(self.tokenizer)),
            ("chat_template", shown(self.chat_template)),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}
