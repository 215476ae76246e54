//! The decoder that Llama, Qwen2 and Qwen3 share, for one sequence. candle's own keeps its KV cache private, which
//! rules out reusing part of a prompt.

use std::collections::HashMap;

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};

use super::config::Config;
use super::linear::Linear;

/// One layer's keys and values, each KV heads × tokens × head size.
pub type LayerKv = [Tensor; 2];

/// Room for a whole sequence, of which the first `length` tokens are filled.
pub struct KvCache {
    layers: Vec<LayerKv>,
    length: usize,
}

impl KvCache {
    /// A copy of the last `tokens` tokens.
    pub fn tail(&self, tokens: usize) -> Result<Vec<LayerKv>> {
        let copy = |all: &Tensor| all.narrow(1, self.length - tokens, tokens)?.force_contiguous();
        self.layers.iter().map(|[keys, values]| Ok([copy(keys)?, copy(values)?])).collect()
    }

    pub fn append(&mut self, block: &[LayerKv], tokens: usize) -> Result<()> {
        for (all, new) in self.layers.iter().flatten().zip(block.iter().flatten()) {
            all.slice_set(new, 1, self.length)?;
        }
        self.length += tokens;
        Ok(())
    }
}

struct Layer {
    attention_norm: Tensor,
    query_key_value: Linear,
    /// Qwen3 normalises each head.
    query_norm: Option<Tensor>,
    key_norm: Option<Tensor>,
    attention_output: Linear,
    mlp_norm: Tensor,
    gate_up: Linear,
    down: Linear,
}

pub struct Transformer {
    config: Config,
    embeddings: Tensor,
    layers: Vec<Layer>,
    final_norm: Tensor,
    head: Linear,
    frequencies: Tensor,
    pub weights_bytes: u64,
}

struct Weights {
    tensors: HashMap<String, Tensor>,
    bytes_taken: u64,
}

impl Weights {
    fn optional(&mut self, name: &str) -> Option<Tensor> {
        self.tensors.remove(name).inspect(|tensor| self.bytes_taken += (tensor.elem_count() * size_of::<f32>()) as u64)
    }

    fn take(&mut self, name: &str) -> Result<Tensor> {
        self.optional(name).ok_or_else(|| candle_core::Error::msg(format!("there is no tensor {name}")))
    }

    fn linear(&mut self, prefix: &str, names: &[&str]) -> Result<Linear> {
        let part =
            |name| Ok((self.take(&format!("{prefix}{name}.weight"))?, self.optional(&format!("{prefix}{name}.bias"))));
        Linear::stacked(names.iter().map(part).collect::<Result<_>>()?)
    }

    fn layer(&mut self, prefix: &str) -> Result<Layer> {
        Ok(Layer {
            attention_norm: self.take(&format!("{prefix}input_layernorm.weight"))?,
            query_key_value: self.linear(prefix, &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"])?,
            query_norm: self.optional(&format!("{prefix}self_attn.q_norm.weight")),
            key_norm: self.optional(&format!("{prefix}self_attn.k_norm.weight")),
            attention_output: self.linear(prefix, &["self_attn.o_proj"])?,
            mlp_norm: self.take(&format!("{prefix}post_attention_layernorm.weight"))?,
            gate_up: self.linear(prefix, &["mlp.gate_proj", "mlp.up_proj"])?,
            down: self.linear(prefix, &["mlp.down_proj"])?,
        })
    }
}

/// What every layer needs to know of where a block of tokens stands.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens. A single token needs none.
    mask: Option<Tensor>,
}

impl Transformer {
    pub fn new(config: &Config, tensors: HashMap<String, Tensor>) -> Result<Self> {
        let mut weights = Weights { tensors, bytes_taken: 0 };
        let embeddings = weights.take("model.embed_tokens.weight")?;
        if embeddings.dims2()? != (config.vocab_size, config.hidden_size) {
            candle_core::bail!("the embeddings are not of the size that config.json gives")
        }
        let layers = (0..config.num_hidden_layers).map(|n| weights.layer(&format!("model.layers.{n}.")));
        let layers = layers.collect::<Result<_>>()?;
        let head = match config.tie_word_embeddings {
            true => Linear::stacked(vec![(embeddings.clone(), None)])?,
            false => weights.linear("", &["lm_head"])?,
        };
        let final_norm = weights.take("model.norm.weight")?;
        let frequencies = Tensor::new(config.rope_frequencies(), &Device::Cpu)?.unsqueeze(0)?;
        Ok(Self {
            config: config.clone(),
            embeddings,
            layers,
            final_norm,
            head,
            frequencies,
            weights_bytes: weights.bytes_taken,
        })
    }

