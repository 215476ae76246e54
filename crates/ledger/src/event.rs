//! What a chain records. A release may add events; it never changes the meaning of one.

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::keys::PublicKey;
use rtin_core::pin::{Build, Hardware, Pin};
use rtin_core::row::{OutcomeCounts, Reason};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SegmentRef;
use crate::basis::Basis;
use crate::note::{Note, Review};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Opens a run's chain. The manifest and all that it names are already stored.
    Created {
        manifest: Digest,
        build: Build,
    },
    /// A coordinator took up the unfinished run after another stopped.
    Resumed {
        build: Build,
    },
    KeyEnrolled(Box<Enrolment>),
    /// Rows that the key signs from here on are refused.
    KeyRevoked {
        key: Digest,
    },
    /// Binds one of the manifest's models, by name, for the rest of the run.
    Pinned {
        model: String,
        pin: Box<Pin>,
    },
    Leased(Lease),
    /// The worker handed back the lease's unreported rows without starting them.
    Released {
        lease: u64,
    },
    /// The lease's unreported rows may have run, at unknown cost.
    Lost {
        lease: u64,
        cause: LossCause,
    },
    /// One signed attempt. The payload is stored raw beside the event.
    Row {
        key: Digest,
        #[serde(with = "hex")]
        signature: Vec<u8>,
        #[serde(skip)]
        payload: Vec<u8>,
        /// The attempt failed, and the fault may be its worker's or its server's, so its row stays open.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        doubted: bool,
    },
    /// Ends a row as `error` with no record, because no worker survived it.
    SetAside {
        row: u32,
        reason: Reason,
    },
    /// The hypotheses were judged on the first `tasks` tasks, whose rows had all ended. If the run `stops`, the rows of
    /// the other tasks are `skipped`.
    Looked {
        tasks: u32,
        stops: bool,
    },
    /// Ends the run. Rows still open are `missing`.
    Sealed {
        ending: Ending,
    },
    /// Opens a sealed run's `error` and `missing` rows again. `receipt` is the digest of the receipt it supersedes,
    /// and `signed` names the blob that holds that receipt's envelope.
    Reopened {
        receipt: Digest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Digest>,
    },
    /// Opens a segment of notes on a sealed run, which stays sealed. The fields are those of `Reopened`.
    Amended {
        receipt: Digest,
        signed: Digest,
    },
    Noted(Note),
    /// On the cluster chain: a study's hypotheses are on record and, once it is frozen, so is its material.
    StudyRegistered(Box<Registration>),
    /// On the cluster chain.
    StudyReviewed(Box<Review>),
    /// On the cluster chain: a run exists. `submission` makes a repeated request harmless.
    RunListed {
        run_id: String,
        submission: String,
        #[serde(default)]
        priority: i32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        basis: Option<Box<Basis>>,
    },
    /// On the cluster chain: the run has a receipt, so a takeover need not read it.
    RunFinished(Box<Summary>),
    /// On the cluster chain: the run stopped before its end, with results of a real model.
    RunPaused {
        run_id: String,
    },
    /// On the cluster chain: the run has no result of a real model, and gets none until it is reopened.
    RunIdle {
        run_id: String,
    },
    /// On the cluster chain: the run's summary no longer holds.
    RunReopened {
        run_id: String,
    },
    /// On the cluster chain: the run's bundle was handed to a user, and deleted here.
    RunArchived {
        run_id: String,
    },
    /// On the cluster chain: receipts are signed with this key from here on.
    SignerChanged {
        key: Digest,
    },
}

/// What a list of runs shows of a finished one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub run_id: String,
    pub name: String,
    pub started_at: Timestamp,
    pub head: SegmentRef,
    pub ending: Ending,
    pub rows: OutcomeCounts,
    pub result_state: String,
    #[serde(default)]
    pub uses_fixture: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub at: Timestamp,
    pub hypotheses: Vec<rtin_core::manifest::Hypothesis>,
    /// [`Basis::material`], once the study is frozen.
    pub material: Option<Digest>,
}

impl From<Envelope> for Event {
    fn from(Envelope { payload, key, signature }: Envelope) -> Self {
        Self::Row { key, signature, payload, doubted: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    pub key: PublicKey,
    pub worker: String,
    pub build: Build,
    pub hardware: Hardware,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// Counts from 0 within the run.
    pub lease: u64,
    pub key: Digest,
    pub shard: u32,
    /// Each row's index and attempt number, in the order to run them.
    pub rows: Vec<(u32, u32)>,
    /// The worker holds nothing else, so its death would point at this row.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    /// The worker fell silent, or came back without the lease.
    Worker,
    /// The coordinator was down as well, or ended the lease itself, so the loss says nothing about the rows.
    Outage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    Cancelled,
}
