//! A run's state, folded from its events. The coordinator and `verify` apply the same rules.

mod replay;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::{Layout, Manifest, ManifestError};
use rtin_core::pin::{Assurance, Build, Pin};
use rtin_core::row::{Outcome, OutcomeCounts, Reason};

pub use self::replay::{Attempt, Depth, Replayed, create, replay};
pub use self::rows::{RowRefusal, Standing};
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowState {
    /// `None` while the row is open.
    pub outcome: Option<Outcome>,
    /// Attempts granted and not handed back.
    pub attempts: u32,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Open,
    Reported,
    Released,
    Lost,
}

#[derive(Clone, Copy, Debug)]
struct LeasedRow {
    index: u32,
    attempt: u32,
    slot: Slot,
}

#[derive(Clone, Debug)]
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
    run_id: String,
    configuration_digest: Digest,
    layout: Arc<Layout>,
    /// One for each start of a coordinator.
    builds: Vec<Build>,
    enrolments: Vec<Enrolment>,
    /// Each key's latest position in `enrolments`.
    keys: HashMap<Digest, usize>,
    revoked: HashSet<Digest>,
    pins: BTreeMap<String, (Digest, Pin)>,
    leases: Vec<LeaseState>,
    rows: Vec<RowState>,
    counts: OutcomeCounts,
    errors: BTreeMap<u32, Reason>,
    ending: Option<Ending>,
    previous_receipt: Option<Digest>,
}

