//! An open run: its folded state, and the rows that wait for a worker.

use std::collections::{BTreeMap, BTreeSet};

use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::pin::Build;
use rtin_core::row::{Reason, RowRecord};
use rtin_ledger::run::{FoldError, RowRefusal, RowState, Standing};
use rtin_ledger::{Event, RunState};

use super::Effects;
use super::blame::Failure;

/// Lost workers are everyday on preemptible machines. A row that was held in a third loss runs alone.
const DEATHS_BEFORE_ALONE: u32 = 3;
/// A task with no more rows than this always goes whole to one worker.
const SMALLEST_SPLIT: usize = 8;
const DEATHS_ALONE_BEFORE_SET_ASIDE: u32 = 2;

/// The waiting work of one lineup. An entry may be stale, when a late result has ended its rows.
#[derive(Default)]
pub(super) struct Queue {
    pub shards: BTreeSet<u32>,
    /// Those of `shards` that have a prompt prefix, under it.
    by_prefix: BTreeSet<(u32, u32)>,
    /// Shards with rows that a lost worker held, with its key. They are not among `shards`.
    pub failed: BTreeMap<u32, Digest>,
    /// Rows that must run alone, with the worker that was last lost holding each.
    pub suspects: BTreeMap<u32, Option<Digest>>,
}

impl Queue {
    pub fn has_shards(&self) -> bool {
        !self.shards.is_empty() || !self.failed.is_empty()
    }
}

pub(super) struct Run {
    pub state: RunState,
    pub priority: i32,
    /// The worker that is being let run empty, so that it can take a row that must run alone.
    pub emptying: Option<Digest>,
    /// By the lineup's position in the manifest.
    pub queues: Vec<Queue>,
    /// Open rows that workers have failed. They wait here, and in no queue.
    pub failures: BTreeMap<u32, Vec<Failure>>,
    /// Rows that ended because several servers failed them.
    pub agreements: u32,
    pub opened_at: u64,
    /// Shards from this one on wait for a look, which may find that they are not needed.
    horizon: u32,
    /// For each shard that is partly leased, the first repeat that may have a waiting row.
    next_repeats: BTreeMap<u32, u32>,
    /// Leases below this number were granted by an earlier coordinator.
    first_own_lease: u64,
    /// Applied to `state` and not yet committed.
    events: Vec<Event>,
}

fn is_suspect(row: &RowState) -> bool {
    row.deaths >= DEATHS_BEFORE_ALONE
}

impl Run {
    pub fn open(state: RunState, priority: i32, build: &Build, now: u64) -> Result<Self, FoldError> {
        let queues = state.manifest().lineups.iter().map(|_| Queue::default()).collect();
        let mut run = Self {
            first_own_lease: state.leases().len() as u64,
            state,
            priority,
            emptying: None,
            failures: BTreeMap::new(),
            agreements: 0,
            opened_at: now,
            horizon: 0,
            next_repeats: BTreeMap::new(),
            queues,
            events: Vec::new(),
        };
        if run.first_own_lease > 0 {
            run.record(Event::Resumed { build: build.clone() })?;
        }
        (0..run.state.layout().row_count()).try_for_each(|row| run.requeue(row, None))?;
        Ok(run)
    }

    pub fn record(&mut self, event: Event) -> Result<(), FoldError> {
        self.state.apply(&event)?;
        self.events.push(event);
        Ok(())
    }

    pub fn record_row(
        &mut self,
        envelope: Envelope,
        record: &RowRecord,
        doubted: bool,
    ) -> Result<Standing, RowRefusal> {
        let Envelope { payload, key, signature } = envelope;
        let standing = self.state.apply_row(key, record, doubted)?;
        self.events.push(Event::Row { key, signature, payload, doubted });
        Ok(standing)
    }

    pub fn hand_over_events(&mut self, effects: &mut Effects) {
        if !self.events.is_empty() {
            effects.events.entry(self.state.run_id().to_owned()).or_default().append(&mut self.events);
        }
    }

    pub fn is_inherited(&self, lease: u64) -> bool {
        lease < self.first_own_lease
    }

    pub fn open_rows(&self, lease: u64) -> u32 {
        self.state.lease(lease).map_or(0, |lease| lease.open_rows())
    }

    pub fn prefix_of(&self, shard: u32) -> Option<u32> {
        self.state.manifest().corpus.tasks[self.state.layout().shard_parts(shard).0].prefix
    }

    /// Whether the row needs a worker, and may run beside others.
    pub fn waits_in_company(&self, index: u32) -> bool {
        let row = &self.state.rows()[index as usize];
        row.needs_worker() && !is_suspect(row)
    }

    /// How many open rows this worker was the first to fail.
    pub fn rows_failed_by(&self, key: Digest) -> usize {
        self.failures.values().filter(|failures| failures.first().is_some_and(|first| first.key == key)).count()
    }

