//! `run`: a coordinator and workers in this process, over real gRPC.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use rtin_analysis::Bundle;
use rtin_analysis::receipt::RECEIPT;
use rtin_analysis::report::{Report, Terms};
use rtin_analysis::stored::Stored as StoredRows;
use rtin_coordinator::{Coordinator, Home, Tokens, create_run};
use rtin_core::Digest;
use rtin_core::keys::random_hex;
use rtin_core::manifest::Manifest;
use rtin_core::sandbox::Sandbox;
use rtin_core::study::{NamedModel, RuntimeKind, secret_names};
use rtin_core::text::counted;
use rtin_ledger::basis::Basis;
use rtin_ledger::event::Ending;
use rtin_ledger::files::load_or_create_key;
use rtin_ledger::note::Note;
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
use crate::exit::Interrupted;
use crate::history::History;
use crate::models::{Hosting, Opened, Wanted};
use crate::suites;
use crate::{embedder, remote, settings, signals, this_build};
use rtin_suite::command::bad_input;
use rtin_suite::console::{say, warn_of};

/// Someone who presses Ctrl-C is waiting.
const DRAIN: std::time::Duration = std::time::Duration::from_secs(2);

const WORKER_PREFIX: &str = "local-";

pub async fn run(args: Run) -> anyhow::Result<()> {
    let (file, purpose) = (TomlFile::read(&args.study)?, if args.fixture { Purpose::Rehearse } else { Purpose::Run });
    let draft = Draft::of(file, purpose, suites::planners(), None)?;
    warn_of(&draft.warnings);
    args.gate.admit(&draft)?;
    let mut name = args.study.file_stem().unwrap_or_default().to_owned();
    name.push(if args.fixture { "-fixture" } else { "" });
    let folder = args.out.unwrap_or_else(|| Path::new("runs").join(name));
    let (report, finished) = run_study(draft, purpose, &folder, args.workers.into(), args.reuse.as_deref()).await?;
    let printed = print_report(&report, args.json.wanted);
    say_where(&folder);
    remote::require_success(&finished)?;
    args.gate.check(&report)?;
    // A reader that has gone, as with `| head`, counts as success, so it must not hide a failure.
    Ok(printed?)
}

pub fn say_where(folder: &Path) {
    say(format_args!(
        "The bundle is in {0}. `rtinctl report {0}` writes its page, and `rtinctl verify {0}` checks it.",
        folder.display()
    ));
}

pub async fn run_study(
    draft: Draft,
    purpose: Purpose,
    folder: &Path,
    workers: usize,
    reuse: Option<&Path>,
) -> anyhow::Result<(Report, RunStatus)> {
    let bundle = Bundle::at(folder, suites::analysers());
    let earlier_receipt = bundle.read(RECEIPT).ok();
    let (finished, terms) = holding(folder, run_to_end(draft, purpose, &bundle, workers, reuse)).await?;
    let report = if earlier_receipt == bundle.read(RECEIPT).ok() {
        Report::of(&bundle)
    } else {
        Report::of_checked(&bundle, terms)
    };
    Ok((report?, finished))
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

async fn run_to_end(
    mut draft: Draft,
    purpose: Purpose,
    bundle: &Bundle,
    workers: usize,
    reuse: Option<&Path>,
) -> anyhow::Result<(RunStatus, Terms)> {
    let stored = resume::stored_run(bundle)?;
    if let Some(Stored { run, .. }) = &stored {
        if run.manifest().corpus.digest != draft.layout().manifest().corpus.digest {
            draft = Draft::of(draft.file, purpose, suites::planners(), Some(run.manifest()))?;
        }
        resume::require_same_study(bundle, run, draft.layout().manifest())?;
    }
    if stored.is_none() {
        embedder::complete(&mut draft).await?;
        reuse.map_or(Ok(()), |folder| crate::reuse::add_to(&mut draft, folder))?;
    }
    let manifest = stored.as_ref().map_or(draft.layout().manifest(), |stored| stored.run.manifest()).clone();
    let (file, models) = (draft.file.clone(), draft.models.clone());
    let freeze = |commits: &BTreeMap<String, String>| Ok((draft.freeze(commits)?, Vec::new()));
    let local = Local { file: &file, models: &models, manifest: &manifest, bundle, workers, reproduction: None };
    if stored.is_none() && !local.is_fixture() {
        warn_of(&History::open()?.warnings_for(&manifest));
    }
    let finished = local.run(stored, freeze).await?;
    Ok((finished, Terms::of(&manifest, bundle.suites)))
}

/// One start of a run on this machine.
pub struct Local<'a> {
    pub file: &'a TomlFile,
    pub models: &'a [NamedModel],
    /// As it is, or will be frozen.
    pub manifest: &'a Manifest,
    pub bundle: &'a Bundle,
    pub workers: usize,
    /// `None` for a study's own run.
    pub reproduction: Option<Reproduction>,
}

