//! Opens the embedding model that a study needs.

use rtin_core::embedder::Embedder;
use rtin_planner::TomlFile;
use rtin_planner::suite::EmbedderChoice;
use rtin_runtime::embedded::{ModelFolder, SentenceEmbedder};
use rtin_runtime::{EndpointEmbedder, RuntimeError};

use crate::{progress, settings};

async fn load(choice: &EmbedderChoice, local: Option<ModelFolder>) -> anyhow::Result<Box<dyn Embedder>> {
    let (model, revision) = (&choice.model, choice.revision.as_deref());
    let cache = settings::state_folder()?.join("embeddings");
    if let Some(endpoint) = &choice.endpoint {
        return Ok(Box::new(EndpointEmbedder::open(model, revision, endpoint, cache, progress::embeddings()).await?));
    }
    let folder = match local {
        Some(folder) => folder,
        None => rtin_runtime::fetch_embedder(model, revision, progress::downloads()).await?,
    };
    Ok(Box::new(SentenceEmbedder::load(model, &folder, cache, progress::embeddings()).map_err(RuntimeError::from)?))
}

/// `study` is the file that names the model.
pub async fn open(choice: &EmbedderChoice, study: Option<&TomlFile>) -> anyhow::Result<Box<dyn Embedder>> {
    let Some(study) = study else { return load(choice, None).await };
    let local = choice.path.as_ref().map(|path| study.existing(choice.key, path)).transpose()?;
    load(choice, local.map(ModelFolder::local)).await.map_err(|error| match error.downcast_ref::<RuntimeError>() {
        // An endpoint's keys lie beside `choice.key`, and not in a `runtime` table.
        Some(RuntimeError::Setting { key, problem }) => {
            let table = choice.key.split('.').next().unwrap_or(choice.key);
            study.error_at(key.replace("runtime", table), problem.clone()).into()
        }
        Some(cause) if cause.is_bad_input() => study.error_at(choice.key, cause.to_string()).into(),
        _ => anyhow::anyhow!("the embedding model cannot be loaded: {error}; {}", choice.alternative),
    })
}

/// Does the work that a suite leaves until a study is about to run.
pub async fn complete(draft: &mut rtin_planner::Draft) -> anyhow::Result<()> {
    let embedder = match draft.embedder() {
        Some(choice) => Some(open(&choice, Some(&draft.file)).await?),
        None => None,
    };
    Ok(tokio::task::block_in_place(|| draft.complete(embedder.as_deref()))?)
}
