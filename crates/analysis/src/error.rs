//! What can go wrong in reading a run.

use rtin_core::envelope::EnvelopeError;
use rtin_core::keys::KeyError;
use rtin_ledger::LedgerError;

#[derive(Debug, thiserror::Error)]
pub enum AnalysisError {
    #[error("{} is not a bundle: it has no ledger folder", .0.display())]
    NotABundle(std::path::PathBuf),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// One of the bundle's own files is wrong.
    #[error("{file}: {problem}")]
    File { file: &'static str, problem: String },
    #[error("the run is not finished, so it has no receipt")]
    Unfinished,
    /// The bundle is sound, and is not what the command needs.
    #[error("{0}")]
    Unsuited(String),
    #[error("the bundle is intact, but its signer {0} is not among the trusted keys")]
    Untrusted(rtin_core::Digest),
    #[error("needs a public key's PEM file or its fingerprint: {0}")]
    NoKey(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
}

impl AnalysisError {
    pub(crate) fn in_file(file: &'static str, problem: impl ToString) -> Self {
        Self::File { file, problem: problem.to_string() }
    }
}