#[derive(Clone, Copy)]
pub struct Reproduction {
    /// `None` for one that began before reproductions drew their own.
    pub seed: Option<u64>,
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

    fn is_fixture(&self) -> bool {
        self.models.iter().any(|named| named.table.runtime.kind == RuntimeKind::Fixture)
    }

    /// A finished run's `error` rows are tried again, if it was made on this machine.
    fn reopens(&self, run: &RunState) -> bool {
        let has_errors = run.ending() == Some(Ending::Finished) && run.counts().error > 0 && self.bundle.has_receipt();
        has_errors && run.enrolments().iter().all(|enrolment| enrolment.worker.starts_with(WORKER_PREFIX))
    }

    /// Rows so far can be read, and tuned on. A run with none is no try.
    fn record_pause(&self, run_id: &str) -> anyhow::Result<()> {
        let (run, run_id) = (replay(self.bundle.store(), Depth::Fold, |_, _| {})?.state, run_id.to_owned());
        let has_results = run.counts().results() > 0 && !run.uses_fixture();
        History::open()?.record(if has_results { Event::RunPaused { run_id } } else { Event::RunIdle { run_id } })
    }

    /// Only this machine's own file can ask for a variable: a bundle to reproduce may be a stranger's.
    fn secrets(&self) -> BTreeMap<String, String> {
        settings::secrets(secret_names(&self.file.table))
    }

    /// A run that an earlier release began is scored again as a whole.
    async fn score_by_one_version(&self) -> anyhow::Result<()> {
        let suite = &self.manifest.suite;
        if suites::runners().versions().get(&suite.id) != Some(&suite.version)
            && StoredRows::open(self.bundle)?.has_two_scorers()
        {
            say("An earlier release scored some rows, so all are scored again.");
            super::rescore::score_again(self.bundle, None).await?;
        }
        Ok(())
    }

    /// It keeps jobs from the bundle and the task file, which hold the keys.
    fn sandbox(&self) -> anyhow::Result<Arc<dyn Sandbox>> {
        let named = ["source", "file"].into_iter().filter_map(|key| self.file.table.get("tasks")?.get(key)?.as_str());
        let mut hidden: Vec<_> = named.map(|name| self.file.folder().join(name)).collect();
        hidden.push(self.bundle.folder().to_owned());
        Ok(settings::sandbox(&Vec::from_iter(hidden.iter().map(PathBuf::as_path)))?)
    }

