//! The built-in protocols: their tasks, prompts, conditions and scorers. They reach a model only through a meter.

pub mod tsp;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::manifest::{Manifest, Row};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::Metrics;

/// What a suite made of one row.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The digest of the task as the condition was shown it.
    pub brief: Option<Digest>,
    /// Why the condition did not reach its end.
    pub stop: Option<Stop>,
    /// The reply that was scored.
    pub output: Option<String>,
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, serde_json::Value>,
}

/// A suite set up with one run's frozen material.
#[async_trait]
pub trait Protocol: Send + Sync {
    /// Runs the row's condition on `task`, a line of a task page, and scores the result.
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Verdict;
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("this build has no suite `{0}`")]
    UnknownSuite(String),
    #[error("the manifest's settings or prompts are malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Prompt(#[from] tsp::PromptError),
}

/// The version of each suite in this build, by id.
pub fn versions() -> BTreeMap<String, String> {
    [(tsp::ID.to_owned(), tsp::VERSION.to_owned())].into()
}

/// `blobs` holds the content of the manifest's named blobs.
pub fn open(manifest: &Manifest, blobs: &BTreeMap<String, Vec<u8>>) -> Result<Arc<dyn Protocol>, OpenError> {
    if manifest.suite.id != tsp::ID {
        return Err(OpenError::UnknownSuite(manifest.suite.id.clone()));
    }
    let files = serde_json::from_slice(blobs.get(tsp::PROMPTS_BLOB).map_or(&[], Vec::as_slice))?;
    Ok(Arc::new(tsp::Tsp::new(serde_json::from_value(manifest.protocol.clone())?, &files)?))
}
