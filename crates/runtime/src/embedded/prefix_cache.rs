//! Computed blocks of prompts, found by the digest of all tokens up to each block's end.

use std::collections::HashMap;

use candle_core::Tensor;
use rtin_core::Digest;

use super::transformer::LayerKv;

pub struct Block {
    pub kv: Vec<LayerKv>,
    /// The hidden state of the block's last token.
    pub hidden: Tensor,
}

pub struct PrefixCache {
    /// Each block with the moment of its last use.
    blocks: HashMap<Digest, (Block, u64)>,
    capacity: usize,
    clock: u64,
}

impl PrefixCache {
    pub fn new(capacity: usize) -> Self {
        Self { blocks: HashMap::new(), capacity, clock: 0 }
    }

    pub fn key(previous: Digest, tokens: &[u32]) -> Digest {
        Digest::of(
            previous.0.into_iter().chain(tokens.iter().flat_map(|token| token.to_le_bytes())).collect::<Vec<_>>(),
        )
    }

    pub fn get(&mut self, key: Digest) -> Option<&Block> {
        self.clock += 1;
        let (block, used) = self.blocks.get_mut(&key)?;
        *used = self.clock;
        Some(block)
    }

    /// Makes room by dropping the block that has gone unused longest.
    pub fn insert(&mut self, key: Digest, block: Block) {
        self.blocks.insert(key, (block, self.clock));
        if self.blocks.len() > self.capacity
            && let Some(stalest) = self.blocks.iter().min_by_key(|(_, (_, used))| *used).map(|(key, _)| *key)
        {
            self.blocks.remove(&stalest);
        }
    }
}
