//! What workers call.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use jiff::Timestamp;
use rtin_core::envelope::{CHALLENGE_TYPE, Envelope};
use rtin_core::keys::PublicKey;
use rtin_core::text::excerpt;
use rtin_core::{Digest, limits};
use rtin_ledger::event::Enrolment;
use rtin_ledger::run::RowRefusal;
use rtin_ledger::{Blob, RunState};
use rtin_proto::v1::session_request::Message;
use rtin_proto::v1::work_service_server::WorkService;
use rtin_proto::v1::{GetBlobRequest, Hello, LeaseRef, Piece, SessionRequest, SessionResponse, Upload};
use rtin_proto::{WireError, pieces};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Service, blocking};
use crate::engine::{CheckedRow, FromWorker, Input, Question, SessionId};
use crate::scheduler::{Notice, Profile};
use crate::term::Term;

/// A worker holds at most this many rows ahead, and each causes at most a lease, a recall and an answer.
const MOST_WANTED_ROWS: u32 = 1 << 16;
const RESPONSES_BUFFERED: usize = 4 * MOST_WANTED_ROWS as usize;
const MOST_NOTICES: usize = 32;
const NOTICE_CHARS: usize = 1000;

fn profile(hello: Hello, challenge: &[u8]) -> Result<Profile, Status> {
    let enrolment = Enrolment {
        key: PublicKey::from_bytes(&hello.public_key).map_err(|error| Status::invalid_argument(error.to_string()))?,
        worker: excerpt(&hello.name, limits::NAME_CHARS),
        build: hello.build.unwrap_or_default().into(),
        hardware: hello.hardware.unwrap_or_default().into(),
    };
    let proof = Envelope { payload: challenge.to_vec(), key: enrolment.key.fingerprint(), signature: hello.proof };
    if !proof.is_signed_by(CHALLENGE_TYPE, &enrolment.key) {
        // An honest worker gets here when the leader changes between its two calls, and it then tries again.
        return Err(Status::failed_precondition(
            "the Hello's proof is not its key's signature of this leader's challenge",
        ));
    }
    let pins = hello.models.into_iter().map(TryInto::try_into).collect::<Result<_, WireError>>()?;
    let server = if hello.server.is_empty() { proof.key } else { Digest::of(hello.server) };
    Ok(Profile {
        enrolment,
        suites: hello.suites,
        pins,
        slots: hello.slots,
        runs_programs: hello.runs_programs,
        server,
    })
}

/// `chunks` holds the upload's own and those sent ahead of it.
fn check_upload(upload: Upload, chunks: Vec<Vec<u8>>, key: &PublicKey) -> Result<Box<CheckedRow>, RowRefusal> {
    let envelope = Envelope { payload: upload.payload, key: key.fingerprint(), signature: upload.signature };
    let record = RunState::open_row(&envelope, key)?;
    let named: HashSet<_> = record.transcript.iter().collect();
    let chunks = chunks
        .into_iter()
        .chain(upload.chunks)
        .map(Blob::new)
        .filter(|chunk| named.contains(&chunk.digest()))
        .collect();
    Ok(Box::new(CheckedRow { envelope, record, chunks, received: Timestamp::now() }))
}

impl Term {
    /// Passes a worker's messages to the engine until its stream ends.
    async fn relay(
        &self,
        session: SessionId,
        key: PublicKey,
        mut requests: Streaming<SessionRequest>,
    ) -> Result<(), Status> {
        let lease_id = |LeaseRef { run_id, lease }| (run_id, lease);
        let (mut chunks_ahead, mut bytes_ahead) = (Vec::new(), 0);
        while let Some(request) = requests.message().await? {
            let message = match request.message {
                Some(Message::Heartbeat(heartbeat)) => FromWorker::Heartbeat {
                    wanted_rows: heartbeat.wanted_rows.min(MOST_WANTED_ROWS),
                    outage: excerpt(&heartbeat.outage, NOTICE_CHARS),
                    held: heartbeat.held.into_iter().map(lease_id).collect(),
                    notices: (heartbeat.notices.into_iter().take(MOST_NOTICES))
                        .map(|notice| Notice {
                            run_id: excerpt(&notice.run_id, limits::NAME_CHARS),
                            text: excerpt(&notice.text, NOTICE_CHARS),
                        })
                        .collect(),
                },
                Some(Message::Chunks(ahead)) => {
                    bytes_ahead += ahead.chunks.iter().map(|chunk| chunk.len().max(64)).sum::<usize>();
                    if bytes_ahead > limits::TRANSCRIPT_BYTES {
                        return Err(WireError::TooLong(limits::TRANSCRIPT_BYTES).into());
                    }
                    chunks_ahead.extend(ahead.chunks);
                    continue;
                }
                Some(Message::Upload(upload)) => {
                    bytes_ahead = 0;
                    FromWorker::Upload {
                        id: upload.id,
                        row: check_upload(upload, std::mem::take(&mut chunks_ahead), &key),
                    }
                }
                Some(Message::Release(lease)) => FromWorker::Release(lease_id(lease)),
                Some(Message::Goodbye(goodbye)) => FromWorker::Goodbye { cause: excerpt(&goodbye.cause, NOTICE_CHARS) },
                Some(Message::Hello(_)) | None => continue,
            };
            self.send(Input::FromWorker(session, message)).await?;
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl WorkService for Service {
    type SessionStream = Replies<SessionResponse>;
    type GetBlobStream = Replies<Piece>;

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let mut requests = request.into_inner();
        let Some(Message::Hello(hello)) = requests.message().await?.and_then(|request| request.message) else {
            return Err(Status::invalid_argument("a session begins with Hello"));
        };
        let term = self.term()?;
        let profile = Box::new(profile(hello, &term.cluster.challenge)?);
        let (key, name) = (profile.enrolment.key, profile.enrolment.worker.clone());
        let session = SessionId { key: key.fingerprint(), number: self.sessions_begun.fetch_add(1, Ordering::Relaxed) };
        let (outbox, responses) = mpsc::channel(RESPONSES_BUFFERED);
        let complaints = outbox.downgrade();
        term.send(Input::Joined { session, profile, outbox }).await?;

        // The task ends with the worker's stream.
        tokio::spawn(async move {
            match term.relay(session, key, requests).await {
                Ok(()) => tracing::info!("worker {name} left"),
                Err(status) => {
                    tracing::info!("worker {name} is cut off: {}", status.message());
                    complaints.upgrade().map(|outbox| outbox.try_send(Err(status)));
                }
            }
            term.send(Input::FromWorker(session, FromWorker::Disconnected)).await
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(responses))))
    }

    async fn get_blob(&self, request: Request<GetBlobRequest>) -> Result<Response<Self::GetBlobStream>, Status> {
        let GetBlobRequest { run_id, digest } = request.into_inner();
        let digest: Digest = digest.parse().map_err(WireError::from)?;
        let term = self.term()?;
        let handle = term.ask(|reply| Input::Ask(Question::Blob(run_id.clone(), digest, reply))).await?;
        let reader = Arc::clone(&self.material);
        let read = blocking(move || reader.lock().unwrap_or_else(PoisonError::into_inner).read_at(&handle)).await;
        if let Some(status) = read.as_ref().err().filter(|status| status.code() == tonic::Code::DataLoss) {
            term.send(Input::Damaged(run_id, status.message().to_owned())).await?;
        }
        let bytes = read?;
        Ok(Response::new(Box::pin(tokio_stream::iter(pieces::split(bytes).map(Ok)))))
    }
}
