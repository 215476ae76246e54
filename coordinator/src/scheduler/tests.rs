use std::sync::Arc;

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
struct Rig {
    scheduler: Scheduler,
    ledger: RunState,
    wins: Vec<u32>,
    other_orders: Vec<Order>,
}

pub(super) fn profile(worker: u8, pin: Pin) -> Profile {
    let key = SecretKey::from_seed([worker; 32]).public();
    let enrolment =
        Enrolment { key, worker: format!("w{worker}"), build: Build::default(), hardware: Default::default() };
    Profile {
        enrolment,
        suites: [(rtin_core::manifest::ORDINARY.into(), "1".into())].into(),
        pins: vec![pin],
        slots: 1,
        runs_programs: false,
        server: Digest::of([worker]),
    }
}

fn key(worker: u8) -> Digest {
    profile(worker, testing::pin()).enrolment.key.fingerprint()
}

impl Rig {
    fn new(manifest: Manifest) -> Self {
        let ledger = RunState::new(RUN, Digest::ZERO, Arc::new(Layout::new(manifest).unwrap()), Build::default());
        let mut rig = Self {
            scheduler: Scheduler::default(),
            wins: vec![0; ledger.rows().len()],
            ledger,
            other_orders: Vec::new(),
        };
        rig.restart();
        rig
    }

