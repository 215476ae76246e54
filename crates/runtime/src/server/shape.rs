//! What a model's headers say of it: its precision, the context that it holds and the memory that it takes.

use std::io::Read;
use std::path::Path;

use rtin_core::budget::MemoryModel;
use rtin_core::study::{Dtype, ModelTable, RopeScaling, RopeType, RuntimeTable};
use serde_json::{Value, json};

use super::attention::{Attention, text_config};
use super::files::{Files, gguf_parts};
use super::gguf::Header;
use crate::RuntimeError;
use crate::embedded::{LoadError, ModelFolder, malformed};

/// Stated allowances for activations, graphs and the server itself.
const OVERHEAD_BYTES_PER_GPU: u64 = 2 << 30;
const LLAMA_OVERHEAD_BYTES: u64 = 256 << 20;
const MAX_INDEX_BYTES: u64 = 100 << 20;

#[derive(Clone, Debug)]
pub struct Shape {
    /// What weights and activations are computed in. `None` for a GGUF, which has its own.
    pub dtype: Option<&'static str>,
    pub quantization: Option<String>,
    /// With any rope scaling.
    pub context_tokens: Option<u32>,
    /// The error says what is not known.
    pub memory: Result<MemoryModel, String>,
    /// Changes to the model's own configuration, in the form that its server takes.
    pub overrides: Option<String>,
}

/// The bytes of a safetensors file's tensors, once those in full or half precision take `float_bytes` a value.
fn tensor_bytes(path: &Path, float_bytes: u64) -> Result<u64, LoadError> {
    let (mut file, mut length) = (fs_err::File::open(path)?, [0; 8]);
    file.read_exact(&mut length).map_err(malformed("weights"))?;
    let index = std::io::BufReader::new(file.take(u64::from_le_bytes(length).min(MAX_INDEX_BYTES)));
    let index: serde_json::Map<String, Value> = serde_json::from_reader(index).map_err(malformed("weights"))?;
    let bytes = index.values().filter_map(|tensor| {
        let stored = tensor["data_offsets"][1].as_u64()?.checked_sub(tensor["data_offsets"][0].as_u64()?)?;
        Some(match tensor["dtype"].as_str()? {
            "F32" => stored / 4 * float_bytes,
            "F16" | "BF16" => (stored / 2).saturating_mul(float_bytes),
            _ => stored,
        })
    });
    Ok(bytes.fold(0, u64::saturating_add))
}

fn stretched(context_tokens: Option<u64>, scaling: Option<RopeScaling>) -> Option<u32> {
    let Some(scaling) = scaling else { return context_tokens?.try_into().ok() };
    let original = scaling.original_max_position_embeddings.map(u64::from).or(context_tokens)?;
    Some((original as f64 * scaling.factor) as u32)
}

/// vLLM replaces the whole table, and takes a YaRN model's `max_position_embeddings` as scaled already.
fn rope_overrides(config: &Value, scaling: RopeScaling) -> Value {
    let text = text_config(config);
    let mut overrides = json!({"rope_parameters": {"rope_type": scaling.rope_type, "factor": scaling.factor}});
    if let Some(base) = text["rope_parameters"].get("rope_theta").or(text.get("rope_theta")) {
        overrides["rope_parameters"]["rope_theta"] = base.clone();
    }
    if scaling.rope_type == RopeType::Yarn {
        let trained = text["max_position_embeddings"].as_u64();
        let original = scaling.original_max_position_embeddings.map(u64::from).or(trained);
        overrides["rope_parameters"]["original_max_position_embeddings"] = json!(original);
        overrides["max_position_embeddings"] = json!(stretched(trained, Some(scaling)));
    }
    if std::ptr::eq(text, config) { overrides } else { json!({"text_config": overrides}) }
}

/// Why the files do not tell what the server will hold.
fn doubt_about_memory(config: &Value, runtime: &RuntimeTable) -> Option<&'static str> {
    const RESHAPING: [&str; 4] = ["--quantization", "--hf-overrides", "--json-model-override-args", "--override-kv"];
    let reshapes = |arg: &String| arg == "-q" || RESHAPING.iter().any(|flag| arg.replace('_', "-").starts_with(flag));
    let quantized = &config["quantization_config"];
    let has_own_cache = ["kv_cache_scheme", "kv_cache_quant_algo"].iter().any(|key| !quantized[key].is_null());
    match runtime.args.iter().flatten().any(reshapes) {
        true => Some("`args` change the model as it loads"),
        false => (has_own_cache && runtime.kv_dtype.is_none())
            .then_some("the checkpoint has a KV type that `kv_dtype` does not state"),
    }
}

/// `config.json`, with the quantization that older ModelOpt checkpoints keep in a file of its own.
pub fn read_config(folder: &ModelFolder) -> Result<Value, LoadError> {
    let (mut config, apart) = (folder.optional_json("config.json")?, folder.optional_json("hf_quant_config.json")?);
    if let Some((config, apart)) = config.as_object_mut().zip(apart.get("quantization")) {
        config.entry("quantization_config").or_insert_with(|| apart.clone());
    }
    Ok(config)
}

