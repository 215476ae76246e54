//! A model's `config.json`. Anything that the transformer would compute wrongly is refused here.

use serde::Deserialize;
use serde_json::Value;

use super::{LoadError, ModelFolder, malformed};

const MODEL_TYPES: [&str; 3] = ["llama", "qwen2", "qwen3"];

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub vocab_size: usize,
    pub max_position_embeddings: u32,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    rope_theta: Option<f32>,
    /// transformers 5 writes `rope_parameters`, with the base inside it; earlier versions write `rope_scaling`.
    rope_parameters: Option<Rope>,
    rope_scaling: Option<Rope>,
}

#[derive(Clone, Debug, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    #[serde(flatten)]
    llama3: Option<Llama3Scaling>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Llama3Scaling {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl Llama3Scaling {
    /// Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended.
    fn apply(self, frequency: f32) -> f32 {
        let turns = self.original_max_position_embeddings * frequency / std::f32::consts::TAU;
        let kept = ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / self.factor + kept * frequency
    }
}

impl Config {
    pub fn read(folder: &ModelFolder) -> Result<Self, LoadError> {
        let json: Value = serde_json::from_slice(&folder.read("config.json")?).map_err(malformed("config.json"))?;
        let refuse = |why: String| Err(LoadError::Unsupported(why));
        if !json["model_type"].as_str().is_some_and(|kind| MODEL_TYPES.contains(&kind)) {
            return refuse(format!("its type is {}, not one of {}", json["model_type"], MODEL_TYPES.join(", ")));
        }
        if json["hidden_act"].as_str().is_some_and(|activation| activation != "silu") {
            return refuse(format!("its activation is {}", json["hidden_act"]));
        }
        if !json["quantization_config"].is_null() || json["use_sliding_window"] == true {
            return refuse("it is quantized, or uses sliding windows".into());
        }
        let config: Self = serde_json::from_value(json).map_err(malformed("config.json"))?;
        match config.rope().map(|rope| (rope.rope_type.as_deref().or(rope.r#type.as_deref()), rope.llama3)) {
            None | Some((None | Some("default"), None) | (Some("llama3"), Some(_))) => {}
            Some((kind, _)) => return refuse(format!("it scales positions by {}", kind.unwrap_or("an unnamed rule"))),
        }
        let sizes = [config.num_hidden_layers, config.num_attention_heads, config.kv_heads(), config.head_size()];
        if sizes.iter().any(|size| !(1..=4096).contains(size))
            || !config.num_attention_heads.is_multiple_of(config.kv_heads())
        {
            return Err(malformed("config.json")("its layers or attention heads make no sense"));
        }
        Ok(config)
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_parameters.as_ref().or(self.rope_scaling.as_ref())
    }

    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    /// A key and a value for each layer and KV head, in f32.
    pub fn kv_bytes_per_token(&self) -> u64 {
        (2 * self.num_hidden_layers * self.kv_heads() * self.head_size() * size_of::<f32>()) as u64
    }

    /// Radians for each position, for each rotated pair of a head.
    pub fn rope_frequencies(&self) -> Vec<f32> {
        let base = self.rope().and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let scaling = self.rope().and_then(|rope| rope.llama3);
        let unscaled = (0..self.head_size()).step_by(2).map(|n| 1.0 / base.powf(n as f32 / self.head_size() as f32));
        unscaled.map(|frequency| scaling.map_or(frequency, |scaling| scaling.apply(frequency))).collect()
    }
}
