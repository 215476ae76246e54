//! Benches a worker whose attempts keep failing while another's succeed.

use std::collections::BTreeMap;

use rtin_core::Digest;

const FAILURES_IN_A_ROW: u32 = 5;
/// Thirty seconds. Each further benching is twice as long, up to sixteen minutes.
const FIRST_TICKS: u64 = 120;
const MOST_DOUBLINGS: u32 = 5;
/// A record outlasts its worker's connection by an hour, so that one which crashes and comes back keeps it.
const REMEMBERED_TICKS: u64 = 14_400;

#[derive(Default)]
struct Record {
    failures: u32,
    last_failure: u64,
    why: String,
    benchings: u32,
    benched_until: u64,
}

/// Only workers whose last attempt failed have a record.
#[derive(Default)]
pub(super) struct Bench(BTreeMap<Digest, Record>);

impl Bench {
    pub fn on_result(&mut self, key: Digest, now: u64) {
        if self.benching(key, now).is_none() {
            self.0.remove(&key);
        }
    }

    /// Returns whether this benches the worker. With no sound peer, the fault may as well be the rows'.
    pub fn on_failure(&mut self, key: Digest, why: &str, now: u64, has_sound_peer: bool) -> bool {
        let record = self.0.entry(key).or_default();
        (record.failures, record.last_failure, record.why) = (record.failures + 1, now, why.to_owned());
        let is_due = record.failures >= FAILURES_IN_A_ROW && record.benched_until <= now && has_sound_peer;
        if is_due {
            record.benched_until = now + (FIRST_TICKS << record.benchings.min(MOST_DOUBLINGS));
            record.benchings += 1;
        }
        is_due
    }

    pub fn is_sound(&self, key: Digest) -> bool {
        !self.0.contains_key(&key)
    }

    /// Why the worker is benched, if it is.
    pub fn benching(&self, key: Digest, now: u64) -> Option<String> {
        let record = self.0.get(&key).filter(|record| record.benched_until > now)?;
        Some(format!("{} attempts in a row failed, the last with: {}", record.failures, record.why))
    }

    pub fn on_tick(&mut self, now: u64) {
        self.0.retain(|_, record| now - record.last_failure < REMEMBERED_TICKS);
    }
}
