//! The gRPC services. Whatever can be checked without state is checked here, off the commit thread.

mod gate;
mod runs;
mod work;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rtin_core::limits::MESSAGE_BYTES;
use rtin_ledger::LedgerError;
use rtin_proto::v1::run_service_server::{self, RunServiceServer};
use rtin_proto::v1::work_service_server::{self, WorkServiceServer};
use tokio::sync::{oneshot, watch};
use tokio_stream::Stream;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;

use self::gate::Gate;
use crate::Tokens;
use crate::engine::{Input, Reply};
use crate::term::{Role, Term};

type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
struct Service {
    role: watch::Receiver<Role>,
    sessions_begun: Arc<AtomicU64>,
    /// Every worker asks for the same few pages at about the same time.
    material: Arc<std::sync::Mutex<rtin_ledger::BlobReader>>,
}

fn stopping<E>(_: E) -> Status {
    Status::unavailable("the coordinator has stopped leading")
}

impl Service {
    fn term(&self) -> Result<Arc<Term>, Status> {
        match &*self.role.borrow() {
            Role::Leading(term) => Ok(Arc::clone(term)),
            Role::Following(..) => Err(stopping(())),
            Role::Waiting(why) => Err(Status::unavailable(why)),
        }
    }
}

impl Term {
    async fn send(&self, input: Input) -> Result<(), Status> {
        self.inputs.send(input).await.map_err(stopping)
    }

    async fn ask<T>(&self, input: impl FnOnce(Reply<T>) -> Input) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.send(input(reply)).await?;
        answer.await.map_err(stopping)?
    }
}

/// Runs the archive's work off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, LedgerError> + Send + 'static,
) -> Result<T, Status> {
    let explain = |error: LedgerError| match &error {
        _ if error.is_disk_full() => Status::resource_exhausted(error.to_string()),
        _ if error.is_damage() => Status::data_loss(error.to_string()),
        _ if error.may_pass() => Status::unavailable(error.to_string()),
        _ => Status::internal(error.to_string()),
    };
    tokio::task::spawn_blocking(work).await.map_err(stopping)?.map_err(explain)
}

/// The server as a whole is healthy for as long as it runs, and its two services while there is a leader.
pub async fn serve(
    server: Server,
    incoming: TcpIncoming,
    mut role: watch::Receiver<Role>,
    tokens: Option<Arc<Tokens>>,
) -> Result<(), String> {
    let service = Service { role: role.clone(), sessions_begun: Arc::default(), material: Arc::default() };
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        let described = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(rtin_proto::DESCRIPTORS);
        described.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(WorkServiceServer::new(service.clone()).max_decoding_message_size(MESSAGE_BYTES))
        .add_service(RunServiceServer::new(service).max_decoding_message_size(MESSAGE_BYTES))
        .add_service(health)
        .add_service(reflection().build_v1().map_err(|error| error.to_string())?)
        .add_service(reflection().build_v1alpha().map_err(|error| error.to_string())?);
    let gate = Gate { routes: routes.prepare(), role: role.clone(), tokens };
    let report_health = async {
        loop {
            let is_waiting = matches!(*role.borrow_and_update(), Role::Waiting(_));
            for name in [run_service_server::SERVICE_NAME, work_service_server::SERVICE_NAME] {
                reporter
                    .set_service_status(
                        name,
                        if is_waiting { ServingStatus::NotServing } else { ServingStatus::Serving },
                    )
                    .await;
            }
            if role.changed().await.is_err() {
                return Ok(());
            }
        }
    };
    tokio::select! {
        served = server.serve_with_incoming(tower::service_fn(move |request| gate.clone().handle(request)), incoming) => {
            served.map_err(|error| rtin_core::text::root_cause(&error))
        }
        ended = report_health => ended,
    }
}
