//! Every run that the coordinator knows, from its open ledger to its receipt.

use std::collections::{HashMap, HashSet};
use std::thread::JoinHandle;

use rtin_analysis::bundle::LEDGER;
use rtin_analysis::receipt::ResultState;
use rtin_analysis::{AnalysisError, Bundle, Receipt};
use rtin_core::Digest;
use rtin_core::keys::SecretKey;
use rtin_ledger::event::Ending;
use rtin_ledger::files::remove_unfinished_writes;
use rtin_ledger::run::{Depth, Replayed, replay};
use rtin_ledger::{Blob, Chain, Event, LedgerError, RunState};
use rtin_proto::v1::{RunPhase, RunStatus};

use crate::scheduler::{RunView, Scheduler};

pub struct OpenLedger {
    pub chain: Chain,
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
    bundle: Bundle,
    name: String,
    started_at: String,
    /// As the run stood when it was sealed.
    view: RunView,
    result_state: ResultState,
}

pub struct Runs {
    key: SecretKey,
    /// Oldest first.
    order: Vec<String>,
    entries: HashMap<String, Entry>,
    open: HashMap<String, OpenLedger>,
    /// Receipts take a while, so they are made off the commit thread.
    sealing: HashMap<String, JoinHandle<Result<Receipt, AnalysisError>>>,
}

impl Runs {
    pub fn new(key: SecretKey) -> Self {
        Self { key, order: Vec::new(), entries: HashMap::new(), open: HashMap::new(), sealing: HashMap::new() }
    }

    fn list(&mut self, entry: Entry) {
        self.order.push(entry.view.run_id.clone());
        self.entries.insert(entry.view.run_id.clone(), entry);
    }

    /// Returns the run's state if it is open. A sealed run without its receipt gets one.
    pub fn load(&mut self, bundle: &Bundle) -> Result<Option<RunState>, LedgerError> {
        if let Some(Receipt { run_id, name, started_at, ending, metric_records, result_state, .. }) =
            Receipt::stored(bundle)
        {
            let view = RunView { run_id, rows: metric_records.rows, ending, ..RunView::default() };
            self.list(Entry { bundle: bundle.clone(), name, started_at: started_at.to_string(), view, result_state });
            return Ok(None);
        }
        let Replayed { chain, state, started_at, .. } = replay(bundle.store(), Depth::Fold, |_, _| {})?;
        remove_unfinished_writes(bundle.folder())?;
        remove_unfinished_writes(&bundle.path(LEDGER))?;
        self.list(Entry {
            bundle: bundle.clone(),
            name: state.manifest().name.clone(),
            started_at: started_at.to_string(),
            view: RunView::bare(&state),
            result_state: ResultState::AwaitingLocalRun,
        });
        if state.ending().is_some() {
            self.on_sealed(RunView::bare(&state));
            return Ok(None);
        }
        self.open.insert(state.run_id().to_owned(), OpenLedger { chain, blobs: Vec::new() });
        Ok(Some(state))
    }

    pub fn open_ledger(&mut self, run_id: &str) -> Option<&mut OpenLedger> {
        self.open.get_mut(run_id)
    }

    pub fn commit(&mut self, run_id: &str, events: &[Event]) -> Result<(), LedgerError> {
        let OpenLedger { chain, blobs } = self.open_ledger(run_id).ok_or(LedgerError::NoRun)?;
        chain.commit(events, std::mem::take(blobs))
    }

    pub fn on_sealed(&mut self, view: RunView) {
        self.open.remove(&view.run_id);
        let Some(entry) = self.entries.get_mut(&view.run_id) else { return };
        let (bundle, key) = (entry.bundle.clone(), self.key.clone());
        self.sealing.insert(view.run_id.clone(), std::thread::spawn(move || Receipt::issue(&bundle, &key)));
        entry.view = view;
    }

    pub fn collect_receipts(&mut self) {
        for (run_id, thread) in self.sealing.extract_if(|_, thread| thread.is_finished()) {
            let Some(entry) = self.entries.get_mut(&run_id) else { continue };
            let issued = thread.join().map_err(|_| "the analysis crashed".to_owned());
            match issued.and_then(|issued| issued.map_err(|error| error.to_string())) {
                Ok(receipt) => {
                    tracing::info!("run {run_id} is finished: {}", receipt.result_state.name());
                    entry.result_state = receipt.result_state;
                }
                Err(cause) => {
                    entry.view.notes.push(format!("no receipt could be made, and a restart tries again: {cause}"))
                }
            }
        }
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
        Some(RunStatus {
            run_id: view.run_id,
            name: entry.name.clone(),
            phase: phase.into(),
            result_state: entry.result_state.name().to_owned(),
            cancelled: view.ending == Some(Ending::Cancelled),
            rows: Some(view.rows.into()),
            leased_rows: view.leased_rows,
            workers: view.workers,
            notes: view.notes,
            started_at: entry.started_at.clone(),
        })
    }

    pub fn statuses(&self, scheduler: &Scheduler) -> Vec<RunStatus> {
        self.order.iter().filter_map(|run_id| self.status(run_id, scheduler)).collect()
    }
}
