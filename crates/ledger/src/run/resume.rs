//! Takes up a run in order to write to it.

use std::sync::Arc;

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::manifest::Manifest;

use super::replay::replay_from;
use super::{Depth, Fold, FoldError, Replayed, RunState};
use crate::checkpoint::{self, Checkpoint};
use crate::event::LossCause;
use crate::store::Archive;
use crate::{Chain, Event, LedgerError};

pub struct Resumed {
    pub chain: Chain,
    pub state: RunState,
    pub started_at: Timestamp,
    /// Those that followed the checkpoint.
    pub segments_read: u64,
}

impl RunState {
    /// `chain` must hold exactly the events that were applied.
    pub fn checkpoint(&self, chain: &Chain, started_at: Timestamp) -> Option<Checkpoint> {
        Checkpoint::take(chain, &(&self.fold, started_at.as_nanosecond()))
    }
}

/// Reads the run's checkpoint, its manifest and the segments that follow. No transcript is unpacked.
pub fn resume(archive: &dyn Archive, run_id: &str) -> Result<Resumed, LedgerError> {
    archive.recover(run_id)?;
    let (mut chain, mut run) = (Chain::new(archive.store(run_id), ""), None);
    if let Some((restored, (fold, started_at))) = checkpoint::restore::<(Fold, i128)>(archive, run_id)?
        && let Ok(layout) = Manifest::open(&restored.locate(fold.configuration_digest)?.read()?)
        && let Ok(started_at) = Timestamp::from_nanosecond(started_at)
    {
        (chain, run) = (restored, Some((RunState { layout: Arc::new(layout), fold }, started_at)));
    }
    let length = |chain: &Chain| chain.head().map_or(0, |head| head.sequence);
    let skipped = length(&chain);
    let Replayed { chain, state, started_at, .. } = replay_from(chain, run, Depth::Fold, |_| (), |_, _| {})?;
    Ok(Resumed { segments_read: length(&chain) - skipped, chain, state, started_at })
}

/// Opens a sealed run's `error` and `missing` rows again, and returns the events to commit. A cancelled run still has
/// leases, which their workers have long dropped.
pub fn reopen(state: &mut RunState, receipt: Digest, signed: Option<Digest>) -> Result<Vec<Event>, FoldError> {
    let held = (0..).zip(state.leases()).filter(|(_, lease)| lease.open_rows() > 0);
    let lost = held.map(|(lease, _)| Event::Lost { lease, cause: LossCause::Outage });
    let events: Vec<_> = [Event::Reopened { receipt, signed }].into_iter().chain(lost).collect();
    events.iter().try_for_each(|event| state.apply(event))?;
    Ok(events)
}
