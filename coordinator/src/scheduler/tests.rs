use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::{Layout, Manifest};
use rtin_core::metric;
use rtin_core::pin::Pin;
use rtin_core::row::{Outcome, Reason, Retry};
use rtin_core::testing;
use rtin_ledger::event::Enrolment;

use super::*;

const RUN: &str = "run";

/// One leased row: its worker, lease, index and attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Leased(u8, u64, u32, u32);

/// A scheduler, and a second fold of the events that it emits, as a restart or `verify` would make.
struct Bench {
    scheduler: Scheduler,
    ledger: RunState,
    wins: Vec<u32>,
    other_orders: Vec<Order>,
}

fn profile(worker: u8, pin: Pin) -> Profile {
    let key = SecretKey::from_seed([worker; 32]).public();
    let enrolment =
        Enrolment { key, worker: format!("w{worker}"), build: Build::default(), hardware: Default::default() };
    Profile { enrolment, suites: [("test".into(), "1".into())].into(), pins: vec![pin], slots: 1 }
}

fn key(worker: u8) -> Digest {
    profile(worker, testing::pin()).enrolment.key.fingerprint()
}

impl Bench {
    fn new(manifest: Manifest) -> Self {
        let ledger = RunState::new(RUN, Digest::ZERO, Arc::new(Layout::new(manifest).unwrap()), Build::default());
        let mut bench = Self {
            scheduler: Scheduler::default(),
            wins: vec![0; ledger.rows().len()],
            ledger,
            other_orders: Vec::new(),
        };
        bench.restart();
        bench
    }

    fn restart(&mut self) {
        self.scheduler = Scheduler::default();
        self.scheduler.on_run_opened(self.ledger.clone(), &Build::default()).unwrap();
    }

    fn join_holding(&mut self, worker: u8, wanted_rows: u32, held: &[u64]) -> Vec<Leased> {
        self.scheduler.on_joined(profile(worker, testing::pin()));
        self.scheduler
            .on_heartbeat(key(worker), wanted_rows, held.iter().map(|lease| (RUN.into(), *lease)).collect())
            .unwrap();
        self.commit()
    }

    fn join(&mut self, worker: u8, wanted_rows: u32) -> Vec<Leased> {
        self.join_holding(worker, wanted_rows, &[])
    }

    /// Dispatches and commits, and returns the rows that were leased.
    fn commit(&mut self) -> Vec<Leased> {
        self.scheduler.dispatch().unwrap();
        let mut effects = self.scheduler.take_effects();
        for event in effects.events.remove(RUN).unwrap_or_default() {
            let Event::Row { key, payload, .. } = event else {
                self.ledger.apply(&event).unwrap();
                continue;
            };
            let record: RowRecord = serde_json::from_slice(&payload).unwrap();
            self.wins[record.index as usize] +=
                u32::from(self.ledger.apply_row(key, &record).unwrap() == Standing::Won);
        }
        let mut leased = Vec::new();
        for (to, order) in effects.orders {
            let Order::Lease { id, rows, .. } = order else {
                self.other_orders.push(order);
                continue;
            };
            let worker = (0..4).find(|worker| key(*worker) == to).unwrap();
            leased.extend(rows.into_iter().map(|(index, attempt)| Leased(worker, id.1, index, attempt)));
        }
        leased
    }

    fn report_as(&mut self, Leased(worker, lease, index, attempt): Leased, retry: Option<Retry>) -> Reception {
        let mut record = testing::record(RUN, Digest::ZERO, self.ledger.layout().row(index).unwrap(), lease, attempt);
        if retry.is_some() {
            record.metrics.remove(metric::PASSED);
            let reason = Reason { code: "fault".into(), message: String::new() };
            (record.outcome, record.reason, record.retry) = (Outcome::Error, Some(reason), retry);
        }
        let envelope =
            Envelope { payload: serde_json::to_vec(&record).unwrap(), key: key(worker), signature: Vec::new() };
        self.scheduler.on_row(envelope, &record).unwrap()
    }

    fn report(&mut self, row: Leased) -> Reception {
        self.report_as(row, None)
    }

    fn wait_out_silence(&mut self) {
        (0..=SILENCE_TICKS).for_each(|_| self.scheduler.on_tick().unwrap());
        self.commit();
    }
}

fn bench(tasks: usize) -> Bench {
    Bench::new(testing::manifest(tasks, &["C0", "C4"]))
}

#[test]
fn a_shard_goes_whole_to_one_worker_in_a_shuffled_order() {
    let leased = bench(20).join(0, 39);
    assert_eq!(leased.len(), 40);
    assert!(leased.chunks(2).all(|pair| pair[0].1 == pair[1].1 && pair[0].2 / 2 == pair[1].2 / 2));
    let baseline_first = leased.chunks(2).filter(|pair| pair[0].2 % 2 == 0).count();
    assert!((4..=16).contains(&baseline_first), "{baseline_first}");
}

#[test]
fn a_worker_gets_the_shards_that_share_its_warm_prefix_first() {
    let mut manifest = testing::manifest(4, &["C0"]);
    (0..).zip(&mut manifest.corpus.tasks).for_each(|(n, task)| task.prefix = Some(n % 2));
    assert_eq!(Bench::new(manifest).join(0, 4).iter().map(|row| row.2).collect::<Vec<_>>(), [0, 2, 1, 3]);
}

#[test]
fn the_first_result_wins_even_under_a_lost_lease() {
    let mut bench = bench(2);
    let slow = bench.join(0, 1);
    bench.wait_out_silence();
    let second = bench.join(1, 1);
    assert_eq!((second[0].2, second[0].3), (slow[0].2, 2));

    assert_eq!([bench.report(slow[0]), bench.report(slow[0])], [Reception::Recorded, Reception::AlreadyRecorded]);
    assert_eq!(bench.report(second[0]), Reception::Recorded);
    assert!(matches!(bench.report(Leased(0, second[1].1, second[1].2, 2)), Reception::Refused(_)));
    bench.commit();
    assert_eq!((bench.wins.iter().sum::<u32>(), bench.ledger.counts().completed), (1, 1));
}

