//! One connection to a coordinator.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rtin_core::envelope::{CHALLENGE_TYPE, Envelope};
use rtin_proto::pieces::PIECE_BYTES;
use rtin_proto::v1::session_request::Message;
use rtin_proto::v1::{Hello, SessionRequest, SessionResponse, TranscriptChunks, Upload, session_response};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use crate::{Config, WorkerError};

const MESSAGES_BUFFERED: usize = 64;
/// The model's server idles while a new leader goes unfound, so the worker asks often for as long as an election takes.
const ELECTION: Duration = Duration::from_secs(10);
const PAUSE_IN_AN_ELECTION: Duration = Duration::from_millis(100);
const LATER_PAUSE: Duration = Duration::from_secs(1);
const ROTATION_PATIENCE: Duration = Duration::from_secs(300);

pub struct Session {
    requests: mpsc::Sender<SessionRequest>,
    responses: Streaming<SessionResponse>,
    /// Messages that wait for room in `requests`, so that sending never keeps the worker from reading.
    outbox: VecDeque<Message>,
}

/// Whether the coordinator would say the same again.
pub fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument
            | Code::PermissionDenied
            | Code::Unauthenticated
            | Code::AlreadyExists
            | Code::Unimplemented
    )
}

impl Session {
    /// Waits `pause`, then tries until a coordinator takes or refuses the worker.
    pub async fn open(config: Arc<Config>, hello: Hello, mut pause: Duration) -> Result<Self, WorkerError> {
        // Only a worker that was in before pauses first. A new token reaches each process at its own time.
        let began = Instant::now();
        let patient_until = Instant::now() + if pause.is_zero() { Duration::ZERO } else { ROTATION_PATIENCE };
        let may_pass = |status: &Status| status.code() == Code::Unauthenticated && Instant::now() < patient_until;
        loop {
            tokio::time::sleep(pause).await;
            match Self::try_open(&config, hello.clone()).await {
                Ok(session) => return Ok(session),
                Err(status) if is_refusal(&status) && !may_pass(&status) => {
                    return Err(WorkerError::Refused(status.message().to_owned()));
                }
                Err(status) => tracing::warn!("{}; trying again", status.message()),
            }
            pause = if began.elapsed() < ELECTION { PAUSE_IN_AN_ELECTION } else { LATER_PAUSE };
        }
    }

    async fn try_open(config: &Config, hello: Hello) -> Result<Self, Status> {
        let connection = config.coordinators.connect().await?;
        let proof = Envelope::sign(CHALLENGE_TYPE, connection.cluster.challenge.clone(), &config.key).signature;
        let (requests, queued) = mpsc::channel(MESSAGES_BUFFERED);
        let hello = tokio_stream::once(SessionRequest { message: Some(Message::Hello(Hello { proof, ..hello })) });
        let responses = connection.work().session(hello.chain(ReceiverStream::new(queued))).await?;
        Ok(Self { requests, responses: responses.into_inner(), outbox: VecDeque::new() })
    }

    pub fn send(&mut self, message: Message) {
        self.outbox.push_back(message);
    }

    /// Sends a long transcript's chunks ahead, in messages of their own.
    pub fn upload(&mut self, mut upload: Upload) {
        let mut bytes = 0;
        for chunk in std::mem::take(&mut upload.chunks) {
            if bytes + chunk.len() > PIECE_BYTES {
                self.send(Message::Chunks(TranscriptChunks { chunks: std::mem::take(&mut upload.chunks) }));
                bytes = 0;
            }
            bytes += chunk.len();
            upload.chunks.push(chunk);
        }
        self.send(Message::Upload(upload));
    }

    /// Sends what is waiting until a message comes. `None` when the coordinator has ended the session. Dropping the
    /// future loses nothing.
    pub async fn exchange(&mut self) -> Result<Option<session_response::Message>, Status> {
        loop {
            tokio::select! {
                biased;
                Ok(room) = self.requests.reserve(), if !self.outbox.is_empty() => {
                    room.send(SessionRequest { message: self.outbox.pop_front() });
                }
                response = self.responses.message() => match response? {
                    // A kind of message from a later release.
                    Some(SessionResponse { message: None }) => {}
                    response => return Ok(response.and_then(|response| response.message)),
                },
            }
        }
    }
}
