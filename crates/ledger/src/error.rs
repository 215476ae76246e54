use rtin_core::Digest;

use crate::run::FoldError;
use crate::segment::SegmentError;
use crate::store::SegmentRef;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("ledger/{0} is not a segment")]
    StrayFile(String),
    #[error("ledger segment {0} is missing")]
    MissingSegment(u64),
    #[error("the ledger has two segments numbered {0}")]
    Forked(u64),
    #[error("ledger/{segment}: {problem}")]
    Segment { segment: SegmentRef, problem: SegmentError },
    #[error("ledger/{segment}, event {position}: {problem}")]
    Event { segment: SegmentRef, position: usize, problem: FoldError },
    #[error("the ledger lacks the blob {0}")]
    MissingBlob(Digest),
    #[error("the ledger holds no run: its first segments are missing")]
    NoRun,
    #[error("a segment could not be packed: {0}")]
    Pack(SegmentError),
    #[error("{0}")]
    Unavailable(String),
    #[error("the ledger has another writer")]
    Fenced,
    #[error(
        "the store has commits of {0} that etcd does not know. If another cluster uses this store, choose another \
         --objects. If etcd was lost or restored, stop every coordinator, and run `rtinctl rebuild` with the same --etcd, \
         --etcd-prefix and --objects"
    )]
    AheadOfEtcd(String),
    #[error("etcd knows commits of {0} that the store lacks; after restoring a store, empty etcd and rebuild again")]
    BehindEtcd(String),
}

impl LedgerError {
    /// Whether stored bytes were lost or changed, as opposed to being out of reach or of a later format.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::MissingSegment(_) | Self::Forked(_) | Self::Segment { problem: SegmentError::Changed(_), .. }
        )
    }

    /// Whether trying again may succeed with nobody's help.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() != std::io::ErrorKind::NotFound,
            other => matches!(other, Self::Unavailable(_) | Self::Fenced),
        }
    }
}
