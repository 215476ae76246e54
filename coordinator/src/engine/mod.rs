//! The one thread that owns the ledgers. It takes all the inputs that are waiting, lets the scheduler decide, commits,
//! and only then lets anyone hear of the result.

mod runs;
mod sessions;

use std::time::{Duration, Instant};

use rtin_analysis::Receipt;
use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::row::RowRecord;
use rtin_ledger::Blob;
use rtin_ledger::chain::BlobHandle;
use rtin_ledger::cluster::ClusterLog;
use rtin_ledger::run::RowRefusal;
use rtin_proto::v1::{RunStatus, WorkerStatus};
use tokio::sync::{mpsc, oneshot};

use self::runs::Runs;
use self::sessions::Sessions;
pub use self::sessions::{Outbox, SessionId};
use crate::scheduler::{LeaseId, Notice, Profile, Reception, Scheduler, WorkerView};
use crate::{Config, CoordinatorError, Home, create_run};

/// Bounds the number of segments that a fast run writes.
const LEAST_TIME_BETWEEN_COMMITS: Duration = Duration::from_millis(20);
const MOST_INPUTS_PER_COMMIT: usize = 8192;

/// An attempt whose signature has been checked.
pub struct CheckedRow {
    pub envelope: Envelope,
    pub record: RowRecord,
    pub chunks: Vec<Blob>,
}

pub enum FromWorker {
    Heartbeat { wanted_rows: u32, held: Vec<LeaseId>, notices: Vec<Notice> },
    Upload { id: u64, row: Result<Box<CheckedRow>, RowRefusal> },
    Release(LeaseId),
    Goodbye { cause: String },
    Disconnected,
}

/// A manifest that has been checked, with every blob that it names.
pub struct Submission {
    pub id: String,
    pub manifest: Blob,
    pub blobs: Vec<Blob>,
}

/// Answered after the commit that follows.
pub enum Question {
    Run(String, oneshot::Sender<Option<RunStatus>>),
    Runs(oneshot::Sender<Vec<RunStatus>>),
    Workers(oneshot::Sender<Vec<WorkerStatus>>),
    Blob(String, Digest, oneshot::Sender<Option<BlobHandle>>),
}

pub enum Input {
    Joined { session: SessionId, profile: Box<Profile>, outbox: Outbox },
    FromWorker(SessionId, FromWorker),
    Submit(Submission, oneshot::Sender<Option<RunStatus>>),
    Cancel(String),
    Ask(Question),
    Tick,
    Stop,
}

pub struct Engine {
    config: Config,
    inputs: mpsc::Receiver<Input>,
    scheduler: Scheduler,
    cluster: Option<ClusterLog>,
    runs: Runs,
    sessions: Sessions,
    /// What waits for the next commit.
    answers: Vec<(SessionId, u64, Reception)>,
    questions: Vec<Question>,
}

impl Engine {
    pub fn open(config: Config, inputs: mpsc::Receiver<Input>) -> Result<Self, CoordinatorError> {
        let cluster = config.home.open_cluster_log()?;
        let run_ids: Vec<String> = match (&config.home, &cluster) {
            (Home::Cluster(_), Some(cluster)) => cluster.run_ids().map(str::to_owned).collect(),
            // The bundle's own ledger has the id.
            _ => vec![String::new()],
        };
        let (scheduler, sessions, answers, questions) = Default::default();
        let runs = Runs::new(config.key.clone());
        let mut engine = Self { config, inputs, scheduler, cluster, runs, sessions, answers, questions };
        run_ids.iter().try_for_each(|run_id| engine.take_up(run_id))?;
        Ok(engine)
    }

    fn take_up(&mut self, run_id: &str) -> Result<(), CoordinatorError> {
        let bundle = self.config.home.bundle(run_id);
        Receipt::require_its_ledger(&bundle)
            .map_err(|cause| CoordinatorError::Damaged { folder: bundle.folder().to_owned(), cause })?;
        let blame = |cause| CoordinatorError::Run { run_id: bundle.folder().display().to_string(), cause };
        if let Some(state) = self.runs.load(&bundle).map_err(blame)? {
            self.scheduler.on_run_opened(state, &self.config.build)?;
        }
        Ok(())
    }

    pub fn run(mut self) -> Result<(), CoordinatorError> {
        let (mut batch, mut is_stopping) = (Vec::new(), false);
        while !is_stopping && self.inputs.blocking_recv_many(&mut batch, MOST_INPUTS_PER_COMMIT) > 0 {
            let began = Instant::now();
            for input in batch.drain(..) {
                is_stopping |= matches!(input, Input::Stop);
                self.on_input(input)?;
            }
            if !is_stopping {
                self.scheduler.dispatch()?;
            }
            if self.commit_and_answer()? {
                std::thread::sleep(LEAST_TIME_BETWEEN_COMMITS.saturating_sub(began.elapsed()));
            }
        }
        self.runs.wait_for_receipts();
        Ok(())
    }