    /// Queues the row if it needs a worker, or sets it aside if no worker survives it.
    pub fn requeue(&mut self, index: u32, failed_on: Option<Digest>) -> Result<(), FoldError> {
        let state = self.state.rows()[index as usize];
        let Some(row) = self.state.layout().row(index).filter(|_| state.needs_worker()) else { return Ok(()) };
        if state.deaths_alone >= DEATHS_ALONE_BEFORE_SET_ASIDE {
            let message = format!("{} workers were lost while running nothing but this row", state.deaths_alone);
            self.failures.remove(&index);
            return self.record(Event::SetAside { row: index, reason: Reason { code: "worker_lost".into(), message } });
        }
        self.next_repeats.entry(row.shard).and_modify(|next| *next = row.repeat.min(*next));
        let queue = &mut self.queues[self.state.layout().shard_parts(row.shard).1];
        if is_suspect(&state) {
            queue.suspects.insert(index, failed_on);
        } else if self.failures.contains_key(&index) {
            return Ok(());
        } else if let Some(key) = failed_on {
            queue.shards.remove(&row.shard);
            row.task.prefix.map(|prefix| queue.by_prefix.remove(&(prefix, row.shard)));
            queue.failed.insert(row.shard, key);
        } else if !queue.failed.contains_key(&row.shard) {
            queue.shards.insert(row.shard);
            queue.by_prefix.extend(row.task.prefix.map(|prefix| (prefix, row.shard)));
        }
        Ok(())
    }

    /// Work goes on a little past the next look, so that `slots` stay busy while its last rows end.
    pub fn set_horizon(&mut self, slots: u32) {
        let layout = self.state.layout();
        self.horizon = self.state.coming_looks().first().map_or(u32::MAX, |tasks| {
            let ahead = (tasks / 40).max(slots.saturating_mul(4).div_ceil(layout.rows_per_task()));
            tasks.saturating_add(ahead).saturating_mul(layout.manifest().lineups.len() as u32)
        });
    }

    /// Waiting rows of the shard in their seeded order, and whether those are its last. They are whole repeats, so that
    /// conditions meet the same server, and about enough for `slots`. Fewer go out together once a worker was lost with
    /// them, so that another loss makes few of them suspects.
    fn take_piece(&mut self, shard: u32, slots: usize) -> (Vec<u32>, bool) {
        let layout = self.state.layout();
        let (all, repeats) = (layout.shard_rows(shard), layout.manifest().repeats);
        let most = if all.len() <= SMALLEST_SPLIT { all.len() } else { slots };
        let (mut repeat, mut rows) = (self.next_repeats.remove(&shard).unwrap_or(0), Vec::new());
        let first_repeat = repeat;
        while repeat < repeats && (rows.is_empty() || rows.len() + all.len() / repeats as usize <= most) {
            let of_repeat = (all.start + repeat..all.end).step_by(repeats as usize);
            rows.extend(of_repeat.filter(|row| self.waits_in_company(*row) && !self.failures.contains_key(row)));
            repeat += 1;
        }
        rows.sort_by_cached_key(|row| layout.row(*row).map(|row| row.key().seed(layout.manifest().seed)));
        let was_lost = rows.iter().any(|row| self.state.rows()[*row as usize].deaths > 0);
        if was_lost && rows.len() > slots.max(SMALLEST_SPLIT) {
            rows.truncate(slots.max(SMALLEST_SPLIT));
            repeat = first_repeat;
        }
        self.next_repeats.extend((repeat < repeats).then_some((shard, repeat)));
        (rows, repeat == repeats)
    }

    /// A piece of the next shard among these lineups', preferring a warm prefix. `is_for_others` tells from a lineup,
    /// and the worker on which a shard of it failed, whether to leave that shard.
    pub fn take_shard(
        &mut self,
        lineups: &[usize],
        warm_prefix: Option<u32>,
        slots: usize,
        is_for_others: impl Fn(usize, Digest) -> bool,
    ) -> Option<(u32, Vec<u32>)> {
        loop {
            let queues = || lineups.iter().map(|lineup| &self.queues[*lineup]);
            let first_with = |prefix| {
                queues().filter_map(|queue| queue.by_prefix.range((prefix, 0)..(prefix, self.horizon)).next()).min()
            };
            let warm = warm_prefix.and_then(first_with).map(|(_, shard)| shard);
            let failed = lineups.iter().find_map(|lineup| {
                self.queues[*lineup]
                    .failed
                    .iter()
                    .find(|(_, key)| !is_for_others(*lineup, **key))
                    .map(|(shard, _)| shard)
            });
            let shard = *failed
                .or(warm)
                .or_else(|| queues().filter_map(|queue| queue.shards.range(..self.horizon).next()).min())?;
            let ((rows, are_last), prefix) = (self.take_piece(shard, slots), self.prefix_of(shard));
            if are_last {
                let queue = &mut self.queues[self.state.layout().shard_parts(shard).1];
                queue.shards.remove(&shard);
                queue.failed.remove(&shard);
                prefix.map(|prefix| queue.by_prefix.remove(&(prefix, shard)));
            }
            if !rows.is_empty() {
                return Some((shard, rows));
            }
        }
    }

    /// The first row among these lineups' that must run alone, with its shard. It stays queued until it is leased.
    pub fn next_suspect(
        &mut self,
        lineups: &[usize],
        is_for_others: impl Fn(usize, Digest) -> bool,
    ) -> Option<(u32, u32)> {
        let rows = self.state.rows();
        let row = lineups.iter().find_map(|lineup| {
            let suspects = &mut self.queues[*lineup].suspects;
            suspects.retain(|row, _| rows[*row as usize].needs_worker());
            suspects.iter().find(|(_, key)| !key.is_some_and(|key| is_for_others(*lineup, key))).map(|(row, _)| *row)
        })?;
        Some((self.state.layout().row(row)?.shard, row))
    }
}
