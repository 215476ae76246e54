//! Decides who runs what. Each `on_<event>` changes state and notes its effects; the caller commits the events and
//! only then sends the orders. Time is a count of ticks.

mod bench;
mod blame;
mod dispatch;
mod explain;
mod recall;
mod run;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::pin::Build;
use rtin_core::row::RowRecord;
use rtin_ledger::event::{Ending, LossCause};
use rtin_ledger::run::{FoldError, RowRefusal, Standing};
use rtin_ledger::{Event, RunState};

use self::bench::Bench;
pub use self::explain::{RunView, WorkerView};
use self::run::Run;
use self::worker::{Link, Outage, Worker};
pub use self::worker::{Notice, Profile};

pub const TICK: Duration = Duration::from_millis(250);
/// A worker that is silent for this many ticks, fifteen seconds, loses its leases.
const SILENCE_TICKS: u64 = 60;
const HALTS_REMEMBERED: usize = 32;

/// A run's id and a lease's number.
pub type LeaseId = (String, u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// `rows` are indexes with attempt numbers.
    Lease {
        id: LeaseId,
        configuration_digest: Digest,
        rows: Vec<(u32, u32)>,
        served_names: BTreeMap<String, String>,
        run_has_results: bool,
    },
    /// Tell the worker why it gets no rows, and have it hand back those that it can.
    Bench(String),
    Recall(LeaseId),
    Revoke(LeaseId),
    RunClosed(String),
    /// End the worker's session.
    Dismiss,
    /// End it, and say that its key is revoked.
    Expel,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reception {
    Recorded(Standing),
    AlreadyRecorded,
    RunClosed,
    Refused(String),
}

#[derive(Default)]
pub struct Effects {
    /// By run id.
    pub events: BTreeMap<String, Vec<Event>>,
    /// With the key of the worker that each is for.
    pub orders: Vec<(Digest, Order)>,
    /// Runs that were sealed, as they stood then. The scheduler has forgotten them.
    pub sealed: Vec<RunView>,
}

#[derive(Default)]
pub struct Scheduler {
    /// Open runs, oldest first.
    runs: Vec<Run>,
    workers: BTreeMap<Digest, Worker>,
    /// Workers that left for a cause, and have not come back. The latest is last.
    halted: VecDeque<(Profile, String)>,
    bench: Bench,
    now: u64,
    effects: Effects,
}

impl Scheduler {
    fn run_position(&self, run_id: &str) -> Option<usize> {
        self.runs.iter().position(|run| run.state.run_id() == run_id)
    }

    /// With every event applied, committed or not. `None` unless the run is open.
    pub fn state_of(&self, run_id: &str) -> Option<&RunState> {
        Some(&self.runs[self.run_position(run_id)?].state)
    }

    pub fn take_effects(&mut self) -> Effects {
        for run in &mut self.runs {
            run.hand_over_events(&mut self.effects);
        }
        std::mem::take(&mut self.effects)
    }

    /// Takes up a new run, or one that an earlier coordinator left open. Its workers get time to come back.
    pub fn on_run_opened(&mut self, state: RunState, priority: i32, build: &Build) -> Result<(), FoldError> {
        for (number, lease) in (0..).zip(state.leases()).filter(|(_, lease)| lease.open_rows() > 0) {
            let Some(enrolment) = state.enrolment(lease.key) else { continue };
            let worker = self.workers.entry(lease.key).or_insert_with(|| Worker::absent(enrolment.clone(), self.now));
            worker.leases.insert((state.run_id().to_owned(), number), Default::default());
        }
        self.runs.push(Run::open(state, priority, build, self.now)?);
        self.settle_run(self.runs.len() - 1)
    }

    /// A joining worker's first heartbeat says what it holds, and is answered with any order that still applies.
    pub fn on_joined(&mut self, profile: Profile) {
        let key = profile.enrolment.key.fingerprint();
        self.effects.orders.retain(|(to, _)| *to != key);
        self.halted.retain(|(earlier, _)| earlier.enrolment.key != profile.enrolment.key);
        let absent = || Worker::absent(profile.enrolment.clone(), self.now);
        let worker = self.workers.entry(key).or_insert_with(absent);
        (worker.profile, worker.link, worker.last_heard) = (profile, Link::Joining, self.now);
    }

    /// `outage` is empty while the worker's server is serving.
    pub fn on_notices(&mut self, key: Digest, notices: Vec<Notice>, outage: String) {
        let Some(worker) = self.workers.get_mut(&key) else { return };
        let (since, is_benched) =
            worker.outage.take().map_or((self.now, false), |known| (known.since, known.is_benched));
        worker.outage = (!outage.is_empty()).then_some(Outage { since, why: outage, is_benched });
        worker.notices = notices;
    }

    /// `held` counts only in a session's first heartbeat.
    pub fn on_heartbeat(&mut self, key: Digest, wanted_rows: u32, held: Vec<LeaseId>) -> Result<(), FoldError> {
        let Some(worker) = self.workers.get_mut(&key) else { return Ok(()) };
        (worker.wanted_rows, worker.last_heard) = (wanted_rows, self.now);
        if std::mem::replace(&mut worker.link, Link::Ready) == Link::Ready {
            return Ok(());
        }
        let mut dropped = std::mem::take(&mut worker.leases);
        for id in held {
            if dropped.remove(&id).is_some() {
                worker.leases.insert(id, Default::default());
            } else if self.runs.iter().any(|run| run.state.run_id() == id.0) {
                self.effects.orders.push((key, Order::Revoke(id)));
            } else {
                self.effects.orders.push((key, Order::RunClosed(id.0)));
            }
        }
        self.close_leases(key, dropped.into_keys().collect(), Closing::Lost)
    }

    /// `record` is the envelope's payload, and its signature has been checked.
    pub fn on_row(&mut self, envelope: Envelope, record: &RowRecord) -> Result<Reception, FoldError> {
        let Some(position) = self.run_position(&record.run_id) else { return Ok(Reception::RunClosed) };
        let (key, state) = (envelope.key, &self.runs[position].state);
        match state.check_row(key, record) {
            Ok(()) => {}
            Err(RowRefusal::Repeated) => return Ok(Reception::AlreadyRecorded),
            Err(refusal) => return Ok(Reception::Refused(refusal.to_string())),
        }
        let is_open = state.rows()[record.index as usize].outcome.is_none();
        let is_doubted = is_open && blame::is_failure(record) && self.on_failed_attempt(position, key, record);
        let run = &mut self.runs[position];
        let standing = run.record_row(envelope, record, is_doubted)?;
        if let Some(worker) = self.workers.get_mut(&key) {
            worker.on_row(record, self.now);
            let id = (record.run_id.clone(), record.lease);
            if run.open_rows(record.lease) == 0 {
                worker.leases.remove(&id);
            } else if let Some(holding) = worker.leases.get_mut(&id) {
                *holding = Default::default();
            }
        }
        match standing {
            Standing::Won => self.on_row_ended(position, key, record),
            Standing::Failed | Standing::Doubted => {
                run.requeue(record.index, blame::is_failure(record).then_some(key))?
            }
            Standing::Superseded => {}
        }
        self.settle_run(position)?;
        Ok(Reception::Recorded(standing))
    }

    /// Every open run that knows the key refuses it from here on. Its rows move, and are not to blame.
    pub fn on_key_revoked(&mut self, key: Digest) -> Result<(), FoldError> {
        for run in self.runs.iter_mut().filter(|run| run.state.enrolment(key).is_some() && !run.state.is_revoked(key)) {
            run.record(Event::KeyRevoked { key })?;
        }
        self.effects.orders.push((key, Order::Expel));
        self.remove_worker(key, Closing::Withdrawn)
    }

    pub fn on_release(&mut self, key: Digest, id: &LeaseId) -> Result<(), FoldError> {
        let was_held = self.workers.get_mut(&key).and_then(|worker| worker.leases.remove(id)).is_some();
        if was_held { self.close_lease(key, id, Closing::Released) } else { Ok(()) }
    }

    /// `cause` is empty when the worker was told to stop.
    pub fn on_goodbye(&mut self, key: Digest, cause: String) -> Result<(), FoldError> {
        if let Some(worker) = self.workers.get(&key).filter(|_| !cause.is_empty()) {
            self.halted.push_back((worker.profile.clone(), cause));
            self.halted.drain(..self.halted.len().saturating_sub(HALTS_REMEMBERED));
        }
        self.remove_worker(key, Closing::Released)
    }

    /// The worker keeps its leases until it has been silent too long.
    pub fn on_disconnected(&mut self, key: Digest) {
        if let Some(worker) = self.workers.get_mut(&key) {
            worker.link = Link::Broken;
        }
    }

    pub fn on_tick(&mut self) -> Result<(), FoldError> {
        self.now += 1;
        self.bench.on_tick(self.now);
        let is_gone = |worker: &Worker| {
            self.now - worker.last_heard > SILENCE_TICKS || (worker.link == Link::Broken && worker.leases.is_empty())
        };
        let gone: Vec<_> = self.workers.iter().filter(|(_, worker)| is_gone(worker)).map(|(key, _)| *key).collect();
        gone.into_iter().try_for_each(|key| self.remove_worker(key, Closing::Lost))?;
        self.bench_workers_in_outages();
        self.recall_from_stragglers();
        Ok(())
    }

    /// Each look is a number of tasks, and whether the run stops there.
    pub fn on_looked(&mut self, run_id: &str, looks: &[(u32, bool)]) -> Result<(), FoldError> {
        let Some(position) = self.run_position(run_id) else { return Ok(()) };
        for &(tasks, stops) in looks {
            self.runs[position].record(Event::Looked { tasks, stops })?;
        }
        self.settle_run(position)
    }

    pub fn on_cancel(&mut self, run_id: &str) -> Result<(), FoldError> {
        self.run_position(run_id).map_or(Ok(()), |position| self.seal(position, Ending::Cancelled))
    }

    fn remove_worker(&mut self, key: Digest, closing: Closing) -> Result<(), FoldError> {
        let Some(worker) = self.workers.remove(&key) else { return Ok(()) };
        self.effects.orders.push((key, Order::Dismiss));
        self.close_leases(key, worker.leases.into_keys().collect(), closing)
    }

    fn close_leases(&mut self, key: Digest, leases: Vec<LeaseId>, closing: Closing) -> Result<(), FoldError> {
        let is_own =
            |(run_id, lease): &LeaseId| self.run_position(run_id).is_some_and(|at| !self.runs[at].is_inherited(*lease));
        if closing == Closing::Lost && leases.iter().any(is_own) {
            self.on_worker_lost(key);
        }
        leases.iter().try_for_each(|id| self.close_lease(key, id, closing))
    }

    fn close_lease(&mut self, key: Digest, (run_id, lease): &LeaseId, closing: Closing) -> Result<(), FoldError> {
        let Some(position) = self.run_position(run_id) else { return Ok(()) };
        let (run, lease) = (&mut self.runs[position], *lease);
        let is_blamed = closing == Closing::Lost && !run.is_inherited(lease);
        run.record(match closing {
            Closing::Released => Event::Released { lease },
            _ => Event::Lost { lease, cause: if is_blamed { LossCause::Worker } else { LossCause::Outage } },
        })?;
        let rows: Vec<_> = run.state.lease(lease).iter().flat_map(|lease| lease.rows()).collect();
        rows.into_iter().try_for_each(|row| run.requeue(row, is_blamed.then_some(key)))?;
        self.settle_run(position)
    }

    /// Seals the run if no row is open, and no look is to come.
    fn settle_run(&mut self, position: usize) -> Result<(), FoldError> {
        let state = &self.runs[position].state;
        if state.counts().missing == 0 && state.coming_looks().is_empty() {
            self.seal(position, Ending::Finished)
        } else {
            Ok(())
        }
    }

    fn seal(&mut self, position: usize, ending: Ending) -> Result<(), FoldError> {
        let mut run = self.runs.remove(position);
        run.record(Event::Sealed { ending })?;
        run.hand_over_events(&mut self.effects);
        self.effects.sealed.push(RunView::bare(&run.state));
        self.close_for_workers(run.state.run_id());
        Ok(())
    }

    /// Forgets a run whose ledger cannot be used, with any events that are not yet committed.
    pub fn on_run_damaged(&mut self, run_id: &str) {
        self.runs.retain(|run| run.state.run_id() != run_id);
        self.effects.events.remove(run_id);
        self.effects.orders.retain(|(_, order)| !matches!(order, Order::Lease { id, .. } if id.0 == run_id));
        self.close_for_workers(run_id);
    }

    fn close_for_workers(&mut self, run_id: &str) {
        for (key, worker) in &mut self.workers {
            worker.leases.retain(|(id, _), _| id != run_id);
            self.effects.orders.push((*key, Order::RunClosed(run_id.to_owned())));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Closing {
    Released,
    Lost,
    /// The coordinator took the lease away.
    Withdrawn,
}