    fn on_input(&mut self, input: Input) -> Result<(), CoordinatorError> {
        match input {
            Input::Joined { session, profile, outbox } => {
                self.cluster.iter_mut().try_for_each(|cluster| cluster.enrol(&profile.enrolment))?;
                tracing::info!("worker {} joined", profile.enrolment.worker);
                self.sessions.open(session, outbox);
                self.scheduler.on_joined(*profile);
            }
            Input::FromWorker(session, message) if self.sessions.is_current(session) => {
                self.on_message(session, message)?
            }
            Input::FromWorker(..) | Input::Stop => {}
            Input::Submit(submission, reply) => {
                let run_id = self.on_submit(submission)?;
                self.questions.push(Question::Run(run_id, reply));
            }
            Input::Cancel(run_id) => self.scheduler.on_cancel(&run_id)?,
            Input::Ask(question) => self.questions.push(question),
            Input::Tick => self.scheduler.on_tick()?,
        }
        Ok(())
    }

    fn on_message(&mut self, session: SessionId, message: FromWorker) -> Result<(), CoordinatorError> {
        let key = session.key;
        match message {
            FromWorker::Heartbeat { wanted_rows, held, notices } => {
                self.scheduler.on_notices(key, notices);
                self.scheduler.on_heartbeat(key, wanted_rows, held)?;
            }
            FromWorker::Upload { id, row } => {
                let reception = match row {
                    Ok(row) => self.on_row(*row)?,
                    Err(refusal) => Reception::Refused(refusal.to_string()),
                };
                self.answers.push((session, id, reception));
            }
            FromWorker::Release(lease) => self.scheduler.on_release(key, &lease)?,
            FromWorker::Goodbye { cause } => self.scheduler.on_goodbye(key, cause)?,
            FromWorker::Disconnected => {
                self.sessions.close(key);
                self.scheduler.on_disconnected(key);
            }
        }
        Ok(())
    }

    fn on_row(&mut self, CheckedRow { envelope, record, chunks }: CheckedRow) -> Result<Reception, CoordinatorError> {
        let Some(ledger) = self.runs.open_ledger(&record.run_id) else { return Ok(Reception::RunClosed) };
        if let Some(missing) = ledger.first_missing(&record.transcript, &chunks) {
            return Ok(Reception::Refused(RowRefusal::MissingChunk(missing).to_string()));
        }
        let reception = self.scheduler.on_row(envelope, &record)?;
        if reception == Reception::Recorded {
            ledger.blobs.extend(chunks);
        }
        Ok(reception)
    }

    fn on_submit(&mut self, Submission { id, manifest, blobs }: Submission) -> Result<String, CoordinatorError> {
        let Some(cluster) = &mut self.cluster else { return Ok(String::new()) };
        if let Some(run_id) = cluster.run_of_submission(&id).filter(|_| !id.is_empty()) {
            return Ok(run_id.to_owned());
        }
        let run_id = create_run(&self.config.home, manifest, blobs, self.config.build.clone())?;
        cluster.list_run(&run_id, &id)?;
        tracing::info!("run {run_id} was submitted");
        self.take_up(&run_id)?;
        Ok(run_id)
    }

    /// Returns whether anything was written.
    fn commit_and_answer(&mut self) -> Result<bool, CoordinatorError> {
        let effects = self.scheduler.take_effects();
        let has_written = !effects.events.is_empty();
        for (run_id, events) in effects.events {
            self.runs.commit(&run_id, &events).map_err(|cause| CoordinatorError::Run { run_id, cause })?;
        }
        effects.sealed.into_iter().for_each(|view| self.runs.on_sealed(view));
        self.runs.collect_receipts();

        for (session, id, reception) in self.answers.drain(..) {
            self.sessions.answer(session, id, reception);
        }
        for (key, order) in effects.orders {
            self.sessions.order(key, order);
        }
        for question in std::mem::take(&mut self.questions) {
            self.answer(question);
        }
        Ok(has_written)
    }

    /// An asker that has gone away needs no answer.
    fn answer(&mut self, question: Question) {
        match question {
            Question::Run(run_id, reply) => drop(reply.send(self.runs.status(&run_id, &self.scheduler))),
            Question::Runs(reply) => drop(reply.send(self.runs.statuses(&self.scheduler))),
            Question::Workers(reply) => drop(reply.send(self.scheduler.workers().map(worker_status).collect())),
            Question::Blob(run_id, digest, reply) => {
                drop(reply.send(self.runs.open_ledger(&run_id).and_then(|ledger| ledger.chain.locate(digest).ok())));
            }
        }
    }
}

fn worker_status(WorkerView { profile, connected, leased_rows, reported_rows }: WorkerView<'_>) -> WorkerStatus {
    WorkerStatus {
        name: profile.enrolment.worker.clone(),
        key: profile.enrolment.key.fingerprint().to_string(),
        connected,
        models: profile.pins.iter().cloned().map(Into::into).collect(),
        slots: profile.slots,
        leased_rows: leased_rows.into(),
        reported_rows,
    }
}
