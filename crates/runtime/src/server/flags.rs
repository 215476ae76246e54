//! A server's command line, derived from the pin and the budget.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rtin_core::budget::{MemoryModel, SlidingWindow};
use rtin_core::study::{ModelTable, RopeType, RuntimeKind, RuntimeTable};
use rtin_core::text::sized;

use super::Placement;
use super::shape::Shape;
use super::supervise::Order;
use crate::RuntimeError;

/// The share of a GPU that a server may plan for when no ceiling is stated.
const USABLE_SHARE: f64 = 0.9;
/// Caches are handed out in blocks, and each sequence may leave one part empty.
const BLOCK_TOKENS: u64 = 256;
/// The most tokens that vLLM computes at once by default, in its two batches. A large GPU has twice as many.
const PREFILL_TOKENS: u64 = 16_384;
const LARGE_GPU_BYTES: u64 = 160 << 30;
/// A cache leaves this share of a ceiling free, since the overhead is only an allowance.
const SLACK_BELOW_A_CEILING: u64 = 10;

/// Flags that would make the pin or the memory model untrue, and the key to use in their place.
const OWNED: [(&str, &str); 16] = [
    ("-m --model --model-path --tokenizer --tokenizer-path -hf --hf-repo -mu --model-url --hf-config-path", "path"),
    ("--lora --lora-scaled --lora-modules --lora-paths --control-vector", "path"),
    ("--revision --tokenizer-revision", "revision"),
    ("-c --ctx-size --max-model-len --context-length", "context_tokens"),
    ("-np --parallel --max-num-seqs --max-running-requests", "slots"),
    (
        "-tp --tp --tp-size --tensor-parallel-size -pp --pp-size --pipeline-parallel-size -dp --dp-size --data-parallel-size",
        "gpus",
    ),
    ("--dtype", "dtype"),
    ("-ctk -ctv --cache-type-k --cache-type-v --kv-cache-dtype", "kv_dtype"),
    ("--kv-cache-memory-bytes --max-total-tokens", "kv_cache"),
    ("--chat-template --chat-template-file --no-jinja", "chat_template"),
    (
        "--enable-prefix-caching --no-enable-prefix-caching --disable-radix-cache --cache-prompt --no-cache-prompt",
        "cache",
    ),
    ("--tool-call-parser", "tool_parser"),
    ("--reasoning-parser --reasoning-format", "reasoning_parser"),
    ("--enable-deterministic-inference", "deterministic"),
    ("--rope-scaling --rope-scale", "rope_scaling"),
    ("--host --port --api-key --hf-token --alias --served-model-name --config", ""),
];

pub fn check_args(runtime: &RuntimeTable) -> Result<(), RuntimeError> {
    for (name, key) in [("VLLM_BATCH_INVARIANT", "deterministic"), ("CUDA_VISIBLE_DEVICES", "gpus")] {
        if runtime.env.as_ref().is_some_and(|env| env.contains_key(name)) {
            return Err(RuntimeError::setting(
                "runtime.env",
                format!("the worker sets {name} itself; remove it, and set `{key}`"),
            ));
        }
    }
    for arg in runtime.args.iter().flatten() {
        let flag = arg.split('=').next().unwrap_or(arg).replace('_', "-");
        let problem = match OWNED.iter().find(|(flags, _)| flags.split(' ').any(|owned| owned == flag)) {
            Some((_, "")) => format!("the worker must decide {flag} itself; remove it"),
            Some((_, key)) => format!("{flag} would go round the pin; remove it, and set `{key}`"),
            None if flag.starts_with('-') && flag.contains(' ') => {
                format!("write \"{arg}\" as separate items, one for each word")
            }
            None => continue,
        };
        return Err(RuntimeError::setting("runtime.args", problem));
    }
    Ok(())
}

/// A name is looked up in `PATH`, and a path starts at the configuration's folder.
pub fn program(runtime: &RuntimeTable, base: &Path) -> PathBuf {
    match runtime.program.as_deref().unwrap_or(runtime.kind.name()) {
        path if path.contains('/') => base.join(path),
        name => name.into(),
    }
}

pub fn how_to_install(kind: RuntimeKind) -> String {
    let install = match kind {
        RuntimeKind::LlamaServer => "install llama.cpp".to_owned(),
        other => format!("run `pip install {}`", other.name()),
    };
    format!("{install}, or set `program` to its path")
}

/// Taken for a model that does not state its context, and the least that one is shortened to.
pub const USUAL_CONTEXT_TOKENS: u32 = 8192;
/// The most that a default context may take over all slots, where the memory for it is not known.
const UNSIZED_CACHE_TOKENS: u32 = 32_768;

