//! Leases rows to workers, and commits what they report. It sees manifests, never suites or runtimes.
//!
//! Three layers: `service` speaks gRPC and checks signatures; `engine` is one thread that commits in groups and only
//! then answers; `scheduler` decides, and does no I/O.

mod engine;
mod home;
mod scheduler;
mod service;

use std::time::Duration;

use rtin_core::keys::{KeyError, SecretKey};
use rtin_core::pin::Build;
use rtin_ledger::LedgerError;
use rtin_ledger::run::FoldError;
use rtin_proto::v1::run_service_server::RunServiceServer;
use rtin_proto::v1::work_service_server::WorkServiceServer;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::engine::{Engine, Input};
pub use crate::home::{Home, create_run};
use crate::service::Service;

const INPUTS_BUFFERED: usize = 4096;

pub struct Config {
    /// The caller holds its folder's lock.
    pub home: Home,
    /// Signs receipts.
    pub key: SecretKey,
    pub build: Build,
}

/// After any of these the coordinator stops. All that it acknowledged is in the ledger, and a restart goes on.
#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("run {run_id}: {cause}")]
    Run { run_id: String, cause: LedgerError },
    #[error("{} is damaged; restore it from a copy: {cause}", folder.display())]
    Damaged { folder: std::path::PathBuf, cause: rtin_analysis::AnalysisError },
    #[error("the scheduler broke a rule of the ledger: {0}")]
    Scheduler(#[from] FoldError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
    #[error("the commit thread failed: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// A coordinator that has read its ledgers and is ready to serve.
pub struct Coordinator {
    engine: Engine,
    service: Service,
}

impl Coordinator {
    pub async fn open(config: Config) -> Result<Self, CoordinatorError> {
        let (inputs, queued) = mpsc::channel(INPUTS_BUFFERED);
        let service = Service::new(inputs, config.home.clone());
        Ok(Self { engine: tokio::task::spawn_blocking(|| Engine::open(config, queued)).await??, service })
    }

    /// Serves until `stop` is cancelled.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) -> Result<(), CoordinatorError> {
        let Self { engine, service } = self;
        let mut engine = tokio::task::spawn_blocking(|| engine.run());
        let server = Server::builder()
            .http2_keepalive_interval(Some(Duration::from_secs(10)))
            .add_service(WorkServiceServer::new(service.clone()))
            .add_service(RunServiceServer::new(service.clone()))
            .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
        let clock = async {
            let mut ticks = tokio::time::interval(scheduler::TICK);
            // Time in which the coordinator itself stood still must not count against workers.
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                let _ = service.send(Input::Tick).await;
            }
        };
        let served = tokio::select! {
            failed = &mut engine => return failed?,
            served = server => served,
            () = stop.cancelled() => Ok(()),
            () = clock => Ok(()),
        };
        let _ = service.send(Input::Stop).await;
        engine.await??;
        Ok(served?)
    }
}
