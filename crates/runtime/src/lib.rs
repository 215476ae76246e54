//! Model runtimes, and the downloads that they need. Nothing here knows a suite or a schedule.

pub mod embedded;
mod fixture;
pub mod http;
pub mod hub;
pub mod inspect;
mod openai;
mod recorded;
pub mod server;
mod vector_cache;

use std::path::Path;
use std::sync::Arc;

use rtin_core::model::Model;
use rtin_core::study::{ModelTable, RuntimeKind};

use self::embedded::{Embedded, LoadError, ModelFolder, SentenceEmbedder};
pub use self::http::install_tls_provider;
use self::hub::{Hub, HubError, Progress};
pub use self::openai::EndpointEmbedder;
use self::server::{Placement, Server};

#[derive(Debug, thiserror::Error)]
pub enum RuntimeError {
    /// A key of the model's table, or what it points at, is wrong.
    #[error("`{key}`: {problem}")]
    Setting { key: &'static str, problem: String },
    #[error(transparent)]
    Hub(#[from] HubError),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("no HTTP client could be set up: {0}")]
    Client(#[from] reqwest::Error),
    /// A model's server did not start, or is not what it should be.
    #[error("{0}")]
    Server(String),
}

impl From<std::io::Error> for RuntimeError {
    fn from(error: std::io::Error) -> Self {
        Self::Load(error.into())
    }
}

impl RuntimeError {
    fn setting(key: &'static str, problem: impl ToString) -> Self {
        Self::Setting { key, problem: problem.to_string() }
    }

    /// Whether the user must change a setting, as opposed to trying again.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Setting { .. }
            | Self::Load(LoadError::Unsupported(_) | LoadError::NoEmbedder(_) | LoadError::Missing { .. }) => true,
            Self::Hub(error) => error.is_bad_input(),
            Self::Load(_) | Self::Client(_) | Self::Server(_) => false,
        }
    }
}

/// Whether the model's files come from the Hub, so that its revision can be resolved to a commit.
pub fn is_on_hub(table: &ModelTable) -> bool {
    (table.runtime.kind == RuntimeKind::Embedded || table.runtime.launches()) && table.runtime.path.is_none()
}

/// Makes a model ready for calls, downloading it if need be. Paths in `table` are relative to `base`. `commit`, when
/// a manifest has frozen one, takes the place of the table's revision.
pub async fn open(
    table: &ModelTable,
    base: &Path,
    commit: Option<&str>,
    placement: Placement,
    progress: Progress,
) -> Result<Arc<dyn Model>, RuntimeError> {
    Ok(match (table.runtime.kind, &table.runtime.path) {
        (RuntimeKind::Fixture, _) => Arc::new(fixture::Fixture::open(table, base)?),
        (RuntimeKind::Recorded, _) => Arc::new(recorded::StandIn::new(table)),
        (RuntimeKind::Openai, _) => Arc::new(openai::Endpoint::open(table, &placement).await?),
        (RuntimeKind::Vllm | RuntimeKind::Sglang | RuntimeKind::LlamaServer, _) => {
            Arc::new(Server::open(table, base, commit, placement, &progress).await?)
        }
        (RuntimeKind::Embedded, Some(path)) => {
            Arc::new(Embedded::load(table, ModelFolder::local(base.join(path))).await?)
        }
        (RuntimeKind::Embedded, None) => {
            let hub = Hub::from_environment()?;
            let commit = hub.resolve(&table.id, commit.or(table.revision.as_deref())).await?;
            // The small files come first, so that a model which cannot run costs no large download.
            let folder = hub.fetch(&table.id, &commit, embedded::is_description, &progress).await?;
            embedded::check_supported(table, &ModelFolder::snapshot(folder.clone(), &commit))?;
            hub.fetch(&table.id, &commit, embedded::is_weights, &progress).await?;
            Arc::new(Embedded::load(table, ModelFolder::snapshot(folder, &commit)).await?)
        }
    })
}

/// The files of a sentence-transformers model on the Hub, downloaded if need be.
pub async fn fetch_embedder(id: &str, revision: Option<&str>, progress: Progress) -> Result<ModelFolder, RuntimeError> {
    let hub = Hub::from_environment()?;
    let commit = hub.resolve(id, revision).await?;
    let folder =
        ModelFolder::snapshot(hub.fetch(id, &commit, SentenceEmbedder::is_description, &progress).await?, &commit);
    SentenceEmbedder::check_supported(&folder)?;
    hub.fetch(id, &commit, embedded::is_weights, &progress).await?;
    Ok(folder)
}
