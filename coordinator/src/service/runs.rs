//! What people and their programs call.

use std::collections::HashSet;
use std::sync::Arc;

use rtin_analysis::bundle::LEDGER;
use rtin_analysis::receipt::RECEIPT_FILES;
use rtin_core::limits;
use rtin_core::manifest::Manifest;
use rtin_core::text::excerpt;
use rtin_ledger::run::resume;
use rtin_ledger::{Blob, LedgerError};
use rtin_proto::WireError;
use rtin_proto::pieces::{self, Joiner};
use rtin_proto::v1::run_service_server::RunService;
use rtin_proto::v1::{
    ArchiveRunRequest, BundlePiece, Cluster, GetClusterRequest, ListRunsRequest, ListRunsResponse, ListWorkersRequest,
    ListWorkersResponse, RevokeKeyRequest, RunPhase, RunRef, RunStatus, SubmitRequest, WorkerStatus,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Service, blocking, stopping};
use crate::engine::{Input, Question, Submission};
use crate::scheduler::TICK;
use crate::term::Term;
use crate::{CoordinatorError, create_run};

const SEGMENTS_FETCHED_TOGETHER: usize = 16;

/// The manifest, and every blob that it names. `first` is the stream's first message.
async fn receive_study(
    first: SubmitRequest,
    mut requests: Streaming<SubmitRequest>,
) -> Result<(Blob, Vec<Blob>), Status> {
    let mut joiner = Joiner::new(limits::BLOB_BYTES);
    let (mut next, mut bytes, mut manifest, mut awaited, mut blobs) =
        (Some(first), 0, None, HashSet::new(), Vec::new());
    while let Some(piece) = next.map(|request| request.piece.unwrap_or_default()) {
        bytes += piece.data.len();
        if bytes > limits::SUBMISSION_BYTES {
            return Err(WireError::TooLong(limits::SUBMISSION_BYTES).into());
        }
        match joiner.push(piece)?.map(Blob::new) {
            Some(blob) if manifest.is_none() => {
                let layout =
                    Manifest::open(blob.bytes()).map_err(|error| Status::invalid_argument(error.to_string()))?;
                awaited.extend(layout.manifest().blob_digests());
                manifest = Some(blob);
            }
            blob => blobs.extend(blob.filter(|blob| awaited.remove(&blob.digest()))),
        }
        next = requests.message().await?;
    }
    if let Some(missing) = awaited.iter().min() {
        return Err(Status::invalid_argument(format!("the manifest names {missing}, which was not sent")));
    }
    Ok((manifest.ok_or_else(|| Status::invalid_argument("no manifest was sent"))?, blobs))
}

/// A stream that `produce` fills. Its task ends at the first send after the caller has gone.
fn stream_from<T, F>(produce: impl FnOnce(mpsc::Sender<Result<T, Status>>) -> F) -> Response<Replies<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, replies) = mpsc::channel(4);
    let producing = produce(sender.clone());
    tokio::spawn(async move {
        if let Err(status) = producing.await {
            let _ = sender.send(Err(status)).await;
        }
    });
    Response::new(Box::pin(ReceiverStream::new(replies)))
}

impl Term {
    async fn status(&self, run_id: &str) -> Result<RunStatus, Status> {
        self.ask(|reply| Input::Ask(Question::Run(run_id.to_owned(), reply))).await
    }
}

impl Service {
    fn cluster_term(&self) -> Result<Arc<Term>, Status> {
        let alone = || Status::failed_precondition("this coordinator belongs to one `rtinctl run`");
        Some(self.term()?).filter(|term| term.is_cluster).ok_or_else(alone)
    }
}

#[tonic::async_trait]
impl RunService for Service {
    type WatchRunStream = Replies<RunStatus>;
    type FetchBundleStream = Replies<BundlePiece>;

    async fn get_cluster(&self, _: Request<GetClusterRequest>) -> Result<Response<Cluster>, Status> {
        Ok(Response::new(self.term()?.cluster.clone()))
    }

    async fn submit(&self, request: Request<Streaming<SubmitRequest>>) -> Result<Response<RunStatus>, Status> {
        let (term, mut requests) = (self.cluster_term()?, request.into_inner());
        let first = requests.message().await?.unwrap_or_default();
        let (id, priority) = (excerpt(&first.submission_id, limits::NAME_CHARS), first.priority);
        let (manifest, blobs) = receive_study(first, requests).await?;
        if let Some(earlier) = term.ask(|reply| Input::Ask(Question::Submission(id.clone(), reply))).await? {
            return Ok(Response::new(earlier));
        }
        // A large corpus takes a while to store, and other runs' commits do not wait for it.
        let (archive, build) = (Arc::clone(&term.archive), term.cluster.build.clone().unwrap_or_default().into());
        let create = move || match create_run(&*archive, manifest, blobs, build, Vec::new()) {
            Ok(run_id) => resume(&*archive, &run_id),
            Err(CoordinatorError::Ledger(error)) => Err(error),
            Err(other) => Err(LedgerError::Unavailable(other.to_string())),
        };
        let submission = Box::new(Submission { id, priority, run: blocking(create).await? });
        term.ask(|reply| Input::Submit(submission, reply)).await.map(Response::new)
    }