#[test]
fn faults_are_bounded_and_interruptions_are_free() {
    let mut bench = Bench::new(testing::manifest(1, &["C0"]));
    let mut row = bench.join(0, 1);
    for retry in [Retry::Free, Retry::Counted, Retry::Free, Retry::Counted, Retry::Counted] {
        bench.report_as(row[0], Some(retry));
        row = bench.commit();
    }
    assert_eq!((row.len(), bench.ledger.counts().error, bench.ledger.ending()), (0, 1, Some(Ending::Finished)));
}

#[test]
fn only_the_row_that_kills_workers_is_blamed() {
    let mut bench = bench(2);
    for _ in 0..10 {
        let mut held = bench.join(0, 8);
        while !held.is_empty() && held.iter().all(|row| row.2 != 1) {
            held.into_iter().for_each(|row| drop(bench.report(row)));
            held = bench.commit();
        }
    }
    assert_eq!((bench.ledger.counts().completed, bench.ledger.errors().keys().collect::<Vec<_>>()), (3, vec![&1]));
}

#[test]
fn a_restart_keeps_held_leases_and_blames_no_row_for_the_others() {
    let mut bench = bench(3);
    let first = bench.join(0, 4);
    bench.restart();
    let again = bench.join_holding(0, 4, &[first[0].1, 99]);
    assert_eq!(again.iter().map(|row| (row.2, row.3)).collect::<Vec<_>>(), [(first[2].2, 2), (first[3].2, 2)]);
    assert_eq!(bench.other_orders, [Order::Revoke((RUN.into(), 99))]);
    assert!(bench.ledger.rows().iter().all(|row| row.deaths == 0) && bench.ledger.builds().len() == 2);
}

#[test]
fn an_idle_worker_takes_an_unstarted_shard_at_no_cost_in_attempts() {
    let mut bench = bench(2);
    let all = bench.join(0, 4);
    assert_eq!(bench.join(1, 2), []);
    bench.scheduler.on_tick().unwrap();
    bench.commit();
    let id = (RUN.to_owned(), all[3].1);
    assert_eq!(bench.other_orders, [Order::Recall(id.clone())]);
    bench.scheduler.on_release(key(0), &id).unwrap();
    assert_eq!(bench.commit().iter().map(|row| (row.0, row.3)).collect::<Vec<_>>(), [(1, 1), (1, 1)]);
}

#[test]
fn the_first_pin_binds_the_run_and_status_says_who_is_passed_over() {
    let mut bench = bench(3);
    assert_eq!(bench.scheduler.explain(RUN).unwrap().notes, ["waiting for a worker that serves model"]);
    bench.join(0, 1);
    bench.scheduler.on_joined(profile(1, Pin { quantization: Some("q4".into()), ..testing::pin() }));
    bench.scheduler.on_joined(Profile { suites: [("test".into(), "2".into())].into(), ..profile(2, testing::pin()) });
    (1..=2).for_each(|worker| bench.scheduler.on_heartbeat(key(worker), 9, Vec::new()).unwrap());
    assert_eq!(bench.commit(), []);
    let mut notes = bench.scheduler.explain(RUN).unwrap().notes;
    notes.sort();
    let expected = [
        "w1 is passed over: quantization is q4, but the run is pinned to unset",
        "w2 is passed over: its test suite is version 2, not 1",
    ];
    assert_eq!(notes, expected);
}

#[test]
fn an_upload_after_a_cancel_is_answered() {
    let mut bench = bench(1);
    let rows = bench.join(0, 1);
    bench.scheduler.on_cancel(RUN).unwrap();
    assert_eq!(bench.report(rows[0]), Reception::RunClosed);
    bench.commit();
    assert_eq!((bench.ledger.ending(), bench.ledger.counts().missing), (Some(Ending::Cancelled), 2));
}

#[test]
fn under_any_mix_of_faults_every_row_ends_exactly_once() {
    for seed in 0..40 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut below = |bound: usize| random.next_u32() as usize % bound;
        let mut bench = bench(5);
        // Every row ever leased, so that reports also come late and twice.
        let mut leased = bench.join(0, 3);
        for _ in 0..40 {
            let worker = below(3) as u8;
            let row = leased[below(leased.len())];
            match below(10) {
                _ if bench.ledger.ending().is_some() => break,
                0 | 1 => leased.extend(bench.join(worker, 3)),
                2 => bench.scheduler.on_goodbye(key(worker), String::new()).unwrap(),
                3 => bench.scheduler.on_release(key(row.0), &(RUN.into(), row.1)).unwrap(),
                4 => (0..=SILENCE_TICKS).for_each(|_| bench.scheduler.on_tick().unwrap()),
                5 => bench.restart(),
                6 => drop(bench.report_as(row, Some(Retry::Counted))),
                _ => drop(bench.report(row)),
            }
            leased.extend(bench.commit());
        }
        bench.wait_out_silence();
        let mut held = bench.join(3, 4);
        while let Some(row) = held.pop() {
            bench.report(row);
            held.extend(bench.commit());
        }
        assert_eq!(bench.ledger.ending(), Some(Ending::Finished), "seed {seed}");
        let was_set_aside =
            |row: u32| bench.ledger.errors().get(&row).is_some_and(|reason| reason.code == "worker_lost");
        assert!((0..).zip(&bench.wins).all(|(row, wins)| wins + u32::from(was_set_aside(row)) == 1), "seed {seed}");
    }
}
