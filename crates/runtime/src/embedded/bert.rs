//! A BERT encoder for several texts at once. They are laid end to end rather than padded, so no work is wasted.

use std::collections::HashMap;

use candle_core::{Device, Result, Tensor};
use candle_nn::ops::{layer_norm, softmax_last_dim};
use serde::Deserialize;

use super::linear::Linear;

#[derive(Clone, Debug, Deserialize)]
pub struct BertConfig {
    pub model_type: String,
    pub hidden_act: String,
    pub max_position_embeddings: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

/// A scale and a shift.
type Norm = (Tensor, Tensor);

struct Layer {
    query_key_value: Linear,
    attention_output: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    output_norm: Norm,
}

pub struct Bert {
    config: BertConfig,
    words: Tensor,
    /// With the first segment's embedding added.
    positions: Tensor,
    norm: Norm,
    layers: Vec<Layer>,
}

/// candle's calls `erf` for each value, which takes longer than the matrix products around it. This uses formula 7.1.28
/// of Abramowitz and Stegun, which vectorises and is right to 3e-7.
fn gelu(input: &Tensor) -> Result<Tensor> {
    const COEFFICIENTS: [f32; 6] = [4.306_38e-5, 2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2];
    let mut values = input.flatten_all()?.to_vec1::<f32>()?;
    for value in &mut values {
        let scaled = (value.abs() * std::f32::consts::FRAC_1_SQRT_2).min(6.0);
        let base = 1.0 + COEFFICIENTS.iter().fold(0.0, |sum, coefficient| (sum + coefficient) * scaled);
        let erf = 1.0 - 1.0 / (0..4).fold(base, |power, _| power * power);
        *value = 0.5 * (*value + value.abs() * erf);
    }
    Tensor::from_vec(values, input.shape(), &Device::Cpu)
}

impl Bert {
    pub fn new(config: &BertConfig, tensors: &HashMap<String, Tensor>) -> Result<Self> {
        let tensor = |name: &str| {
            let found = tensors.get(name).or_else(|| tensors.get(&format!("bert.{name}")));
            found.cloned().ok_or_else(|| candle_core::Error::msg(format!("there is no tensor {name}")))
        };
        let pair =
            |name: &str| -> Result<Norm> { Ok((tensor(&format!("{name}.weight"))?, tensor(&format!("{name}.bias"))?)) };
        let layer = |number: usize| {
            let pair = |name: &str| pair(&format!("encoder.layer.{number}.{name}"));
            let linear = |names: &[&str]| {
                let parts = names.iter().map(|name| pair(name).map(|(weight, bias)| (weight, Some(bias))));
                Linear::stacked(parts.collect::<Result<_>>()?)
            };
            Ok(Layer {
                query_key_value: linear(&["attention.self.query", "attention.self.key", "attention.self.value"])?,
                attention_output: linear(&["attention.output.dense"])?,
                attention_norm: pair("attention.output.LayerNorm")?,
                up: linear(&["intermediate.dense"])?,
                down: linear(&["output.dense"])?,
                output_norm: pair("output.LayerNorm")?,
            })
        };
        let segment = tensor("embeddings.token_type_embeddings.weight")?.narrow(0, 0, 1)?;
        Ok(Self {
            config: config.clone(),
            words: tensor("embeddings.word_embeddings.weight")?,
            positions: tensor("embeddings.position_embeddings.weight")?.broadcast_add(&segment)?,
            norm: pair("embeddings.LayerNorm")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// Each text's last hidden states, tokens × width.
    pub fn encode(&self, texts: &[Vec<u32>]) -> Result<Vec<Tensor>> {
        let normed =
            |input: Tensor, (scale, shift): &Norm| layer_norm(&input, scale, shift, self.config.layer_norm_eps);
        let apart = |joined: &Tensor| -> Result<Vec<Tensor>> {
            let starts = texts.iter().scan(0, |start, text| Some(std::mem::replace(start, *start + text.len())));
            starts.zip(texts).map(|(start, text)| joined.narrow(0, start, text.len())).collect()
        };
        let words = self.words.index_select(&Tensor::new(texts.concat(), &Device::Cpu)?, 0)?;
        let positions = Tensor::from_iter(texts.iter().flat_map(|text| 0..text.len() as u32), &Device::Cpu)?;
        let mut hidden = normed((words + self.positions.index_select(&positions, 0)?)?, &self.norm)?;
        for layer in &self.layers {
            let projected = apart(&layer.query_key_value.forward(&hidden)?)?;
            let attended = projected.iter().map(|text| self.attend(text)).collect::<Result<Vec<_>>>()?;
            let attended = layer.attention_output.forward(&Tensor::cat(&attended, 0)?)?;
            hidden = normed((hidden + attended)?, &layer.attention_norm)?;
            let widened = gelu(&layer.up.forward(&hidden)?)?;
            hidden = normed((hidden + layer.down.forward(&widened)?)?, &layer.output_norm)?;
        }
        apart(&hidden)
    }

    fn attend(&self, projected: &Tensor) -> Result<Tensor> {
        let (tokens, heads) = (projected.dim(0)?, self.config.num_attention_heads);
        let by_head = projected.reshape((tokens, 3 * heads, ()))?.transpose(0, 1)?.contiguous()?;
        let [queries, keys, values] = [0, 1, 2].map(|part| by_head.narrow(0, part * heads, heads));
        let scores = (queries?.matmul(&keys?.t()?)? / (by_head.dim(2)? as f64).sqrt())?;
        softmax_last_dim(&scores)?.matmul(&values?)?.transpose(0, 1)?.reshape((tokens, ()))
    }
}
