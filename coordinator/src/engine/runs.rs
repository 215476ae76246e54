//! Every run that the coordinator knows, from its open ledger to its receipt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;

use jiff::Timestamp;
use rtin_analysis::receipt::ResultState;
use rtin_analysis::suite::Analysers;
use rtin_analysis::{AnalysisError, sealing};
use rtin_core::Digest;
use rtin_core::keys::SecretKey;
use rtin_ledger::event::{Ending, Summary};
use rtin_ledger::run::Resumed;
use rtin_ledger::{Archive, Blob, Chain, Event, LedgerError, RunState};
use rtin_proto::v1::{RunPhase, RunStatus};

use crate::CoordinatorError;
use crate::scheduler::{RunView, Scheduler};

pub struct OpenLedger {
    pub chain: Chain,
    pub started_at: Timestamp,
    /// Transcript chunks for the next commit.
    pub blobs: Vec<Blob>,
}

impl OpenLedger {
    /// A worker leaves out only chunks that it was told are committed.
    pub fn first_missing(&self, transcript: &[Digest], sent: &[Blob]) -> Option<Digest> {
        let sent: HashSet<_> = sent.iter().map(Blob::digest).collect();
        transcript.iter().copied().find(|chunk| !sent.contains(chunk) && !self.chain.has_blob(*chunk))
    }
}

struct Entry {
    name: String,
    started_at: Timestamp,
    priority: i32,
    /// As the run stood when it was sealed.
    view: RunView,
    summary: Option<Summary>,
    is_archived: bool,
}

pub struct Runs {
    archive: Arc<dyn Archive>,
    key: SecretKey,
    pub suites: Analysers,
    /// Oldest first.
    order: Vec<String>,
    entries: HashMap<String, Entry>,
    pub open: HashMap<String, OpenLedger>,
    /// Receipts take a while, so they are made off the commit thread.
    sealing: HashMap<String, JoinHandle<Result<Option<Summary>, AnalysisError>>>,
}

impl Runs {
    pub fn new(archive: Arc<dyn Archive>, key: SecretKey, suites: Analysers) -> Self {
        let (order, entries, open, sealing) = Default::default();
        Self { archive, key, suites, order, entries, open, sealing }
    }

    fn list(&mut self, entry: Entry) {
        let run_id = entry.view.run_id.clone();
        if self.entries.insert(run_id.clone(), entry).is_none() {
            self.order.push(run_id);
        }
    }

    pub fn list_finished(&mut self, summary: Summary, priority: i32) {
        let view = RunView {
            run_id: summary.run_id.clone(),
            rows: summary.rows,
            ending: Some(summary.ending),
            ..RunView::default()
        };
        self.list(Entry {
            name: summary.name.clone(),
            started_at: summary.started_at,
            priority,
            view,
            summary: Some(summary),
            is_archived: false,
        });
    }

    pub fn list_damaged(&mut self, run_id: String, priority: i32, cause: &str) {
        tracing::error!("run {run_id} is damaged, and is left out: {cause}");
        self.open.remove(&run_id);
        let notes = vec![format!("its ledger is damaged: {cause}; restore it, and restart the coordinators")];
        let (name, view) = ("(damaged)".into(), RunView { run_id, notes, ..RunView::default() });
        self.list(Entry { name, started_at: Timestamp::UNIX_EPOCH, priority, view, summary: None, is_archived: false });
    }

    pub fn set_archived(&mut self, run_id: &str) {
        self.entries.get_mut(run_id).into_iter().for_each(|entry| entry.is_archived = true);
    }

    pub fn is_archived(&self, run_id: &str) -> bool {
        self.entries.get(run_id).is_some_and(|entry| entry.is_archived)
    }

    /// Returns the run's state if it is open. A sealed one gets its receipt.
    pub fn list_unfinished(
        &mut self,
        Resumed { chain, state, started_at, .. }: Resumed,
        priority: i32,
    ) -> Option<RunState> {
        self.list(Entry {
            name: state.manifest().name.clone(),
            started_at,
            priority,
            view: RunView::bare(&state),
            summary: None,
            is_archived: false,
        });
        if state.ending().is_some() {
            self.on_sealed(RunView::bare(&state));
            return None;
        }
        self.open.insert(state.run_id().to_owned(), OpenLedger { chain, started_at, blobs: Vec::new() });
        Some(state)
    }