/// The KV cache that a server is given, over all its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub tokens: u64,
    pub bytes: u64,
}

impl Placement {
    /// What a server may plan to use of its GPUs together.
    pub fn usable_bytes(&self, runtime: &RuntimeTable) -> Option<u64> {
        let smallest = (self.gpus.iter().filter_map(|gpu| gpu.total_bytes).min()? as f64 * USABLE_SHARE) as u64;
        Some(runtime.gpu_memory_ceiling.map_or(smallest, |ceiling| ceiling.0.min(smallest)) * self.gpus.len() as u64)
    }

    /// The context to launch a server with: the stated one or else the model's own, halved until it fits.
    pub fn context(&self, runtime: &RuntimeTable, shape: &Shape) -> u32 {
        if let Some(stated) = self.context_tokens {
            return stated;
        }
        let mut context = shape.context_tokens.unwrap_or(USUAL_CONTEXT_TOKENS);
        // With nothing to size it by, the server's memory could run out at its start.
        if self.usable_bytes(runtime).is_none() || shape.memory.is_err() || runtime.args.is_some() {
            let copies = if runtime.kind == RuntimeKind::LlamaServer { runtime.slots() } else { 1 };
            context = context.min((UNSIZED_CACHE_TOKENS / copies).max(USUAL_CONTEXT_TOKENS));
        }
        while context > USUAL_CONTEXT_TOKENS && self.pool_for(context, runtime, shape).is_err() {
            context = (context / 2).max(USUAL_CONTEXT_TOKENS);
        }
        context
    }

    /// Room for every slot at the most that the budget allows, as far as it fits, and never for less than one context.
    pub fn pool(&self, runtime: &RuntimeTable, shape: &Shape) -> Result<Option<Pool>, RuntimeError> {
        self.pool_for(self.context(runtime, shape), runtime, shape)
    }

    /// vLLM pads each kind of layer to whole groups, each the size of the rarer kind. Of a windowed layer it keeps the
    /// window and the part of a prompt that it is working on.
    fn in_vllm(&self, memory: MemoryModel) -> MemoryModel {
        let Some(window) = memory.window else { return memory };
        let group = [memory.kv_bytes_per_token, window.kv_bytes_per_token]
            .into_iter()
            .filter(|bytes| *bytes > 0)
            .min()
            .unwrap_or(1);
        let padded = |bytes: u64| bytes.div_ceil(group).saturating_mul(group);
        let is_small = !self.gpus.is_empty()
            && self.gpus.iter().all(|gpu| gpu.total_bytes.is_some_and(|bytes| bytes < LARGE_GPU_BYTES));
        let tokens = window.tokens + if is_small { PREFILL_TOKENS } else { 2 * PREFILL_TOKENS };
        let window = Some(SlidingWindow { tokens, kv_bytes_per_token: padded(window.kv_bytes_per_token) });
        MemoryModel { kv_bytes_per_token: padded(memory.kv_bytes_per_token), window, ..memory }
    }

    fn pool_for(&self, context: u32, runtime: &RuntimeTable, shape: &Shape) -> Result<Option<Pool>, RuntimeError> {
        let Ok(memory) = &shape.memory else {
            let problem = "SGLang takes it in tokens, whose size is not known; state `weights` and `kv_per_token` under [model.memory]";
            let is_lost = runtime.kind == RuntimeKind::Sglang && runtime.kv_cache.is_some();
            return if is_lost { Err(RuntimeError::setting("runtime.kv_cache", problem)) } else { Ok(None) };
        };
        let (each, context, slots) = (memory.most_kv_bytes_per_token(), u64::from(context), u64::from(runtime.slots()));
        let as_served = if runtime.kind == RuntimeKind::Vllm {
            self.in_vllm(*memory)
        } else {
            MemoryModel { window: None, kv_bytes_per_token: each, ..*memory }
        };
        let held = |tokens: u64| as_served.kv_bytes(tokens + BLOCK_TOKENS);
        let (least, usable) = (held(context), self.usable_bytes(runtime));
        let live = self.memory_limit_bytes.map_or(context, |limit| memory.tokens_within(limit).min(context));
        let slack = |usable: u64| runtime.gpu_memory_ceiling.map_or(0, |_| usable / SLACK_BELOW_A_CEILING);
        let fitting = usable
            .map_or(u64::MAX, |usable| usable.saturating_sub(memory.resident_bytes()).saturating_sub(slack(usable)));
        let needed = match runtime.kv_cache {
            _ if runtime.kind == RuntimeKind::LlamaServer => memory.kv_bytes(context).saturating_mul(slots),
            Some(stated) if stated.0 < least => {
                let problem = format!("one context takes {}; raise it, or lower `context_tokens`", sized(least));
                return Err(RuntimeError::setting("runtime.kv_cache", problem));
            }
            Some(stated) => stated.0,
            None => held(live).saturating_mul(slots).min(fitting).max(least),
        };
        let (tokens, usable) = (
            needed.saturating_sub(memory.state_bytes.saturating_mul(slots)).max(least - memory.state_bytes) / each,
            usable.unwrap_or(u64::MAX),
        );
        // With `args` the user may have moved part of the model elsewhere, and the server then decides.
        if memory.resident_bytes().saturating_add(needed) > usable && runtime.args.is_none() {
            let problem = format!(
                "the model needs {} for weights and overhead and {} for its cache, and may use {} of its GPUs; give it more \
                 GPUs, lower `context_tokens` or `slots`, or use quantized weights",
                sized(memory.resident_bytes()),
                sized(needed),
                sized(usable),
            );
            return Err(RuntimeError::setting("runtime.gpus", problem));
        }
        Ok(Some(Pool { tokens, bytes: needed }))
    }
}

