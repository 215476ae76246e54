//! How much a model caches for each token, from its `config.json` or GGUF header.
//!
//! Only listed architectures are read. Another may share a cache between layers or keep a recurrent state, and the
//! same keys would then give a wrong figure.

use rtin_core::budget::{MemoryModel, SlidingWindow};
use serde_json::Value;

use super::gguf::Header;

const MOST_LAYERS: u64 = 4096;
const LARGEST_FIGURE: u64 = 1 << 24;

#[derive(Clone, Copy)]
enum Windows {
    Nowhere,
    /// In every layer, if the configuration gives one.
    Everywhere,
    /// In all but each nth layer.
    AllBut(u64),
    /// From `max_window_layers` on, if `use_sliding_window` is set.
    OptIn,
    /// Every nth layer attends to all tokens, and the others keep a recurrent state.
    RecurrentBut(u64),
}

/// Values cached for one token, over all of a worker's GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attention {
    full: u64,
    windowed: u64,
    window_tokens: u64,
    /// Of an indexer for each token, and of the recurrent layers for each call. No `kv_dtype` changes them.
    index_bytes: u64,
    state_bytes: u64,
}

fn figure(value: &Value) -> Option<u64> {
    value.as_u64().filter(|number| (1..=LARGEST_FIGURE).contains(number))
}

fn unknown(architecture: &str) -> String {
    format!("the cache of the architecture `{architecture}` is not known")
}

/// A multimodal model keeps its language model's figures in a table of their own.
pub fn text_config(config: &Value) -> &Value {
    config.get("text_config").filter(|nested| nested.is_object()).unwrap_or(config)
}

fn need(config: &Value, key: &str) -> Result<u64, String> {
    figure(&config[key]).ok_or_else(|| format!("config.json has no `{key}`"))
}

/// An indexer's key has a byte a value, and a scale of four for each 128.
fn index_key_bytes(config: &Value) -> Result<u64, String> {
    need(config, "index_head_dim").map(|size| size + 4 * size.div_ceil(128))
}

/// One gated delta layer's: the last inputs of its convolution, and a matrix for each head.
fn recurrent_state_bytes(config: &Value) -> Result<u64, String> {
    let linear = |key: &str| need(config, &format!("linear_{key}"));
    let (key_size, values) = (linear("key_head_dim")?, linear("num_value_heads")? * linear("value_head_dim")?);
    let convolved = (2 * linear("num_key_heads")? * key_size + values).saturating_mul(linear("conv_kernel_dim")? - 1);
    let matrix_bytes = if config["mamba_ssm_dtype"] == "float32" { 4 } else { 2 };
    Ok(convolved.saturating_mul(2).saturating_add(values.saturating_mul(key_size * matrix_bytes)))
}

impl Attention {
    fn of_layers(layers: u64, each: u64, window: Option<u64>, is_windowed: impl Fn(u64) -> bool) -> Self {
        let windowed = (0..layers).filter(|layer| window.is_some() && is_windowed(*layer)).count() as u64;
        let [full, windowed] = [layers - windowed, windowed].map(|count| count.saturating_mul(each));
        Self { full, windowed, window_tokens: window.unwrap_or(0), ..Self::default() }
    }

    /// DeepSeek V4: every layer keeps a window, and most also one entry for each few tokens. Every GPU holds it all.
    fn of_compressed(config: &Value, layers: u64, gpus: u64) -> Result<Self, String> {
        let (size, mut attention) = (
            need(config, "head_dim")? * gpus,
            Self { window_tokens: need(config, "sliding_window")?, ..Self::default() },
        );
        for layer in 0..layers as usize {
            let ratio = match (config["layer_types"][layer].as_str(), config["compress_ratios"][layer].as_u64()) {
                (Some("sliding_attention"), _) => 0,
                (Some(kind), _) => need(&config["compress_rates"], kind)?,
                (None, ratio) => ratio.ok_or("config.json has no `compress_ratios`")?,
            };
            attention.windowed += size;
            attention.full += size.checked_div(ratio).unwrap_or(0);
            attention.index_bytes += if ratio == 4 { index_key_bytes(config)? * gpus / ratio } else { 0 };
        }
        Ok(attention)
    }

