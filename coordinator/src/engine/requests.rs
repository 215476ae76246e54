//! What the engine does for people: submit, retry, revoke, and their questions.

use rtin_analysis::sealing;
use rtin_core::Digest;
use rtin_core::text::excerpt;
use rtin_ledger::Event;
use rtin_ledger::basis::Basis;
use rtin_ledger::run::resume;
use rtin_proto::v1::{RunStatus, WorkerStatus};
use tonic::Status;

use super::Engine;
use super::input::{Question, Reply, Submission};
use crate::CoordinatorError;
use crate::scheduler::WorkerView;

fn no_run(run_id: &str) -> Status {
    Status::not_found(format!("there is no run `{}`; `rtinctl runs` lists them", excerpt(run_id, 80)))
}

fn archived() -> Status {
    Status::failed_precondition("the run was archived, and its bundle is no longer with the coordinator")
}

/// An asker that has gone away needs no answer.
fn tell<T>(reply: Reply<T>, answer: Result<T, Status>) {
    let _ = reply.send(answer);
}

impl Engine {
    fn run_of_submission(&self, id: &str) -> Option<&str> {
        self.cluster.as_ref()?.state().run_of_submission(id)
    }

    pub(super) fn on_submit(
        &mut self,
        submission: Submission,
        reply: Reply<RunStatus>,
    ) -> Result<(), CoordinatorError> {
        let Submission { id, priority, mut run } = submission;
        // Of two requests that raced with one id, the second's chain is never listed.
        let earlier = self.run_of_submission(&id).map(str::to_owned);
        let run_id = earlier.clone().unwrap_or_else(|| run.state.run_id().to_owned());
        if earlier.is_none() {
            let basis = Box::new(Basis::of(run.state.manifest()));
            let notes = self.cluster.iter().flat_map(|cluster| cluster.state().notes_for(&basis));
            run.chain.commit(&notes.map(Event::Noted).collect::<Vec<_>>(), Vec::new())?;
            self.record(Event::RunListed { run_id: run_id.clone(), submission: id, priority, basis: Some(basis) })?;
            tracing::info!("run {run_id} was submitted");
            self.take_up(run, priority)?;
        } else if let Err(error) = self.archive.remove(run.state.run_id()) {
            tracing::warn!("the second copy of a submission stays until a restart: {error}");
        }
        self.questions.push(Question::Run(run_id, reply));
        Ok(())
    }

    pub(super) fn on_retry(&mut self, run_id: String, reply: Reply<RunStatus>) -> Result<(), CoordinatorError> {
        let found = self.runs.find(&run_id).ok_or_else(|| no_run(&run_id));
        let checked = found.and_then(|(priority, summary)| match sealing::objection_to_retry(summary) {
            _ if self.runs.is_archived(&run_id) => Err(archived()),
            Some(objection) => Err(Status::failed_precondition(objection)),
            None => Ok(priority),
        });
        let loaded = checked.and_then(|priority| {
            let read = resume(&*self.archive, &run_id)
                .map_err(Into::into)
                .and_then(|run| Ok((sealing::summary(&*self.archive, &run)?, run)));
            match read.map_err(|error: rtin_analysis::AnalysisError| {
                Status::internal(format!("the run cannot be read: {error}"))
            })? {
                (Some(_), run) => Ok((run, priority)),
                (None, _) => Err(Status::internal("the run's receipt is missing from the store")),
            }
        });
        let (mut run, priority) = match loaded {
            Ok(loaded) => loaded,
            Err(status) => {
                tell(reply, Err(status));
                return Ok(());
            }
        };
        // A leader that dies after this leaves a sealed run, which the next lists as finished again.
        self.record(Event::RunReopened { run_id: run_id.clone() })?;
        self.cluster.iter_mut().try_for_each(|cluster| cluster.commit())?;
        sealing::retry(&*self.archive, &mut run).map_err(|cause| CoordinatorError::of_run(&run_id, cause))?;
        tracing::info!("run {run_id} was reopened");
        self.take_up(run, priority)?;
        self.questions.push(Question::Run(run_id, reply));
        Ok(())
    }

    /// From here the run can be neither retried nor fetched. Nothing is written yet, since the disk may be full.
    pub(super) fn on_begin_archiving(&mut self, run_id: &str, head: Digest, reply: Reply<()>) {
        let answer = match self.runs.find(run_id) {
            None => Err(no_run(run_id)),
            Some((_, None)) => Err(Status::failed_precondition("only a finished run can be archived")),
            Some((_, Some(summary))) if summary.head.digest != head => {
                Err(Status::failed_precondition("the run has changed since it was fetched; archive it again"))
            }
            Some(_) => {
                self.runs.set_archived(run_id);
                Ok(())
            }
        };
        tell(reply, answer);
    }

