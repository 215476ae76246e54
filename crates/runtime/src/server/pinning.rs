//! Makes a served model's pin from its files, its settings and what its server says and does.

use std::collections::BTreeMap;
use std::path::Path;

use rtin_core::Digest;
use rtin_core::pin::{ATTACHED, Assurance, Pin, SERVER, lacks};
use rtin_core::study::{ModelTable, RuntimeKind, RuntimeTable};
use serde_json::json;

use super::Recipe;
use super::api::Api;
use super::files::{Files, gguf_parts};
use super::gguf::Header;
use super::probe::Probe;
use super::shape::Shape;
use crate::RuntimeError;
use crate::embedded::Chat;

/// What the files and the configuration decide of a pin.
pub struct Described {
    pub pin: Pin,
    pub shape: Option<Shape>,
}

fn is_tokenizer(name: &str) -> bool {
    ["tokenizer.model", "vocab.json", "merges.txt", "tekken.json", "tiktoken.model"].contains(&name)
        || name.ends_with(".tiktoken")
}

fn is_configuration(name: &str) -> bool {
    ["config.json", "generation_config.json", "tokenizer_config.json", "params.json", "hf_quant_config.json"]
        .contains(&name)
        || name.ends_with(".py")
}

/// The number of slots and the size of the cache are left out, so that a run can resume on other hardware.
fn stated_settings(runtime: &RuntimeTable, shape: Option<&Shape>, gpus: usize) -> BTreeMap<String, String> {
    let settings = [
        (SERVER, Some(if runtime.launches() { "launched" } else { ATTACHED }.to_owned())),
        ("dtype", shape.and_then(|shape| shape.dtype).map(str::to_owned)),
        ("kv_dtype", runtime.kv_dtype.clone()),
        ("gpus", (gpus > 1).then(|| gpus.to_string())),
        ("deterministic", runtime.deterministic.filter(|is_set| *is_set).map(|is_set| is_set.to_string())),
        ("rope_scaling", runtime.rope_scaling.map(|scaling| json!(scaling).to_string())),
        ("tool_parser", runtime.tool_parser.clone()),
        ("reasoning_parser", runtime.reasoning_parser.clone()),
        ("args", runtime.args.as_ref().filter(|args| !args.is_empty()).map(|args| json!(args).to_string())),
        ("env", runtime.env.as_ref().filter(|env| !env.is_empty()).map(|env| json!(env).to_string())),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// Returns the chat template.
fn hash_files(files: &Files, pin: &mut Pin) -> Result<Option<String>, RuntimeError> {
    if let Some(first) = &files.gguf {
        let header = Header::read(&files.path())?;
        (pin.weights, pin.tokenizer) = (Some(files.digest(&gguf_parts(first))?), Some(header.tokenizer));
        return Ok(header.text("tokenizer.chat_template").map(str::to_owned));
    }
    // Where a folder has its weights in two layouts, either may be loaded.
    pin.weights = Some(files.digest(&files.names(|name| name.ends_with(".safetensors"))?)?);
    let tokenizer =
        if files.folder.has("tokenizer.json") { vec!["tokenizer.json".into()] } else { files.names(is_tokenizer)? };
    pin.tokenizer = (!tokenizer.is_empty()).then(|| files.digest(&tokenizer)).transpose()?;
    pin.settings.insert("config".into(), files.digest(&files.names(is_configuration)?)?.to_string());
    Ok(Chat::template_source(&files.folder).ok().flatten())
}

fn own_template(table: &ModelTable, base: &Path) -> Result<Option<String>, RuntimeError> {
    let read = |file| {
        fs_err::read_to_string(base.join(file)).map_err(|error| RuntimeError::setting("runtime.chat_template", error))
    };
    table.runtime.chat_template.as_ref().map(read).transpose()
}

impl Recipe {
    /// Hashes the model's files, which blocks.
    pub(super) fn describe(&self) -> Result<Described, RuntimeError> {
        let Self { table, base, files, placement } = self;
        let runtime = &table.runtime;
        let shape = files.as_ref().map(|files| Shape::read(files, table, placement.gpu_count)).transpose()?;
        let assurance = if files.is_some() { Assurance::Verified } else { Assurance::Declared };
        let mut pin = Pin::named(&table.id, runtime.kind.name(), assurance);
        pin.revision = table.revision.clone();
        pin.settings = stated_settings(runtime, shape.as_ref(), placement.gpu_count);
        let unseen = || {
            table.frozen("", None).memory.ok_or_else(|| "the model's files are out of sight without `path`".to_owned())
        };
        match shape.as_ref().map_or_else(unseen, |shape| shape.memory.clone()) {
            Ok(memory) => pin.memory = Some(memory),
            Err(lack) => _ = pin.settings.insert(lacks::MEMORY_FIGURES.into(), lack),
        }
        let (Some(files), Some(known)) = (files, &shape) else { return Ok(Described { pin, shape }) };
        if runtime.launches() {
            let context = placement.context(runtime, known);
            known.require_context(context)?;
            pin.max_context_tokens = Some(context);
            if placement.context_tokens.is_none() && known.context_tokens != Some(context) {
                pin.settings.insert(lacks::CONTEXT.into(), "shorter than the model's own, by default".into());
            }
            placement.pool(runtime, known)?;
            if !placement.is_warm {
                pin.settings.insert(lacks::PREFIX_CACHE.into(), "the server was launched with a cold cache".into());
            }
        }
        (pin.commit, pin.quantization) = (files.folder.commit().map(str::to_owned), known.quantization.clone());
        let template = own_template(table, base)?.or(hash_files(files, &mut pin)?);
        if template.is_none() && files.gguf.is_some() && runtime.launches() {
            let problem =
                "this GGUF has no chat template, and llama-server would make one up; name a file that holds it";
            return Err(RuntimeError::setting("runtime.chat_template", problem));
        }
        let thinks = template.as_ref().is_some_and(|template| template.contains("<think>"));
        if thinks && files.gguf.is_none() && runtime.launches() && runtime.reasoning_parser.is_none() {
            tracing::warn!(
                "{} can think, but not in a call with a schema unless its runtime has a `reasoning_parser`",
                table.id
            );
        }
        pin.chat_template = template.map(Digest::of);
        Ok(Described { pin, shape })
    }

    /// Adds what only the running server can tell.
    pub(super) async fn examine(&self, api: &Api, mut pin: Pin) -> Result<Pin, String> {
        let explain = |trouble| api.client.explain(trouble).to_string();
        let identity = api.identity().await.map_err(explain)?;
        let held = identity.context_tokens.map(|tokens| u32::try_from(tokens).unwrap_or(u32::MAX));
        let wanted = pin
            .max_context_tokens
            .or(self.placement.context_tokens)
            .or(held)
            .unwrap_or(super::flags::USUAL_CONTEXT_TOKENS);
        if let Some(held) = held.filter(|held| *held < wanted) {
            return Err(format!(
                "it holds {held} tokens in a call, and context_tokens is {wanted}; lower that, or give it more"
            ));
        }
        if let Some(files_path) = self.files.as_ref().map(Files::path) {
            let served = identity.model_path.as_deref().unwrap_or("a model that it does not name");
            if Path::new(served).canonicalize().ok() != files_path.canonicalize().ok() {
                let canonical = files_path.display();
                return Err(format!(
                    "it serves {served}, not {canonical}; give the server and `path` the same absolute path"
                ));
            }
        }
        let probe = Probe { api, context_tokens: wanted };
        let lacking = probe.run().await.map_err(explain)?;
        pin.settings.extend(lacking.into_iter().map(|(name, lack)| (name.to_owned(), lack.to_owned())));
        // SGLang then shows the model its tools, and returns a call as prose.
        if api.kind == RuntimeKind::Sglang && !identity.settings.contains_key("tool_call_parser") {
            pin.settings.entry(lacks::TOOLS.into()).or_insert("the server has no parser for tool calls".into());
        }
        pin.runtime_version = identity.version;
        pin.chat_template = identity.chat_template.or(pin.chat_template);

        if !self.table.runtime.launches() {
            pin.max_context_tokens = held;
            pin.settings.extend(identity.settings);
            pin.settings
                .insert("tokenizer_sample".into(), probe.tokenizer_sample().await.map_err(explain)?.to_string());
            // Without the files, their name is all that tells one model from another under the same id.
            let name = identity.model_path.filter(|_| self.files.is_none());
            pin.settings.extend(
                name.and_then(|path| {
                    Some(("model_name".into(), path.trim_end_matches('/').rsplit('/').next()?.into()))
                }),
            );
        }
        Ok(pin)
    }
}
