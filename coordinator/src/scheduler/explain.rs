//! What runs and workers are doing, and why work is waiting.

use std::collections::BTreeSet;

use rtin_core::Digest;
use rtin_core::row::OutcomeCounts;
use rtin_core::text::counted;
use rtin_ledger::RunState;
use rtin_ledger::event::Ending;

use super::Scheduler;
use super::dispatch::lineups_for;
use super::run::Run;
use super::worker::{Link, Profile, Worker};

const MOST_NOTES: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunView {
    pub run_id: String,
    pub rows: OutcomeCounts,
    pub ending: Option<Ending>,
    pub leased_rows: u64,
    pub workers: u32,
    pub notes: Vec<String>,
}

impl RunView {
    /// With nothing about workers.
    pub fn bare(state: &RunState) -> Self {
        Self { run_id: state.run_id().to_owned(), rows: state.counts(), ending: state.ending(), ..Self::default() }
    }
}

pub struct WorkerView<'a> {
    pub profile: &'a Profile,
    pub connected: bool,
    pub benched: bool,
    pub leased_rows: u32,
    pub reported_rows: u64,
}

impl Scheduler {
    fn benching<'a>(&'a self, key: Digest, worker: &'a Worker) -> Option<&'a str> {
        let outage = worker.outage.as_ref().filter(|outage| outage.is_benched);
        self.bench.benching(key, self.now).or(outage.map(|outage| outage.why.as_str()))
    }
    pub fn workers(&self) -> impl Iterator<Item = WorkerView<'_>> {
        self.workers.iter().map(|(key, worker)| WorkerView {
            benched: self.benching(*key, worker).is_some(),
            profile: &worker.profile,
            connected: worker.link != Link::Broken,
            leased_rows: self.held_rows(worker),
            reported_rows: worker.reported_rows,
        })
    }

    /// Every open run's state.
    pub fn runs(&self) -> impl Iterator<Item = &RunState> {
        self.runs.iter().map(|run| &run.state)
    }

    /// `None` unless the run is open.
    pub fn explain(&self, run_id: &str) -> Option<RunView> {
        let run = &self.runs[self.run_position(run_id)?];
        let lineups = &run.state.manifest().lineups;
        let mut view = RunView::bare(&run.state);
        let (mut served, mut about_workers) = (BTreeSet::new(), Vec::new());
        for (key, worker) in &self.workers {
            let Profile { enrolment, pins, .. } = &worker.profile;
            let own_leases = worker.leases.keys().filter(|(id, _)| id == run_id);
            let held: u64 = own_leases.map(|(_, lease)| u64::from(run.open_rows(*lease))).sum();
            view.leased_rows += held;
            if worker.link == Link::Broken {
                let note = || {
                    format!(
                        "{} is out of touch; its {} will move unless it returns",
                        enrolment.worker,
                        counted(held, "row")
                    )
                };
                about_workers.extend((held > 0).then(note));
                continue;
            }
            let can_serve = lineups_for(run, &worker.profile);
            if let Some(why) = self.benching(*key, worker).filter(|_| !can_serve.is_empty()) {
                about_workers.push(format!("{} is benched for a while: {why}", enrolment.worker));
                continue;
            } else if let Some(outage) = worker.outage.as_ref().filter(|_| !can_serve.is_empty()) {
                about_workers.push(format!("{} is waiting for its server: {}", enrolment.worker, outage.why));
            } else if !can_serve.is_empty() {
                view.workers += 1;
                let is_closed = worker.link == Link::Ready && worker.wanted_rows == 0;
                about_workers.extend(
                    is_closed.then(|| {
                        format!("{} takes no more rows: it is draining, or its spool is full", enrolment.worker)
                    }),
                );
                for notice in worker.notices.iter().filter(|notice| ["", run_id].contains(&notice.run_id.as_str())) {
                    match notice.run_id.is_empty() {
                        true => about_workers.push(format!("{}: {}", enrolment.worker, notice.text)),
                        false if view.notes.contains(&notice.text) => {}
                        false => view.notes.push(notice.text.clone()),
                    }
                }
            } else if let Some(Err(why)) =
                lineups.first().filter(|_| !pins.is_empty()).map(|lineup| worker.profile.pins_for(&run.state, lineup))
            {
                about_workers.push(format!("{} is passed over: {why}", enrolment.worker));
            }
            served.extend(can_serve);
        }

        for (lineup, _) in waiting(run).filter(|(lineup, _)| !served.contains(lineup)) {
            let ids = run
                .state
                .manifest()
                .models_of(&lineups[lineup])
                .into_iter()
                .filter_map(|name| run.state.manifest().model(name));
            let ids: Vec<_> = ids.map(|spec| spec.id.as_str()).collect();
            view.notes.push(format!("waiting for a worker that serves {}", ids.join(" and ")));
        }
        if view.workers == 0 {
            view.notes.push("no worker can serve this run at the moment".to_owned());
        }
        if run.failures.keys().any(|row| run.waits_in_company(*row) && self.awaits_other_server(run, *row)) {
            view.notes.push("rows that one server failed are waiting for another".to_owned());
        }
        if waiting(run).any(|(_, only_suspects)| only_suspects) {
            view.notes.push("rows that three lost workers held are running one at a time".to_owned());
        }
        let ahead = self.runs.iter().filter(|other| other.state.leased_rows() > 0).max_by_key(|other| other.priority);
        if let Some(other) = ahead.filter(|_| view.leased_rows == 0 && view.workers > 0) {
            view.notes.push(match other.priority > run.priority {
                true => format!("waiting behind run {}, which has priority {}", other.state.run_id(), other.priority),
                false => "waiting for a worker to finish rows of other runs".to_owned(),
            });
        }
        let halted = self.halted.iter().rev().filter(|(profile, _)| !lineups_for(run, profile).is_empty());
        view.notes.extend(halted.map(|(profile, cause)| format!("{} stopped: {cause}", profile.enrolment.worker)));
        view.notes.extend(about_workers);
        view.notes.truncate(MOST_NOTES);
        Some(view)
    }
}

/// Each lineup that has rows waiting, and whether all of them must run alone.
fn waiting(run: &Run) -> impl Iterator<Item = (usize, bool)> {
    let queues = run.queues.iter().enumerate().filter(|(_, queue)| queue.has_shards() || !queue.suspects.is_empty());
    queues.map(|(lineup, queue)| (lineup, !queue.has_shards()))
}
