//! Several coordinators elect a leader through etcd. The leader is whoever created one key, for as long as its lease lasts.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, Identity, PutOptions, TlsOptions, Txn, TxnOp,
};
use rtin_ledger::shared::{Fence, Heads, Objects, SharedArchive, ask_etcd};
use rtin_ledger::{LedgerError, SegmentRef};
use rtin_proto::address::{Trust, endpoint};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::term::{self, RETRY_PAUSE, Role};
use crate::{Config, CoordinatorError};

/// A dead leader is replaced after this long.
const LEASE: Duration = Duration::from_secs(3);
const RENEW_EVERY: Duration = Duration::from_millis(400);
const POLL: Duration = Duration::from_millis(100);
const COMPACT_EVERY: Duration = Duration::from_secs(5);
/// A coordinator that cannot read the ledger stands back for this long, so that one of a later release can lead.
const STAND_BACK: Duration = Duration::from_secs(10);
/// What the leader's key holds during a rebuild.
const REBUILDING: &str = "rebuilding";

#[derive(Clone)]
pub struct Shared {
    pub etcd: Etcd,
    pub objects: Objects,
    /// How to trust the leader, when passing calls on to it.
    pub trust: Trust,
}

#[derive(Clone, Default)]
pub struct Etcd {
    pub endpoints: Vec<String>,
    /// Of every key, such as `/rtin`.
    pub prefix: String,
    /// These three are PEM.
    pub authority: Option<Vec<u8>>,
    pub certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
    pub user_and_password: Option<(String, String)>,
    /// Whether the leader drops etcd's history, which is shared by all of etcd's users.
    pub compacts: bool,
}

struct Leadership {
    lease: i64,
    fence: Fence,
}