    async fn create(&self, freeze: impl Freeze, opened: &Opened) -> anyhow::Result<String> {
        let commits =
            opened.by_name.iter().filter_map(|(name, model)| Some((name.clone(), model.pin().commit.clone()?)));
        let (Frozen { manifest, blobs }, mut notes) = freeze(&commits.collect())?;
        if self.manifest.programs().next().is_some() {
            let hint = "A program sees only its `files`, the system's programs, the active virtual environment, and the \
                        folders under [sandbox] in the settings file. It can write only in $TMPDIR.";
            let rehearsed =
                rtin_worker::program::rehearse(&manifest, &blobs, &self.sandbox()?, &self.secrets(), suites::runners())
                    .await;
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
        if let Some(run) = stored.as_ref().filter(|run| self.reopens(run)) {
            resume::check_pins(bundle, run, opened)?;
            let archive = FolderArchive::Bundle(bundle.folder().to_owned());
            rtin_analysis::sealing::retry(&archive, &mut rtin_ledger::run::resume(&archive, "")?)?;
            say(format_args!("Trying {} again that ended in error.", counted(run.counts().error, "row")));
        }
        let state = settings::state_folder()?;
        let key = settings::signer()?;
        let run_id = match stored {
            Some(run) => run.run_id().to_owned(),
            None => (stop.run_until_cancelled(self.create(freeze, opened)).await)
                .ok_or_else(|| Interrupted("Stopped before any row ran.".into()))??,
        };
        let basis = Basis { is_reproduction: self.reproduction.is_some(), ..Basis::of(self.manifest) };
        History::open()?.begin(&run_id, basis, bundle.folder(), self.is_fixture())?;
        // The id may come from someone else's bundle, so it does not name a folder itself.
        let private = state.join("runs").join(Digest::of(&run_id).short());
        let _lock = settings::lock(&private)?;
        let hosted = opened.host(workers, &private, &spent_usd.unwrap_or_default())?;
        let fresh_seed = self.reproduction.and_then(|reproduction| reproduction.seed);
        // Any process on the machine can reach the port.
        let (token, reader_token) = (random_hex(16)?, random_hex(16)?);
        let tokens = Some(Arc::new(Tokens::private(&token, &reader_token)));
        let shared = SharedByWorkers { sandbox: self.sandbox()?, secrets: self.secrets(), fresh_seed, token };
        let (home, build) = (Home::Bundle(bundle.folder().to_owned()), this_build());
        let config = rtin_coordinator::Config {
            home,
            key,
            build,
            advertise: String::new(),
            tokens,
            tls: None,
            suites: suites::analysers(),
        };
        let coordinator = Coordinator::open(config).await?;

        let resume_hint =
            format!("Finished rows are kept in {}, and the same command resumes.", bundle.folder().display());
        let outcome = drive(coordinator, hosted, shared, &private, (&run_id, &reader_token), stop).await;
        if !matches!(outcome, Ok(Some(_)))
            && let Err(error) = self.record_pause(&run_id)
        {
            tracing::warn!("the history lacks this run's rows so far: {error}");
        }
        match outcome {
            Ok(Some(finished)) => {
                fs_err::remove_dir_all(&private)?;
                self.score_by_one_version().await?;
                History::open()?.finish(bundle.stored_receipt().ok().and_then(|receipt| receipt.summary()))?;
                Ok(finished)
            }
            Ok(None) => Err(Interrupted(format!("Stopped. {resume_hint}")).into()),
            Err(cause) => Err(anyhow!("{cause}\n{resume_hint}")),
        }
    }

    /// A run that has ended needs none.
    async fn open_models(&self, stored: Option<&RunState>) -> anyhow::Result<Opened> {
        let Self { file, models, manifest, bundle, workers, .. } = *self;
        stored.iter().try_for_each(|run| resume::check_runtimes(bundle, run, models))?;
        if stored.is_some_and(|run| run.ending().is_some() && !self.reopens(run)) {
            say(format_args!("{} already holds this run, which has ended.", bundle.folder().display()));
            return Ok(Opened::default());
        }
        let specs = &stored.map_or(manifest, RunState::manifest).models;
        let folder_name = Digest::of(std::path::absolute(bundle.folder())?.as_os_str().as_encoded_bytes()).short();
        let logs = settings::state_folder()?.join("logs").join(folder_name);
        Wanted {
            file,
            models,
            specs,
            workers,
            logs,
            waits_for_sidecar: false,
            is_patient: stored.is_some_and(|run| run.counts().results() > 0),
        }
        .open()
        .await
    }
}

struct SharedByWorkers {
    sandbox: Arc<dyn Sandbox>,
    secrets: BTreeMap<String, String>,
    fresh_seed: Option<u64>,
    token: String,
}

/// Serves and works until the run is finished or, with `None`, until `stop` is cancelled.
async fn drive(
    coordinator: Coordinator,
    Hosting { models: mut hosted, monitor }: Hosting,
    shared: SharedByWorkers,
    private: &Path,
    (run_id, reader_token): (&str, &str),
    stop: CancellationToken,
) -> anyhow::Result<Option<RunStatus>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?.to_string();
    let coordinators = Coordinators::new(&address, Some(&shared.token), &Default::default())?;
    let as_reader = Coordinators::new(&address, Some(reader_token), &Default::default())?;
    let (stop_workers, stop_coordinator) = (CancellationToken::new(), CancellationToken::new());
    let mut serving = JoinSet::new();
    serving.spawn(coordinator.serve(listener, stop_coordinator.clone()));

    // An earlier start may have had more workers. They come back with no model, to upload their spools.
    let name = |position: usize| format!("{WORKER_PREFIX}{}", position + 1);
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
            sandbox: Arc::clone(&shared.sandbox),
            program_secrets: shared.secrets.clone(),
            fresh_seed: shared.fresh_seed,
            runs_programs: true,
            suites: suites::runners(),
            drain: DRAIN,
            sends_notices: false,
        };
        workers.spawn(rtin_worker::run(config, stop_workers.clone()));
    }

    let outcome = tokio::select! {
        finished = remote::follow(&as_reader, run_id) => finished.map(Some),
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
