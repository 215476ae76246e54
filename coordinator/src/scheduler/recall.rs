//! Moves rows that wait at a busy worker to one with free slots.

use std::collections::BTreeMap;

use rtin_core::Digest;

use super::dispatch::lineups_for;
use super::worker::Link;
use super::{LeaseId, Order, Scheduler};

/// A lease that its holder has no slot for.
struct Spare {
    holder: Digest,
    id: LeaseId,
    rows: u32,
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
        for Spare { holder, id, .. } in recalls {
            if let Some(holding) = self.workers.get_mut(&holder).and_then(|worker| worker.leases.get_mut(&id)) {
                holding.is_recalled = true;
            }
            self.effects.orders.push((holder, Order::Recall(id)));
        }
    }
}