impl Etcd {
    pub async fn connect(&self) -> Result<Client, LedgerError> {
        let mut options = ConnectOptions::new()
            .with_connect_timeout(Duration::from_secs(2))
            .with_keep_alive(Duration::from_secs(6), Duration::from_secs(3))
            .with_require_leader(true);
        if self.endpoints.iter().any(|endpoint| endpoint.starts_with("https://")) {
            let mut tls = match &self.authority {
                Some(pem) => TlsOptions::new().ca_certificate(Certificate::from_pem(pem)),
                None => TlsOptions::new().with_native_roots(),
            };
            if let Some((certificate, key)) = &self.certificate_and_key {
                tls = tls.identity(Identity::from_pem(certificate, key));
            }
            options = options.with_tls(tls);
        }
        if let Some((user, password)) = &self.user_and_password {
            options = options.with_user(user, password).with_auto_token_refresh(true);
        }
        // One member at a time, since a balanced client would send every third call to a dead one.
        let mut failure = LedgerError::Unavailable("--etcd names no endpoint".into());
        for endpoint in &self.endpoints {
            let reach = async {
                let mut client = Client::connect([endpoint], Some(options.clone())).await?;
                client.get(self.leader_key(), None).await.map(|_| client)
            };
            match ask_etcd(reach).await {
                Ok(client) => return Ok(client),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn leader_key(&self) -> String {
        format!("{}/leader", self.prefix)
    }

    /// The address that the leader advertises.
    async fn leader(&self, client: &mut Client) -> Result<Option<String>, LedgerError> {
        let found = ask_etcd(client.get(self.leader_key(), None)).await?;
        Ok(found.kvs().first().map(|leader| String::from_utf8_lossy(leader.value()).into_owned()))
    }

    /// `None` when another was first.
    async fn campaign(&self, client: &mut Client, address: &str) -> Result<Option<Leadership>, LedgerError> {
        let (lease, key) = (ask_etcd(client.lease_grant(LEASE.as_secs() as i64, None)).await?.id(), self.leader_key());
        let claim = TxnOp::put(key.as_str(), address, Some(PutOptions::new().with_lease(lease)));
        let is_vacant = Compare::create_revision(key.as_str(), CompareOp::Equal, 0);
        let answer = ask_etcd(client.txn(Txn::new().when([is_vacant]).and_then([claim]))).await?;
        let revision = answer.header().filter(|_| answer.succeeded()).map(|header| header.revision());
        Ok(revision.map(|revision| Leadership { lease, fence: Fence { key, revision } }))
    }
}

impl Leadership {
    /// Returns once the lease may have run out.
    async fn hold(&self, mut client: Client) {
        let mut expires = Instant::now() + LEASE;
        loop {
            sleep(RENEW_EVERY).await;
            let asked = Instant::now();
            // Opening the stream renews the lease once, and fails if it is gone.
            match tokio::time::timeout_at(expires, ask_etcd(client.lease_keep_alive(self.lease))).await {
                Ok(Ok(_)) => expires = asked + LEASE,
                Ok(Err(_)) if Instant::now() < expires => {}
                _ => return,
            }
        }
    }

    /// If this fails, the lease runs out.
    async fn resign(&self, client: &mut Client) {
        let _ = ask_etcd(client.lease_revoke(self.lease)).await;
    }
}

/// Each commit leaves a revision behind, and etcd keeps them all until it is asked not to.
async fn compact(mut client: Client, key: String) {
    let (mut compacted, mut earlier) = (0, 0);
    loop {
        sleep(COMPACT_EVERY).await;
        if earlier > compacted {
            match ask_etcd(client.compact(earlier, None)).await {
                Err(error) if error.to_string().contains("permission denied") => {
                    return tracing::warn!(
                        "this user may not compact etcd, so etcd must do so itself; pass --etcd-no-compaction"
                    );
                }
                _ => compacted = earlier,
            }
        }
        let found = ask_etcd(client.get(key.as_str(), None)).await.ok();
        earlier = found.and_then(|found| Some(found.header()?.revision())).unwrap_or(earlier);
    }
}

/// Whether etcd will go on refusing until a person changes a setting.
fn is_refusal(error: &LedgerError) -> bool {
    ["authentication failed", "permission denied", "user name is empty"]
        .iter()
        .any(|words| error.to_string().contains(words))
}

impl Shared {
    fn archive(&self, client: &Client, leadership: &Leadership) -> SharedArchive {
        let heads =
            Heads { client: client.kv_client(), prefix: self.etcd.prefix.clone(), fence: leadership.fence.clone() };
        SharedArchive { objects: self.objects.clone(), heads, runtime: tokio::runtime::Handle::current() }
    }

    /// Follows the leader until this coordinator is it.
    async fn follow(
        &self,
        client: &mut Client,
        advertised: &str,
        role: &watch::Sender<Role>,
    ) -> Result<Leadership, LedgerError> {
        loop {
            let followed = if let Role::Following(address, _) = &*role.borrow() { Some(address.clone()) } else { None };
            match self.etcd.leader(client).await? {
                None => {
                    if followed.is_some() {
                        role.send_replace(Role::Waiting("the coordinators are electing a leader".into()));
                    }
                    if let Some(leadership) =
                        self.etcd.campaign(client, advertised).instrument(tracing::info_span!("election")).await?
                    {
                        return Ok(leadership);
                    }
                }
                leader if leader == followed => {}
                Some(address) => {
                    match endpoint(&address, &self.trust)
                        .ok()
                        .filter(|_| address != advertised && address != REBUILDING)
                    {
                        Some(leader) => {
                            tracing::info!("following the leader at {address}");
                            role.send_replace(Role::Following(address, leader.connect_lazy()));
                        }
                        None => drop(role.send_replace(Role::Waiting(format!(
                            "waiting for the lease of the last leader ({address}) to end"
                        )))),
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    async fn serve_term(
        &self,
        config: &Config,
        client: &Client,
        leadership: &Leadership,
        role: &watch::Sender<Role>,
        stop: &CancellationToken,
    ) -> Result<(), CoordinatorError> {
        let (archive, end) = (Arc::new(self.archive(client, leadership)), stop.child_token());
        let leading = async {
            let opening = async {
                archive.check_owner().await?;
                let engine = term::open(config, archive.clone()).await?;
                archive.claim().await?;
                Ok::<_, CoordinatorError>(engine)
            };
            let Some(engine) =
                end.run_until_cancelled(opening.instrument(tracing::info_span!("take the lead"))).await.transpose()?
            else {
                return Ok(());
            };
            tracing::info!("leading the cluster");
            tokio::select! {
                ended = term::lead(config, archive.clone(), engine, role, &end) => ended,
                never = archive.show_life() => match never {},
            }
        };
        let holding = async {
            leadership.hold(client.clone()).await;
            tracing::warn!("lost the lead, since etcd did not renew its lease in time");
            end.cancel();
        };
        let compacting = async {
            if self.etcd.compacts {
                compact(client.clone(), self.etcd.leader_key()).await;
            }
        };
        tokio::select! {
            ended = leading => ended,
            ended = async { tokio::join!(holding, compacting, std::future::pending()).2 } => ended,
        }
    }

    /// Follows and leads in turn until `stop` is cancelled.
    pub(crate) async fn take_part(
        &self,
        config: &Config,
        role: &watch::Sender<Role>,
        stop: &CancellationToken,
    ) -> Result<(), CoordinatorError> {
        while !stop.is_cancelled() {
            let elected = async {
                let mut client = self.etcd.connect().await?;
                self.follow(&mut client, &config.advertise, role).await.map(|leadership| (client, leadership))
            };
            let (mut client, leadership) = match stop.run_until_cancelled(elected).await {
                None => break,
                Some(Ok(elected)) => elected,
                Some(Err(error)) if is_refusal(&error) => return Err(error.into()),
                Some(Err(error)) => {
                    term::wait(role, error);
                    stop.run_until_cancelled(sleep(RETRY_PAUSE)).await;
                    continue;
                }
            };
            let ended = self.serve_term(config, &client, &leadership, role, stop).await;
            ended.as_ref().err().filter(|error| !error.needs_rebuild()).inspect(|error| term::wait(role, error));
            leadership.resign(&mut client).await;
            match ended {
                Err(error) if error.needs_rebuild() => return Err(error),
                Err(error) => {
                    _ = stop.run_until_cancelled(sleep(if error.may_pass() { RETRY_PAUSE } else { STAND_BACK })).await
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Sets etcd's heads from the store's markers, as the leader. Returns each chain, its head and whether that moved.
    pub async fn rebuild(&self) -> Result<Vec<(String, SegmentRef, bool)>, CoordinatorError> {
        let (mut client, deadline) = (self.etcd.connect().await?, Instant::now() + 2 * LEASE);
        let leadership = loop {
            match self.etcd.campaign(&mut client, REBUILDING).await? {
                Some(leadership) => break leadership,
                None if Instant::now() < deadline => sleep(POLL).await,
                None => {
                    return Err(CoordinatorError::HasLeader(self.etcd.leader(&mut client).await?.unwrap_or_default()));
                }
            }
        };
        let archive = self.archive(&client, &leadership);
        let rebuilt = tokio::select! {
            rebuilt = tokio::task::spawn_blocking(move || archive.rebuild()) => rebuilt?,
            () = leadership.hold(client.clone()) => Err(LedgerError::Fenced),
        };
        leadership.resign(&mut client).await;
        Ok(rebuilt?)
    }
}
