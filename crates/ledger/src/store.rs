//! Where one chain's segments are kept.

use std::fmt;

use rtin_core::Digest;
use serde::{Deserialize, Serialize};

use crate::LedgerError;

/// A segment's place in its chain and the digest of its stored bytes. It displays as its file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentRef {
    pub sequence: u64,
    pub digest: Digest,
}

impl SegmentRef {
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
    /// The committed segments, in order.
    fn list(&self) -> Result<Vec<SegmentRef>, LedgerError>;

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError>;

    /// Makes `segment` the head. On return it survives a power cut; after an error it may or may not be there.
    fn append(&self, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError>;
}
