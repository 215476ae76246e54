//! One spell of leading: an engine, from reading the ledgers until a write fails or the lead is lost.

use std::sync::Arc;
use std::time::Duration;

use rtin_core::keys::random_hex;
use rtin_ledger::Archive;
use rtin_proto::v1::Cluster;
use rtin_telemetry::metrics::COORDINATOR;
use tokio::sync::{mpsc, watch};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use crate::engine::{Engine, Input};
use crate::{Config, CoordinatorError, Home, scheduler};

pub const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What a coordinator does with a call at the moment.
#[derive(Clone)]
pub enum Role {
    Leading(Arc<Term>),
    /// Passes it on to the leader at this address.
    #[cfg_attr(not(feature = "etcd"), expect(dead_code, reason = "only an election has followers"))]
    Following(String, Channel),
    /// Turns it away with this reason.
    Waiting(String),
}

pub struct Term {
    pub inputs: mpsc::Sender<Input>,
    pub archive: Arc<dyn Archive>,
    pub is_cluster: bool,
    pub cluster: Cluster,
}

pub async fn open(config: &Config, archive: Arc<dyn Archive>) -> Result<Engine, CoordinatorError> {
    let (is_cluster, key, build) = (!matches!(config.home, Home::Bundle(_)), config.key.clone(), config.build.clone());
    let suites = config.suites;
    tokio::task::spawn_blocking(move || Engine::open(archive, is_cluster, key, build, suites)).await?
}

/// Serves until `end` is cancelled or the engine fails. All that was acknowledged is in the ledger either way.
pub async fn lead(
    config: &Config,
    archive: Arc<dyn Archive>,
    engine: Engine,
    role: &watch::Sender<Role>,
    end: &CancellationToken,
) -> Result<(), CoordinatorError> {
    let cluster = Cluster {
        build: Some(config.build.clone().into()),
        leader: config.advertise.clone(),
        signer: config.key.public().fingerprint().to_string(),
        challenge: random_hex(16)?.into_bytes(),
    };
    let (inputs, queued) = mpsc::channel(crate::engine::MOST_INPUTS_PER_COMMIT);
    let own_inputs = inputs.downgrade();
    let mut engine = tokio::task::spawn_blocking(move || engine.run(queued, &own_inputs));
    let is_cluster = !matches!(config.home, Home::Bundle(_));
    role.send_replace(Role::Leading(Arc::new(Term { inputs: inputs.clone(), archive, is_cluster, cluster })));
    COORDINATOR.terms.inc();
    COORDINATOR.leader.set(1);
    let clock = async {
        let mut ticks = tokio::time::interval(scheduler::TICK);
        // Time in which the coordinator itself stood still must not count against workers.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while end.run_until_cancelled(ticks.tick()).await.is_some() {
            let _ = inputs.send(Input::Tick).await;
        }
        role.send_replace(Role::Waiting("the leader is stepping down".into()));
        let _ = inputs.send(Input::Stop).await;
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = &mut engine => ended,
        ended = clock => ended,
    };
    COORDINATOR.leader.set(0);
    ended?
}

/// Says why no call can be served, in the log and to every caller.
pub fn wait(role: &watch::Sender<Role>, why: impl std::fmt::Display) {
    tracing::warn!("{why}; trying again");
    role.send_replace(Role::Waiting(format!("no coordinator can lead: {why}")));
}
