//! A chain as a folder with one file for each segment.
//!
//! A file's name holds its sequence number and digest, so one rename stores the segment, moves the head and marks the
//! commit. The folder has no other file that could disagree with it.

use std::path::{Path, PathBuf};

use crate::files::{sync_parent, write_durably};
use crate::{LedgerError, SegmentRef, Store};

/// Writers must hold a [`crate::files::FolderLock`] on this folder or one above it.
#[derive(Clone, Debug)]
pub struct FolderStore {
    folder: PathBuf,
}

impl FolderStore {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// An empty store beside `folder`, to be moved there by [`Self::publish`], so that `folder` is whole or absent.
    pub fn stage(folder: &Path) -> Result<Self, LedgerError> {
        let staging = folder.with_extension("rtinctl-partial");
        if staging.exists() {
            fs_err::remove_dir_all(&staging)?;
        }
        fs_err::create_dir_all(&staging)?;
        Ok(Self::at(staging))
    }

    pub fn publish(self, folder: &Path) -> Result<Self, LedgerError> {
        fs_err::rename(&self.folder, folder)?;
        sync_parent(folder)?;
        Ok(Self::at(folder))
    }
}

impl Store for FolderStore {
    fn list(&self) -> Result<Vec<SegmentRef>, LedgerError> {
        let mut segments = Vec::new();
        for entry in fs_err::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            // Hidden files are unfinished writes, or a file manager's notes.
            if !name.starts_with('.') {
                segments.push(SegmentRef::from_file_name(&name).ok_or(LedgerError::StrayFile(name))?);
            }
        }
        segments.sort_unstable();
        Ok(segments)
    }

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError> {
        Ok(fs_err::read(self.folder.join(segment.to_string()))?)
    }

    fn append(&self, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError> {
        Ok(write_durably(&self.folder.join(segment.to_string()), bytes)?)
    }
}
