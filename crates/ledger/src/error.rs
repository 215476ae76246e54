use rtin_core::Digest;

use crate::run::FoldError;
use crate::segment::SegmentError;
use crate::store::SegmentRef;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("etcd has `{0}` for a chain's head, which is no segment's name")]
    BadHead(String),
    #[error("ledger/{0} is damaged, or from a later release")]
    BadPack(String),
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
    #[error(
        "the store belongs to another etcd. If another cluster uses it, choose another --objects. If etcd was lost or \
         replaced, stop every coordinator, and run `rtinctl rebuild` with the same --etcd, --etcd-prefix and --objects"
    )]
    OtherOwner,
    #[error(
        "a coordinator with another etcd or --etcd-prefix is using this store; stop it first, or rebuild on a copy"
    )]
    InUse,
}

impl LedgerError {
    /// Whether stored bytes were lost or changed, as opposed to being out of reach or of a later format.
    pub fn is_damage(&self) -> bool {
        use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
        match self {
            Self::Io(error) => matches!(error.kind(), NotFound | PermissionDenied | NotADirectory | IsADirectory),
            Self::Segment { problem, .. } => !matches!(problem, SegmentError::Format(_) | SegmentError::Json(_)),
            Self::MissingSegment(_) | Self::Forked(_) | Self::MissingBlob(_) | Self::NoRun | Self::BadPack(_) => true,
            _ => false,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }

    /// Whether trying again may succeed with nobody's help.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() != std::io::ErrorKind::NotFound,
            other => matches!(other, Self::Unavailable(_) | Self::Fenced),
        }
    }
}
