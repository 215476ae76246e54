//! What the gRPC services tell the engine, and ask of it.

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::row::RowRecord;
use rtin_ledger::chain::BlobHandle;
use rtin_ledger::run::{Resumed, RowRefusal};
use rtin_ledger::{Blob, SegmentRef};
use rtin_proto::v1::{RunStatus, WorkerStatus};
use tokio::sync::oneshot;
use tonic::Status;

use super::{Outbox, SessionId};
use crate::scheduler::{LeaseId, Notice, Profile};

/// An attempt whose signature has been checked.
pub struct CheckedRow {
    pub envelope: Envelope,
    pub record: RowRecord,
    pub chunks: Vec<Blob>,
    pub received: Timestamp,
}

pub enum FromWorker {
    Heartbeat { wanted_rows: u32, held: Vec<LeaseId>, notices: Vec<Notice>, outage: String },
    Upload { id: u64, row: Result<Box<CheckedRow>, RowRefusal> },
    Release(LeaseId),
    Goodbye { cause: String },
    Disconnected,
}

pub type Reply<T> = oneshot::Sender<Result<T, Status>>;

/// Answered after the commit that follows.
pub enum Question {
    Run(String, Reply<RunStatus>),
    /// The run that a submission id has already started.
    Submission(String, Reply<Option<RunStatus>>),
    Runs(Reply<Vec<RunStatus>>),
    Workers(Reply<Vec<WorkerStatus>>),
    Key(Digest, Reply<WorkerStatus>),
    Blob(String, Digest, Reply<BlobHandle>),
    /// The head that the run's receipt names, once it has one.
    ReceiptHead(String, Reply<Option<SegmentRef>>),
}

/// A run whose chain has been written, and that is not yet listed.
pub struct Submission {
    pub id: String,
    pub priority: i32,
    pub run: Resumed,
}

pub enum Input {
    Joined {
        session: SessionId,
        profile: Box<Profile>,
        outbox: Outbox,
    },
    FromWorker(SessionId, FromWorker),
    Submit(Box<Submission>, Reply<RunStatus>),
    Cancel(String),
    Retry(String, Reply<RunStatus>),
    /// The run's bundle is about to be deleted, if its ledger ends at this segment.
    BeginArchiving(String, Digest, Reply<()>),
    EndArchiving(String, Reply<RunStatus>),
    /// The run's material cannot be read, for this reason.
    Damaged(String, String),
    /// A key's fingerprint, or its worker's name.
    Revoke(String, Reply<WorkerStatus>),
    /// The looks that were due in a run: each one's tasks, and whether the run stops there.
    Looked(String, Result<Vec<(u32, bool)>, rtin_analysis::AnalysisError>),
    Ask(Question),
    Tick,
    Stop,
}
