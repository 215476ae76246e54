//! Opens the embedding model that a study's retriever names.

use rtin_core::embedder::Embedder;
use rtin_core::study::{RetrieverKind, RetrieverTable};
use rtin_planner::Draft;
use rtin_planner::heldout::{HeldoutStudy, RetrievalError, Retrieved};
use rtin_runtime::RuntimeError;
use rtin_runtime::embedded::{ModelFolder, SentenceEmbedder};

use crate::{progress, settings};

async fn load(table: &RetrieverTable, local: Option<ModelFolder>) -> anyhow::Result<Box<dyn Embedder>> {
    let folder = match local {
        Some(folder) => folder,
        None => rtin_runtime::fetch_embedder(table.model(), table.revision.as_deref(), progress::downloads()).await?,
    };
    let cache = settings::state_folder()?.join("embeddings");
    Ok(Box::new(
        SentenceEmbedder::load(table.model(), &folder, cache, progress::embeddings()).map_err(RuntimeError::from)?,
    ))
}

pub async fn default() -> anyhow::Result<Box<dyn Embedder>> {
    load(&RetrieverTable::default(), None).await
}

/// `None` when the study's retriever needs none.
pub async fn of(draft: &Draft, study: &HeldoutStudy) -> anyhow::Result<Option<Box<dyn Embedder>>> {
    let table = &study.retriever;
    if table.kind() != RetrieverKind::Hybrid {
        return Ok(None);
    }
    let local = table.path.as_ref().map(|path| draft.file.existing("retriever.path", path)).transpose()?;
    let key = if local.is_some() { "retriever.path" } else { "retriever.model" };
    load(table, local.map(ModelFolder::local)).await.map(Some).map_err(|error| {
        match error.downcast_ref::<RuntimeError>() {
            Some(cause) if cause.is_bad_input() => draft.file.error_at(key, cause.to_string()).into(),
            _ => anyhow::anyhow!(
                "the retriever's model cannot be loaded: {error}; kind = \"bm25\" under [retriever] needs none"
            ),
        }
    })
}

pub fn explain(error: RetrievalError) -> anyhow::Error {
    if let RetrievalError::Input(error) = error { error.into() } else { error.into() }
}

/// `None` when no condition retrieves.
pub async fn candidate_sets(draft: &Draft) -> anyhow::Result<Option<Retrieved>> {
    let Some(study) = draft.heldout().filter(|study| study.depth().is_some()) else { return Ok(None) };
    study.retrieve(of(draft, study).await?.as_deref()).map_err(explain)
}
