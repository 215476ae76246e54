//! Workers with no model. Each has its own key and connection, fetches the manifest and its tasks, and signs a copy of
//! one real row for every row leased.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rtin_analysis::Bundle;
use rtin_analysis::stored::Stored;
use rtin_core::Digest;
use rtin_core::envelope::{CHALLENGE_TYPE, Envelope, ROW_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::Layout;
use rtin_core::metric::{self, Metric};
use rtin_core::pin::Pin;
use rtin_core::row::RowRecord;
use rtin_core::transcript::Transcript;
use rtin_proto::address::Coordinators;
use rtin_proto::v1::session_request::Message as Up;
use rtin_proto::v1::session_response::Message as Down;
use rtin_proto::v1::{GetBlobRequest, Heartbeat, Hello, Lease, LeasedRow, SessionRequest, Upload, UploadVerdict};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::rows::prose;

const SLOTS: u32 = 16;
/// As a real worker's.
const HEARTBEAT: Duration = Duration::from_millis(250);

pub struct Original {
    pin: Pin,
    record: RowRecord,
    transcript: Transcript,
}

impl Original {
    /// From a bundle of one row.
    pub fn of(bundle: &Bundle) -> Self {
        let (stored, mut found) = (Stored::open(bundle).unwrap(), None);
        let keep = |_: rtin_core::manifest::Row<'_>, winner| {
            found = winner;
            Ok(())
        };
        stored.each_row(keep).unwrap();
        let (record, _) = found.unwrap();
        let pin = stored.state().pin(&record.row.model).unwrap().clone();
        Self { pin, transcript: stored.transcript(&record).unwrap(), record }
    }

    /// With a prompt of its own, of the same length, and a verdict drawn by the row's seed.
    fn copy(&self, layout: &Layout, lease: &Lease, LeasedRow { index, attempt }: LeasedRow, key: &SecretKey) -> Upload {
        let mut transcript = self.transcript.clone();
        let prompt = &mut transcript.calls[0].request.prompt.messages.last_mut().unwrap().content;
        *prompt = prose(index.into(), prompt.len());
        let (transcript, row) = (serde_json::to_vec(&transcript).unwrap(), layout.row(index).unwrap().key());
        let mut record = RowRecord {
            run_id: lease.run_id.clone(),
            configuration_digest: lease.configuration_digest.parse().unwrap(),
            lease: lease.lease,
            transcript: vec![Digest::of(&transcript)],
            index,
            attempt,
            row,
            ..self.record.clone()
        };
        record.metrics.insert(metric::PASSED.into(), Metric::flag(record.row.seed(0).is_multiple_of(2)));
        let Envelope { payload, signature, .. } = Envelope::sign(ROW_TYPE, serde_json::to_vec(&record).unwrap(), key);
        Upload { id: index.into(), payload, signature, chunks: vec![transcript] }
    }
}

/// Works until the coordinator ends the session. Each row takes `pace`, one after another.
pub async fn work(number: usize, address: String, original: Arc<Original>, layout: Arc<Layout>, pace: Duration) {
    let connection = Coordinators::new(&address, None, &Default::default()).unwrap().connect().await.unwrap();
    let key = SecretKey::generate().unwrap();
    let hello = Hello {
        name: format!("worker-{number}"),
        public_key: key.public().as_bytes().to_vec(),
        proof: Envelope::sign(CHALLENGE_TYPE, connection.cluster.challenge.clone(), &key).signature,
        suites: rtin_eval::runner::Runners(&[&rtin_tsp::TspSuite]).versions(),
        models: vec![original.pin.clone().into()],
        slots: SLOTS,
        ..Hello::default()
    };
    let (requests, queued) = mpsc::unbounded_channel();
    let send = |message| drop(requests.send(SessionRequest { message: Some(message) }));
    send(Up::Hello(hello));
    let mut responses = connection.work().session(UnboundedReceiverStream::new(queued)).await.unwrap().into_inner();
    let mut fetched = HashSet::new();
    let beat = async {
        loop {
            send(Up::Heartbeat(Heartbeat { wanted_rows: 2 * SLOTS, ..Heartbeat::default() }));
            tokio::time::sleep(HEARTBEAT).await;
        }
    };
    let (leased, mut waiting) = mpsc::unbounded_channel::<Lease>();
    let run = async {
        let mut due = tokio::time::Instant::now();
        while let Some(lease) = waiting.recv().await {
            due = due.max(tokio::time::Instant::now() - pace);
            for row in &lease.rows {
                due += pace;
                if !pace.is_zero() {
                    tokio::time::sleep_until(due).await;
                }
                send(Up::Upload(original.copy(&layout, &lease, *row, &key)));
            }
        }
    };
    let answer = async {
        while let Ok(Some(response)) = responses.message().await {
            match response.message {
                Some(Down::Lease(lease)) => {
                    let task = layout.row(lease.rows[0].index).unwrap().task_index;
                    let page = layout.manifest().corpus.page_of(task).unwrap().digest.to_string();
                    for digest in [lease.configuration_digest.clone(), page] {
                        if fetched.insert(digest.clone()) {
                            let request = GetBlobRequest { run_id: lease.run_id.clone(), digest };
                            let mut pieces = connection.work().get_blob(request).await.unwrap().into_inner();
                            while pieces.message().await.unwrap().is_some() {}
                        }
                    }
                    leased.send(lease).unwrap();
                }
                Some(Down::Answer(answer)) => assert_ne!(answer.verdict(), UploadVerdict::Refused, "{}", answer.reason),
                _ => {}
            }
        }
    };
    tokio::select! {
        () = beat => {} () = run => {}
        () = answer => {}
    }
}