    /// The error says what is not known.
    pub fn from_config(config: &Value, gpus: u64) -> Result<Self, String> {
        let config = text_config(config);
        let kind = config["model_type"].as_str().unwrap_or("unnamed");
        let need = |key: &str| need(config, key);
        let pattern = |usual| Windows::AllBut(figure(&config["sliding_window_pattern"]).unwrap_or(usual));
        let windows = match kind {
            "llama" | "gemma" | "phi" | "olmo2" | "granite" | "cohere" | "glm4" | "glm4_moe" | "smollm3" => {
                Windows::Nowhere
            }
            "deepseek_v2" | "deepseek_v3" | "deepseek_v32" | "deepseek_v4" | "kimi_k2" | "qwen3_vl_text"
            | "qwen3_vl_moe_text" => Windows::Nowhere,
            "qwen3_next" | "qwen3_5_text" | "qwen3_5_moe_text" => {
                Windows::RecurrentBut(need("full_attention_interval").unwrap_or(4))
            }
            "llama4_text" => Windows::AllBut(need("no_rope_layer_interval").unwrap_or(4)),
            "mistral" | "ministral3" | "mixtral" | "phi3" | "starcoder2" => Windows::Everywhere,
            "qwen2" | "qwen2_moe" | "qwen3" | "qwen3_moe" => Windows::OptIn,
            "gemma2" | "gpt_oss" => pattern(2),
            "cohere2" | "olmo3" => pattern(4),
            "gemma3_text" | "gemma4_text" => pattern(6),
            _ => return Err(unknown(kind)),
        };
        let layers = need("num_hidden_layers")?;
        if layers > MOST_LAYERS {
            return Err(format!("config.json has {layers} layers"));
        }
        if kind == "deepseek_v4" {
            return Self::of_compressed(config, layers, gpus);
        }
        let each = if let Some(rank) = figure(&config["kv_lora_rank"]) {
            // Every GPU holds the whole latent.
            (rank + need("qk_rope_head_dim")?) * gpus
        } else {
            // These types have defaults of their own, which a configuration may leave out.
            let is_plain = matches!(kind, "llama" | "phi");
            let has_own_head_size = kind.starts_with("gemma")
                || (kind.starts_with("qwen3") && kind != "qwen3_moe")
                || matches!(kind, "gpt_oss" | "glm4" | "llama4_text" | "ministral3");
            let heads = need("num_attention_heads")?;
            let kv_heads = need("num_key_value_heads").or_else(|lack| if is_plain { Ok(heads) } else { Err(lack) })?;
            let head_size = need("head_dim")
                .or_else(|lack| if has_own_head_size { Err(lack) } else { Ok(need("hidden_size")? / heads) })?;
            // With more GPUs than KV heads, heads are copied.
            2 * kv_heads.max(gpus) * head_size
        };
        // Gemma 4's full layers have larger heads, and may have fewer.
        let of_full = if kind == "gemma4_text" {
            let own_heads = need("num_global_key_value_heads").ok().filter(|_| config["attention_k_eq_v"] == true);
            2 * own_heads.unwrap_or(need("num_key_value_heads")?).max(gpus) * need("global_head_dim")?
        } else {
            each
        };
        let window = figure(&config[if kind == "llama4_text" { "attention_chunk_size" } else { "sliding_window" }]);
        let mut attention = Self { window_tokens: window.unwrap_or(0), ..Self::default() };
        // The last layers may use an earlier one's cache.
        for layer in 0..layers.saturating_sub(need("num_kv_shared_layers").unwrap_or(0)) {
            let is_nth = |nth| (layer + 1).is_multiple_of(nth);
            let usual = match windows {
                Windows::RecurrentBut(nth) if !is_nth(nth) => "linear_attention",
                Windows::AllBut(nth) if !is_nth(nth) => "sliding_attention",
                Windows::Everywhere => "sliding_attention",
                Windows::OptIn
                    if config["use_sliding_window"] == true && Some(layer) >= config["max_window_layers"].as_u64() =>
                {
                    "sliding_attention"
                }
                _ => "full_attention",
            };
            match config["layer_types"][layer as usize].as_str().unwrap_or(usual) {
                "sliding_attention" | "chunked_attention" if window.is_some() => attention.windowed += each,
                "full_attention" | "indexed_attention" | "sliding_attention" | "chunked_attention" => {
                    attention.full += of_full
                }
                "linear_attention" if matches!(windows, Windows::RecurrentBut(_)) => {
                    attention.state_bytes = attention.state_bytes.saturating_add(recurrent_state_bytes(config)?);
                }
                other => return Err(format!("the cache of the layer type `{other}` is not known")),
            }
            attention.index_bytes += if kind == "deepseek_v32" { index_key_bytes(config)? * gpus } else { 0 };
        }
        Ok(attention)
    }

