//! Where segments are kept.

use std::fmt;
use std::sync::Arc;

use rtin_core::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::LedgerError;

/// A segment's place in its chain and the digest of its stored bytes. It displays as its file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SegmentRef {
    pub sequence: u64,
    pub digest: Digest,
}

impl SegmentRef {
    pub(crate) fn require_sequence(self, expected: u64) -> Result<(), LedgerError> {
        match self.sequence.cmp(&expected) {
            std::cmp::Ordering::Greater => Err(LedgerError::MissingSegment(expected)),
            std::cmp::Ordering::Less => Err(LedgerError::Forked(self.sequence)),
            std::cmp::Ordering::Equal => Ok(()),
        }
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let (sequence, digest) = name.strip_suffix(".seg")?.split_once('-')?;
        let segment = Self { sequence: sequence.parse().ok()?, digest: Digest::from_hex(digest).ok()? };
        (segment.to_string() == name).then_some(segment)
    }
}

impl fmt::Display for SegmentRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08}-{}.seg", self.sequence, self.digest.hex())
    }
}

pub trait Store: Send + Sync {
    /// The committed segments with a higher sequence number, in order.
    fn list_after(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError>;

    fn list(&self) -> Result<Vec<SegmentRef>, LedgerError> {
        self.list_after(0)
    }

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError>;

    /// A store that is far away reads them together.
    fn read_many(&self, segments: &[SegmentRef]) -> Result<Vec<Vec<u8>>, LedgerError> {
        segments.iter().map(|segment| self.read(*segment)).collect()
    }

    /// Makes `segment` the head, if `previous` is. On return it survives a power cut; after an error it may or may not
    /// be there.
    fn append(&self, previous: Option<SegmentRef>, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError>;

    /// A store that is far away writes them together.
    fn append_many(
        &self,
        mut previous: Option<SegmentRef>,
        segments: &[(SegmentRef, Vec<u8>)],
    ) -> Result<(), LedgerError> {
        for (segment, bytes) in segments {
            self.append(previous.replace(*segment), *segment, bytes)?;
        }
        Ok(())
    }
}

/// The name of the chain that lists runs and keys. Every other chain goes by its run's id.
pub const CLUSTER: &str = "cluster";

/// Writes a new run's first segments.
pub type Opening<'a> = Box<dyn FnOnce(Arc<dyn Store>) -> Result<(), LedgerError> + 'a>;

/// All of a coordinator's chains, and the files that are derived from them.
pub trait Archive: Send + Sync {
    fn store(&self, chain: &str) -> Arc<dyn Store>;

    /// Finishes or clears away what the chain's last writer left half done. It comes before any append.
    fn recover(&self, chain: &str) -> Result<(), LedgerError>;

    /// After an error it leaves nothing, if it can.
    fn create(&self, run_id: &str, opening: Opening<'_>) -> Result<(), LedgerError>;

    /// The name of every run that is stored, listed or not.
    fn runs(&self) -> Result<Vec<String>, LedgerError>;

    /// Deletes all that is stored of a run. A run that is not there is no error.
    fn remove(&self, run_id: &str) -> Result<(), LedgerError>;

    /// Bounds the number of segments that a fast run writes.
    fn least_time_between_commits(&self) -> std::time::Duration {
        std::time::Duration::from_millis(20)
    }

    /// `None` when the chain has none.
    fn checkpoint(&self, chain: &str) -> Result<Option<Vec<u8>>, LedgerError>;

    /// `None` removes it.
    fn set_checkpoint(&self, chain: &str, bytes: Option<&[u8]>) -> Result<(), LedgerError>;

    /// One of the files of the receipt for `head`. A folder keeps only one receipt, whatever its head.
    fn receipt_file(&self, run_id: &str, head: SegmentRef, name: &str) -> Result<Option<Vec<u8>>, LedgerError>;

    /// `None` removes it.
    fn set_receipt_file(
        &self,
        run_id: &str,
        head: SegmentRef,
        name: &str,
        bytes: Option<&[u8]>,
    ) -> Result<(), LedgerError>;
}
