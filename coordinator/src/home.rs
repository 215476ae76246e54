//! Where a coordinator keeps its runs.

use std::path::PathBuf;
use std::sync::Arc;

use rtin_analysis::Bundle;
use rtin_analysis::bundle::LEDGER;
use rtin_core::keys::random_hex;
use rtin_core::pin::Build;
use rtin_ledger::cluster::ClusterLog;
use rtin_ledger::files::{remove_unfinished_writes, sync_parent};
use rtin_ledger::{Blob, FolderStore, run};

use crate::CoordinatorError;

#[derive(Clone, Debug)]
pub enum Home {
    /// A data folder with the cluster chain, and a bundle for each submitted run.
    Cluster(PathBuf),
    /// One bundle, made by [`create_run`]. Nothing can be submitted.
    Bundle(PathBuf),
}

impl Home {
    pub(crate) fn bundle(&self, run_id: &str) -> Bundle {
        match self {
            Self::Cluster(data) => Bundle::at(data.join("runs").join(run_id)),
            Self::Bundle(folder) => Bundle::at(folder),
        }
    }

    pub(crate) fn open_cluster_log(&self) -> Result<Option<ClusterLog>, CoordinatorError> {
        let Self::Cluster(data) = self else { return Ok(None) };
        let chain = data.join("cluster");
        fs_err::create_dir_all(&chain)?;
        fs_err::create_dir_all(data.join("runs"))?;
        sync_parent(&chain)?;
        remove_unfinished_writes(&chain)?;
        Ok(Some(ClusterLog::open(Arc::new(FolderStore::at(chain)))?))
    }
}

/// Starts the ledger of a new run, and returns the run's id. `blobs` are those that the manifest names.
pub fn create_run(home: &Home, manifest: Blob, blobs: Vec<Blob>, build: Build) -> Result<String, CoordinatorError> {
    let run_id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_hex(4)?);
    let bundle = home.bundle(&run_id);
    fs_err::create_dir_all(bundle.folder())?;
    sync_parent(bundle.folder())?;
    let staged = FolderStore::stage(&bundle.path(LEDGER))?;
    run::create(Arc::new(staged.clone()), &run_id, manifest, blobs, build)?;
    staged.publish(&bundle.path(LEDGER))?;
    Ok(run_id)
}
