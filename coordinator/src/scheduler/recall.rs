//! Takes back rows that wait at a straggler, or at a busy worker while another has free slots.

use std::collections::BTreeMap;

use rtin_core::Digest;

use super::dispatch::lineups_for;
use super::worker::{Link, Worker};
use super::{LeaseId, Order, Scheduler};

/// A lease that its holder has no slot for.
struct Spare {
    holder: Digest,
    id: LeaseId,
    rows: u32,
}

fn model_of(worker: &Worker) -> Option<&str> {
    worker.profile.pins.first().map(|pin| pin.model_id.as_str())
}

impl Scheduler {
    /// By run and lineup, with those of the slowest holders last.
    fn spare_leases(&self) -> BTreeMap<(&str, usize), Vec<Spare>> {
        let mut holders: Vec<_> = self.workers.iter().filter(|(_, worker)| worker.link == Link::Ready).collect();
        holders
            .sort_by(|(_, a), (_, b)| a.row_seconds.unwrap_or(f64::MAX).total_cmp(&b.row_seconds.unwrap_or(f64::MAX)));
        let mut spare = BTreeMap::<_, Vec<_>>::new();
        for (key, worker) in holders {
            let mut rest = self.held_rows(worker);
            for (id, holding) in worker.leases.iter().rev().filter(|(_, holding)| holding.is_recallable) {
                let Some((run, lease)) = self.lease(id) else { continue };
                rest -= lease.open_rows();
                if rest < worker.profile.slots {
                    break;
                }
                if holding.is_recalled {
                    continue;
                }
                let lineup = run.state.layout().shard_parts(lease.shard).1;
                spare.entry((run.state.run_id(), lineup)).or_default().push(Spare {
                    holder: *key,
                    id: id.clone(),
                    rows: lease.open_rows(),
                });
            }
        }
        spare
    }

    pub(super) fn recall_for_idle_workers(&mut self) {
        let (mut spare, mut recalls) = (self.spare_leases(), Vec::new());
        for (_, worker) in self.workers.iter().filter(|(key, worker)| self.is_available(**key, worker)) {
            let mut free_slots = worker.profile.slots.saturating_sub(self.held_rows(worker));
            for run in &self.runs {
                if free_slots == 0 || spare.is_empty() {
                    break;
                }
                for lineup in lineups_for(run, &worker.profile) {
                    let Some(leases) = spare.get_mut(&(run.state.run_id(), lineup)) else { continue };
                    while free_slots > 0
                        && let Some(lease) =
                            leases.pop_if(|lease| !worker.is_far_slower_than(&self.workers[&lease.holder]))
                    {
                        free_slots = free_slots.saturating_sub(lease.rows);
                        recalls.push(lease);
                    }
                }
            }
        }
        self.recall(recalls);
    }

    /// A straggler would start its queued rows just before the others go idle, and the run would wait for them.
    pub(super) fn recall_from_stragglers(&mut self) {
        let mut fastest = BTreeMap::new();
        for (key, worker) in &self.workers {
            if worker.row_seconds.is_some() && self.is_available(*key, worker) {
                let best: &mut &Worker = fastest.entry(model_of(worker)).or_insert(worker);
                if worker.row_seconds < best.row_seconds {
                    *best = worker;
                }
            }
        }
        let trails = |worker: &Worker| fastest.get(&model_of(worker)).is_some_and(|best| worker.trails(best));
        let trailing: Vec<bool> = self.workers.values().map(trails).collect();
        for (worker, trails) in self.workers.values_mut().zip(&trailing) {
            worker.is_straggler = *trails;
        }
        if trailing.contains(&true) {
            let mut spare: Vec<_> = self.spare_leases().into_values().flatten().collect();
            spare.retain(|lease| self.workers[&lease.holder].is_straggler);
            self.recall(spare);
        }
    }

    fn recall(&mut self, leases: Vec<Spare>) {
        for Spare { holder, id, .. } in leases {
            if let Some(holding) = self.workers.get_mut(&holder).and_then(|worker| worker.leases.get_mut(&id)) {
                holding.is_recalled = true;
            }
            self.effects.orders.push((holder, Order::Recall(id)));
        }
    }
}
