//! Benches a worker that fails where others succeed.

use std::collections::BTreeMap;

use rtin_core::Digest;

/// Thirty seconds. Each further benching is twice as long, up to sixteen minutes.
const FIRST_TICKS: u64 = 120;
const MOST_DOUBLINGS: u32 = 5;
/// A record outlasts its worker's connection by an hour, so that one which crashes and comes back keeps it.
const REMEMBERED_TICKS: u64 = 14_400;
/// A worker's refusals are disbelieved for ten minutes after its benching.
const DOUBT_TICKS: u64 = 2400;
const LOSSES_IN_A_ROW: u32 = 5;
/// A result takes one point off, so a worker is benched if it is wrong on more than about one row in fifty.
const POINTS_FOR_A_CONTRADICTION: u32 = 50;
const POINTS_FOR_DOUBT: u32 = 75;
const MOST_POINTS: u32 = 500;

#[derive(Default)]
struct Record {
    /// Since its last result.
    losses: u32,
    points: u32,
    last_failure: u64,
    why: String,
    benchings: u32,
    benched_until: u64,
}

impl Record {
    /// Returns why, unless it is benched already.
    fn bench(&mut self, now: u64, why: String) -> Option<String> {
        if self.benched_until > now {
            return None;
        }
        self.benched_until = now + (FIRST_TICKS << self.benchings.min(MOST_DOUBLINGS));
        (self.benchings, self.why) = (self.benchings + 1, why.clone());
        Some(why)
    }
}

#[derive(Default)]
pub(super) struct Bench(BTreeMap<Digest, Record>);

impl Bench {
    pub fn on_result(&mut self, key: Digest, now: u64) {
        let Some(record) = self.0.get_mut(&key).filter(|record| record.benched_until <= now) else { return };
        (record.losses, record.points) = (0, record.points.saturating_sub(1));
        if record.points == 0 {
            self.0.remove(&key);
        }
    }

    /// Returns why this benches the worker, if it does. With no sound peer, the fault may as well be the rows'.
    pub fn on_loss(&mut self, key: Digest, now: u64, has_sound_peer: bool) -> Option<String> {
        let record = self.0.entry(key).or_default();
        (record.losses, record.last_failure) = (record.losses + 1, now);
        let why = format!("it was lost, or gave up its rows, {} times in a row", record.losses);
        (record.losses >= LOSSES_IN_A_ROW && has_sound_peer).then(|| record.bench(now, why))?
    }

    /// Another worker finished a row that this one had failed with `failure`. Returns why this benches it, if it does.
    pub fn on_contradiction(&mut self, key: Digest, failure: &str, now: u64) -> Option<String> {
        let record = self.0.entry(key).or_default();
        (record.points, record.last_failure) = ((record.points + POINTS_FOR_A_CONTRADICTION).min(MOST_POINTS), now);
        let why = format!("it failed rows that others then finished, such as with: {failure}");
        (record.points >= POINTS_FOR_DOUBT).then(|| record.bench(now, why))?
    }

    pub fn is_sound(&self, key: Digest) -> bool {
        !self.0.contains_key(&key)
    }

    /// Whether its failure says nothing of a row.
    pub fn is_doubted(&self, key: Digest, now: u64) -> bool {
        let record = self.0.get(&key);
        record.is_some_and(|record| record.points >= POINTS_FOR_DOUBT && now < record.benched_until + DOUBT_TICKS)
    }

    /// Why the worker is benched, if it is.
    pub fn benching(&self, key: Digest, now: u64) -> Option<&str> {
        self.0.get(&key).filter(|record| record.benched_until > now).map(|record| record.why.as_str())
    }

    pub fn on_tick(&mut self, now: u64) {
        self.0.retain(|_, record| now - record.last_failure < REMEMBERED_TICKS);
    }
}
