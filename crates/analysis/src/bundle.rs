//! A run's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rtin_core::manifest::Manifest;
use rtin_ledger::FolderStore;
pub use rtin_ledger::folder::LEDGER;
use rtin_ledger::run::{Depth, replay};

use crate::AnalysisError;

pub const RECEIPT: &str = "receipt.json";
pub const SIGNED_RECEIPT: &str = "receipt.dsse.json";
pub const SIGNER: &str = "signer.pub";
/// In the order of writing. The receipt comes last, so a bundle that has it has all three.
pub const RECEIPT_FILES: [&str; 3] = [SIGNER, SIGNED_RECEIPT, RECEIPT];

#[derive(Clone, Debug)]
pub struct Bundle {
    folder: PathBuf,
}

impl Bundle {
    /// The bundle that is, or will be, in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    pub fn open(folder: &Path) -> Result<Self, AnalysisError> {
        let bundle = Self::at(folder);
        // One that has lost its ledger is a damaged bundle, not a wrong path.
        if bundle.has_ledger() || bundle.has_receipt() {
            Ok(bundle)
        } else {
            Err(AnalysisError::NotABundle(folder.into()))
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn has_ledger(&self) -> bool {
        self.path(LEDGER).is_dir()
    }

    pub fn has_receipt(&self) -> bool {
        self.path(RECEIPT).exists()
    }

    /// Whether writing to `path` would damage the bundle.
    pub fn owns(&self, path: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let is_in_ledger = path.parent().and_then(real).is_some_and(|folder| Some(folder) == real(&self.path(LEDGER)));
        is_in_ledger
            || real(path)
                .is_some_and(|path| RECEIPT_FILES.iter().any(|file| real(&self.path(file)).as_ref() == Some(&path)))
    }

    pub fn store(&self) -> Arc<FolderStore> {
        Arc::new(FolderStore::at(self.path(LEDGER)))
    }

    pub fn manifest(&self) -> Result<Manifest, AnalysisError> {
        Ok(replay(self.store(), Depth::Fold, |_, _| ())?.state.manifest().clone())
    }

    /// One of the receipt's files, with the line endings that it was signed with, which git may have changed.
    pub fn read(&self, file: &'static str) -> Result<Vec<u8>, AnalysisError> {
        let text = std::fs::read_to_string(self.path(file));
        let text = text.map_err(|error| AnalysisError::in_file(file, format!("cannot be read: {error}")))?;
        Ok(text.replace("\r\n", "\n").into_bytes())
    }
}
