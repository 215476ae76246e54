//! What people and their programs call.

use std::collections::HashSet;

use rtin_analysis::bundle::{LEDGER, RECEIPT_FILES};
use rtin_core::limits;
use rtin_core::manifest::Manifest;
use rtin_core::text::excerpt;
use rtin_ledger::{Blob, Store};
use rtin_proto::pieces::{self, Joiner};
use rtin_proto::v1::run_service_server::RunService;
use rtin_proto::v1::{
    BundlePiece, ListRunsRequest, ListRunsResponse, ListWorkersRequest, ListWorkersResponse, RunPhase, RunRef,
    RunStatus, SubmitRequest,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Service, blocking, stopping};
use crate::Home;
use crate::engine::{Input, Question, Submission};
use crate::scheduler::TICK;

async fn receive_submission(mut requests: Streaming<SubmitRequest>) -> Result<Submission, Status> {
    let mut joiner = Joiner::new(limits::BLOB_BYTES);
    let (mut id, mut manifest, mut awaited, mut blobs) = (None, None, HashSet::new(), Vec::new());
    while let Some(SubmitRequest { submission_id, piece }) = requests.message().await? {
        id.get_or_insert_with(|| excerpt(&submission_id, limits::NAME_CHARS));
        let Some(blob) = joiner.push(piece.unwrap_or_default())?.map(Blob::new) else { continue };
        if manifest.is_none() {
            let layout = Manifest::open(blob.bytes()).map_err(|error| Status::invalid_argument(error.to_string()))?;
            awaited.extend(layout.manifest().blob_digests());
            manifest = Some(blob);
        } else if awaited.remove(&blob.digest()) {
            blobs.push(blob);
        }
    }
    if let Some(missing) = awaited.iter().min() {
        return Err(Status::invalid_argument(format!("the manifest names {missing}, which was not sent")));
    }
    let manifest = manifest.ok_or_else(|| Status::invalid_argument("no manifest was sent"))?;
    Ok(Submission { id: id.unwrap_or_default(), manifest, blobs })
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

impl Service {
    async fn status(&self, run_id: &str) -> Result<RunStatus, Status> {
        let status = self.ask(|reply| Input::Ask(Question::Run(run_id.to_owned(), reply))).await?;
        status.ok_or_else(|| Status::not_found(format!("there is no run `{}`", excerpt(run_id, 80))))
    }
}

#[tonic::async_trait]
impl RunService for Service {
    type WatchRunStream = Replies<RunStatus>;
    type FetchBundleStream = Replies<BundlePiece>;

    async fn submit(&self, request: Request<Streaming<SubmitRequest>>) -> Result<Response<RunStatus>, Status> {
        if matches!(self.home, Home::Bundle(_)) {
            return Err(Status::failed_precondition("this coordinator belongs to one `rtinctl run`"));
        }
        let submission = receive_submission(request.into_inner()).await?;
        self.ask(|reply| Input::Submit(submission, reply)).await?.map(Response::new).ok_or_else(|| stopping(()))
    }

    async fn get_run(&self, request: Request<RunRef>) -> Result<Response<RunStatus>, Status> {
        self.status(&request.get_ref().run_id).await.map(Response::new)
    }

    async fn watch_run(&self, request: Request<RunRef>) -> Result<Response<Self::WatchRunStream>, Status> {
        let mut status = self.status(&request.get_ref().run_id).await?;
        let service = self.clone();
        Ok(stream_from(|sender| async move {
            sender.send(Ok(status.clone())).await.map_err(stopping)?;
            while status.phase() != RunPhase::Finished && !sender.is_closed() {
                tokio::time::sleep(TICK).await;
                let latest = service.status(&status.run_id).await?;
                if latest != status {
                    sender.send(Ok(latest.clone())).await.map_err(stopping)?;
                    status = latest;
                }
            }
            Ok(())
        }))
    }

    async fn cancel_run(&self, request: Request<RunRef>) -> Result<Response<RunStatus>, Status> {
        self.send(Input::Cancel(request.get_ref().run_id.clone())).await?;
        self.get_run(request).await
    }

    async fn list_runs(&self, _: Request<ListRunsRequest>) -> Result<Response<ListRunsResponse>, Status> {
        Ok(Response::new(ListRunsResponse { runs: self.ask(|reply| Input::Ask(Question::Runs(reply))).await? }))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Result<Response<ListWorkersResponse>, Status> {
        Ok(Response::new(ListWorkersResponse {
            workers: self.ask(|reply| Input::Ask(Question::Workers(reply))).await?,
        }))
    }

    async fn fetch_bundle(&self, request: Request<RunRef>) -> Result<Response<Self::FetchBundleStream>, Status> {
        // The id names a folder, so it is taken from the engine and not from the caller.
        let status = self.status(&request.get_ref().run_id).await?;
        let bundle = self.home.bundle(&status.run_id);
        let has_receipt = status.phase() == RunPhase::Finished && bundle.has_receipt();
        Ok(stream_from(|sender| async move {
            let store = bundle.store();
            let segments =
                blocking(move || store.list()).await?.into_iter().map(|segment| format!("{LEDGER}/{segment}"));
            for path in segments.chain(RECEIPT_FILES.iter().filter(|_| has_receipt).map(|file| (*file).to_owned())) {
                let file = bundle.path(&path);
                for piece in pieces::split(blocking(|| fs_err::read(file)).await?) {
                    sender.send(Ok(BundlePiece { path: path.clone(), piece: Some(piece) })).await.map_err(stopping)?;
                }
            }
            Ok(())
        }))
    }
}