impl RunState {
    /// The state just after `Created`.
    pub fn new(run_id: &str, configuration_digest: Digest, layout: Arc<Layout>, build: Build) -> Self {
        Self {
            run_id: run_id.to_owned(),
            configuration_digest,
            builds: vec![build],
            enrolments: Vec::new(),
            keys: HashMap::new(),
            revoked: HashSet::new(),
            pins: BTreeMap::new(),
            leases: Vec::new(),
            rows: vec![RowState::default(); layout.row_count() as usize],
            counts: OutcomeCounts { missing: layout.row_count().into(), ..OutcomeCounts::default() },
            errors: BTreeMap::new(),
            ending: None,
            previous_receipt: None,
            layout,
        }
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    pub fn configuration_digest(&self) -> Digest {
        self.configuration_digest
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn manifest(&self) -> &Manifest {
        self.layout.manifest()
    }

    pub fn builds(&self) -> &[Build] {
        &self.builds
    }

    pub fn enrolments(&self) -> &[Enrolment] {
        &self.enrolments
    }

    pub fn enrolment(&self, key: Digest) -> Option<&Enrolment> {
        self.keys.get(&key).map(|position| &self.enrolments[*position])
    }

    pub fn is_revoked(&self, key: Digest) -> bool {
        self.revoked.contains(&key)
    }

    pub fn pin(&self, model: &str) -> Option<&Pin> {
        self.pins.get(model).map(|(_, pin)| pin)
    }

    pub fn uses_fixture(&self) -> bool {
        self.pins.values().any(|(_, pin)| pin.assurance == Assurance::Fixture)
    }

    /// Every lease ever granted; its position is its number.
    pub fn leases(&self) -> &[LeaseState] {
        &self.leases
    }

    pub fn lease(&self, lease: u64) -> Option<&LeaseState> {
        self.leases.get(usize::try_from(lease).ok()?)
    }

    /// Every planned row; its position is its index.
    pub fn rows(&self) -> &[RowState] {
        &self.rows
    }

    /// Open rows count as `missing`.
    pub fn counts(&self) -> OutcomeCounts {
        self.counts
    }

    /// Why each `error` row ended so.
    pub fn errors(&self) -> &BTreeMap<u32, Reason> {
        &self.errors
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub fn previous_receipt(&self) -> Option<Digest> {
        self.previous_receipt
    }

    /// The row of each attempt that was granted and neither reported nor handed back. Its cost is unknown.
    pub fn unreported_attempts(&self) -> impl Iterator<Item = u32> {
        let granted = self.leases.iter().flat_map(|lease| &lease.rows);
        granted.filter(|row| matches!(row.slot, Slot::Open | Slot::Lost)).map(|row| row.index)
    }

    /// Applies any event but `Row`, which goes to [`Self::apply_row`] once parsed. An error changes nothing.
    pub fn apply(&mut self, event: &Event) -> Result<(), FoldError> {
        match (event, self.ending) {
            (Event::Reopened { receipt }, Some(_)) => self.reopen(*receipt),
            (Event::Created { .. } | Event::Row { .. } | Event::RunListed { .. } | Event::Reopened { .. }, _)
            | (_, Some(_)) => return Err(FoldError::OutOfPlace),
            (Event::Resumed { build }, _) => self.builds.push(build.clone()),
            (Event::KeyEnrolled(enrolment), _) => {
                self.keys.insert(enrolment.key.fingerprint(), self.enrolments.len());
                self.enrolments.push((**enrolment).clone());
            }
            (Event::KeyRevoked { key }, _) => drop(self.revoked.insert(*key)),
            (Event::Pinned { model, pin }, _) => self.bind(model, pin)?,
            (Event::Leased(lease), _) => self.grant(lease)?,
            (Event::Released { lease }, _) => self.close_lease(*lease, None)?,
            (Event::Lost { lease, cause }, _) => self.close_lease(*lease, Some(*cause))?,
            (Event::SetAside { row, reason }, _) => {
                require(self.rows.get(*row as usize).is_some_and(|row| row.outcome.is_none()), "the row is not open")?;
                self.end_row(*row, Outcome::Error, Some(reason));
            }
            (Event::Sealed { ending }, _) => {
                require(*ending == Ending::Cancelled || self.counts.missing == 0, "the run is sealed with open rows")?;
                self.ending = Some(*ending);
            }
        }
        Ok(())
    }

    fn bind(&mut self, model: &str, pin: &Pin) -> Result<(), FoldError> {
        let spec = self.manifest().model(model).ok_or(FoldError::Broken("the pin is for an unknown model"))?;
        require(pin.objection_to(spec).is_none(), "the pin is not of the model that the manifest names")?;
        require(!self.pins.contains_key(model), "the model is pinned twice")?;
        self.pins.insert(model.to_owned(), (pin.digest(), pin.clone()));
        Ok(())
    }

    fn grant(&mut self, lease: &Lease) -> Result<(), FoldError> {
        let shard = self.layout.shard_rows(lease.shard);
        require(lease.lease == self.leases.len() as u64, "the lease is out of sequence")?;
        require(self.keys.contains_key(&lease.key) && !self.is_revoked(lease.key), "the lease's key is not enrolled")?;
        require(lease.rows.iter().all(|(index, _)| shard.contains(index)), "the lease has a row outside its shard")?;
        let mut rows: Box<[_]> =
            lease.rows.iter().map(|&(index, attempt)| LeasedRow { index, attempt, slot: Slot::Open }).collect();
        rows.sort_unstable_by_key(|row| row.index);
        require(rows.is_sorted_by(|a, b| a.index < b.index), "the lease has a row twice")?;
        let is_next = |row: &LeasedRow| row.attempt == self.rows[row.index as usize].attempts + 1;
        require(rows.iter().all(is_next), "the lease has an attempt out of sequence")?;
        for row in &rows {
            let state = &mut self.rows[row.index as usize];
            state.attempts += 1;
            state.held += 1;
        }
        let open = rows.len() as u32;
        self.leases.push(LeaseState { key: lease.key, shard: lease.shard, alone: lease.alone, rows, open });
        Ok(())
    }

    /// `loss` is `None` when the rows were handed back.
    fn close_lease(&mut self, lease: u64, loss: Option<LossCause>) -> Result<(), FoldError> {
        let lease = usize::try_from(lease).ok().and_then(|lease| self.leases.get_mut(lease));
        let lease = lease.ok_or(FoldError::Broken("the lease was never granted"))?;
        for row in lease.rows.iter_mut().filter(|row| row.slot == Slot::Open) {
            let state = &mut self.rows[row.index as usize];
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
        lease.open = 0;
        Ok(())
    }

    fn end_row(&mut self, index: u32, outcome: Outcome, reason: Option<&Reason>) {
        self.rows[index as usize].outcome = Some(outcome);
        self.counts.missing -= 1;
        *self.counts.of(outcome) += 1;
        if let (Outcome::Error, Some(reason)) = (outcome, reason) {
            self.errors.insert(index, reason.clone());
        }
    }

    fn reopen(&mut self, receipt: Digest) {
        for row in self.rows.iter_mut().filter(|row| !row.outcome.is_some_and(Outcome::is_result)) {
            *row = RowState { attempts: row.attempts, held: row.held, ..RowState::default() };
        }
        self.counts.missing += std::mem::take(&mut self.counts.error);
        self.errors.clear();
        (self.ending, self.previous_receipt) = (None, Some(receipt));
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), FoldError> {
    if holds { Ok(()) } else { Err(FoldError::Broken(otherwise)) }
}
