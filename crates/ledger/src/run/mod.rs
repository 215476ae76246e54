//! A run's state, folded from its events. The coordinator and `verify` apply the same rules.

mod replay;
mod resume;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::{Layout, Manifest, ManifestError};
use rtin_core::pin::{Build, Pin};
use rtin_core::row::{Outcome, OutcomeCounts, Reason};
use serde::{Deserialize, Serialize};

pub use self::replay::{Attempt, Depth, Replayed, create, create_noted, replay, replay_reading};
pub use self::resume::{Resumed, reopen, resume};
pub use self::rows::{RowRefusal, Standing};
use crate::checkpoint::as_json;
use crate::event::{Ending, Enrolment, Event, Lease, LossCause};

#[derive(Debug, thiserror::Error)]
pub enum FoldError {
    #[error("this event cannot stand here")]
    OutOfPlace,
    #[error("{0}")]
    Broken(&'static str),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Row(#[from] RowRefusal),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowState {
    /// `None` while the row is open.
    pub outcome: Option<Outcome>,
    /// Attempts granted and not handed back.
    pub attempts: u32,
    /// Attempts that were interrupted through no fault of the row.
    pub excused: u32,
    /// Attempts that ended in an infrastructure fault.
    pub faults: u32,
    /// Times that a worker was lost while holding the row, and how many of those with nothing else.
    pub deaths: u32,
    pub deaths_alone: u32,
    /// Open leases that still owe a report for the row.
    pub held: u32,
}

impl RowState {
    pub fn needs_worker(&self) -> bool {
        self.outcome.is_none() && self.held == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Slot {
    Open,
    Reported,
    Released,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct LeasedRow {
    index: u32,
    attempt: u32,
    slot: Slot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseState {
    pub key: Digest,
    pub shard: u32,
    pub alone: bool,
    /// Sorted by index.
    rows: Box<[LeasedRow]>,
    open: u32,
}

impl LeaseState {
    /// How many of its rows the worker has yet to report.
    pub fn open_rows(&self) -> u32 {
        self.open
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.rows.iter().map(|row| row.index)
    }
}

#[derive(Clone, Debug)]
pub struct RunState {
    layout: Arc<Layout>,
    fold: Fold,
}

/// All of a run's state but its manifest. It is what a checkpoint stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fold {
    run_id: String,
    configuration_digest: Digest,
    /// One for each start of a coordinator.
    builds: Vec<Build>,
    #[serde(with = "as_json")]
    enrolments: Vec<Enrolment>,
    /// Each key's latest position in `enrolments`.
    keys: HashMap<Digest, usize>,
    revoked: HashSet<Digest>,
    #[serde(with = "as_json")]
    pins: BTreeMap<String, (Digest, Pin)>,
    /// The name in each model's first result that had one.
    served_names: BTreeMap<String, String>,
    leases: Vec<LeaseState>,
    leased_rows: u64,
    rows: Vec<RowState>,
    #[serde(with = "as_json")]
    counts: OutcomeCounts,
    looks_taken: usize,
    /// The number of tasks at the look that stopped the run.
    stopped_at: Option<u32>,
    errors: BTreeMap<u32, Reason>,
    ending: Option<Ending>,
    previous_receipt: Option<Digest>,
    /// The rows that each retry opened again.
    reopened: Vec<u64>,
}

impl RunState {
    /// The state just after `Created`.
    pub fn new(run_id: &str, configuration_digest: Digest, layout: Arc<Layout>, build: Build) -> Self {
        let fold = Fold {
            run_id: run_id.to_owned(),
            configuration_digest,
            builds: vec![build],
            enrolments: Vec::new(),
            keys: HashMap::new(),
            revoked: HashSet::new(),
            pins: BTreeMap::new(),
            served_names: BTreeMap::new(),
            leases: Vec::new(),
            leased_rows: 0,
            rows: vec![RowState::default(); layout.row_count() as usize],
            counts: OutcomeCounts { missing: layout.row_count().into(), ..OutcomeCounts::default() },
            looks_taken: 0,
            stopped_at: None,
            errors: BTreeMap::new(),
            ending: None,
            previous_receipt: None,
            reopened: Vec::new(),
        };
        Self { layout, fold }
    }

    /// Whether the same events could have led to both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.fold == other.fold
    }

    pub fn run_id(&self) -> &str {
        &self.fold.run_id
    }

    pub fn configuration_digest(&self) -> Digest {
        self.fold.configuration_digest
    }

    /// Unreported rows under open leases.
    pub fn leased_rows(&self) -> u64 {
        self.fold.leased_rows
    }

    /// How many rows each retry opened again.
    pub fn reopened(&self) -> &[u64] {
        &self.fold.reopened
    }

    /// The keys that were revoked after they had enrolled in this run.
    pub fn revoked(&self) -> impl Iterator<Item = &Enrolment> {
        self.fold.revoked.iter().filter_map(|key| self.enrolment(*key))
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn manifest(&self) -> &Manifest {
        self.layout.manifest()
    }

    pub fn builds(&self) -> &[Build] {
        &self.fold.builds
    }

    pub fn enrolments(&self) -> &[Enrolment] {
        &self.fold.enrolments
    }

    pub fn enrolment(&self, key: Digest) -> Option<&Enrolment> {
        self.fold.keys.get(&key).map(|position| &self.fold.enrolments[*position])
    }

    pub fn is_revoked(&self, key: Digest) -> bool {
        self.fold.revoked.contains(&key)
    }

    pub fn pin(&self, model: &str) -> Option<&Pin> {
        self.fold.pins.get(model).map(|(_, pin)| pin)
    }

    /// What each model's server calls it, by the model's name. A result under another name is refused.
    pub fn served_names(&self) -> &BTreeMap<String, String> {
        &self.fold.served_names
    }

    pub fn uses_fixture(&self) -> bool {
        self.fold.pins.values().any(|(_, pin)| pin.is_fixture())
    }

    /// Every lease ever granted; its position is its number.
    pub fn leases(&self) -> &[LeaseState] {
        &self.fold.leases
    }

    pub fn lease(&self, lease: u64) -> Option<&LeaseState> {
        self.fold.leases.get(usize::try_from(lease).ok()?)
    }

    /// Every planned row; its position is its index.
    pub fn rows(&self) -> &[RowState] {
        &self.fold.rows
    }

    /// Open rows count as `missing`.
    pub fn counts(&self) -> OutcomeCounts {
        self.fold.counts
    }

    /// Why each `error` row ended so.
    pub fn errors(&self) -> &BTreeMap<u32, Reason> {
        &self.fold.errors
    }

    pub fn looks_taken(&self) -> usize {
        self.fold.looks_taken
    }

    pub fn stopped_at(&self) -> Option<u32> {
        self.fold.stopped_at
    }

    /// The number of tasks at each look that is still to come.
    pub fn coming_looks(&self) -> &[u32] {
        if self.fold.stopped_at.is_some() { &[] } else { &self.manifest().looks()[self.fold.looks_taken..] }
    }

    /// Whether every row of so many tasks has ended.
    pub fn has_ended_up_to(&self, tasks: u32) -> bool {
        // The last rows are the likeliest to be open.
        self.fold.rows[..(tasks * self.layout.rows_per_task()) as usize].iter().rev().all(|row| row.outcome.is_some())
    }

    pub fn ending(&self) -> Option<Ending> {
        self.fold.ending
    }

    pub fn previous_receipt(&self) -> Option<Digest> {
        self.fold.previous_receipt
    }

    /// The row of each attempt that was granted and neither reported nor handed back. Its cost is unknown.
    pub fn unreported_attempts(&self) -> impl Iterator<Item = u32> {
        let granted = self.fold.leases.iter().flat_map(|lease| &lease.rows);
        granted.filter(|row| matches!(row.slot, Slot::Open | Slot::Lost)).map(|row| row.index)
    }

    /// Applies any event but `Row`, which goes to [`Self::apply_row`] once parsed. An error changes nothing.
    pub fn apply(&mut self, event: &Event) -> Result<(), FoldError> {
        match (event, self.fold.ending) {
            (Event::Reopened { receipt, .. }, Some(_)) => self.reopen(*receipt),
            (Event::Amended { receipt, .. }, Some(_)) => self.fold.previous_receipt = Some(*receipt),
            (Event::Noted(_), _) => {}
            (
                Event::Amended { .. } | Event::StudyRegistered(_) | Event::StudyReviewed(_) | Event::RunPaused { .. },
                _,
            )
            | (Event::Created { .. } | Event::Row { .. } | Event::RunListed { .. } | Event::Reopened { .. }, _)
            | (Event::RunFinished(_) | Event::RunReopened { .. } | Event::SignerChanged { .. }, _)
            | (Event::RunIdle { .. } | Event::RunArchived { .. }, _)
            | (_, Some(_)) => return Err(FoldError::OutOfPlace),
            (Event::Resumed { build }, _) => self.fold.builds.push(build.clone()),
            (Event::KeyEnrolled(enrolment), _) => {
                self.fold.keys.insert(enrolment.key.fingerprint(), self.fold.enrolments.len());
                self.fold.enrolments.push((**enrolment).clone());
            }
            (Event::KeyRevoked { key }, _) => drop(self.fold.revoked.insert(*key)),
            (Event::Pinned { model, pin }, _) => self.bind(model, pin)?,
            (Event::Leased(lease), _) => self.grant(lease)?,
            (Event::Released { lease }, _) => self.close_lease(*lease, None)?,
            (Event::Lost { lease, cause }, _) => self.close_lease(*lease, Some(*cause))?,
            (Event::SetAside { row, reason }, _) => {
                require(
                    self.fold.rows.get(*row as usize).is_some_and(|row| row.outcome.is_none()),
                    "the row is not open",
                )?;
                self.end_row(*row, Outcome::Error, Some(reason));
            }
            (Event::Looked { tasks, stops }, _) => self.look(*tasks, *stops)?,
            (Event::Sealed { ending }, _) => {
                require(
                    *ending == Ending::Cancelled || (self.fold.counts.missing == 0 && self.coming_looks().is_empty()),
                    "the run is sealed with open rows, or with a look to come",
                )?;
                self.fold.ending = Some(*ending);
            }
        }
        Ok(())
    }

    fn look(&mut self, tasks: u32, stops: bool) -> Result<(), FoldError> {
        require(self.coming_looks().first() == Some(&tasks), "the look is not the manifest's next")?;
        require(self.has_ended_up_to(tasks), "the look comes before its rows have ended")?;
        self.fold.looks_taken += 1;
        if stops {
            let first = tasks * self.layout.rows_per_task();
            for row in &mut self.fold.rows[first as usize..] {
                *self.fold.counts.of(row.outcome.replace(Outcome::Skipped).unwrap_or(Outcome::Missing)) -= 1;
                self.fold.counts.skipped += 1;
            }
            self.fold.errors.retain(|row, _| *row < first);
            self.fold.stopped_at = Some(tasks);
        }
        Ok(())
    }

    fn bind(&mut self, model: &str, pin: &Pin) -> Result<(), FoldError> {
        let spec = self.manifest().model(model).ok_or(FoldError::Broken("the pin is for an unknown model"))?;
        require(pin.objection_to(spec).is_none(), "the pin is not of the model that the manifest names")?;
        require(!self.fold.pins.contains_key(model), "the model is pinned twice")?;
        self.fold.pins.insert(model.to_owned(), (pin.digest(), pin.clone()));
        Ok(())
    }

    fn grant(&mut self, lease: &Lease) -> Result<(), FoldError> {
        let shard = self.layout.shard_rows(lease.shard);
        require(lease.lease == self.fold.leases.len() as u64, "the lease is out of sequence")?;
        require(
            self.fold.keys.contains_key(&lease.key) && !self.is_revoked(lease.key),
            "the lease's key is not enrolled",
        )?;
        require(lease.rows.iter().all(|(index, _)| shard.contains(index)), "the lease has a row outside its shard")?;
        let mut rows: Box<[_]> =
            lease.rows.iter().map(|&(index, attempt)| LeasedRow { index, attempt, slot: Slot::Open }).collect();
        rows.sort_unstable_by_key(|row| row.index);
        require(rows.is_sorted_by(|a, b| a.index < b.index), "the lease has a row twice")?;
        let is_next = |row: &LeasedRow| row.attempt == self.fold.rows[row.index as usize].attempts + 1;
        require(rows.iter().all(is_next), "the lease has an attempt out of sequence")?;
        for row in &rows {
            let state = &mut self.fold.rows[row.index as usize];
            state.attempts += 1;
            state.held += 1;
        }
        let open = rows.len() as u32;
        self.fold.leased_rows += u64::from(open);
        self.fold.leases.push(LeaseState { key: lease.key, shard: lease.shard, alone: lease.alone, rows, open });
        Ok(())
    }

    /// `loss` is `None` when the rows were handed back.
    fn close_lease(&mut self, lease: u64, loss: Option<LossCause>) -> Result<(), FoldError> {
        let lease = usize::try_from(lease).ok().and_then(|lease| self.fold.leases.get_mut(lease));
        let lease = lease.ok_or(FoldError::Broken("the lease was never granted"))?;
        for row in lease.rows.iter_mut().filter(|row| row.slot == Slot::Open) {
            let state = &mut self.fold.rows[row.index as usize];
            state.held -= 1;
            row.slot = if loss.is_some() { Slot::Lost } else { Slot::Released };
            match loss {
                None => state.attempts -= 1,
                Some(LossCause::Outage) => {}
                Some(LossCause::Worker) => {
                    state.deaths += 1;
                    state.deaths_alone += u32::from(lease.alone);
                }
            }
        }
        self.fold.leased_rows -= u64::from(std::mem::take(&mut lease.open));
        Ok(())
    }

    fn end_row(&mut self, index: u32, outcome: Outcome, reason: Option<&Reason>) {
        self.fold.rows[index as usize].outcome = Some(outcome);
        self.fold.counts.missing -= 1;
        *self.fold.counts.of(outcome) += 1;
        if let (Outcome::Error, Some(reason)) = (outcome, reason) {
            self.fold.errors.insert(index, reason.clone());
        }
    }

    fn reopen(&mut self, receipt: Digest) {
        for row in self.fold.rows.iter_mut().filter(|row| matches!(row.outcome, None | Some(Outcome::Error))) {
            *row = RowState { attempts: row.attempts, excused: row.excused, held: row.held, ..RowState::default() };
        }
        self.fold.counts.missing += std::mem::take(&mut self.fold.counts.error);
        self.fold.reopened.push(self.fold.counts.missing);
        self.fold.errors.clear();
        (self.fold.ending, self.fold.previous_receipt) = (None, Some(receipt));
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), FoldError> {
    if holds { Ok(()) } else { Err(FoldError::Broken(otherwise)) }
}
