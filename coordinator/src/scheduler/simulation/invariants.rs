//! What must hold of the scheduler and the ledgers after every step.

use std::collections::BTreeSet;

use rtin_core::row::{Outcome, OutcomeCounts};

use super::{Ledger, World};

impl Ledger {
    fn check(&self) {
        let (state, mut counts) = (&self.state, OutcomeCounts::default());
        for (index, row) in (0..).zip(state.rows()) {
            *counts.of(row.outcome.unwrap_or(Outcome::Missing)) += 1;
            assert!(row.held <= 1, "row {index} is leased twice at once");
            assert!(row.faults <= state.manifest().max_attempts, "row {index} had too many attempts");
            assert_eq!(
                self.endings[index as usize],
                u32::from(row.outcome.is_some()),
                "row {index} did not end exactly once"
            );
            assert!(
                self.results.contains(&index) == row.outcome.is_some_and(Outcome::is_result),
                "row {index} lost its result"
            );
        }
        assert_eq!(counts, state.counts());
        assert_eq!(state.leased_rows(), state.rows().iter().map(|row| u64::from(row.held)).sum::<u64>());
        assert!(self.acknowledged.is_subset(&self.recorded), "an acknowledged attempt is not in the ledger");
    }
}

impl World {
    pub(super) fn check(&self) {
        self.ledgers.values().for_each(Ledger::check);
        let scheduler = &self.scheduler;
        for run in &scheduler.runs {
            let (state, run_id) = (&run.state, run.state.run_id());
            assert!(state.counts().missing > 0, "a run with no open row is not sealed");
            for (index, _) in (0..).zip(state.rows()).filter(|(_, row)| row.needs_worker()) {
                let shard = state.layout().row(index).unwrap().shard;
                let queue = &run.queues[0];
                let is_queued = queue.shards.contains(&shard)
                    || queue.failed.contains_key(&shard)
                    || queue.suspects.contains_key(&index)
                    || (run.failures.contains_key(&index) && run.waits_in_company(index));
                assert!(is_queued, "row {index} of {run_id} waits in no queue");
            }
            let open = (0..).zip(state.leases()).filter(|(_, lease)| lease.open_rows() > 0);
            let open: BTreeSet<_> = open.map(|(number, lease)| (lease.key, number)).collect();
            let held =
                scheduler.workers.iter().flat_map(|(key, worker)| worker.leases.keys().map(move |id| (*key, id)));
            let held: BTreeSet<_> = held.filter(|(_, id)| id.0 == run_id).map(|(key, id)| (key, id.1)).collect();
            assert_eq!(open, held, "the open leases of {run_id} are not those that workers hold");
            assert!(!open.iter().any(|(key, _)| self.revoked.contains(key)), "a revoked key holds a lease");
        }
        for worker in scheduler.workers.values() {
            let is_alone =
                |(run_id, lease): &(String, u64)| scheduler.state_of(run_id).unwrap().lease(*lease).unwrap().alone;
            // A crash between two runs' commits can leave both. No row is blamed for the loss of an inherited lease.
            let is_inherited = |(run_id, lease): &(String, u64)| {
                scheduler.runs[scheduler.run_position(run_id).unwrap()].is_inherited(*lease)
            };
            assert!(
                worker.leases.len() == 1
                    || !worker.leases.keys().any(is_alone)
                    || worker.leases.keys().all(is_inherited),
                "a row that must run alone has company"
            );
            assert_eq!(
                scheduler.held_rows(worker),
                worker
                    .leases
                    .keys()
                    .map(|(run_id, lease)| scheduler.state_of(run_id).unwrap().lease(*lease).unwrap().open_rows())
                    .sum::<u32>()
            );
        }
    }
}
