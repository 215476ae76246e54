//! `run`: a coordinator and workers in this process, over real gRPC.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use rtin_analysis::Bundle;
use rtin_coordinator::{Coordinator, Home, create_run};
use rtin_core::Digest;
use rtin_core::sandbox::Sandbox;
use rtin_core::text::counted;
use rtin_ledger::files::load_or_create_key;
use rtin_ledger::{Blob, FolderArchive, RunState};
use rtin_planner::heldout::Retrieved;
use rtin_planner::{Draft, Frozen, Purpose};
use rtin_proto::address::Coordinators;
use rtin_proto::v1::RunStatus;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::bundle::print_report;
use super::resume;
use crate::args::Run;
use crate::console::{say, warn_of};
use crate::exit::Interrupted;
use crate::models::{Hosting, Opened, Wanted};
use crate::{embedder, remote, settings, signals, this_build};

/// Someone who presses Ctrl-C is waiting.
const DRAIN: std::time::Duration = std::time::Duration::from_secs(2);

pub async fn run(args: Run) -> anyhow::Result<()> {
    let draft = Draft::read(&args.study, if args.fixture { Purpose::Rehearse } else { Purpose::Run })?;
    warn_of(&draft.warnings);
    let mut name = args.study.file_stem().unwrap_or_default().to_owned();
    name.push(if args.fixture { "-fixture" } else { "" });
    let folder = args.out.unwrap_or_else(|| Path::new("runs").join(name));
    let (bundle, is_new_folder) = (Bundle::at(&folder), !folder.exists());
    let _lock = settings::lock(&folder)?;
    let finished = run_to_end(draft, &bundle, args.workers.into()).await;
    if is_new_folder {
        // This removes the folder only if the run never began.
        let _ = std::fs::remove_dir(&folder);
    }
    let finished = finished?;
    print_report(&bundle, args.json.wanted)?;
    say(format_args!("The bundle is in {0}. Check it with `rtinctl verify {0}`.", folder.display()));
    remote::require_success(&finished)
}

async fn run_to_end(draft: Draft, bundle: &Bundle, workers: usize) -> anyhow::Result<RunStatus> {
    let (stored, spent_usd) = resume::stored_run(bundle, &draft)?.map(|stored| (stored.run, stored.spent_usd)).unzip();
    let retrieved = if stored.is_none() { embedder::candidate_sets(&draft).await? } else { None };
    let stop = signals::stop_token()?;
    let opening = open_models(&draft, bundle, stored.as_ref(), workers);
    let mut opened =
        stop.run_until_cancelled(opening).await.ok_or_else(|| Interrupted("Stopped before any row ran.".into()))??;
    let finished = run_opened(draft, bundle, &mut opened, Start { stored, spent_usd, retrieved, workers, stop }).await;
    opened.close().await;
    finished
}

/// All else that one start of a run begins with.
struct Start {
    stored: Option<RunState>,
    spent_usd: Option<BTreeMap<String, f64>>,
    retrieved: Option<Retrieved>,
    workers: usize,
    stop: CancellationToken,
}

