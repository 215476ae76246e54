//! A chain as a folder with one file for each segment.
//!
//! A file's name holds its sequence number and digest, so one rename stores the segment, moves the head and marks the
//! commit. The folder has no other file that could disagree with it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::files::{remove_unfinished_writes, sync_parent, write_durably};
use crate::store::{Archive, CLUSTER, Opening};
use crate::{LedgerError, SegmentRef, Store};

pub const LEDGER: &str = "ledger";

/// Writers must hold a [`crate::files::FolderLock`] on this folder or one above it.
#[derive(Debug)]
pub struct FolderStore {
    folder: PathBuf,
    /// What this store last appended, which spares it a listing for each commit.
    head: Mutex<Option<SegmentRef>>,
}

impl FolderStore {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), head: Mutex::default() }
    }
}

impl Store for FolderStore {
    fn list_after(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError> {
        let mut segments = Vec::new();
        for entry in fs_err::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            // Hidden files are unfinished writes, or a file manager's notes.
            if !name.starts_with('.') {
                segments.push(SegmentRef::from_file_name(&name).ok_or(LedgerError::StrayFile(name))?);
            }
        }
        segments.retain(|segment| sequence == 0 || segment.sequence > sequence);
        segments.sort_unstable();
        Ok(segments)
    }

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError> {
        Ok(fs_err::read(self.folder.join(segment.to_string()))?)
    }

    fn append(&self, previous: Option<SegmentRef>, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError> {
        let mut head = self.head.lock().unwrap_or_else(PoisonError::into_inner);
        if previous != head.take().map_or_else(|| Ok::<_, LedgerError>(self.list()?.pop()), |known| Ok(Some(known)))? {
            return Err(LedgerError::Fenced);
        }
        write_durably(&self.folder.join(segment.to_string()), bytes)?;
        *head = Some(segment);
        Ok(())
    }
}

/// Its user holds the folder's lock.
#[derive(Clone, Debug)]
pub enum FolderArchive {
    /// A data folder with the cluster chain, checkpoints, and a bundle for each run.
    Cluster(PathBuf),
    /// One bundle, which every run id names. It keeps no checkpoint.
    Bundle(PathBuf),
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, LedgerError> {
    match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(bytes?)),
    }
}

fn write_or_remove(path: &Path, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
    match bytes {
        Some(bytes) => write_durably(path, bytes)?,
        None if path.exists() => fs_err::remove_file(path).and_then(|()| sync_parent(path))?,
        None => {}
    }
    Ok(())
}

impl FolderArchive {
    fn bundle(&self, run_id: &str) -> PathBuf {
        match self {
            Self::Cluster(data) => data.join("runs").join(run_id),
            Self::Bundle(folder) => folder.clone(),
        }
    }

    fn segments(&self, chain: &str) -> PathBuf {
        match self {
            Self::Cluster(data) if chain == CLUSTER => data.join(CLUSTER),
            _ => self.bundle(chain).join(LEDGER),
        }
    }

    fn checkpoints(&self) -> Option<PathBuf> {
        if let Self::Cluster(data) = self { Some(data.join("checkpoints")) } else { None }
    }
}

impl Archive for FolderArchive {
    fn store(&self, chain: &str) -> Arc<dyn Store> {
        Arc::new(FolderStore::at(self.segments(chain)))
    }

    fn recover(&self, chain: &str) -> Result<(), LedgerError> {
        let segments = self.segments(chain);
        let Some(checkpoints) = self.checkpoints().filter(|_| chain == CLUSTER) else {
            return Ok(
                remove_unfinished_writes(&self.bundle(chain)).and_then(|()| remove_unfinished_writes(&segments))?
            );
        };
        for folder in [self.bundle(""), checkpoints, segments] {
            fs_err::create_dir_all(&folder)?;
            sync_parent(&folder)?;
            remove_unfinished_writes(&folder)?;
        }
        Ok(())
    }

    /// The ledger's folder is made beside its place and moved there, so that it is whole or absent.
    fn create(&self, run_id: &str, opening: Opening<'_>) -> Result<(), LedgerError> {
        let ledger = self.segments(run_id);
        let staging = ledger.with_extension("rtinctl-partial");
        if staging.exists() {
            fs_err::remove_dir_all(&staging)?;
        }
        fs_err::create_dir_all(&staging)?;
        sync_parent(&self.bundle(run_id))?;
        opening(Arc::new(FolderStore::at(&staging)))?;
        fs_err::rename(&staging, &ledger)?;
        Ok(sync_parent(&ledger)?)
    }

    fn checkpoint(&self, chain: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        self.checkpoints().map_or(Ok(None), |folder| read_if_there(&folder.join(chain)))
    }

    fn set_checkpoint(&self, chain: &str, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
        self.checkpoints().map_or(Ok(()), |folder| write_or_remove(&folder.join(chain), bytes))
    }

    fn receipt_file(&self, run_id: &str, _: SegmentRef, name: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        read_if_there(&self.bundle(run_id).join(name))
    }

    fn set_receipt_file(
        &self,
        run_id: &str,
        _: SegmentRef,
        name: &str,
        bytes: Option<&[u8]>,
    ) -> Result<(), LedgerError> {
        write_or_remove(&self.bundle(run_id).join(name), bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_contract() {
        let folder = tempfile::tempdir().unwrap();
        crate::contract::check(&|| Arc::new(FolderArchive::Cluster(folder.path().into())));
    }
}