pub struct Launch<'a> {
    pub table: &'a ModelTable,
    pub base: &'a Path,
    pub model: &'a Path,
    pub shape: &'a Shape,
    pub placement: &'a Placement,
}

#[derive(Default)]
struct Args(Vec<String>);

impl Args {
    fn set(&mut self, flag: &str, value: impl ToString) {
        self.0.extend([flag.to_owned(), value.to_string()]);
    }

    fn set_any(&mut self, flag: &str, value: Option<impl ToString>) {
        value.into_iter().for_each(|value| self.set(flag, value));
    }

    fn add_if(&mut self, is_wanted: bool, flag: &str) {
        self.0.extend(is_wanted.then(|| flag.to_owned()));
    }
}

impl Launch<'_> {
    /// The server listens on loopback at `port`, and answers only to `key`.
    pub fn order(&self, port: u16, key: &str) -> Result<Order, RuntimeError> {
        let (runtime, placement) = (&self.table.runtime, self.placement);
        let pool = placement.pool(runtime, self.shape)?;
        let mut environment = runtime.env.clone().unwrap_or_default();
        let mut args = match runtime.kind {
            RuntimeKind::Vllm => self.vllm(pool, key, &mut environment),
            RuntimeKind::Sglang => self.sglang(pool, key),
            _ => self.llama(key, &mut environment),
        };
        args.set("--host", "127.0.0.1");
        args.set("--port", port);
        args.0.extend(runtime.args.clone().unwrap_or_default());
        if !placement.gpus.is_empty() || placement.is_cpu_only {
            let uuids: Vec<_> = placement.gpus.iter().map(|gpu| gpu.uuid.as_str()).collect();
            environment.insert("CUDA_VISIBLE_DEVICES".into(), uuids.join(","));
        }
        Ok(Order { program: program(runtime, self.base), args: args.0, environment })
    }

    fn chat_template(&self) -> Option<String> {
        self.table.runtime.chat_template.as_ref().map(|file| self.base.join(file).display().to_string())
    }

    /// `bytes` over all GPUs, as a share of each, rounded up to a percent.
    fn share(&self, bytes: u64) -> Option<f64> {
        let each = self.placement.gpus.iter().filter_map(|gpu| gpu.total_bytes).min()?;
        let share = bytes as f64 / (each as f64 * self.placement.gpus.len() as f64);
        Some(((share * 100.0).ceil() / 100.0).min(USABLE_SHARE))
    }

    /// What a server that sizes its own cache may take. The rest is for what it does not count.
    fn within_ceiling(&self) -> Option<u64> {
        let runtime = &self.table.runtime;
        runtime
            .gpu_memory_ceiling
            .and(self.placement.usable_bytes(runtime))
            .map(|bytes| (bytes as f64 * USABLE_SHARE) as u64)
    }

    fn vllm(&self, pool: Option<Pool>, key: &str, environment: &mut BTreeMap<String, String>) -> Args {
        let (runtime, placement) = (&self.table.runtime, self.placement);
        let gpus = placement.gpu_count.max(1);
        let mut args = Args(vec!["serve".into(), self.model.display().to_string()]);
        args.set("--served-model-name", &self.table.id);
        args.set("--max-model-len", placement.context(runtime, self.shape));
        args.set("--max-num-seqs", runtime.slots());
        args.set("--tensor-parallel-size", gpus);
        args.set_any("--dtype", self.shape.dtype);
        args.set_any("--kv-cache-dtype", runtime.kv_dtype.as_ref());
        let pool_bytes = pool.map(|pool| pool.bytes).or(runtime.kv_cache.map(|stated| stated.0));
        args.set_any("--kv-cache-memory-bytes", pool_bytes.map(|bytes| bytes.div_ceil(gpus as u64)));
        // It will not start unless this share is free, whatever the size of its cache.
        let planned = pool
            .zip(self.shape.memory.as_ref().ok())
            .map(|(pool, figures)| figures.resident_bytes().saturating_add(pool.bytes));
        args.set_any("--gpu-memory-utilization", planned.or(self.within_ceiling()).and_then(|bytes| self.share(bytes)));
        args.add_if(placement.is_warm, "--enable-prefix-caching");
        args.add_if(!placement.is_warm, "--no-enable-prefix-caching");
        args.add_if(true, "--enable-prompt-tokens-details");
        args.add_if(true, "--disable-uvicorn-access-log");
        args.set("--generation-config", "vllm");
        args.set("--seed", 0);
        args.set_any("--hf-overrides", self.shape.overrides.as_ref());
        args.set_any("--chat-template", self.chat_template());
        args.add_if(runtime.tool_parser.is_some(), "--enable-auto-tool-choice");
        args.set_any("--tool-call-parser", runtime.tool_parser.as_ref());
        args.set_any("--reasoning-parser", runtime.reasoning_parser.as_ref());
        let is_invariant = u8::from(runtime.deterministic == Some(true)).to_string();
        let fixed = [("VLLM_API_KEY", key), ("VLLM_BATCH_INVARIANT", &is_invariant), ("VLLM_NO_USAGE_STATS", "1")];
        environment.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        args
    }

    fn sglang(&self, pool: Option<Pool>, key: &str) -> Args {
        let (runtime, placement) = (&self.table.runtime, self.placement);
        let mut args = Args(vec!["serve".into()]);
        args.set("--model-path", self.model.display());
        args.set("--served-model-name", &self.table.id);
        args.set("--context-length", placement.context(runtime, self.shape));
        args.set("--max-running-requests", runtime.slots());
        args.set("--tp-size", placement.gpu_count.max(1));
        args.set_any("--dtype", self.shape.dtype);
        args.set_any("--kv-cache-dtype", runtime.kv_dtype.as_ref());
        args.set_any("--max-total-tokens", pool.map(|pool| pool.tokens));
        args.set_any(
            "--mem-fraction-static",
            self.within_ceiling().filter(|_| pool.is_none()).and_then(|bytes| self.share(bytes)),
        );
        args.add_if(!placement.is_warm, "--disable-radix-cache");
        args.add_if(true, "--enable-cache-report");
        args.add_if(runtime.deterministic == Some(true), "--enable-deterministic-inference");
        args.set("--sampling-defaults", "openai");
        args.set("--random-seed", 0);
        args.set_any("--json-model-override-args", self.shape.overrides.as_ref());
        args.set_any("--chat-template", self.chat_template());
        args.set_any("--tool-call-parser", runtime.tool_parser.as_ref());
        args.set_any("--reasoning-parser", runtime.reasoning_parser.as_ref());
        args.set("--api-key", key);
        args
    }

    fn llama(&self, key: &str, environment: &mut BTreeMap<String, String>) -> Args {
        let (runtime, placement) = (&self.table.runtime, self.placement);
        let mut args = Args::default();
        args.set("--model", self.model.display());
        args.set("--alias", &self.table.id);
        // It divides its context among its slots.
        args.set("--ctx-size", u64::from(placement.context(runtime, self.shape)) * u64::from(runtime.slots()));
        args.set("--parallel", runtime.slots());
        args.set("--fit", "off");
        args.set("--gpu-layers", if placement.is_cpu_only { "0" } else { "all" });
        args.set_any("--device", placement.is_cpu_only.then_some("none"));
        args.set_any("--cache-type-k", runtime.kv_dtype.as_ref());
        args.set_any("--cache-type-v", runtime.kv_dtype.as_ref());
        args.add_if(!placement.is_warm, "--no-cache-prompt");
        args.set_any("--cache-ram", (!placement.is_warm).then_some(0));
        args.add_if(true, "--no-context-shift");
        args.add_if(true, "--jinja");
        if let Some(scaling) = runtime.rope_scaling {
            args.set("--rope-scaling", if scaling.rope_type == RopeType::Yarn { "yarn" } else { "linear" });
            args.set("--rope-scale", scaling.factor);
            // Without this it holds each slot to the context that the model was trained on.
            args.set_any("--override-kv", self.shape.overrides.as_ref());
        }
        args.set_any("--chat-template-file", self.chat_template());
        args.set_any("--reasoning-format", runtime.reasoning_parser.as_ref());
        environment.insert("LLAMA_API_KEY".into(), key.into());
        args
    }
}