    /// The run's priority, and its summary once it has a receipt. `None` for an unknown run.
    pub fn find(&self, run_id: &str) -> Option<(i32, Option<&Summary>)> {
        self.entries.get(run_id).map(|entry| (entry.priority, entry.summary.as_ref()))
    }

    pub fn commit(&mut self, run_id: &str, events: &[Event]) -> Result<(), LedgerError> {
        let OpenLedger { chain, blobs, .. } = self.open.get_mut(run_id).ok_or(LedgerError::NoRun)?;
        chain.commit(events, std::mem::take(blobs))
    }

    pub fn on_sealed(&mut self, view: RunView) {
        self.open.remove(&view.run_id);
        let Some(entry) = self.entries.get_mut(&view.run_id) else { return };
        let (archive, run_id, key) = (Arc::clone(&self.archive), view.run_id.clone(), self.key.clone());
        let suites = self.suites;
        let issue = move || {
            let receipt = sealing::issue(&*archive, &run_id, &key, suites)?;
            archive.set_checkpoint(&run_id, None)?;
            Ok(receipt.summary())
        };
        self.sealing.insert(view.run_id.clone(), std::thread::spawn(issue));
        entry.view = view;
    }

    /// The runs that have just got their receipts. A store that fails ends the term, and the next tries again.
    pub fn collect_receipts(&mut self) -> Result<Vec<Summary>, CoordinatorError> {
        let mut finished = Vec::new();
        for (run_id, thread) in self.sealing.extract_if(|_, thread| thread.is_finished()) {
            let Some(entry) = self.entries.get_mut(&run_id) else { continue };
            let cause = match thread.join() {
                Ok(Ok(Some(summary))) => {
                    tracing::info!("run {run_id} is finished: {}", summary.result_state);
                    rtin_telemetry::spans::run(&run_id, &summary.name, summary.started_at, &summary.result_state);
                    finished.push(entry.summary.insert(summary).clone());
                    continue;
                }
                Ok(Err(AnalysisError::Ledger(cause))) if cause.may_pass() && !cause.is_damage() => {
                    return Err(CoordinatorError::Run { run_id, cause });
                }
                Ok(Err(error)) => error.to_string(),
                _ => "the analysis crashed".to_owned(),
            };
            entry.view.notes.push(format!("no receipt could be made, and a restart tries again: {cause}"));
        }
        Ok(finished)
    }

    pub fn wait_for_receipts(self) {
        self.sealing.into_values().for_each(|thread| drop(thread.join()));
    }

    pub fn status(&self, run_id: &str, scheduler: &Scheduler) -> Option<RunStatus> {
        let entry = self.entries.get(run_id)?;
        let (phase, view) = match scheduler.explain(run_id) {
            Some(view) => (RunPhase::Running, view),
            None if self.sealing.contains_key(run_id) => (RunPhase::Sealing, entry.view.clone()),
            None => (RunPhase::Finished, entry.view.clone()),
        };
        let result_state =
            entry.summary.as_ref().map_or(ResultState::AwaitingLocalRun.name(), |summary| &summary.result_state);
        Some(RunStatus {
            run_id: view.run_id,
            name: entry.name.clone(),
            phase: phase.into(),
            result_state: result_state.to_owned(),
            cancelled: view.ending == Some(Ending::Cancelled),
            rows: Some(view.rows.into()),
            leased_rows: view.leased_rows,
            workers: view.workers,
            notes: view.notes,
            started_at: entry.started_at.to_string(),
            priority: entry.priority,
            archived: entry.is_archived,
        })
    }

    pub fn statuses(&self, scheduler: &Scheduler) -> Vec<RunStatus> {
        self.order.iter().filter_map(|run_id| self.status(run_id, scheduler)).collect()
    }
}
