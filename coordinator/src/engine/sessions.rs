//! The streams to connected workers.

use std::collections::HashMap;

use rtin_core::Digest;
use rtin_proto::v1::session_response::Message;
use rtin_proto::v1::{Lease, LeaseRef, LeasedRow, SessionResponse, UploadAnswer, UploadVerdict};
use tokio::sync::mpsc;
use tonic::Status;

use crate::scheduler::{Order, Reception};

pub type Outbox = mpsc::Sender<Result<SessionResponse, Status>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionId {
    pub key: Digest,
    /// Tells a worker's session from its earlier ones.
    pub number: u64,
}

#[derive(Default)]
pub struct Sessions(HashMap<Digest, (u64, Outbox)>);

impl Sessions {
    pub fn open(&mut self, session: SessionId, outbox: Outbox) {
        if let Some((_, earlier)) = self.0.insert(session.key, (session.number, outbox)) {
            let _ = earlier
                .try_send(Err(Status::already_exists("another worker joined with this key; give each its own --data")));
        }
    }

    pub fn is_current(&self, session: SessionId) -> bool {
        self.0.get(&session.key).is_some_and(|(number, _)| *number == session.number)
    }

    pub fn close(&mut self, key: Digest) {
        self.0.remove(&key);
    }

    /// The commit thread never waits for a worker. One that has stopped reading is cut off, and joins again.
    fn send(&mut self, key: Digest, message: Message) {
        let response = Ok(SessionResponse { message: Some(message) });
        if self.0.get(&key).is_some_and(|(_, outbox)| outbox.try_send(response).is_err()) {
            self.close(key);
        }
    }

    pub fn answer(&mut self, session: SessionId, id: u64, reception: Reception) {
        let (verdict, reason) = match reception {
            Reception::Recorded(_) | Reception::AlreadyRecorded => (UploadVerdict::Committed, String::new()),
            Reception::RunClosed => (UploadVerdict::RunClosed, String::new()),
            Reception::Refused(reason) => (UploadVerdict::Refused, reason),
        };
        // Upload ids mean nothing to a later process with the same key.
        if self.is_current(session) {
            self.send(session.key, Message::Answer(UploadAnswer { id, verdict: verdict.into(), reason }));
        }
    }

    pub fn order(&mut self, key: Digest, order: Order) {
        let message = match order {
            Order::Lease { id: (run_id, lease), configuration_digest, rows, served_names, run_has_results } => {
                Message::Lease(Lease {
                    run_has_results,
                    served_names: served_names.into_iter().collect(),
                    run_id,
                    lease,
                    configuration_digest: configuration_digest.to_string(),
                    rows: rows.into_iter().map(|(index, attempt)| LeasedRow { index, attempt }).collect(),
                })
            }
            Order::Recall((run_id, lease)) => Message::Recall(LeaseRef { run_id, lease }),
            Order::Revoke((run_id, lease)) => Message::Revoke(LeaseRef { run_id, lease }),
            Order::RunClosed(run_id) => Message::RunClosed(run_id),
            Order::Bench(why) => Message::Benched(why),
            Order::Dismiss => return self.close(key),
            Order::Expel => {
                let refusal = Err(Status::permission_denied(format!("its key, {key}, is revoked")));
                return drop(self.0.remove(&key).map(|(_, outbox)| outbox.try_send(refusal)));
            }
        };
        self.send(key, message);
    }
}