    async fn get_run(&self, request: Request<RunRef>) -> Result<Response<RunStatus>, Status> {
        self.term()?.status(&request.get_ref().run_id).await.map(Response::new)
    }

    async fn watch_run(&self, request: Request<RunRef>) -> Result<Response<Self::WatchRunStream>, Status> {
        let term = self.term()?;
        let mut status = term.status(&request.get_ref().run_id).await?;
        Ok(stream_from(|sender| async move {
            sender.send(Ok(status.clone())).await.map_err(stopping)?;
            while status.phase() != RunPhase::Finished && !sender.is_closed() {
                tokio::time::sleep(TICK).await;
                let latest = term.status(&status.run_id).await?;
                if latest != status {
                    sender.send(Ok(latest.clone())).await.map_err(stopping)?;
                    status = latest;
                }
            }
            Ok(())
        }))
    }

    async fn cancel_run(&self, request: Request<RunRef>) -> Result<Response<RunStatus>, Status> {
        let (term, run_id) = (self.term()?, request.into_inner().run_id);
        term.send(Input::Cancel(run_id.clone())).await?;
        term.status(&run_id).await.map(Response::new)
    }

    async fn retry_run(&self, request: Request<RunRef>) -> Result<Response<RunStatus>, Status> {
        self.cluster_term()?.ask(|reply| Input::Retry(request.into_inner().run_id, reply)).await.map(Response::new)
    }

    async fn archive_run(&self, request: Request<ArchiveRunRequest>) -> Result<Response<RunStatus>, Status> {
        let (term, ArchiveRunRequest { run_id, ledger_head }) = (self.cluster_term()?, request.into_inner());
        let head = ledger_head.parse().map_err(WireError::from)?;
        term.ask(|reply| Input::BeginArchiving(run_id.clone(), head, reply)).await?;
        let (archive, removed) = (Arc::clone(&term.archive), run_id.clone());
        blocking(move || archive.remove(&removed)).await?;
        term.ask(|reply| Input::EndArchiving(run_id, reply)).await.map(Response::new)
    }

    async fn revoke_key(&self, request: Request<RevokeKeyRequest>) -> Result<Response<WorkerStatus>, Status> {
        self.cluster_term()?.ask(|reply| Input::Revoke(request.into_inner().worker, reply)).await.map(Response::new)
    }

    async fn list_runs(&self, _: Request<ListRunsRequest>) -> Result<Response<ListRunsResponse>, Status> {
        Ok(Response::new(ListRunsResponse { runs: self.term()?.ask(|reply| Input::Ask(Question::Runs(reply))).await? }))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Result<Response<ListWorkersResponse>, Status> {
        let workers = self.term()?.ask(|reply| Input::Ask(Question::Workers(reply))).await?;
        Ok(Response::new(ListWorkersResponse { workers }))
    }

    async fn fetch_bundle(&self, request: Request<RunRef>) -> Result<Response<Self::FetchBundleStream>, Status> {
        let (term, run_id) = (self.term()?, request.into_inner().run_id);
        // The id names a folder, so the engine must know it.
        let head = term.ask(|reply| Input::Ask(Question::ReceiptHead(run_id.clone(), reply))).await?;
        Ok(stream_from(|sender| async move {
            let store = term.archive.store(&run_id);
            let listing = Arc::clone(&store);
            let mut segments = blocking(move || listing.list()).await?;
            segments.retain(|segment| head.is_none_or(|head| segment.sequence <= head.sequence));
            for group in segments.chunks(SEGMENTS_FETCHED_TOGETHER) {
                let (store, segments_of_group) = (Arc::clone(&store), group.to_vec());
                for (segment, bytes) in group.iter().zip(blocking(move || store.read_many(&segments_of_group)).await?) {
                    send_file(&sender, format!("{LEDGER}/{segment}"), bytes).await?;
                }
            }
            for (head, name) in head.into_iter().flat_map(|head| RECEIPT_FILES.map(|name| (head, name))) {
                let (archive, run_id) = (Arc::clone(&term.archive), run_id.clone());
                let bytes = blocking(move || archive.receipt_file(&run_id, head, name)).await?;
                let gone =
                    || Status::aborted(format!("the run's {name} is gone; if it was just retried, fetch it again"));
                send_file(&sender, name.to_owned(), bytes.ok_or_else(gone)?).await?;
            }
            Ok(())
        }))
    }
}

async fn send_file(
    sender: &mpsc::Sender<Result<BundlePiece, Status>>,
    path: String,
    bytes: Vec<u8>,
) -> Result<(), Status> {
    for piece in pieces::split(bytes) {
        sender.send(Ok(BundlePiece { path: path.clone(), piece: Some(piece) })).await.map_err(stopping)?;
    }
    Ok(())
}
