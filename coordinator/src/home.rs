//! Where a coordinator keeps its runs.

use std::path::PathBuf;

use rtin_core::keys::random_hex;
use rtin_core::pin::Build;
use rtin_ledger::note::Note;
use rtin_ledger::{Archive, Blob, run};

use crate::CoordinatorError;

/// The caller holds a folder's lock.
#[derive(Clone)]
pub enum Home {
    /// One bundle, made by [`create_run`]. Nothing can be submitted.
    Bundle(PathBuf),
    /// A data folder with the cluster chain, and a bundle for each submitted run.
    Cluster(PathBuf),
    /// etcd and an object store, which several coordinators share.
    #[cfg(feature = "etcd")]
    Shared(Box<crate::election::Shared>),
}

/// Starts the ledger of a new run, and returns the run's id. `blobs` are those that the manifest names.
pub fn create_run(
    archive: &dyn Archive,
    manifest: Blob,
    blobs: Vec<Blob>,
    build: Build,
    notes: Vec<Note>,
) -> Result<String, CoordinatorError> {
    let run_id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_hex(4)?);
    archive.create(&run_id, Box::new(|store| run::create_noted(store, &run_id, manifest, blobs, build, notes)))?;
    Ok(run_id)
}

/// Whether [`create_run`] could have made this name.
pub(crate) fn is_run_id(name: &str) -> bool {
    let parts: Vec<_> = name.split('-').collect();
    parts.iter().map(|part| part.len()).eq([8, 6, 8]) && parts.concat().bytes().all(|byte| byte.is_ascii_hexdigit())
}
