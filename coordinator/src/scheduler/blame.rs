//! Decides whose fault a failure is. A row ends as failed only when no other server could show it to be sound.

use rtin_core::Digest;
use rtin_core::row::{Outcome, Retry, RowRecord};

use super::dispatch::lineups_for;
use super::run::Run;
use super::worker::{Link, Worker};
use super::{Order, Scheduler};

/// How many servers must fail a row, where there are so many. Several may share one wrong setting.
const OPINIONS: usize = 4;
/// Once the servers have agreed on this many of a run's rows, two are enough.
const AGREEMENTS_FOR_TRUST: u32 = 32;
/// Five seconds, in which a run's workers find a new leader.
const GATHERING_TICKS: u64 = 20;
/// A worker keeps its rows through an outage of under three seconds.
const OUTAGE_TICKS: u64 = 12;

/// One worker's failure at a row that is still open.
pub(super) struct Failure {
    pub key: Digest,
    /// `None` when the worker itself failed, as for want of a library.
    server: Option<Digest>,
    why: String,
}

fn has_failed(failures: &[Failure], key: Digest, worker: &Worker) -> bool {
    failures.iter().any(|failure| failure.key == key || failure.server == Some(worker.profile.server))
}

/// Whether another worker might do better. An interrupted attempt says nothing of the row.
pub(super) fn is_failure(record: &RowRecord) -> bool {
    record.retry != Some(Retry::Free) && (record.refused || record.outcome == Outcome::Error)
}

impl Scheduler {
    fn can_judge(&self, key: Digest, worker: &Worker) -> bool {
        worker.outage.is_none() && !self.bench.is_doubted(key, self.now) && self.bench.benching(key, self.now).is_none()
    }

    /// Whether the row should wait for a worker that has not failed it.
    pub(super) fn awaits_other_server(&self, run: &Run, row: u32) -> bool {
        let Some((failures, row)) = run.failures.get(&row).zip(run.state.layout().row(row)) else { return false };
        let credible = failures.iter().filter(|failure| !self.bench.is_doubted(failure.key, self.now)).count();
        if credible >= if run.agreements < AGREEMENTS_FOR_TRUST { OPINIONS } else { 2 } {
            return false;
        }
        let is_untried = |(key, worker): (&Digest, &Worker)| {
            self.can_judge(*key, worker)
                && !has_failed(failures, *key, worker)
                && worker.profile.pins_for(&run.state, row.lineup).is_ok()
        };
        credible == 0 || self.is_gathering(run) || self.workers.iter().any(is_untried)
    }

    /// Whether this leader has only just taken the run up, and some of its workers are not back.
    fn is_gathering(&self, run: &Run) -> bool {
        let is_back = |key| self.workers.get(&key).is_some_and(|worker| worker.link != Link::Broken);
        self.now < run.opened_at + GATHERING_TICKS
            && !run.state.enrolments().iter().all(|enrolment| is_back(enrolment.key.fingerprint()))
    }

    /// The first failed row that this worker may try.
    pub(super) fn failed_row_for(&self, run: &Run, key: Digest, lineups: &[usize]) -> Option<u32> {
        let (worker, layout) = (self.workers.get(&key)?, run.state.layout());
        for (index, failures) in run.failures.iter().filter(|(index, _)| run.waits_in_company(**index)) {
            let is_served = lineups.contains(&layout.shard_parts(layout.row(*index)?.shard).1);
            let is_new_judge = self.can_judge(key, worker) && !has_failed(failures, key, worker);
            if is_served && (is_new_judge || !self.awaits_other_server(run, *index)) {
                return Some(*index);
            }
        }
        None
    }

    /// Notes a failed attempt before it is recorded. Returns whether it must be kept from ending its row.
    pub(super) fn on_failed_attempt(&mut self, position: usize, key: Digest, record: &RowRecord) -> bool {
        let server = self.workers.get(&key).filter(|_| record.refused).map(|worker| worker.profile.server);
        let why = record.reason.as_ref().map_or("its server refused a call", |reason| &reason.message).to_owned();
        let failures = self.runs[position].failures.entry(record.index).or_default();
        failures.retain(|earlier| earlier.key != key && (server.is_none() || earlier.server != server));
        failures.push(Failure { key, server, why });

        let run = &self.runs[position];
        let faults = run.state.rows()[record.index as usize].faults;
        let would_end = record.retry.is_none() || faults + 1 >= run.state.manifest().max_attempts;
        would_end && self.awaits_other_server(run, record.index)
    }

    /// A sound result shows that those who failed the row were at fault.
    pub(super) fn on_row_ended(&mut self, position: usize, key: Digest, record: &RowRecord) {
        let run = &mut self.runs[position];
        let failures = run.failures.remove(&record.index).unwrap_or_default();
        if is_failure(record) {
            run.agreements += u32::from(failures.len() > 1);
            return;
        }
        self.bench.on_result(key, self.now);
        let Some(worker) = self.workers.get_mut(&key) else { return };
        let server = worker.profile.server;
        worker.last_result = Some(self.now);
        // Two workers that contradict each other must not both be benched.
        if self.bench.is_doubted(key, self.now) {
            return;
        }
        for failure in failures.iter().filter(|failure| failure.key != key && failure.server != Some(server)) {
            let benching = self.bench.on_contradiction(failure.key, &failure.why, self.now);
            self.effects.orders.extend(benching.map(|why| (failure.key, Order::Bench(why))));
        }
    }

    pub(super) fn on_worker_lost(&mut self, key: Digest) {
        let is_sound_peer = |(other, worker): (&Digest, &Worker)| {
            *other != key && worker.link == Link::Ready && worker.reported_rows > 0 && self.bench.is_sound(*other)
        };
        let has_sound_peer = self.workers.iter().any(is_sound_peer);
        let benching = self.bench.on_loss(key, self.now, has_sound_peer);
        self.effects.orders.extend(benching.map(|why| (key, Order::Bench(why))));
    }

    /// Takes the rows of a worker whose server is away, if another's seems not to be. When the whole service is away,
    /// rows wait where they are, and keep the calls that they have made.
    pub(super) fn bench_workers_in_outages(&mut self) {
        let mut benched = Vec::new();
        for (key, worker) in &self.workers {
            let Some(outage) = &worker.outage else { continue };
            let lasted = self.now - outage.since;
            if lasted == 0 || !lasted.is_multiple_of(OUTAGE_TICKS) || (outage.is_benched && worker.leases.is_empty()) {
                continue;
            }
            let can_stand_in = |(other, peer): (&Digest, &Worker)| {
                let is_working = peer.leases.is_empty() || peer.last_result > Some(outage.since + OUTAGE_TICKS / 2);
                let serves = |run: &Run| {
                    lineups_for(run, &worker.profile)
                        .iter()
                        .any(|lineup| lineups_for(run, &peer.profile).contains(lineup))
                };
                let is_apart = peer.profile.server != worker.profile.server || !peer.leases.is_empty();
                is_working && is_apart && self.is_available(*other, peer) && self.runs.iter().any(serves)
            };
            if self.workers.iter().any(can_stand_in) {
                benched.push(*key);
            }
        }
        for key in benched {
            let Some(outage) = self.workers.get_mut(&key).and_then(|worker| worker.outage.as_mut()) else { continue };
            outage.is_benched = true;
            self.effects.orders.push((key, Order::Bench(outage.why.clone())));
        }
    }
}
