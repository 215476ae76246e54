//! A bounded sample of a corpus's tasks, by which the history knows the corpus after tasks were added or removed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Digest;

const HASHES_KEPT: usize = 2048;

/// The smallest hashes of the distinct tasks' content (a bottom-k MinHash).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sketch {
    /// Ascending.
    hashes: Vec<u32>,
}

impl Sketch {
    pub fn of(contents: impl IntoIterator<Item = Digest>) -> Self {
        let sorted: BTreeSet<u32> = contents.into_iter().map(|content| content.seed() as u32).collect();
        Self { hashes: sorted.into_iter().take(HASHES_KEPT).collect() }
    }

    /// Every task whose hash is at most this is in the sketch.
    fn complete_up_to(&self) -> u32 {
        self.hashes.get(HASHES_KEPT - 1).copied().unwrap_or(u32::MAX)
    }

    /// The sizes of this sample, of the earlier one, and of what they share, over the hashes that both cover.
    fn overlap(&self, earlier: &Self) -> (usize, usize, usize) {
        let bound = self.complete_up_to().min(earlier.complete_up_to());
        let new = &self.hashes[..self.hashes.partition_point(|hash| *hash <= bound)];
        let old = &earlier.hashes[..earlier.hashes.partition_point(|hash| *hash <= bound)];
        (new.len(), old.len(), new.iter().filter(|hash| old.binary_search(hash).is_ok()).count())
    }

    /// Whether the two share half of the smaller one's tasks, and a tenth of this one's.
    pub fn is_same_corpus_as(&self, earlier: &Self) -> bool {
        let (new, old, shared) = self.overlap(earlier);
        shared > 0 && 2 * shared >= new.min(old) && 10 * shared >= new
    }

    /// Whether these are some of the earlier tasks, with a tenth or more of them left out.
    pub fn is_picked_from(&self, earlier: &Self) -> bool {
        let (new, old, shared) = self.overlap(earlier);
        shared > 0 && 10 * shared >= 9 * new && 10 * shared <= 9 * old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_corpus_is_known_by_most_of_its_tasks_at_any_size() {
        let sketch = |tasks: std::ops::Range<u32>| Sketch::of(tasks.map(|task| Digest::of(task.to_le_bytes())));
        let cases = [
            (0..60, 1..60, true),
            (0..60, 0..200, true),
            (0..20_000, 500..1000, true),
            (0..50_000, 5000..55_000, true),
            (0..60, 50..110, false),
            (0..3, 0..200, false),
            (0..50_000, 45_000..95_000, false),
        ];
        for (earlier, later, is_same) in cases {
            assert_eq!(sketch(later.clone()).is_same_corpus_as(&sketch(earlier)), is_same, "{later:?}");
        }
    }
}
