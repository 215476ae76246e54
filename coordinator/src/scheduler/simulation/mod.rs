//! Seeded schedules of faults against the real scheduler and the real fold, with the invariants checked at each step.
//!
//! `SIMULATED_SCHEDULES=10000 cargo test -p rtin-coordinator simulation` runs more of them.

mod invariants;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;
use rtin_core::manifest::Layout;
use rtin_core::row::{Outcome, Reason, Retry};
use rtin_core::{metric, testing};

use self::worker::{Down, Job, SLOTS, Server, SimulatedWorker, Up};
use super::tests::profile;
use super::*;

const QUICK_SCHEDULES: u64 = 300;
const FAULTY_STEPS: usize = 400;
const MOST_CALM_ROUNDS: usize = 10_000;
/// In this run, this row kills any worker that runs it.
const POISON: (&str, u32) = ("b", 1);

/// A run, a lease and a row.
type Taken = (String, u64, u32);

/// What is durable of one run.
struct Ledger {
    state: RunState,
    priority: i32,
    /// How often each row has ended since it was last reopened.
    endings: Vec<u32>,
    results: BTreeSet<u32>,
    /// Attempts, by lease and row.
    recorded: BTreeSet<(u64, u32)>,
    acknowledged: BTreeSet<(u64, u32)>,
}

struct World {
    random: ChaCha8Rng,
    scheduler: Scheduler,
    ledgers: BTreeMap<String, Ledger>,
    revoked: BTreeSet<Digest>,
    workers: Vec<SimulatedWorker>,
    /// Answers that wait for the commit: the worker, the upload, and the attempt if it was taken.
    answers: Vec<(usize, u64, Option<Taken>)>,
    fired: BTreeSet<&'static str>,
}

impl Ledger {
    fn apply(&mut self, event: Event) {
        let Event::Row { key, payload, doubted, .. } = &event else {
            self.state.apply(&event).unwrap();
            if let Event::SetAside { row, .. } = event {
                self.endings[row as usize] += 1;
            }
            return;
        };
        let record: RowRecord = serde_json::from_slice(payload).unwrap();
        assert!(self.recorded.insert((record.lease, record.index)), "an attempt is recorded twice");
        if self.state.apply_row(*key, &record, *doubted).unwrap() == Standing::Won {
            self.endings[record.index as usize] += 1;
            self.results.extend(record.outcome.is_result().then_some(record.index));
        }
    }
}

impl World {
    fn new(seed: u64, profiles: &[Profile]) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut ledger = |run_id: &str| {
            let layout = Layout::new(testing::manifest(2 + random.next_u32() as usize % 6, &["C0", "C4"])).unwrap();
            let state = RunState::new(run_id, Digest::ZERO, Arc::new(layout), Build::default());
            let (results, recorded, acknowledged) = Default::default();
            let (priority, endings) = (random.next_u32() as i32 % 2, vec![0; state.rows().len()]);
            (run_id.to_owned(), Ledger { state, priority, endings, results, recorded, acknowledged })
        };
        let ledgers = [ledger("a"), ledger("b")].into();
        let last = [Server::Sound, Server::Failing, Server::Lying, Server::Away][seed as usize % 4];
        let servers = [Server::Sound, Server::Sound, Server::Sound, last];
        let workers = profiles
            .iter()
            .cloned()
            .zip(servers)
            .map(|(profile, server)| SimulatedWorker::new(profile, server))
            .collect();
        let (scheduler, revoked, answers, fired) = Default::default();
        let mut world = Self { random, scheduler, ledgers, revoked, workers, answers, fired };
        world.take_over();
        world
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    /// A new leader knows only what is durable.
    fn take_over(&mut self) {
        (self.scheduler, self.answers) = Default::default();
        self.workers.iter_mut().for_each(SimulatedWorker::disconnect);
        for ledger in self.ledgers.values().filter(|ledger| ledger.state.ending().is_none()) {
            self.scheduler.on_run_opened(ledger.state.clone(), ledger.priority, &Build::default()).unwrap();
        }
        self.revoked.iter().for_each(|key| self.scheduler.on_key_revoked(*key).unwrap());
    }