    pub fn from_gguf(header: &Header) -> Result<Self, String> {
        let need = |key: &str| figure(header.own(key)).ok_or_else(|| format!("the GGUF header has no single `{key}`"));
        let full_every = match header.architecture() {
            "llama" | "qwen2" | "qwen2moe" | "qwen3" | "qwen3moe" | "gemma" | "phi3" | "granite" | "smollm3"
            | "deepseek2" => 1,
            "gemma2" | "gpt-oss" => 2,
            "cohere2" => 4,
            "gemma3" => 6,
            other => return Err(unknown(other)),
        };
        let (layers, heads) = (need("block_count")?, need("attention.head_count")?);
        if layers > MOST_LAYERS {
            return Err(format!("the GGUF header has {layers} layers"));
        }
        let each = if need("attention.key_length_mla").is_ok() {
            need("attention.kv_lora_rank")? + need("rope.dimension_count")?
        } else {
            let size = |key| need(key).or_else(|_| need("embedding_length").map(|width| width / heads));
            let kv_heads =
                if header.own("attention.head_count_kv").is_null() { heads } else { need("attention.head_count_kv")? };
            kv_heads * (size("attention.key_length")? + size("attention.value_length")?)
        };
        let window = need("attention.sliding_window").ok();
        Ok(Self::of_layers(layers, each, window, |layer| !(layer + 1).is_multiple_of(full_every)))
    }

    pub fn memory_model(self, kv_dtype: &str, weights_bytes: u64, overhead_bytes: u64) -> Result<MemoryModel, String> {
        let bytes_for_32_values = match kv_dtype {
            "f32" | "float32" => 128,
            "f16" | "bf16" | "float16" | "bfloat16" => 64,
            "q8_0" => 34,
            "fp8" | "fp8_e4m3" | "fp8_e5m2" => 32,
            "q5_1" => 24,
            "q5_0" => 22,
            "q4_1" => 20,
            "q4_0" | "iq4_nl" => 18,
            other => return Err(format!("the size of the KV type `{other}` is not known")),
        };
        let bytes = |values: u64| values.saturating_mul(bytes_for_32_values).div_ceil(32);
        let window = SlidingWindow { tokens: self.window_tokens, kv_bytes_per_token: bytes(self.windowed) };
        let window = (self.windowed > 0).then_some(window);
        Ok(MemoryModel {
            weights_bytes,
            overhead_bytes,
            kv_bytes_per_token: bytes(self.full).saturating_add(self.index_bytes),
            window,
            state_bytes: self.state_bytes,
        })
    }
}

#[cfg(test)]
mod tests {
    use rtin_core::Digest;
    use serde_json::json;

    use super::*;

    /// Bytes for each token in full and windowed layers, and the window.
    fn figures(attention: Result<Attention, String>, kv_dtype: &str) -> Result<(u64, Option<(u64, u64)>), String> {
        let memory = attention?.memory_model(kv_dtype, 0, 0)?;
        Ok((memory.kv_bytes_per_token, memory.window.map(|window| (window.kv_bytes_per_token, window.tokens))))
    }

    fn config(kind: &str, [layers, heads, kv_heads, width]: [u64; 4], more: Value) -> Value {
        let mut config = json!({"model_type": kind, "num_hidden_layers": layers, "num_attention_heads": heads,
            "num_key_value_heads": kv_heads, "hidden_size": width});
        config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        config
    }

    #[test]
    fn reads_the_shapes_of_published_models() {
        let llama_8b = config("llama", [32, 32, 8, 4096], Value::Null);
        let qwen_7b =
            config("qwen2", [28, 28, 4, 3584], json!({"sliding_window": 131072, "use_sliding_window": false}));
        let mistral_7b = config("mistral", [32, 32, 8, 4096], json!({"sliding_window": 4096}));
        let gemma_27b = config("gemma3_text", [62, 32, 16, 5376], json!({"head_dim": 128, "sliding_window": 1024}));
        let types = ["sliding_attention", "full_attention"].repeat(12);
        let oss_20b =
            config("gpt_oss", [24, 64, 8, 2880], json!({"head_dim": 64, "sliding_window": 128, "layer_types": types}));
        let deepseek =
            config("deepseek_v3", [61, 128, 128, 7168], json!({"kv_lora_rank": 512, "qk_rope_head_dim": 64}));
        let cases = [
            (&llama_8b, 1, "bfloat16", (131_072, None)),
            (&llama_8b, 2, "fp8", (65_536, None)),
            (&qwen_7b, 1, "bfloat16", (57_344, None)),
            (&qwen_7b, 8, "bfloat16", (114_688, None)),
            (&mistral_7b, 1, "float16", (0, Some((131_072, 4096)))),
            (
                &json!({"model_type": "gemma3", "text_config": gemma_27b}),
                1,
                "bfloat16",
                (10 * 8192, Some((52 * 8192, 1024))),
            ),
            (&oss_20b, 1, "bfloat16", (24_576, Some((24_576, 128)))),
            (&deepseek, 1, "bfloat16", (70_272, None)),
            (&deepseek, 8, "bfloat16", (8 * 70_272, None)),
        ];
        for (config, gpus, kv_dtype, expected) in cases {
            assert_eq!(figures(Attention::from_config(config, gpus), kv_dtype), Ok(expected), "{config}");
        }
    }

