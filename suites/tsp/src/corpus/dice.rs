//! Seeded draws. They use ChaCha's stream alone, which no upgrade of a library changes, so a seed keeps its tasks.

use std::ops::RangeInclusive;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_core::Digest;

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn of(parts: [&str; 4]) -> Self {
        Self(ChaCha8Rng::from_seed(Digest::of_parts(parts).0))
    }

    /// Dice whose use does not move these.
    pub fn fork(&mut self) -> Self {
        Self(ChaCha8Rng::from_seed(Digest::of(self.0.next_u64().to_le_bytes()).0))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound.max(1) as u64) as usize
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() + 1 - range.start())
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        (self.below(1000) as f64) < probability * 1000.0
    }

    /// `items` is not empty.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    pub fn shuffled<T>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }
}
