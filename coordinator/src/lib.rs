//! Leases rows to workers, and commits what they report. It sees manifests, never suites or runtimes.
//!
//! `service` speaks gRPC and checks tokens and signatures; `engine` is one thread that commits in groups and only then
//! answers; `scheduler` decides, and does no I/O. A `term` is one life of an engine, and `election` says whose turn it is.

#[cfg(feature = "etcd")]
pub mod election;
mod engine;
mod home;
mod scheduler;
mod service;
mod term;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use rtin_analysis::AnalysisError;
use rtin_core::keys::{KeyError, SecretKey};
use rtin_core::pin::Build;
use rtin_core::text::root_cause;
use rtin_ledger::run::FoldError;
use rtin_ledger::{Archive, FolderArchive, LedgerError};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::engine::Engine;
pub use crate::home::{Home, create_run};
use crate::term::{RETRY_PAUSE, Role};
pub use crate::tokens::{Caller, TokenError, Tokens};

pub struct Config {
    pub home: Home,
    /// Signs receipts.
    pub key: SecretKey,
    pub build: Build,
    /// The address at which other coordinators reach this one.
    pub advertise: String,
    /// With none, every caller has every role.
    pub tokens: Option<Arc<Tokens>>,
    /// A certificate chain and its key, in PEM.
    pub tls: Option<(Vec<u8>, Vec<u8>)>,
    /// What each suite adds to a receipt.
    pub suites: rtin_analysis::suite::Analysers,
}

/// All that was acknowledged before any of these is in the ledger.
#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("run {run_id}: {cause}")]
    Run { run_id: String, cause: LedgerError },
    #[error("run {run_id} is damaged, or from a later release; restore it from a copy, or upgrade: {cause}")]
    Damaged { run_id: String, cause: AnalysisError },
    #[error("the scheduler broke a rule of the ledger: {0}")]
    Scheduler(#[from] FoldError),
    #[error("the coordinator at {0} leads this cluster, so etcd needs no rebuild; to make one, stop every coordinator")]
    HasLeader(String),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("--tls-cert and --tls-key cannot be used: {0}")]
    Tls(String),
    #[error("the gRPC server failed: {0}")]
    Transport(String),
    #[error("the commit thread failed: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// Whether one run's files are at fault, and neither the store nor the release of this coordinator.
fn is_damage(error: &AnalysisError) -> bool {
    if let AnalysisError::Ledger(error) = error { error.is_damage() } else { true }
}

impl CoordinatorError {
    fn of_run(run_id: &str, cause: AnalysisError) -> Self {
        match (run_id.to_owned(), cause) {
            (run_id, AnalysisError::Ledger(cause))
                if cause.may_pass() || matches!(cause, LedgerError::AheadOfEtcd(_)) =>
            {
                Self::Run { run_id, cause }
            }
            (run_id, cause) => Self::Damaged { run_id, cause },
        }
    }

    fn is_disk_full(&self) -> bool {
        matches!(self, Self::Ledger(cause) | Self::Run { cause, .. } if cause.is_disk_full())
    }

    fn may_pass(&self) -> bool {
        matches!(self, Self::Ledger(cause) | Self::Run { cause, .. } if cause.may_pass())
    }

    #[cfg(feature = "etcd")]
    fn needs_rebuild(&self) -> bool {
        matches!(
            self,
            Self::Ledger(LedgerError::AheadOfEtcd(_) | LedgerError::OtherOwner)
                | Self::Run { cause: LedgerError::AheadOfEtcd(_), .. }
        )
    }
}

/// A coordinator that is ready to serve. One with a folder has read its ledgers.
pub struct Coordinator {
    config: Config,
    server: Server,
    /// A data folder may be full at the start, and is then waited for.
    folder: Option<(Arc<dyn Archive>, Result<Engine, CoordinatorError>)>,
}

impl Coordinator {
    pub async fn open(config: Config) -> Result<Self, CoordinatorError> {
        let mut server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(10)));
        if let Some((certificate, key)) = &config.tls {
            let tls =
                ServerTlsConfig::new().identity(Identity::from_pem(certificate, key)).timeout(Duration::from_secs(10));
            server = server.tls_config(tls).map_err(|error| CoordinatorError::Tls(root_cause(&error)))?;
        }
        let archive: Arc<dyn Archive> = match &config.home {
            Home::Bundle(folder) => Arc::new(FolderArchive::Bundle(folder.clone())),
            Home::Cluster(folder) => Arc::new(FolderArchive::Cluster(folder.clone())),
            #[cfg(feature = "etcd")]
            Home::Shared(_) => return Ok(Self { config, server, folder: None }),
        };
        let engine = match term::open(&config, Arc::clone(&archive)).await {
            Err(error) if error.is_disk_full() && matches!(config.home, Home::Cluster(_)) => Err(error),
            opened => Ok(opened?),
        };
        Ok(Self { config, server, folder: Some((archive, engine)) })
    }

    /// Serves until `stop` is cancelled.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) -> Result<(), CoordinatorError> {
        let Self { config, server, folder } = self;
        let (role, roles) = watch::channel(Role::Waiting("the coordinator is starting".into()));
        let leading = async {
            #[cfg(feature = "etcd")]
            if let Home::Shared(shared) = &config.home {
                return shared.take_part(&config, &role, &stop).await;
            }
            let Some((archive, engine)) = folder else { return Ok(()) };
            lead_alone(&config, archive, engine, &role, &stop).await
        };
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::select! {
            biased;
            led = leading => led,
            served = service::serve(server, incoming, roles, config.tokens.clone()) => served.map_err(CoordinatorError::Transport),
        }
    }
}

/// A coordinator of a data folder waits out a full disk. That of one bundle leaves it to its user.
async fn lead_alone(
    config: &Config,
    archive: Arc<dyn Archive>,
    mut opened: Result<Engine, CoordinatorError>,
    role: &watch::Sender<Role>,
    stop: &CancellationToken,
) -> Result<(), CoordinatorError> {
    loop {
        match async { term::lead(config, Arc::clone(&archive), opened?, role, stop).await }.await {
            Err(error) if error.may_pass() && matches!(config.home, Home::Cluster(_)) => term::wait(role, error),
            ended => return ended,
        }
        if stop.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE)).await.is_none() {
            return Ok(());
        }
        opened = term::open(config, Arc::clone(&archive)).await;
    }
}
