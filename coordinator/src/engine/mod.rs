//! The one thread that owns the ledgers. It takes all the inputs that are waiting, lets the scheduler decide, commits,
//! and only then lets anyone hear of the result. After any failed write it is dropped, and another reads the ledgers anew.

mod checkpoints;
mod input;
mod leftovers;
mod looks;
mod observe;
mod requests;
mod runs;
mod sessions;

use std::sync::Arc;
use std::time::Instant;

use rtin_analysis::suite::Analysers;
use rtin_analysis::{AnalysisError, sealing};
use rtin_core::Digest;
use rtin_core::keys::SecretKey;
use rtin_core::pin::Build;
use rtin_ledger::cluster::{ClusterLog, Listing};
use rtin_ledger::run::{FoldError, Resumed, RowRefusal, resume};
use rtin_ledger::{Archive, Event};
use rtin_telemetry::metrics::COORDINATOR;
use tokio::sync::mpsc;

use self::checkpoints::Checkpoints;
pub use self::input::{CheckedRow, FromWorker, Input, Question, Reply, Submission};
use self::observe::Observer;
use self::runs::Runs;
use self::sessions::Sessions;
pub use self::sessions::{Outbox, SessionId};
use crate::CoordinatorError;
use crate::scheduler::{Order, Profile, Reception, Scheduler};

pub const MOST_INPUTS_PER_COMMIT: usize = 8192;

pub struct Engine {
    archive: Arc<dyn Archive>,
    build: Build,
    scheduler: Scheduler,
    /// `None` for one bundle, to which nothing can be submitted.
    cluster: Option<ClusterLog>,
    runs: Runs,
    sessions: Sessions,
    checkpoints: Checkpoints,
    looking: looks::Looking,
    observer: Observer,
    /// What waits for the next commit.
    answers: Vec<(SessionId, u64, String, Reception)>,
    questions: Vec<Question>,
}

impl Engine {
    pub fn open(
        archive: Arc<dyn Archive>,
        is_cluster: bool,
        key: SecretKey,
        build: Build,
        suites: Analysers,
    ) -> Result<Self, CoordinatorError> {
        let cluster = is_cluster.then(|| ClusterLog::open(&*archive)).transpose()?;
        // A bundle's own ledger has its run's id.
        let only = || vec![Listing::default()];
        let listings = cluster.as_ref().map_or_else(only, |cluster| cluster.state().runs.clone());
        if is_cluster {
            leftovers::remove(&*archive, &listings)?;
        }
        let (signer, last_signer) =
            (key.public().fingerprint(), cluster.as_ref().and_then(|cluster| cluster.state().signer));
        let (scheduler, sessions, checkpoints, looking, observer, answers, questions) = Default::default();
        let runs = Runs::new(Arc::clone(&archive), key, suites);
        let mut engine = Self {
            archive,
            build,
            scheduler,
            cluster,
            runs,
            sessions,
            checkpoints,
            looking,
            observer,
            answers,
            questions,
        };
        if last_signer != Some(signer) {
            last_signer.inspect(|last| {
                tracing::warn!("the last leader signed as {last}; give every coordinator the same --key")
            });
            engine.record(Event::SignerChanged { key: signer })?;
        }
        listings.into_iter().try_for_each(|listing| engine.load(listing))?;
        // A coordinator that cannot write must not say that it leads.
        engine.commit_and_answer()?;
        Ok(engine)
    }

    fn record(&mut self, event: Event) -> Result<(), FoldError> {
        self.cluster.as_mut().map_or(Ok(()), |cluster| cluster.record(event))
    }