async fn run_opened(draft: Draft, bundle: &Bundle, opened: &mut Opened, start: Start) -> anyhow::Result<RunStatus> {
    let Start { stored, spent_usd, retrieved, workers, stop } = start;
    if let Some(run) = stored.as_ref().filter(|run| run.ending().is_none()) {
        resume::check_pins(bundle, run, opened)?;
        say(format_args!("Resuming run {} with {} to go.", run.run_id(), counted(run.counts().missing, "row")));
    }
    let state = settings::state_folder()?;
    let key = load_or_create_key(&state.join("signer.key"))?;
    let run_id = match stored {
        Some(run) => run.run_id().to_owned(),
        None => {
            let commits =
                opened.by_name.iter().filter_map(|(name, model)| Some((name.clone(), model.pin().commit.clone()?)));
            let Frozen { manifest, blobs } = draft.freeze(&commits.collect(), retrieved)?;
            create_run(
                &FolderArchive::Bundle(bundle.folder().to_owned()),
                Blob::new(manifest),
                blobs.into_iter().map(Blob::new).collect(),
                this_build(),
            )?
        }
    };
    // The id may come from someone else's bundle, so it does not name a folder itself.
    let private = state.join("runs").join(Digest::of(&run_id).short());
    let _lock = settings::lock(&private)?;
    let hosted = opened.host(workers, &private, &spent_usd.unwrap_or_default())?;
    let sandbox = settings::sandbox(&[bundle.folder()])?;
    let (home, build) = (Home::Bundle(bundle.folder().to_owned()), this_build());
    let config = rtin_coordinator::Config { home, key, build, advertise: String::new(), tokens: None, tls: None };
    let coordinator = Coordinator::open(config).await?;

    let resume_hint = format!("Finished rows are kept in {}, and the same command resumes.", bundle.folder().display());
    match drive(coordinator, hosted, sandbox, &private, &run_id, stop).await {
        Ok(Some(finished)) => {
            fs_err::remove_dir_all(&private)?;
            Ok(finished)
        }
        Ok(None) => Err(Interrupted(format!("Stopped. {resume_hint}")).into()),
        Err(cause) => Err(anyhow!("{cause}\n{resume_hint}")),
    }
}

/// A run that has ended needs none.
async fn open_models(
    draft: &Draft,
    bundle: &Bundle,
    stored: Option<&RunState>,
    workers: usize,
) -> anyhow::Result<Opened> {
    stored.iter().try_for_each(|run| resume::check_runtimes(bundle, run, draft))?;
    if stored.is_some_and(|run| run.ending().is_some()) {
        say(format_args!("{} already holds this run, which has ended.", bundle.folder().display()));
        return Ok(Opened::default());
    }
    let specs = &stored.map_or(draft.layout().manifest(), RunState::manifest).models;
    let own = Digest::of(std::path::absolute(bundle.folder())?.as_os_str().as_encoded_bytes()).short();
    let logs = settings::state_folder()?.join("logs").join(own);
    Wanted { file: &draft.file, models: &draft.models, specs, workers, logs, waits_for_sidecar: false }.open().await
}

/// Serves and works until the run is finished or, with `None`, until `stop` is cancelled.
async fn drive(
    coordinator: Coordinator,
    Hosting { models: mut hosted, monitor }: Hosting,
    sandbox: Arc<dyn Sandbox>,
    private: &Path,
    run_id: &str,
    stop: CancellationToken,
) -> anyhow::Result<Option<RunStatus>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let coordinators = Coordinators::new(&listener.local_addr()?.to_string(), None, &Default::default())?;
    let (stop_workers, stop_coordinator) = (CancellationToken::new(), CancellationToken::new());
    let mut serving = JoinSet::new();
    serving.spawn(coordinator.serve(listener, stop_coordinator.clone()));

    // An earlier start may have had more workers. They come back with no model, to upload their spools.
    let name = |position: usize| format!("local-{}", position + 1);
    while private.join(name(hosted.len())).exists() {
        hosted.push(Vec::new());
    }
    let mut workers = JoinSet::new();
    for (position, models) in hosted.into_iter().enumerate() {
        let folder: PathBuf = private.join(name(position));
        let config = rtin_worker::Config {
            name: name(position),
            key: load_or_create_key(&folder.join("worker.key"))?,
            build: this_build(),
            coordinators: coordinators.clone(),
            spool: folder.join("spool"),
            models,
            monitor: Arc::clone(&monitor),
            sandbox: Arc::clone(&sandbox),
            drain: DRAIN,
            sends_notices: false,
        };
        workers.spawn(rtin_worker::run(config, stop_workers.clone()));
    }

    let outcome = tokio::select! {
        finished = remote::follow(&coordinators, run_id) => finished.map(Some),
        () = stop.cancelled() => Ok(None),
        Some(halted) = workers.join_next() => halted?.map(|()| None).map_err(Into::into),
        Some(failed) = serving.join_next() => failed?.map(|()| None).map_err(Into::into),
    };
    // Workers go first, so that the coordinator can commit their last rows.
    stop_workers.cancel();
    while workers.join_next().await.is_some() {}
    stop_coordinator.cancel();
    if let Some(served) = serving.join_next().await {
        served??;
    }
    outcome
}