    /// With `dies_after`, the leader dies once it has committed so many of the runs, and tells nobody.
    fn commit(&mut self, dies_after: Option<usize>) {
        self.scheduler.dispatch().unwrap();
        let effects = self.scheduler.take_effects();
        for (run_id, events) in effects.events.into_iter().take(dies_after.unwrap_or(usize::MAX)) {
            events.into_iter().for_each(|event| self.ledgers.get_mut(&run_id).unwrap().apply(event));
        }
        if dies_after.is_some() {
            return self.take_over();
        }
        assert!(self.scheduler.runs().all(|state| state.agrees_with(&self.ledgers[state.run_id()].state)));
        for (worker, id, taken) in std::mem::take(&mut self.answers) {
            taken.map(|(run_id, lease, row)| self.ledgers.get_mut(&run_id).unwrap().acknowledged.insert((lease, row)));
            let worker = &mut self.workers[worker];
            worker.down.extend(worker.is_connected.then_some(Down::Answer(id)));
        }
        for (key, order) in effects.orders {
            let worker = self.workers.iter_mut().find(|worker| worker.key == key && worker.is_connected);
            worker.into_iter().for_each(|worker| worker.down.push_back(Down::Order(order.clone())));
        }
    }

    fn connect(&mut self, worker: usize) {
        if !self.workers[worker].is_connected && !self.revoked.contains(&self.workers[worker].key) {
            self.answers.retain(|(answering, ..)| *answering != worker);
            self.workers[worker].connect();
            self.scheduler.on_joined(self.workers[worker].profile.clone());
        }
    }

    fn cut(&mut self, worker: usize) {
        self.answers.retain(|(answering, ..)| *answering != worker);
        self.workers[worker].disconnect();
        self.scheduler.on_disconnected(self.workers[worker].key);
    }

    /// As far as the scheduler can know. Chance failures can discredit a sound one, or use up its opinion of a row.
    fn has_sound_worker_besides(&self, key: Digest) -> bool {
        let is_sound = |(other, worker): (&Digest, &Worker)| {
            let has_failed = |run: &Run| run.failures.values().flatten().any(|failure| failure.key == *other);
            *other != key
                && worker.link == Link::Ready
                && worker.outage.is_none()
                && self.scheduler.bench.is_sound(*other)
                && !self.scheduler.runs.iter().any(has_failed)
        };
        self.scheduler.workers.iter().any(is_sound)
    }

    fn deliver_up(&mut self, worker: usize) {
        let key = self.workers[worker].key;
        match self.workers[worker].up.pop_front() {
            Some(Up::Heartbeat(held, is_away)) => {
                self.scheduler.on_notices(key, Vec::new(), if is_away { "away" } else { "" }.to_owned());
                self.scheduler.on_heartbeat(key, 2 * SLOTS as u32, held).unwrap();
            }
            Some(Up::Release(lease)) => self.scheduler.on_release(key, &lease).unwrap(),
            Some(Up::Goodbye) => self.scheduler.on_goodbye(key, String::new()).unwrap(),
            Some(Up::Upload(id, record)) => {
                let envelope = Envelope { payload: serde_json::to_vec(&record).unwrap(), key, signature: Vec::new() };
                let could_be_checked = self.has_sound_worker_besides(key);
                let reception = self.scheduler.on_row(envelope, &record).unwrap();
                if reception == Reception::Recorded(Standing::Won) && record.outcome == Outcome::ContextOverflow {
                    assert!(!could_be_checked, "a lie ended a row that another server could have tried");
                }
                self.fired.extend((reception == Reception::Recorded(Standing::Doubted)).then_some("a doubt"));
                assert!(!matches!(reception, Reception::Refused(_)) || self.revoked.contains(&key), "{reception:?}");
                self.fired.extend((reception == Reception::Recorded(Standing::Superseded)).then_some("a late result"));
                self.fired.extend((reception == Reception::AlreadyRecorded).then_some("a resend"));
                let is_taken = matches!(reception, Reception::Recorded(_) | Reception::AlreadyRecorded);
                self.answers.push((worker, id, is_taken.then_some((record.run_id, record.lease, record.index))));
            }
            None => {}
        }
    }

    fn deliver_down(&mut self, worker: usize) {
        let Some(message) = self.workers[worker].down.pop_front() else { return };
        if matches!(message, Down::Order(Order::Bench(_))) && self.workers[worker].server == Server::Away {
            self.interrupt(worker);
            self.fired.insert("a move from an outage");
        }
        self.workers[worker].hear(message);
    }

    fn interrupt(&mut self, worker: usize) {
        for job in std::mem::take(&mut self.workers[worker].running) {
            self.report(worker, job, Some(Retry::Free));
        }
    }

    fn report(&mut self, worker: usize, job: Job, retry: Option<Retry>) {
        let row = self.ledgers[&job.lease.0].state.layout().row(job.index).unwrap();
        let mut record = testing::record(&job.lease.0, Digest::ZERO, row, job.lease.1, job.attempt);
        if retry.is_some() {
            record.metrics.remove(metric::PASSED);
            let reason = Reason { code: "failed".into(), message: String::new() };
            (record.outcome, record.reason, record.retry) = (Outcome::Error, Some(reason), retry);
        } else if self.workers[worker].server == Server::Lying && job.index.is_multiple_of(2) {
            record.metrics.remove(metric::PASSED);
            (record.outcome, record.refused) = (Outcome::ContextOverflow, true);
        }
        self.workers[worker].finish(job, record);
    }

