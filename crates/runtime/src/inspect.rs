//! What can be learnt of a model and its runtime without downloading weights or making a call.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rtin_core::budget::MemoryModel;
use rtin_core::model::{Absence, ModelError};
use rtin_core::study::{ModelTable, RuntimeKind, RuntimeTable};

use crate::RuntimeError;
use crate::embedded::{self, ModelFolder};
use crate::hub::{Hub, Progress};
use crate::openai::client::Client;
use crate::server::files::{self, Files};
use crate::server::shape::{Shape, read_config};
use crate::server::{Placement, flags};

/// The server's program, if it can be run.
pub fn find_program(runtime: &RuntimeTable, base: &Path) -> Result<PathBuf, RuntimeError> {
    let program = flags::program(runtime, base);
    let search =
        runtime.env.as_ref().and_then(|env| env.get("PATH")).map(Into::into).or_else(|| std::env::var_os("PATH"));
    let mut candidates = vec![program.clone()];
    if program.components().count() == 1 {
        candidates = std::env::split_paths(&search.unwrap_or_default()).map(|folder| folder.join(&program)).collect();
    }
    let can_run =
        |path: &PathBuf| path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0);
    candidates.into_iter().find(can_run).ok_or_else(|| {
        let problem = format!("there is no program {}; {}", program.display(), flags::how_to_install(runtime.kind));
        RuntimeError::setting("runtime.program", problem)
    })
}

/// Asks the server at `url` for its models, which also tries the key. Returns whether it lists this one, if it lists any.
pub async fn lists_model(table: &ModelTable) -> Result<Option<bool>, RuntimeError> {
    let client = Client::of(&RuntimeTable { timeout_seconds: Some(10), ..table.runtime.clone() })?;
    // llama-server lists its models without a key.
    let path = if table.runtime.kind == RuntimeKind::LlamaServer { "/props" } else { "/v1/models" };
    let asked = tokio::time::timeout(Duration::from_secs(15), client.ask(path, None)).await;
    match asked.map_err(|_| RuntimeError::Server(format!("{} is busy; try again", client.origin())))? {
        Ok(listed) => Ok(listed["data"].as_array().map(|cards| cards.iter().any(|card| card["id"] == *table.id))),
        Err(trouble) => match client.explain(trouble) {
            ModelError::TurnedAway { message, cause: Absence::Unreachable | Absence::Denied } => {
                Err(RuntimeError::Server(message))
            }
            _ => Ok(None),
        },
    }
}

pub struct Fit {
    /// The error says what is not known.
    pub memory: Result<MemoryModel, String>,
    /// What the runtime will reserve for its KV cache.
    pub cache_bytes: Option<u64>,
}

/// The memory of a model that the worker loads or launches. It fails if the model will not start as it is set up.
pub async fn fit(
    table: &ModelTable,
    base: &Path,
    placement: &Placement,
    progress: &Progress,
) -> Result<Fit, RuntimeError> {
    let runtime = &table.runtime;
    flags::check_args(runtime)?;
    let is_embedded = runtime.kind == RuntimeKind::Embedded;
    let (folder, stored_bytes) = match Files::local(table, base)? {
        Some(files) if !is_embedded => {
            return server_fit(&Shape::read(&files, table, placement.gpu_count)?, runtime, placement);
        }
        Some(files) => {
            let sizes =
                files.folder.weight_files()?.into_iter().map(|name| Ok(fs_err::metadata(files.require(&name)?)?.len()));
            let bytes = sizes.sum::<Result<u64, RuntimeError>>()?;
            (files.folder, bytes)
        }
        None => {
            let hub = Hub::from_environment()?;
            let commit = hub.resolve(&table.id, table.revision.as_deref()).await?;
            if let Some(first) = files::gguf_on_hub(table)? {
                let parts = files::gguf_parts(&first);
                return match hub.size_of(&table.id, &commit, |name| parts.iter().any(|part| part == name)).await? {
                    0 => Err(RuntimeError::setting("runtime.file", format!("{} has no file {first}", table.id))),
                    bytes => {
                        let lack = format!(
                            "its weights take {}, and the rest is in their header",
                            rtin_core::text::sized(bytes)
                        );
                        Ok(Fit { memory: Err(lack), cache_bytes: None })
                    }
                };
            }
            let folder = hub.fetch(&table.id, &commit, files::is_description, progress).await?;
            (ModelFolder::snapshot(folder, &commit), hub.size_of(&table.id, &commit, embedded::is_weights).await?)
        }
    };
    let config = read_config(&folder)?;
    let stored_as = if ["dtype", "torch_dtype"].iter().any(|key| config[key] == "float32") { 4 } else { 2 };
    let is_quantized = !config["quantization_config"].is_null();
    let weights_bytes = |float_bytes: u64| {
        if is_quantized { stored_bytes } else { (stored_bytes / stored_as).saturating_mul(float_bytes) }
    };
    if is_embedded {
        embedded::check_supported(table, &folder)?;
        let memory = embedded::memory_model(&folder, weights_bytes(4))?;
        return Ok(Fit {
            cache_bytes: Some(memory.kv_bytes(placement.context_tokens.unwrap_or(flags::USUAL_CONTEXT_TOKENS).into())),
            memory: Ok(memory),
        });
    }
    server_fit(
        &Shape::of_config(&config, table, placement.gpu_count, |float_bytes| Ok(weights_bytes(float_bytes)))?,
        runtime,
        placement,
    )
}

fn server_fit(shape: &Shape, runtime: &RuntimeTable, placement: &Placement) -> Result<Fit, RuntimeError> {
    shape.require_context(placement.context(runtime, shape))?;
    Ok(Fit { memory: shape.memory.clone(), cache_bytes: placement.pool(runtime, shape)?.map(|pool| pool.bytes) })
}
