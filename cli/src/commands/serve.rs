//! `coordinator` and `worker`: the commands that run until they are stopped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rtin_coordinator::{Coordinator, CoordinatorError, Home, Tokens};
use rtin_core::study::worker_models;
use rtin_ledger::files::load_or_create_key;
use rtin_planner::TomlFile;
use rtin_telemetry::http::Monitoring;
use rtin_telemetry::metrics::{self, Registry};
use tokio::net::{TcpListener, lookup_host};

use super::storage;
use crate::models::{Hosting, Wanted};
use crate::{args, settings, signals, this_build};
use rtin_suite::command::bad_input;

async fn listen(address: &str, is_guarded: bool) -> anyhow::Result<TcpListener> {
    let malformed = |_| bad_input(format!("`{address}` is not an address to listen on; write one like 127.0.0.1:7400"));
    let candidates: Vec<SocketAddr> = lookup_host(address).await.map_err(malformed)?.collect();
    if !is_guarded && !candidates.iter().all(|candidate| candidate.ip().is_loopback()) {
        return Err(bad_input(format!(
            "{address} is not on loopback, and plain text without a token is allowed only there; pass --tokens, --tls-cert and \
             --tls-key, which `rtinctl credentials` makes"
        )));
    }
    TcpListener::bind(candidates.as_slice())
        .await
        .map_err(|error| bad_input(format!("cannot listen on {address}: {error}")))
}

async fn monitoring(address: Option<&str>, registry: Registry) -> anyhow::Result<Monitoring> {
    let Some(address) = address else { return Ok(Monitoring::default()) };
    let listener = listen(address, true).await?;
    tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
    Ok(Monitoring::serve(listener, registry))
}

pub async fn coordinator(args: args::Coordinator) -> anyhow::Result<()> {
    let tokens = args.tokens.map(Tokens::open).transpose().map_err(bad_input)?.map(Arc::new);
    let tls = args
        .tls_cert
        .zip(args.tls_key)
        .map(|(cert, key)| anyhow::Ok((settings::read_pem(&cert)?, settings::read_pem(&key)?)))
        .transpose()?;
    let trust = settings::trust(&args.trusting)?;
    let listener = listen(&settings::listen_address(args.listen)?, tokens.is_some() || tls.is_some()).await?;
    let (bound, scheme) = (listener.local_addr()?, if tls.is_some() { "https" } else { "http" });
    match (bound.ip().is_loopback(), &tokens, &tls) {
        (false, None, _) => tracing::warn!("without --tokens, anyone who reaches {bound} can submit, read and work"),
        (false, _, None) => tracing::warn!("without TLS, tokens and rows cross the network as plain text"),
        _ => {}
    }
    let named =
        rtin_worker::host_name().filter(|_| bound.ip().is_unspecified()).map(|host| format!("{host}:{}", bound.port()));
    let advertise = args.advertise.unwrap_or_else(|| named.unwrap_or(bound.to_string()));
    let advertise = advertise.parse().map_or(advertise, |ip| SocketAddr::new(ip, bound.port()).to_string());
    let advertise = if advertise.contains("://") { advertise } else { format!("{scheme}://{advertise}") };
    rtin_proto::address::endpoint(&advertise, &trust).map_err(bad_input)?;
    let home = if args.storage.etcd.is_some() {
        storage::home(&args.storage, trust)?
    } else {
        Home::Cluster(args.data.clone())
    };

    let _lock = settings::lock(&args.data)?;
    let key = load_or_create_key(&args.key.unwrap_or_else(|| args.data.join("signer.key"))).map_err(bad_input)?;
    let signer = key.public().fingerprint();
    let monitoring = monitoring(args.metrics_listen.as_deref(), metrics::of_coordinator()).await?;
    let config = rtin_coordinator::Config {
        home,
        key,
        build: this_build(),
        advertise,
        tokens,
        tls,
        suites: crate::suites::analysers(),
    };
    let coordinator = Coordinator::open(config).await.map_err(|error| match error {
        CoordinatorError::Tls(_) => bad_input(error),
        other => other.into(),
    })?;
    let stop = signals::stop_token()?;
    monitoring.set_ready();
    tracing::info!("listening on {scheme}://{bound} and signing receipts as {signer}");
    Ok(coordinator.serve(listener, stop).await?)
}

pub async fn worker(args: args::Worker) -> anyhow::Result<()> {
    let coordinators = settings::coordinators(&args.address)?;
    let file = TomlFile::read(&args.config)?;
    let named = worker_models(&file.table).map_err(|error| file.locate(error))?;
    let _lock = settings::lock(&args.data)?;
    let key = load_or_create_key(&args.data.join("worker.key")).map_err(bad_input)?;
    let (spool, sandbox) = (args.data.join("spool"), settings::sandbox(&[&args.data])?);
    let stop = signals::stop_token()?;
    let monitoring = monitoring(args.metrics_listen.as_deref(), metrics::of_worker()).await?;
    let logs = args.data.clone();
    let wanted =
        Wanted { file: &file, models: &named, specs: &[], workers: 1, logs, waits_for_sidecar: true, is_patient: true };
    let Some(opened) = stop.run_until_cancelled(wanted.open()).await else { return Ok(()) };
    let mut opened = opened?;

    let host = || rtin_worker::host_name().unwrap_or_else(|| "worker".to_owned());
    let name = args.name.unwrap_or_else(|| format!("{}-{:.6}", host(), key.public().fingerprint().hex()));
    let ids: Vec<_> = named.iter().map(|model| model.table.id.as_str()).collect();
    tracing::info!("{name} serves {} for {coordinators}", ids.join(", "));
    let Hosting { models, monitor } = opened.host(1, &args.data, &Default::default())?;
    let (build, models) = (this_build(), models.into_iter().flatten().collect());
    let drain = Duration::from_secs(args.drain_seconds.into());
    monitoring.set_ready();
    let config = rtin_worker::Config {
        suites: crate::suites::runners(),
        name,
        key,
        build,
        coordinators,
        spool,
        models,
        monitor,
        sandbox,
        runs_programs: args.allow_programs,
        program_secrets: settings::secrets(
            [args.program_secrets, rtin_core::study::secret_names(&file.table)].concat(),
        ),
        fresh_seed: None,
        drain,
        sends_notices: true,
    };
    let worked = rtin_worker::run(config, stop).await;
    opened.close().await;
    Ok(worked?)
}