    fn is_revoked(&self, key: Digest) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.state().revoked.contains(&key))
    }

    fn load(
        &mut self,
        Listing { run_id, priority, summary, is_archived, .. }: Listing,
    ) -> Result<(), CoordinatorError> {
        if let Some(summary) = summary {
            self.runs.list_finished(summary, priority);
            if is_archived {
                self.runs.set_archived(&run_id);
            }
            return Ok(());
        }
        let resumed = resume(&*self.archive, &run_id).map_err(AnalysisError::from);
        let (summary, run) = match resumed.and_then(|run| Ok((sealing::summary(&*self.archive, &run)?, run))) {
            // One run's damage must not idle the others.
            Err(cause) if self.cluster.is_some() && crate::is_damage(&cause) => {
                self.runs.list_damaged(run_id, priority, &cause.to_string());
                return Ok(());
            }
            read => read.map_err(|cause| CoordinatorError::of_run(&run_id, cause))?,
        };
        let Some(summary) = summary else {
            let (read, all) = (run.segments_read, run.chain.head().map_or(0, |head| head.sequence));
            tracing::info!("took up run {}, reading {read} of its {all} segments", run.state.run_id());
            return self.take_up(run, priority);
        };
        self.record(Event::RunFinished(Box::new(summary.clone())))?;
        self.runs.list_finished(summary, priority);
        Ok(())
    }

    fn take_up(&mut self, run: Resumed, priority: i32) -> Result<(), CoordinatorError> {
        let Some(state) = self.runs.list_unfinished(run, priority) else { return Ok(()) };
        let keys = state.enrolments().iter().map(|enrolment| enrolment.key.fingerprint());
        let revoked: Vec<_> = keys.filter(|key| self.is_revoked(*key) && !state.is_revoked(*key)).collect();
        self.scheduler.on_run_opened(state, priority, &self.build)?;
        Ok(revoked.into_iter().try_for_each(|key| self.scheduler.on_key_revoked(key))?)
    }

    /// `own_inputs` feeds `inputs`.
    pub fn run(
        mut self,
        inputs: mpsc::Receiver<Input>,
        own_inputs: &mpsc::WeakSender<Input>,
    ) -> Result<(), CoordinatorError> {
        let served = self.serve(inputs, own_inputs);
        observe::set_gauges(&Scheduler::default());
        self.sessions = Sessions::default();
        // A store that has failed would fail these too, and the next term makes them.
        if served.is_ok() {
            self.runs.wait_for_receipts();
        }
        served
    }

    fn serve(
        &mut self,
        mut inputs: mpsc::Receiver<Input>,
        own_inputs: &mpsc::WeakSender<Input>,
    ) -> Result<(), CoordinatorError> {
        let (mut batch, mut is_stopping) = (Vec::new(), false);
        while !is_stopping && inputs.blocking_recv_many(&mut batch, MOST_INPUTS_PER_COMMIT) > 0 {
            let began = Instant::now();
            for input in batch.drain(..) {
                is_stopping |= matches!(input, Input::Stop);
                self.on_input(input)?;
            }
            if !is_stopping {
                self.scheduler.dispatch()?;
            }
            let has_written = self.commit_and_answer()?;
            self.begin_looks(own_inputs);
            if has_written {
                self.checkpoint();
                std::thread::sleep(self.archive.least_time_between_commits().saturating_sub(began.elapsed()));
            }
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input) -> Result<(), CoordinatorError> {
        match input {
            Input::Joined { session, profile, outbox } => self.on_joined(session, *profile, outbox)?,
            Input::FromWorker(session, message) if self.sessions.is_current(session) => {
                self.on_message(session, message)?
            }
            Input::FromWorker(..) | Input::Stop => {}
            Input::Submit(submission, reply) => self.on_submit(*submission, reply)?,
            Input::Cancel(run_id) => self.scheduler.on_cancel(&run_id)?,
            Input::Retry(run_id, reply) => self.on_retry(run_id, reply)?,
            Input::BeginArchiving(run_id, head, reply) => self.on_begin_archiving(&run_id, head, reply),
            Input::EndArchiving(run_id, reply) => self.on_end_archiving(run_id, reply)?,
            Input::Damaged(run_id, cause) => self.on_damaged(run_id, &cause),
            Input::Revoke(worker, reply) => self.on_revoke(&worker, reply)?,
            Input::Looked(run_id, looks) => self.on_looked(run_id, looks)?,
            Input::Ask(question) => self.questions.push(question),
            Input::Tick => {
                self.scheduler.on_tick()?;
                observe::set_gauges(&self.scheduler);
            }
        }
        Ok(())
    }

    /// Leaves an open run out from here on. Nothing of it that is not yet durable is acknowledged as such.
    fn on_damaged(&mut self, run_id: String, cause: &str) {
        let Some((priority, _)) = self.runs.find(&run_id).filter(|_| self.runs.open.contains_key(&run_id)) else {
            return;
        };
        self.scheduler.on_run_damaged(&run_id);
        for (.., reception) in self.answers.iter_mut().filter(|(_, _, answered, _)| *answered == run_id) {
            *reception = Reception::RunClosed;
        }
        self.runs.list_damaged(run_id, priority, cause);
    }

    fn on_joined(&mut self, session: SessionId, profile: Profile, outbox: Outbox) -> Result<(), CoordinatorError> {
        self.sessions.open(session, outbox);
        if self.is_revoked(session.key) {
            self.sessions.order(session.key, Order::Expel);
            return Ok(());
        }
        if self
            .cluster
            .as_ref()
            .is_some_and(|cluster| cluster.state().keys.get(&session.key) != Some(&profile.enrolment))
        {
            self.record(Event::KeyEnrolled(Box::new(profile.enrolment.clone())))?;
        }
        tracing::info!("worker {} joined", profile.enrolment.worker);
        self.scheduler.on_joined(profile);
        Ok(())
    }

    fn on_message(&mut self, session: SessionId, message: FromWorker) -> Result<(), CoordinatorError> {
        let key = session.key;
        match message {
            FromWorker::Heartbeat { wanted_rows, held, notices, outage } => {
                self.scheduler.on_notices(key, notices, outage);
                self.scheduler.on_heartbeat(key, wanted_rows, held)?;
            }
            FromWorker::Upload { id, row } => {
                let run_id = row.as_ref().map(|row| row.record.run_id.clone()).unwrap_or_default();
                let reception = match row {
                    Ok(row) => self.on_row(*row)?,
                    Err(refusal) => Reception::Refused(refusal.to_string()),
                };
                if let Reception::Refused(why) = &reception {
                    tracing::warn!("a row from {key} was refused: {why}");
                    COORDINATOR.refused_uploads.inc();
                }
                self.answers.push((session, id, run_id, reception));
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

    fn on_row(
        &mut self,
        CheckedRow { envelope, record, chunks, received }: CheckedRow,
    ) -> Result<Reception, CoordinatorError> {
        let Some(ledger) = self.runs.open.get_mut(&record.run_id) else { return Ok(Reception::RunClosed) };
        if let Some(missing) = ledger.first_missing(&record.transcript, &chunks) {
            return Ok(Reception::Refused(RowRefusal::MissingChunk(missing).to_string()));
        }
        let reception = self.scheduler.on_row(envelope, &record)?;
        if let Reception::Recorded(standing) = reception {
            ledger.blobs.extend(chunks);
            self.observer.on_attempt(record, received, standing);
        }
        Ok(reception)
    }

    /// Returns whether a run was written to.
    fn commit_and_answer(&mut self) -> Result<bool, CoordinatorError> {
        for summary in self.runs.collect_receipts()? {
            self.record(Event::RunFinished(Box::new(summary)))?;
        }
        // A run's chain copies from the cluster's, so that one goes first.
        self.cluster.iter_mut().try_for_each(|cluster| cluster.commit())?;
        let mut effects = self.scheduler.take_effects();
        let has_written = !effects.events.is_empty();
        for (run_id, events) in effects.events {
            let span = tracing::info_span!("ledger commit", rtin.run.id = run_id, rtin.events = events.len());
            let (began, _entered) = (Instant::now(), span.enter());
            match self.runs.commit(&run_id, &events) {
                Err(cause) if self.cluster.is_some() && cause.is_damage() => {
                    effects.sealed.retain(|view| view.run_id != run_id);
                    effects.orders.retain(|(_, order)| !matches!(order, Order::Lease { id, .. } if id.0 == run_id));
                    self.on_damaged(run_id, &cause.to_string());
                    continue;
                }
                committed => committed.map_err(|cause| CoordinatorError::of_run(&run_id, cause.into()))?,
            }
            COORDINATOR.commit_seconds.observe(began.elapsed().as_secs_f64());
            self.observer.on_events(&run_id, &events);
        }
        effects.sealed.into_iter().for_each(|view| self.runs.on_sealed(view));

        for (session, id, _, reception) in self.answers.drain(..) {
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

    /// Just after a commit, the scheduler's states are those of the ledgers.
    fn checkpoint(&mut self) {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.checkpoints.is_ready()) else { return };
        let archive = Arc::clone(&self.archive);
        if self.checkpoints.overdue(cluster.chain()).is_some() {
            return self.checkpoints.store(cluster.chain(), archive, || cluster.checkpoint());
        }
        let overdue =
            self.runs.open.values().filter_map(|ledger| Some((self.checkpoints.overdue(&ledger.chain)?, ledger)));
        if let Some((_, ledger)) = overdue.max_by_key(|(segments, _)| *segments) {
            let take = || self.scheduler.state_of(ledger.chain.id())?.checkpoint(&ledger.chain, ledger.started_at);
            self.checkpoints.store(&ledger.chain, archive, take);
        }
    }
}