    #[test]
    fn reads_chunked_shared_indexed_and_recurrent_layers() {
        let scout = config("llama4_text", [48, 40, 8, 5120], json!({"head_dim": 128, "attention_chunk_size": 8192}));
        let gemma = json!({"head_dim": 256, "global_head_dim": 512, "sliding_window": 512, "num_kv_shared_layers": 18});
        let indexed = config(
            "deepseek_v32",
            [61, 128, 128, 7168],
            json!({"kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_head_dim": 128}),
        );
        let compressed =
            json!({"head_dim": 512, "sliding_window": 128, "index_head_dim": 128, "compress_ratios": [0, 4, 128]});
        let cases = [
            (config("qwen3_vl_text", [36, 32, 8, 4096], json!({"head_dim": 128})), (36 * 4096, None)),
            (scout, (12 * 4096, Some((36 * 4096, 8192)))),
            (config("gemma4_text", [42, 8, 2, 2560], gemma), (4 * 4096, Some((20 * 2048, 512)))),
            (indexed, (70_272 + 61 * 132, None)),
            (config("deepseek_v4", [3, 64, 1, 4096], compressed), (256 + 8 + 33, Some((3 * 1024, 128)))),
        ];
        for (config, expected) in cases {
            assert_eq!(figures(Attention::from_config(&config, 1), "bfloat16"), Ok(expected), "{config}");
        }
        let linear = json!({"head_dim": 256, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
"linear_num_key_heads": 16, "linear_num_value_heads": 32});
        let memory = Attention::from_config(&config("qwen3_next", [48, 16, 2, 2048], linear), 1)
            .unwrap()
            .memory_model("bf16", 0, 0)
            .unwrap();
        assert_eq!(memory.kv_bytes(1000), 1000 * 12 * 2048 + 36 * 2 * (8192 * 3 + 32 * 128 * 128));
        assert_eq!(memory.tokens_cached_in(memory.kv_bytes(1000)), 1000);
    }

    #[test]
    fn never_guesses() {
        let cases = [
            (config("jamba", [32, 32, 8, 4096], Value::Null), "f16", "`jamba`"),
            (config("gemma3_text", [34, 8, 4, 2560], Value::Null), "f16", "`head_dim`"),
            (
                config("qwen3", [1, 8, 4, 64], json!({"head_dim": 8, "layer_types": ["linear_attention"]})),
                "f16",
                "linear_",
            ),
            (config("llama", [32, 32, 8, 4096], Value::Null), "nvfp4", "`nvfp4`"),
        ];
        for (config, kv_dtype, named) in cases {
            assert!(
                figures(Attention::from_config(&config, 1), kv_dtype).is_err_and(|lack| lack.contains(named)),
                "{config}"
            );
        }
    }

    #[test]
    fn reads_a_gguf_header() {
        let read = |architecture: &str, entries: Value| {
            let fields = entries
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| (format!("{architecture}.{key}"), value.clone()));
            let metadata = fields.chain([("general.architecture".to_owned(), architecture.into())]).collect();
            Attention::from_gguf(&Header { metadata, tokenizer: Digest::ZERO, bytes: 0 })
        };
        let mut shape = json!({"block_count": 30, "attention.head_count": 9, "attention.head_count_kv": 3,
            "embedding_length": 576, "attention.sliding_window": 512});
        // llama-server logs 35.86 MiB for 3,072 tokens of this model.
        assert_eq!(figures(read("llama", shape.clone()), "q8_0"), Ok((12_240, None)));
        assert_eq!(figures(read("gemma3", shape.clone()), "f16"), Ok((5 * 768, Some((25 * 768, 512)))));
        assert!(read("mamba", shape.clone()).is_err());
        shape["attention.head_count_kv"] = json!([3, 0]);
        assert!(read("llama", shape).is_err());
    }
}
