//! `run`: a coordinator and workers in this process, over real gRPC.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use rtin_analysis::report::Report;
use rtin_analysis::{Bundle, Receipt};
use rtin_coordinator::{Coordinator, Home, create_run};
use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::sandbox::Sandbox;
use rtin_core::study::{NamedModel, RuntimeKind};
use rtin_core::text::counted;
use rtin_ledger::files::load_or_create_key;
use rtin_ledger::note::{Basis, Note};
use rtin_ledger::run::{Depth, replay};
use rtin_ledger::{Blob, Event, FolderArchive, RunState};
use rtin_planner::{Draft, Frozen, Purpose, TomlFile};
use rtin_proto::address::Coordinators;
use rtin_proto::v1::RunStatus;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::bundle::print_report;
use super::resume::{self, Stored};
use crate::args::Run;
use crate::console::{say, warn_of};
use crate::exit::{Interrupted, bad_input};
use crate::history::History;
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
    let bundle = Bundle::at(&folder);
    let (metrics, had_receipt) = (draft.layout().manifest().metrics.clone(), bundle.has_receipt());
    let finished = holding(&folder, run_to_end(draft, &bundle, args.workers.into())).await?;
    let report = if had_receipt { Report::of(&bundle) } else { Report::of_checked(&bundle, &metrics) };
    print_report(&report?, args.json.wanted)?;
    say(format_args!(
        "The bundle is in {0}. Check it with `rtinctl verify {0}`; `rtinctl report {0}` makes its page.",
        folder.display()
    ));
    remote::require_success(&finished)
}

pub async fn holding<T>(folder: &Path, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let is_new_folder = !folder.exists();
    let _lock = settings::lock(folder)?;
    let outcome = work.await;
    if is_new_folder {
        // This removes the folder only if the run never began.
        let _ = std::fs::remove_dir(folder);
    }
    outcome
}

async fn run_to_end(draft: Draft, bundle: &Bundle, workers: usize) -> anyhow::Result<RunStatus> {
    let stored = resume::stored_run(bundle, draft.layout().manifest())?;
    let retrieved = if stored.is_none() { embedder::candidate_sets(&draft).await? } else { None };
    let (file, models, manifest) = (draft.file.clone(), draft.models.clone(), draft.layout().manifest().clone());
    let freeze = |commits: &BTreeMap<String, String>| Ok((draft.freeze(commits, retrieved)?, Vec::new()));
    let local = Local { file: &file, models: &models, manifest: &manifest, bundle, workers };
    if stored.is_none() {
        local.warn_of_tuning()?;
    }
    local.run(stored, freeze).await
}

/// One start of a run on this machine.
pub struct Local<'a> {
    pub file: &'a TomlFile,
    pub models: &'a [NamedModel],
    /// As it is, or will be frozen.
    pub manifest: &'a Manifest,
    pub bundle: &'a Bundle,
    pub workers: usize,
}

/// Gives a new run's material and its own notes, from the commit of each model.
pub trait Freeze: FnOnce(&BTreeMap<String, String>) -> anyhow::Result<(Frozen, Vec<Note>)> {}
impl<F: FnOnce(&BTreeMap<String, String>) -> anyhow::Result<(Frozen, Vec<Note>)>> Freeze for F {}