    pub(super) fn on_end_archiving(&mut self, run_id: String, reply: Reply<RunStatus>) -> Result<(), CoordinatorError> {
        self.record(Event::RunArchived { run_id: run_id.clone() })?;
        tracing::info!("run {run_id} was archived");
        self.questions.push(Question::Run(run_id, reply));
        Ok(())
    }

    fn find_key(&self, worker: &str) -> Result<Digest, Status> {
        let keys = self.cluster.iter().flat_map(|cluster| &cluster.state().keys);
        let named = keys
            .filter(|(key, enrolment)| enrolment.worker == worker || key.to_string() == worker || key.hex() == worker);
        match named.map(|(key, _)| *key).collect::<Vec<_>>()[..] {
            [key] => Ok(key),
            [] => Err(Status::not_found(format!(
                "no worker `{}` has enrolled; `rtinctl workers --json` has names and keys",
                excerpt(worker, 80)
            ))),
            ref keys => {
                let keys: Vec<_> = keys.iter().take(8).map(Digest::to_string).collect();
                Err(Status::failed_precondition(format!(
                    "several keys have enrolled under this name; give one of {}",
                    keys.join(", ")
                )))
            }
        }
    }

    pub(super) fn on_revoke(&mut self, worker: &str, reply: Reply<WorkerStatus>) -> Result<(), CoordinatorError> {
        match self.find_key(worker) {
            Err(status) => tell(reply, Err(status)),
            Ok(key) => {
                if !self.is_revoked(key) {
                    self.record(Event::KeyRevoked { key })?;
                    self.scheduler.on_key_revoked(key)?;
                    tracing::info!("the key {key} was revoked");
                }
                self.questions.push(Question::Key(key, reply));
            }
        }
        Ok(())
    }

    pub(super) fn answer(&self, question: Question) {
        let status = |run_id: &str| self.runs.status(run_id, &self.scheduler);
        match question {
            Question::Run(run_id, reply) => tell(reply, status(&run_id).ok_or_else(|| no_run(&run_id))),
            Question::Submission(id, reply) => tell(reply, Ok(self.run_of_submission(&id).and_then(status))),
            Question::Runs(reply) => tell(reply, Ok(self.runs.statuses(&self.scheduler))),
            Question::Workers(reply) => tell(reply, Ok(self.scheduler.workers().map(worker_status).collect())),
            Question::Key(key, reply) => {
                let name = self
                    .cluster
                    .iter()
                    .filter_map(|cluster| Some(cluster.state().keys.get(&key)?.worker.clone()))
                    .collect();
                tell(reply, Ok(WorkerStatus { name, key: key.to_string(), ..WorkerStatus::default() }));
            }
            Question::Blob(run_id, digest, reply) => {
                // Transcripts are blobs too, and are not a worker's to read.
                let state = self.scheduler.state_of(&run_id);
                let is_material = state.is_some_and(|open_run| {
                    open_run.configuration_digest() == digest || open_run.layout().names_blob(digest)
                });
                let found = self
                    .runs
                    .open
                    .get(&run_id)
                    .filter(|_| is_material)
                    .and_then(|ledger| ledger.chain.locate(digest).ok());
                tell(reply, found.ok_or_else(|| Status::not_found("no open run has this blob")));
            }
            Question::ReceiptHead(run_id, reply) if self.runs.is_archived(&run_id) => tell(reply, Err(archived())),
            Question::ReceiptHead(run_id, reply) => {
                let found = self.runs.find(&run_id).ok_or_else(|| no_run(&run_id));
                tell(reply, found.map(|(_, summary)| summary.map(|summary| summary.head)));
            }
        }
    }
}

fn worker_status(
    WorkerView { profile, connected, benched, leased_rows, reported_rows }: WorkerView<'_>,
) -> WorkerStatus {
    WorkerStatus {
        name: profile.enrolment.worker.clone(),
        key: profile.enrolment.key.fingerprint().to_string(),
        connected,
        models: profile.pins.iter().cloned().map(Into::into).collect(),
        slots: profile.slots,
        leased_rows: leased_rows.into(),
        reported_rows,
        benched,
    }
}
