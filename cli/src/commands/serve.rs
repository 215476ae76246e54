//! `coordinator` and `worker`: the commands that run until they are stopped.

use std::net::SocketAddr;

use rtin_coordinator::{Coordinator, Home};
use rtin_core::study::worker_models;
use rtin_ledger::files::load_or_create_key;
use rtin_planner::TomlFile;
use tokio::net::{TcpListener, lookup_host};

use crate::exit::bad_input;
use crate::models::{Hosting, Wanted};
use crate::{args, settings, signals, this_build};

async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let malformed = |_| bad_input(format!("`{address}` is not an address to listen on; write one like 127.0.0.1:7400"));
    let candidates: Vec<SocketAddr> = lookup_host(address).await.map_err(malformed)?.collect();
    if !candidates.iter().all(|candidate| candidate.ip().is_loopback()) {
        return Err(bad_input(format!(
            "{address} is not on loopback, and plain text without a token is allowed only there; listen on 127.0.0.1, \
             and reach it from other machines through an SSH tunnel"
        )));
    }
    TcpListener::bind(candidates.as_slice())
        .await
        .map_err(|error| bad_input(format!("cannot listen on {address}: {error}")))
}

pub async fn coordinator(args: args::Coordinator) -> anyhow::Result<()> {
    let listener = listen(&settings::listen_address(args.listen)?).await?;
    let _lock = settings::lock(&args.data)?;
    let key = load_or_create_key(&args.key.unwrap_or_else(|| args.data.join("signer.key"))).map_err(bad_input)?;
    let signer = key.public().fingerprint();
    let config = rtin_coordinator::Config { home: Home::Cluster(args.data), key, build: this_build() };
    let coordinator = Coordinator::open(config).await?;
    let stop = signals::stop_token()?;
    tracing::info!("listening on http://{} and signing receipts as {signer}", listener.local_addr()?);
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
    let logs = args.data.clone();
    let wanted = Wanted { file: &file, models: &named, specs: &[], workers: 1, logs, waits_for_sidecar: true };
    let Some(opened) = stop.run_until_cancelled(wanted.open()).await else { return Ok(()) };
    let mut opened = opened?;

    let host = || rtin_worker::host_name().unwrap_or_else(|| "worker".to_owned());
    let name = args.name.unwrap_or_else(|| format!("{}-{:.6}", host(), key.public().fingerprint().hex()));
    let ids: Vec<_> = named.iter().map(|model| model.table.id.as_str()).collect();
    tracing::info!("{name} serves {} for {coordinators}", ids.join(", "));
    let Hosting { models, monitor } = opened.host(1, &args.data, &Default::default())?;
    let (build, models) = (this_build(), models.into_iter().flatten().collect());
    let config =
        rtin_worker::Config { name, key, build, coordinators, spool, models, monitor, sandbox, sends_notices: true };
    let worked = rtin_worker::run(config, stop).await;
    opened.close().await;
    Ok(worked?)
}