    fn work(&mut self, worker: usize, fails: bool) {
        self.workers[worker].start_rows();
        let server = self.workers[worker].server;
        let Some(job) = self.workers[worker].running.pop_if(|_| server != Server::Away) else { return };
        if (job.lease.0.as_str(), job.index) == POISON {
            self.cut(worker);
            return self.workers[worker].restart();
        }
        self.report(worker, job, (fails || server == Server::Failing).then_some(Retry::Counted));
    }

    fn retry(&mut self, run_id: &str) {
        self.commit(None);
        let ledger = self.ledgers.get_mut(run_id).unwrap();
        if ledger.state.ending().is_some() && ledger.results.len() < ledger.endings.len() {
            rtin_ledger::run::reopen(&mut ledger.state, Digest::ZERO, None).unwrap();
            (0..).zip(&mut ledger.endings).for_each(|(row, endings)| *endings = ledger.results.contains(&row).into());
            self.scheduler.on_run_opened(ledger.state.clone(), ledger.priority, &Build::default()).unwrap();
            self.fired.insert("a retry");
        }
    }

    fn step(&mut self) {
        let (worker, run_id, choice) = (self.below(self.workers.len()), ["a", "b"][self.below(2)], self.below(400));
        match choice {
            0..100 => (0..3).for_each(|_| self.deliver_up(worker)),
            100..190 => (0..3).for_each(|_| self.deliver_down(worker)),
            190..260 => self.work(worker, choice < 198),
            260..310 => self.commit(None),
            310..345 => self.connect(worker),
            345..348 if worker == 2 => {
                self.workers[worker].server = if choice == 345 { Server::Away } else { Server::Sound };
            }
            345..360 => self.workers[worker].heartbeat(),
            360..372 => self.scheduler.on_tick().unwrap(),
            372..375 => (0..=SILENCE_TICKS).for_each(|_| self.scheduler.on_tick().unwrap()),
            375..380 => self.cut(worker),
            380..386 => {
                self.cut(worker);
                self.workers[worker].restart();
                // A preempted machine takes its spool with it.
                self.workers[worker].spool.retain(|_, _| choice % 2 == 0);
            }
            386..389 => {
                self.interrupt(worker);
                self.workers[worker].say_goodbye();
            }
            389..395 => self.commit(Some(choice % 3)),
            395 => self.scheduler.on_cancel(run_id).unwrap(),
            396 if worker >= 2 => {
                self.revoked.insert(self.workers[worker].key);
                self.scheduler.on_key_revoked(self.workers[worker].key).unwrap();
                self.fired.insert("a revocation");
            }
            _ => self.retry(run_id),
        }
        self.fired.extend(self.scheduler.workers().any(|worker| worker.benched).then_some("a benching"));
    }

    /// With no more faults than the poison row and the bad servers, every run must end.
    fn calm_down(&mut self) {
        for _ in 0..MOST_CALM_ROUNDS {
            for worker in 0..self.workers.len() {
                self.connect(worker);
                self.workers[worker].heartbeat();
                (0..self.workers[worker].down.len()).for_each(|_| self.deliver_down(worker));
                self.work(worker, false);
                (0..self.workers[worker].up.len()).for_each(|_| self.deliver_up(worker));
            }
            self.scheduler.on_tick().unwrap();
            self.commit(None);
            self.check();
            if self.ledgers.values().all(|ledger| ledger.state.ending().is_some()) {
                let is_set_aside =
                    |ledger: &Ledger| ledger.state.errors().values().any(|reason| reason.code == "worker_lost");
                return self.fired.extend(self.ledgers.values().any(is_set_aside).then_some("a row set aside"));
            }
        }
        panic!("a run never ends");
    }
}

#[test]
fn every_row_ends_exactly_once_under_any_schedule_of_faults() {
    let schedules = std::env::var("SIMULATED_SCHEDULES").map_or(QUICK_SCHEDULES, |count| count.parse().unwrap());
    let profiles: Vec<_> = (0..4).map(|worker| profile(worker, testing::pin())).collect();
    let simulate = |seed| {
        let mut world = World::new(seed, &profiles);
        for _ in 0..FAULTY_STEPS {
            world.step();
            world.check();
        }
        world.calm_down();
        world.fired
    };
    let named = |seed| std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
    let fired: BTreeSet<_> = (0..schedules).into_par_iter().flat_map_iter(named).collect();
    let faults = [
        "a benching",
        "a doubt",
        "a late result",
        "a move from an outage",
        "a resend",
        "a retry",
        "a revocation",
        "a row set aside",
    ];
    assert_eq!(fired, faults.into());
}
