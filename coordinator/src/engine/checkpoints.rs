//! Stores checkpoints in the background, one at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rtin_ledger::checkpoint::Checkpoint;
use rtin_ledger::{Archive, Chain};

const SEGMENTS_BETWEEN: u64 = 64;
/// The next waits this many times as long as the last took, so that large runs spend little on them.
const REST_FACTOR: u32 = 10;

#[derive(Default)]
pub struct Checkpoints {
    /// The sequence number at which each chain was last checkpointed in this term.
    taken_at: HashMap<String, u64>,
    /// It returns when the next may be taken.
    storing: Option<JoinHandle<Instant>>,
    rest_until: Option<Instant>,
}

impl Checkpoints {
    /// The segments that a takeover would read, if they are enough for a checkpoint.
    pub fn overdue(&self, chain: &Chain) -> Option<u64> {
        let length = chain.head()?.sequence - self.taken_at.get(chain.id()).unwrap_or(&0);
        (length >= SEGMENTS_BETWEEN).then_some(length)
    }

    pub fn is_ready(&mut self) -> bool {
        if let Some(stored) = self.storing.take_if(|storing| storing.is_finished()) {
            self.rest_until = stored.join().ok();
        }
        self.storing.is_none() && self.rest_until.is_none_or(|until| until <= Instant::now())
    }

    pub fn store(&mut self, chain: &Chain, archive: Arc<dyn Archive>, take: impl FnOnce() -> Option<Checkpoint>) {
        let began = Instant::now();
        self.taken_at.insert(chain.id().to_owned(), chain.head().map_or(0, |head| head.sequence));
        let Some(checkpoint) = take() else { return };
        self.storing = Some(std::thread::spawn(move || {
            if let Err(error) = checkpoint.store(&*archive) {
                tracing::warn!("a checkpoint was not stored, so a takeover will read more: {error}");
            }
            Instant::now() + (began.elapsed() * REST_FACTOR).min(Duration::from_secs(600))
        }));
    }
}
