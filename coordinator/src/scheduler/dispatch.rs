//! Hands waiting shards to the workers that want them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rtin_core::Digest;
use rtin_core::manifest::Lineup;
use rtin_ledger::Event;
use rtin_ledger::event::Lease;
use rtin_ledger::run::{FoldError, LeaseState};

use super::run::{Queue, Run};
use super::worker::{Holding, Link, Profile, Worker};
use super::{LeaseId, Order, Scheduler};

/// The positions of the run's lineups that a worker can serve.
pub(super) fn lineups_for(run: &Run, profile: &Profile) -> Vec<usize> {
    let lineups = run.state.manifest().lineups.iter().enumerate();
    lineups.filter(|(_, lineup)| profile.pins_for(&run.state, lineup).is_ok()).map(|(position, _)| position).collect()
}

impl Scheduler {
    pub(super) fn lease(&self, (run_id, lease): &LeaseId) -> Option<(&Run, &LeaseState)> {
        let run = &self.runs[self.run_position(run_id)?];
        Some((run, run.state.lease(*lease)?))
    }

    pub(super) fn held_rows(&self, worker: &Worker) -> u32 {
        worker.leases.keys().filter_map(|id| self.lease(id)).map(|(_, lease)| lease.open_rows()).sum()
    }

    /// Whether the worker may be given rows, when it has room for them.
    pub(super) fn is_available(&self, key: Digest, worker: &Worker) -> bool {
        worker.link == Link::Ready
            && worker.wanted_rows > 0
            && worker.outage.is_none()
            && self.bench.benching(key, self.now).is_none()
    }

    /// Grants one shard at a time, each to the worker that holds least.
    pub fn dispatch(&mut self) -> Result<(), FoldError> {
        let runs_one_alone =
            |worker: &Worker| worker.leases.keys().filter_map(|id| self.lease(id)).any(|(_, lease)| lease.alone);
        let available =
            self.workers.iter().filter(|(key, worker)| self.is_available(**key, worker) && !runs_one_alone(worker));
        let mut turns: BinaryHeap<_> =
            available.map(|(key, worker)| Reverse((self.held_rows(worker), *key, worker.most_rows()))).collect();
        for run in &mut self.runs {
            run.emptying.take_if(|emptying| !turns.iter().any(|Reverse((_, key, _))| key == emptying));
        }
        let slots = self.workers.values().map(|worker| worker.profile.slots).fold(0, u32::saturating_add);
        self.runs.iter_mut().for_each(|run| run.set_horizon(slots));
        let mut has_idle_slots = false;
        while let Some(Reverse((held, key, wanted))) = turns.pop() {
            if held < wanted
                && let Some(granted) = self.grant_next(key, held)?
            {
                turns.push(Reverse((held + granted, key, wanted)));
            } else {
                has_idle_slots |= self.workers.get(&key).is_some_and(|worker| held < worker.profile.slots);
            }
        }
        if has_idle_slots {
            self.recall_for_idle_workers();
        }
        Ok(())
    }

    /// The run's lineups in which rows have failed on this worker, and that another could take.
    fn lineups_for_others(&self, run: &Run, key: Digest) -> Vec<usize> {
        let has_failed_here = |queue: &Queue| {
            queue.failed.values().chain(queue.suspects.values().flatten()).any(|suspect| *suspect == key)
        };
        let is_served_elsewhere = |lineup: &Lineup| {
            let mut others =
                self.workers.iter().filter(|(other, worker)| **other != key && self.is_available(**other, worker));
            others.any(|(_, worker)| worker.profile.pins_for(&run.state, lineup).is_ok())
        };
        let lineups = run.queues.iter().zip(&run.state.manifest().lineups).enumerate();
        lineups
            .filter(|(_, (queue, lineup))| has_failed_here(queue) && is_served_elsewhere(lineup))
            .map(|(position, _)| position)
            .collect()
    }

    /// Serves the highest priority first and, within one, the run that holds fewest rows. Returns the number of rows
    /// granted, or `None` if the worker can be given no more.
    fn grant_next(&mut self, key: Digest, held: u32) -> Result<Option<u32>, FoldError> {
        let mut positions: Vec<_> = (0..self.runs.len()).collect();
        positions
            .sort_by_key(|position| (Reverse(self.runs[*position].priority), self.runs[*position].state.leased_rows()));
        for position in positions {
            let for_others = self.lineups_for_others(&self.runs[position], key);
            let is_for_others = |lineup, failed_on| failed_on == key && for_others.contains(&lineup);
            let Some(lineups) = self.workers.get(&key).map(|worker| lineups_for(&self.runs[position], &worker.profile))
            else {
                break;
            };
            let failed_row = self.failed_row_for(&self.runs[position], key, &lineups);
            let (run, Some(worker)) = (&mut self.runs[position], self.workers.get_mut(&key)) else { break };
            let slots = worker.profile.slots.max(1) as usize;
            let taken = match failed_row.and_then(|row| run.state.layout().row(row)) {
                Some(row) => Some((row.shard, vec![row.index])),
                // Failing fast earns no further rows, until others have tried these.
                None if run.rows_failed_by(key) >= 2 * slots => None,
                None => run.take_shard(&lineups, worker.warm_prefix, slots, is_for_others),
            };
            if let Some((shard, rows)) = taken {
                self.effects.orders.push((key, grant(run, worker, shard, &rows, false)?));
                return Ok(Some(rows.len() as u32));
            }
            run.emptying.take_if(|emptying| *emptying == key);
            match run.next_suspect(&lineups, is_for_others) {
                Some((shard, row)) if held == 0 => {
                    self.effects.orders.push((key, grant(run, worker, shard, &[row], true)?));
                    break;
                }
                Some(_) if *run.emptying.get_or_insert(key) == key => break,
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Records the lease, after the key and the pins that it relies on.
fn grant(run: &mut Run, worker: &mut Worker, shard: u32, rows: &[u32], alone: bool) -> Result<Order, FoldError> {
    let enrolment = &worker.profile.enrolment;
    let key = enrolment.key.fingerprint();
    if run.state.enrolment(key) != Some(enrolment) {
        run.record(Event::KeyEnrolled(Box::new(enrolment.clone())))?;
    }
    let layout = run.state.layout().clone();
    let lineup = &layout.manifest().lineups[layout.shard_parts(shard).1];
    for (model, pin) in worker.profile.pins_for(&run.state, lineup).unwrap_or_default() {
        if run.state.pin(&model).is_none() {
            run.record(Event::Pinned { model, pin: Box::new(pin.clone()) })?;
        }
    }
    let lease = run.state.leases().len() as u64;
    let rows: Vec<_> = rows.iter().map(|row| (*row, run.state.rows()[*row as usize].attempts + 1)).collect();
    run.record(Event::Leased(Lease { lease, key, shard, rows: rows.clone(), alone }))?;

    let id = (run.state.run_id().to_owned(), lease);
    worker.leases.insert(id.clone(), Holding { is_recallable: !alone, is_recalled: false });
    worker.warm_prefix = run.prefix_of(shard);
    let served_names = run.state.served_names().clone();
    let (configuration_digest, run_has_results) = (run.state.configuration_digest(), run.state.counts().completed > 0);
    Ok(Order::Lease { id, configuration_digest, rows, served_names, run_has_results })
}
