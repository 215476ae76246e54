//! The coordinator's metrics and spans.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rtin_core::row::RowRecord;
use rtin_ledger::Event;
use rtin_ledger::run::Standing;
use rtin_telemetry::metrics::COORDINATOR;
use rtin_telemetry::{spans, traces};

use crate::scheduler::Scheduler;

#[derive(Default)]
pub struct Observer {
    /// Attempts that wait for the commit, with when each came. Kept only while traces are on.
    uncommitted: Vec<(RowRecord, Timestamp, Standing)>,
    /// When the first attempt began, for each open row that has had one.
    begun: HashMap<(String, u32), Timestamp>,
}

impl Observer {
    pub fn on_attempt(&mut self, record: RowRecord, received: Timestamp, standing: Standing) {
        COORDINATOR.attempts.of(record.outcome.name()).inc();
        self.uncommitted.extend(traces::is_on().then_some((record, received, standing)));
    }

    pub fn on_events(&mut self, run_id: &str, events: &[Event]) {
        COORDINATOR
            .lost_leases
            .inc_by(events.iter().filter(|event| matches!(event, Event::Lost { .. })).count() as u64);
        for (record, received, standing) in self.uncommitted.extract_if(.., |(record, ..)| record.run_id == run_id) {
            let row = (record.run_id.clone(), record.index);
            let began = self.begun.remove(&row).unwrap_or(record.started_at);
            spans::commit(&record, received, (standing == Standing::Won).then_some(began));
            self.begun.extend(matches!(standing, Standing::Failed | Standing::Doubted).then_some((row, began)));
        }
        if matches!(events.last(), Some(Event::Sealed { .. })) {
            self.begun.retain(|(begun_in, _), _| begun_in != run_id);
        }
    }
}

/// A coordinator that does not lead has an empty scheduler's.
pub fn set_gauges(scheduler: &Scheduler) {
    let mut open_rows = BTreeMap::<&str, u64>::new();
    for state in scheduler.runs() {
        let mut ids: Vec<_> = state.manifest().models.iter().map(|spec| spec.id.as_str()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().for_each(|id| *open_rows.entry(id).or_default() += state.counts().missing);
    }
    COORDINATOR.open_rows.replace(open_rows.into_iter().map(|(id, rows)| (id, rows as i64)));
    COORDINATOR.leased_rows.set(scheduler.runs().map(|state| state.leased_rows() as i64).sum());
    let mut workers = BTreeMap::from([("connected", 0), ("out_of_touch", 0), ("benched", 0)]);
    for worker in scheduler.workers() {
        let state = if worker.benched {
            "benched"
        } else if worker.connected {
            "connected"
        } else {
            "out_of_touch"
        };
        *workers.entry(state).or_default() += 1;
    }
    COORDINATOR.workers.replace(workers);
}