impl Local<'_> {
    pub async fn run(&self, stored: Option<Stored>, freeze: impl Freeze) -> anyhow::Result<RunStatus> {
        let stop = signals::stop_token()?;
        let opened = stop.run_until_cancelled(self.open_models(stored.as_ref().map(|stored| &stored.run))).await;
        let mut opened = opened.ok_or_else(|| Interrupted("Stopped before any row ran.".into()))??;
        let finished = self.run_opened(stored, freeze, &mut opened, stop).await;
        opened.close().await;
        finished
    }

    /// Check 6 would make the run invalid, which is better known before it is paid for.
    fn warn_of_tuning(&self) -> anyhow::Result<()> {
        let is_real = self.models.iter().all(|named| named.table.runtime.kind != RuntimeKind::Fixture);
        let notes = History::open()?.log.state().notes_for(&Basis::of(self.manifest));
        let earlier = notes.iter().flat_map(|note| if let Note::History { runs } = note { &runs[..] } else { &[] });
        let mut tuned = earlier.filter(|run| run.other_prompts && run.showed_results == Some(true));
        if let Some(run) = tuned.next().filter(|_| is_real && self.manifest.disclosures.is_empty()) {
            tracing::warn!(
                "run {} had these held-out tasks under other prompts, programs or thresholds, so this run will be INVALID; say what \
                 changed in the study's `disclosures`",
                run.run_id
            );
        }
        Ok(())
    }

    /// Rows so far can be read, and tuned on.
    fn record_pause(&self, run_id: &str) -> anyhow::Result<()> {
        let run = replay(self.bundle.store(), Depth::Fold, |_, _| {})?.state;
        if run.counts().results() > 0 && !run.uses_fixture() {
            History::open()?.record(Event::RunPaused { run_id: run_id.to_owned() })?;
        }
        Ok(())
    }

    /// It keeps jobs from the bundle and the task file, which hold the keys.
    fn sandbox(&self) -> anyhow::Result<Arc<dyn Sandbox>> {
        let source = self.file.table.get("tasks").and_then(|tasks| tasks.get("source")?.as_str());
        let source = source.map(|source| self.file.folder().join(source));
        Ok(settings::sandbox(&Vec::from_iter(source.as_deref().into_iter().chain([self.bundle.folder()])))?)
    }

    async fn create(&self, freeze: impl Freeze, opened: &Opened) -> anyhow::Result<String> {
        let commits =
            opened.by_name.iter().filter_map(|(name, model)| Some((name.clone(), model.pin().commit.clone()?)));
        let (Frozen { manifest, blobs }, mut notes) = freeze(&commits.collect())?;
        if self.manifest.programs().next().is_some() {
            let hint = "A program sees only its `files`, the system's programs, the active virtual environment, and the \
                        folders under [sandbox] in the settings file. It can write only in $TMPDIR.";
            let rehearsed = rtin_worker::program::rehearse(&manifest, &blobs, &self.sandbox()?).await;
            rehearsed.map_err(|error| bad_input(format!("{error}\n{hint}")))?;
        }
        notes.extend(History::open()?.log.state().notes_for(&Basis::of(self.manifest)));
        let archive = FolderArchive::Bundle(self.bundle.folder().to_owned());
        Ok(create_run(&archive, Blob::new(manifest), blobs.into_iter().map(Blob::new).collect(), this_build(), notes)?)
    }

    async fn run_opened(
        &self,
        stored: Option<Stored>,
        freeze: impl Freeze,
        opened: &mut Opened,
        stop: CancellationToken,
    ) -> anyhow::Result<RunStatus> {
        let Self { bundle, workers, .. } = *self;
        let (stored, spent_usd) = stored.map(|stored| (stored.run, stored.spent_usd)).unzip();
        if let Some(run) = stored.as_ref().filter(|run| run.ending().is_none()) {
            resume::check_pins(bundle, run, opened)?;
            say(format_args!("Resuming run {} with {} to go.", run.run_id(), counted(run.counts().missing, "row")));
        }
        let state = settings::state_folder()?;
        let key = settings::signer()?;
        let run_id = match stored {
            Some(run) => run.run_id().to_owned(),
            None => (stop.run_until_cancelled(self.create(freeze, opened)).await)
                .ok_or_else(|| Interrupted("Stopped before any row ran.".into()))??,
        };
        History::open()?.list(&run_id, Basis::of(self.manifest), bundle.folder())?;
        // The id may come from someone else's bundle, so it does not name a folder itself.
        let private = state.join("runs").join(Digest::of(&run_id).short());
        let _lock = settings::lock(&private)?;
        let hosted = opened.host(workers, &private, &spent_usd.unwrap_or_default())?;
        let sandbox = self.sandbox()?;
        let (home, build) = (Home::Bundle(bundle.folder().to_owned()), this_build());
        let config = rtin_coordinator::Config { home, key, build, advertise: String::new(), tokens: None, tls: None };
        let coordinator = Coordinator::open(config).await?;

        let resume_hint =
            format!("Finished rows are kept in {}, and the same command resumes.", bundle.folder().display());
        let outcome = drive(coordinator, hosted, sandbox, &private, &run_id, stop).await;
        if !matches!(outcome, Ok(Some(_)))
            && let Err(error) = self.record_pause(&run_id)
        {
            tracing::warn!("the history lacks this run's rows so far: {error}");
        }
        match outcome {
            Ok(Some(finished)) => {
                fs_err::remove_dir_all(&private)?;
                History::open()?.finish(Receipt::stored(bundle).ok().and_then(|receipt| receipt.summary()))?;
                Ok(finished)
            }
            Ok(None) => Err(Interrupted(format!("Stopped. {resume_hint}")).into()),
            Err(cause) => Err(anyhow!("{cause}\n{resume_hint}")),
        }
    }

    /// A run that has ended needs none.
    async fn open_models(&self, stored: Option<&RunState>) -> anyhow::Result<Opened> {
        let Self { file, models, manifest, bundle, workers } = *self;
        stored.iter().try_for_each(|run| resume::check_runtimes(bundle, run, models))?;
        if stored.is_some_and(|run| run.ending().is_some()) {
            say(format_args!("{} already holds this run, which has ended.", bundle.folder().display()));
            return Ok(Opened::default());
        }
        let specs = &stored.map_or(manifest, RunState::manifest).models;
        let own = Digest::of(std::path::absolute(bundle.folder())?.as_os_str().as_encoded_bytes()).short();
        let logs = settings::state_folder()?.join("logs").join(own);
        Wanted { file, models, specs, workers, logs, waits_for_sidecar: false }.open().await
    }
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
            runs_programs: true,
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
