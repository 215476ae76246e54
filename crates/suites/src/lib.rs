//! The built-in protocols: their tasks, prompts, conditions and scorers. They reach a model only through a meter.

pub mod heldout;
mod objects;
mod samples;
mod templates;
pub mod tsp;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::evidence::Packet;
use rtin_core::manifest::{Manifest, Row};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::Metrics;
use rtin_core::row::RowRecord;
use rtin_core::sandbox::Sandbox;
use rtin_core::study::StudyError;
use rtin_core::transcript::Transcript;

pub use self::templates::{PROMPTS_BLOB, PromptError, PromptFiles};

/// What a suite made of one row.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The digest of the task as the condition was shown it.
    pub brief: Option<Digest>,
    /// Why the condition did not reach its end.
    pub stop: Option<Stop>,
    /// The reply that was scored.
    pub output: Option<String>,
    /// What the output's claims may cite.
    pub packets: Vec<Packet>,
    /// Spent on tests, and so not by the condition.
    pub scoring_time: Duration,
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, serde_json::Value>,
}

/// A suite set up with one run's frozen material.
#[async_trait]
pub trait Protocol: Send + Sync {
    /// Runs the row's condition on `task`, a line of a task page, and scores the result.
    async fn run(&self, task: &str, row: Row<'_>, meter: &dyn Meter) -> Verdict;

    /// Scores a stored row again. The verdict has only what the output alone decides.
    async fn rescore(&self, task: &str, record: &RowRecord, transcript: &Transcript) -> Result<Verdict, Stop>;
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("this build has no suite `{0}`")]
    UnknownSuite(String),
    #[error("the manifest's settings or prompts are malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Prompt(#[from] PromptError),
    #[error("the run's catalog cannot be used: {0}")]
    Catalog(#[from] heldout::corpus::CatalogError),
}

/// The version of each suite in this build, by id.
pub fn versions() -> BTreeMap<String, String> {
    [(tsp::ID, tsp::VERSION), (heldout::ID, heldout::VERSION)]
        .map(|(id, version)| (id.to_owned(), version.to_owned()))
        .into()
}

/// `blobs` holds the content of the manifest's named blobs.
pub fn open(
    manifest: &Manifest,
    blobs: &BTreeMap<String, Vec<u8>>,
    sandbox: Arc<dyn Sandbox>,
) -> Result<Arc<dyn Protocol>, OpenError> {
    match manifest.suite.id.as_str() {
        tsp::ID => {
            // A run frozen before a prompt existed has no condition that uses it.
            let mut files = tsp::builtin_prompts();
            files.append(&mut serde_json::from_slice(blobs.get(PROMPTS_BLOB).map_or(&[], Vec::as_slice))?);
            let suite = tsp::Tsp::new(serde_json::from_value(manifest.protocol.clone())?, &files)?;
            Ok(Arc::new(tsp::Run::new(suite, sandbox)))
        }
        heldout::ID => Ok(Arc::new(heldout::Run::open(manifest, blobs)?)),
        other => Err(OpenError::UnknownSuite(other.to_owned())),
    }
}

fn unrunnable(code: &'static str, cause: impl std::fmt::Display) -> Stop {
    Stop::Unrunnable { code, message: format!("the {code} cannot be used: {cause}") }
}

/// Each key of `[protocol]`, with its value and what it may be.
fn check_ranges<const N: usize>(ranges: [(&str, u32, RangeInclusive<u32>); N]) -> Result<(), StudyError> {
    let Some((key, _, range)) = ranges.into_iter().find(|(_, value, range)| !range.contains(value)) else {
        return Ok(());
    };
    Err(StudyError::at(format!("protocol.{key}"), format!("must be from {} to {}", range.start(), range.end())))
}
