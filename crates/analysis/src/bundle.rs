//! A run's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::Manifest;
pub use rtin_ledger::folder::LEDGER;
use rtin_ledger::run::{Depth, replay};
use rtin_ledger::{FolderStore, Store};

use crate::AnalysisError;
use crate::analysis::Analysis;
use crate::receipt::{Preamble, RECEIPT, RECEIPT_FILES, Receipt};
use crate::suite::Analysers;

#[derive(Clone)]
pub struct Bundle {
    folder: PathBuf,
    pub suites: Analysers,
}

impl Bundle {
    /// The bundle that is, or will be, in `folder`.
    pub fn at(folder: impl Into<PathBuf>, suites: Analysers) -> Self {
        Self { folder: folder.into(), suites }
    }

    pub fn open(folder: &Path, suites: Analysers) -> Result<Self, AnalysisError> {
        let bundle = Self::at(folder, suites);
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

    pub fn analyse(&self, depth: Depth) -> Result<Analysis, AnalysisError> {
        Analysis::of(self.store(), depth, self.suites)
    }

    /// As its file has it, unchecked.
    pub fn stored_receipt(&self) -> Result<Receipt, AnalysisError> {
        serde_json::from_slice(&self.read(RECEIPT)?).map_err(|error| AnalysisError::in_file(RECEIPT, error))
    }

    /// What this rtinctl makes of the ledger, whatever the stored receipt says.
    pub fn recomputed_receipt(&self) -> Result<Receipt, AnalysisError> {
        self.analyse(Depth::Transcripts)?.receipt()
    }

    /// The stored receipt's digest, if there is one. A ledger that no longer ends where its receipt says is refused, so
    /// that a damaged bundle cannot pass for an unfinished run.
    pub fn receipt_digest(&self) -> Result<Option<Digest>, AnalysisError> {
        if !self.has_receipt() {
            return Ok(None);
        }
        let preamble = Preamble::parse(&self.read(RECEIPT)?)?;
        preamble.check_head(self.store().list()?.last().copied())?;
        Ok(Some(preamble.receipt_digest))
    }

    /// Fails if there is a receipt whose head the ledger lacks. Going on would run committed rows again, and sign over
    /// the damage.
    pub fn require_ledger_of_receipt(&self) -> Result<(), AnalysisError> {
        if !self.has_receipt() {
            return Ok(());
        }
        let (preamble, segments) = (Preamble::parse(&self.read(RECEIPT)?)?, self.store().list()?);
        let is_there = segments.contains(&preamble.raw_artifact_refs.ledger_head);
        if is_there { Ok(()) } else { preamble.check_head(segments.last().copied()) }
    }

    /// One of the receipt's files, with the line endings that it was signed with, which git may have changed.
    pub fn read(&self, file: &'static str) -> Result<Vec<u8>, AnalysisError> {
        let text = std::fs::read_to_string(self.path(file));
        let text = text.map_err(|error| AnalysisError::in_file(file, format!("cannot be read: {error}")))?;
        Ok(text.replace("\r\n", "\n").into_bytes())
    }
}