    fn restart(&mut self) {
        self.scheduler = Scheduler::default();
        self.scheduler.on_run_opened(self.ledger.clone(), 0, &Build::default()).unwrap();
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
            let Event::Row { key, payload, doubted, .. } = event else {
                self.ledger.apply(&event).unwrap();
                continue;
            };
            let record: RowRecord = serde_json::from_slice(&payload).unwrap();
            self.wins[record.index as usize] +=
                u32::from(self.ledger.apply_row(key, &record, doubted).unwrap() == Standing::Won);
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
        record.finished_at = Some(record.started_at);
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

fn rig(tasks: usize) -> Rig {
    Rig::new(testing::manifest(tasks, &["C0", "C4"]))
}

#[test]
fn a_shard_goes_whole_to_one_worker_in_a_shuffled_order() {
    let leased = rig(20).join(0, 39);
    assert_eq!(leased.len(), 40);
    assert!(leased.chunks(2).all(|pair| pair[0].1 == pair[1].1 && pair[0].2 / 2 == pair[1].2 / 2));
    let baseline_first = leased.chunks(2).filter(|pair| pair[0].2 % 2 == 0).count();
    assert!((4..=16).contains(&baseline_first), "{baseline_first}");
}

#[test]
fn a_worker_gets_the_shards_that_share_its_warm_prefix_first() {
    let mut manifest = testing::manifest(4, &["C0"]);
    (0..).zip(&mut manifest.corpus.tasks).for_each(|(n, task)| task.prefix = Some(n % 2));
    assert_eq!(Rig::new(manifest).join(0, 4).iter().map(|row| row.2).collect::<Vec<_>>(), [0, 2, 1, 3]);
}

#[test]
fn the_first_result_wins_even_under_a_lost_lease() {
    let mut rig = rig(2);
    let slow = rig.join(0, 1);
    rig.wait_out_silence();
    let second = rig.join(1, 1);
    assert_eq!((second[0].2, second[0].3), (slow[0].2, 2));

    assert_eq!(
        [rig.report(slow[0]), rig.report(slow[0])],
        [Reception::Recorded(Standing::Won), Reception::AlreadyRecorded]
    );
    assert_eq!(rig.report(second[0]), Reception::Recorded(Standing::Superseded));
    assert!(matches!(rig.report(Leased(0, second[1].1, second[1].2, 2)), Reception::Refused(_)));
    rig.commit();
    assert_eq!((rig.wins.iter().sum::<u32>(), rig.ledger.counts().completed), (1, 1));
}

#[test]
fn faults_are_bounded_and_interruptions_are_free() {
    let mut rig = Rig::new(testing::manifest(1, &["C0"]));
    let mut row = rig.join(0, 1);
    for retry in [Retry::Free, Retry::Counted, Retry::Free, Retry::Counted, Retry::Counted] {
        rig.report_as(row[0], Some(retry));
        row = rig.commit();
    }
    assert_eq!((row.len(), rig.ledger.counts().error, rig.ledger.ending()), (0, 1, Some(Ending::Finished)));
}

#[test]
fn only_the_row_that_kills_workers_is_blamed() {
    let mut rig = rig(2);
    for _ in 0..10 {
        let mut held = rig.join(0, 8);
        while !held.is_empty() && held.iter().all(|row| row.2 != 1) {
            held.into_iter().for_each(|row| drop(rig.report(row)));
            held = rig.commit();
        }
    }
    assert_eq!((rig.ledger.counts().completed, rig.ledger.errors().keys().collect::<Vec<_>>()), (3, vec![&1]));
}

#[test]
fn a_restart_keeps_held_leases_and_blames_no_row_for_the_others() {
    let mut rig = rig(3);
    let first = rig.join(0, 4);
    rig.restart();
    let again = rig.join_holding(0, 4, &[first[0].1, 99]);
    assert_eq!(again.iter().map(|row| (row.2, row.3)).collect::<Vec<_>>(), [(first[2].2, 2), (first[3].2, 2)]);
    assert_eq!(rig.other_orders, [Order::Revoke((RUN.into(), 99))]);
    assert!(rig.ledger.rows().iter().all(|row| row.deaths == 0) && rig.ledger.builds().len() == 2);
}

#[test]
fn an_idle_worker_takes_an_unstarted_shard_at_no_cost_in_attempts() {
    let mut rig = rig(2);
    let all = rig.join(0, 4);
    assert_eq!(rig.join(1, 2), []);
    rig.scheduler.on_tick().unwrap();
    rig.commit();
    let id = (RUN.to_owned(), all[3].1);
    assert_eq!(rig.other_orders, [Order::Recall(id.clone())]);
    rig.scheduler.on_release(key(0), &id).unwrap();
    assert_eq!(rig.commit().iter().map(|row| (row.0, row.3)).collect::<Vec<_>>(), [(1, 1), (1, 1)]);
}

#[test]
fn a_straggler_holds_no_rows_beyond_its_slots() {
    let mut rig = rig(20);
    let of_straggler = rig.join(0, 4);
    for row in rig.join(1, 4) {
        rig.report_as(row, None);
    }
    rig.commit();
    assert_eq!(rig.other_orders, []);
    rig.scheduler.on_tick().unwrap();
    rig.commit();
    let id = (RUN.to_owned(), of_straggler[3].1);
    assert_eq!(rig.other_orders, [Order::Recall(id.clone())]);
    rig.scheduler.on_release(key(0), &id).unwrap();
    assert_eq!(rig.commit(), []);
}

#[test]
fn the_first_pin_binds_the_run_and_status_says_who_is_passed_over() {
    let mut rig = rig(3);
    assert_eq!(
        rig.scheduler.explain(RUN).unwrap().notes,
        ["waiting for a worker that serves model", "no worker can serve this run at the moment"]
    );
    rig.join(0, 1);
    rig.scheduler.on_joined(profile(1, Pin { quantization: Some("q4".into()), ..testing::pin() }));
    rig.scheduler.on_joined(Profile {
        suites: [(rtin_core::manifest::ORDINARY.into(), "0".into())].into(),
        ..profile(2, testing::pin())
    });
    (1..=2).for_each(|worker| rig.scheduler.on_heartbeat(key(worker), 9, Vec::new()).unwrap());
    assert_eq!(rig.commit(), []);
    let mut notes = rig.scheduler.explain(RUN).unwrap().notes;
    notes.sort();
    let expected = [
        "w1 is passed over: quantization is q4, but the run is pinned to unset",
        "w2 is passed over: its eval suite is version 0, not 1",
    ];
    assert_eq!(notes, expected);
}

#[test]
fn an_upload_after_a_cancel_is_answered() {
    let mut rig = rig(1);
    let rows = rig.join(0, 1);
    rig.scheduler.on_cancel(RUN).unwrap();
    assert_eq!(rig.report(rows[0]), Reception::RunClosed);
    rig.commit();
    assert_eq!((rig.ledger.ending(), rig.ledger.counts().missing), (Some(Ending::Cancelled), 2));
}

#[test]
fn runs_share_a_worker_equally_within_a_priority() {
    let mut rig = rig(20);
    for (run_id, priority) in [("peer", 0), ("late", -1), ("urgent", 1)] {
        let layout = Layout::new(testing::manifest(if priority > 0 { 2 } else { 20 }, &["C0", "C4"])).unwrap();
        let state = RunState::new(run_id, Digest::ZERO, Arc::new(layout), Build::default());
        rig.scheduler.on_run_opened(state, priority, &Build::default()).unwrap();
    }
    rig.join(0, 16);
    let views = ["urgent", RUN, "peer", "late"].map(|run_id| rig.scheduler.explain(run_id).unwrap());
    assert_eq!(views.each_ref().map(|view| view.leased_rows), [4, 6, 6, 0]);
    assert_eq!(views[3].notes, ["waiting behind run urgent, which has priority 1"]);
}

#[test]
fn a_failing_worker_is_benched_beside_a_sound_one_and_ruins_no_row() {
    let mut rig = Rig::new(testing::manifest(30, &["C0"]));
    let mut held = [rig.join(0, 1), rig.join(1, 1)].concat();
    let (mut failures, mut was_benched) = (0, false);
    while !held.is_empty() {
        let row = held.remove(0);
        failures += u32::from(row.0 == 1);
        rig.report_as(row, (row.0 == 1).then_some(Retry::Counted));
        held.extend(rig.commit());
        was_benched |= rig.scheduler.explain(RUN).is_some_and(|view| view.notes.concat().contains("w1 is benched"));
    }
    assert_eq!((failures, was_benched, rig.ledger.counts().completed), (3, true, 30));
    (0..120).for_each(|_| rig.scheduler.on_tick().and(rig.scheduler.on_heartbeat(key(1), 1, Vec::new())).unwrap());
    assert!(rig.scheduler.workers().map(|worker| worker.benched).eq([false]));
}

#[test]
fn two_losses_of_a_task_with_many_repeats_leave_its_rows_running_together() {
    let mut rig = Rig::new(Manifest { repeats: 100, ..testing::manifest(1, &["C0"]) });
    for _ in 0..3 {
        assert_eq!(rig.join(0, 8).len(), 8);
    }
    rig.join(0, 8);
    assert!(rig.ledger.rows().iter().filter(|row| row.deaths >= 3).count() <= 8);
}

#[test]
fn a_revoked_keys_rows_are_refused_and_move_without_blame() {
    let mut rig = rig(1);
    let rows = rig.join(0, 1);
    rig.report(rows[0]);
    rig.scheduler.on_key_revoked(key(0)).unwrap();
    assert!(matches!(rig.report(rows[1]), Reception::Refused(why) if why.contains("revoked")));
    assert_eq!(rig.join(1, 1).iter().map(|row| row.2).collect::<Vec<_>>(), [rows[1].2]);
    assert!(rig.ledger.counts().completed == 1 && rig.ledger.rows().iter().all(|row| row.deaths == 0));
}