impl Shape {
    pub fn read(files: &Files, table: &ModelTable, gpus: usize) -> Result<Self, RuntimeError> {
        let Some(first) = &files.gguf else {
            let weights_bytes = |float_bytes| {
                let sizes =
                    files.weight_files()?.into_iter().map(|name| tensor_bytes(&files.require(&name)?, float_bytes));
                sizes.sum::<Result<u64, LoadError>>()
            };
            return Self::of_config(&read_config(&files.folder)?, table, gpus, weights_bytes);
        };
        let header = Header::read(&files.require(first)?)
            .map_err(|error| RuntimeError::setting("runtime.path", format!("{first}: {error}")))?;
        let sizes = gguf_parts(first).into_iter().map(|part| Ok(fs_err::metadata(files.require(&part)?)?.len()));
        let weights_bytes = sizes.sum::<Result<u64, LoadError>>()?.saturating_sub(header.bytes);
        let kv_dtype = table.runtime.kv_dtype.as_deref().unwrap_or("f16");
        let overhead_bytes = LLAMA_OVERHEAD_BYTES * gpus.max(1) as u64;
        let memory = Attention::from_gguf(&header)
            .and_then(|attention| attention.memory_model(kv_dtype, weights_bytes, overhead_bytes));
        let memory = doubt_about_memory(&Value::Null, &table.runtime).map_or(memory, |doubt| Err(doubt.to_owned()));
        let (trained, scaling) = (header.own("context_length").as_u64(), table.runtime.rope_scaling);
        let context_tokens = stretched(trained, scaling);
        let entries = scaling.zip(trained).zip(context_tokens).map(|((scaling, trained), stretched)| {
            let original = scaling.original_max_position_embeddings.map_or(trained, u64::from);
            let name = header.architecture();
            format!("{name}.context_length=int:{stretched},{name}.rope.scaling.original_context_length=int:{original}")
        });
        Ok(Self {
            dtype: None,
            quantization: header.quantization(),
            context_tokens,
            memory: table.frozen("", None).memory.map_or(memory, Ok),
            overrides: entries,
        })
    }

    /// `weights_bytes` is told how many bytes an unquantized value will take.
    pub fn of_config(
        config: &Value,
        table: &ModelTable,
        gpus: usize,
        weights_bytes: impl FnOnce(u64) -> Result<u64, LoadError>,
    ) -> Result<Self, RuntimeError> {
        let (runtime, text, gpus) = (&table.runtime, text_config(config), gpus.max(1) as u64);
        let is_half = [text, config]
            .iter()
            .any(|settings| settings["dtype"] == "float16" || settings["torch_dtype"] == "float16");
        // Left to itself, a server picks by the GPU, and one pin would cover two precisions.
        let (dtype, float_bytes) = match runtime.dtype.unwrap_or(if is_half { Dtype::Float16 } else { Dtype::Bfloat16 })
        {
            Dtype::Bfloat16 => ("bfloat16", 2),
            Dtype::Float16 => ("float16", 2),
            Dtype::Float32 => ("float32", 4),
        };
        let weights_bytes = weights_bytes(float_bytes)?;
        let kv_dtype = runtime.kv_dtype.as_deref().filter(|stated| *stated != "auto").unwrap_or(dtype);
        let memory = match doubt_about_memory(config, runtime) {
            Some(doubt) => Err(doubt.to_owned()),
            None => Attention::from_config(config, gpus)
                .and_then(|attention| attention.memory_model(kv_dtype, weights_bytes, OVERHEAD_BYTES_PER_GPU * gpus)),
        };
        // A configuration with scaling of its own may hold more than it says, so the server decides.
        let scales_itself = ["rope_scaling", "rope_parameters"].iter().any(|key| text[key]["factor"].is_number());
        let trained =
            text["max_position_embeddings"].as_u64().filter(|_| !scales_itself || runtime.rope_scaling.is_some());
        Ok(Self {
            dtype: Some(dtype),
            quantization: Some(
                ["quant_method", "quant_algo"]
                    .iter()
                    .find_map(|key| config["quantization_config"][key].as_str())
                    .unwrap_or(dtype)
                    .to_owned(),
            ),
            context_tokens: stretched(trained, runtime.rope_scaling),
            memory: table.frozen("", None).memory.map_or(memory, Ok),
            overrides: runtime.rope_scaling.map(|scaling| rope_overrides(config, scaling).to_string()),
        })
    }

    pub fn require_context(&self, wanted: u32) -> Result<(), RuntimeError> {
        let Some(most) = self.context_tokens.filter(|most| *most < wanted) else { return Ok(()) };
        let problem = format!(
            "this model holds {most} tokens; set it to {most} or less, or set `rope_scaling` under its runtime"
        );
        Err(RuntimeError::setting("context_tokens", problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantized_tensors_count_as_stored_and_others_as_served() {
        let index = json!({
            "__metadata__": {"format": "pt"},
            "qweight": {"dtype": "I32", "shape": [250], "data_offsets": [0, 1000]},
            "scales": {"dtype": "F16", "shape": [50], "data_offsets": [1000, 1100]},
            "norm": {"dtype": "F32", "shape": [10], "data_offsets": [1100, 1140]},
        });
        let (file, index) = (tempfile::NamedTempFile::new().unwrap(), index.to_string());
        std::fs::write(&file, [&(index.len() as u64).to_le_bytes(), index.as_bytes(), &[0; 1140]].concat()).unwrap();
        assert_eq!([2, 4].map(|float_bytes| tensor_bytes(file.path(), float_bytes).unwrap()), [1120, 1240]);
    }
}