    pub fn kv_cache(&self, capacity: usize) -> Result<KvCache> {
        let zeros =
            || Tensor::zeros((self.config.kv_heads(), capacity, self.config.head_size()), DType::F32, &Device::Cpu);
        Ok(KvCache { layers: self.layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?, length: 0 })
    }

    /// Adds `tokens` to the sequence, and returns the hidden state of the last.
    pub fn advance(&self, tokens: &[u32], cache: &mut KvCache) -> Result<Tensor> {
        self.hidden_states(tokens, cache)?.narrow(0, tokens.len().saturating_sub(1), 1)?.force_contiguous()
    }

    /// Like [`Self::advance`], with a row for each token.
    pub fn hidden_states(&self, tokens: &[u32], cache: &mut KvCache) -> Result<Tensor> {
        let positions = self.positions(cache.length, tokens.len())?;
        let (epsilon, width) = (self.config.rms_norm_eps, self.config.intermediate_size);
        let mut hidden = self.embeddings.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?;
        for (layer, kv) in self.layers.iter().zip(&cache.layers) {
            let attended = self.attend(layer, &rms_norm(&hidden, &layer.attention_norm, epsilon)?, kv, &positions)?;
            hidden = (hidden + attended)?;
            let gate_up = layer.gate_up.forward(&rms_norm(&hidden, &layer.mlp_norm, epsilon)?)?;
            let gated = (gate_up.narrow(1, 0, width)?.silu()? * gate_up.narrow(1, width, width)?)?;
            hidden = (hidden + layer.down.forward(&gated)?)?;
        }
        cache.length += tokens.len();
        Ok(hidden)
    }

    pub fn logits(&self, hidden: &Tensor) -> Result<Vec<f32>> {
        self.head.forward(&rms_norm(hidden, &self.final_norm, self.config.rms_norm_eps)?)?.flatten_all()?.to_vec1()
    }

    fn positions(&self, start: usize, tokens: usize) -> Result<Positions> {
        let end = start + tokens;
        let angles = Tensor::from_iter((start..end).map(|position| position as f32), &Device::Cpu)?;
        let angles = angles.unsqueeze(1)?.broadcast_mul(&self.frequencies)?;
        let hidden = |query, key| if key > query { f32::NEG_INFINITY } else { 0.0 };
        let mask = (start..end).flat_map(|query| (0..end).map(move |key| hidden(query, key)));
        let mask = (tokens > 1).then(|| Tensor::from_iter(mask, &Device::Cpu)?.reshape((tokens, end))).transpose()?;
        Ok(Positions { start, cos: angles.cos()?, sin: angles.sin()?, mask })
    }

    fn attend(&self, layer: &Layer, input: &Tensor, [keys, values]: &LayerKv, positions: &Positions) -> Result<Tensor> {
        let (heads, kv_heads, size) =
            (self.config.num_attention_heads, self.config.kv_heads(), self.config.head_size());
        let tokens = input.dim(0)?;
        let length = positions.start + tokens;
        let projected = layer.query_key_value.forward(input)?.reshape((tokens, heads + 2 * kv_heads, size))?;
        let by_head = |first, count| projected.narrow(1, first, count)?.transpose(0, 1)?.contiguous();
        let rotated = |heads: Tensor, norm: &Option<Tensor>| {
            let heads =
                norm.as_ref().map_or(Ok(heads.clone()), |norm| rms_norm(&heads, norm, self.config.rms_norm_eps))?;
            candle_nn::rotary_emb::rope(&heads.unsqueeze(0)?, &positions.cos, &positions.sin)?.squeeze(0)
        };
        keys.slice_set(&rotated(by_head(heads, kv_heads)?, &layer.key_norm)?, 1, positions.start)?;
        values.slice_set(&by_head(heads + kv_heads, kv_heads)?, 1, positions.start)?;

        // The heads that share a KV head are stacked as rows, so that no key or value is copied.
        let grouped = heads / kv_heads * tokens;
        let queries = (rotated(by_head(0, heads)?, &layer.query_norm)? / (size as f64).sqrt())?;
        let mut scores = queries.reshape((kv_heads, grouped, size))?.matmul(&keys.narrow(1, 0, length)?.t()?)?;
        if let Some(mask) = &positions.mask {
            scores =
                scores.reshape((heads, tokens, length))?.broadcast_add(mask)?.reshape((kv_heads, grouped, length))?;
        }
        let mixed = softmax_last_dim(&scores)?.matmul(&values.narrow(1, 0, length)?)?;
        layer
            .attention_output
            .forward(&mixed.reshape((heads, tokens, size))?.transpose(0, 1)?.reshape((tokens, heads * size))?)
    }
}
