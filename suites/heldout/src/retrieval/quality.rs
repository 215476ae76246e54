//! How well a ranking holds a task's required routes.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quality {
    pub found: usize,
    /// Of the first required route, or 0.
    pub reciprocal_rank: f64,
    pub ndcg: f64,
}

impl Quality {
    /// Of the top `k`. `required` is not empty.
    pub fn of(ranking: &[usize], required: &BTreeSet<usize>, k: usize) -> Self {
        let ranks: Vec<usize> =
            (1..=k).zip(ranking).filter(|(_, tool)| required.contains(tool)).map(|(rank, _)| rank).collect();
        let gain = |sum: f64, rank: usize| sum + 1.0 / (rank as f64 + 1.0).log2();
        Self {
            found: ranks.len(),
            reciprocal_rank: ranks.first().map_or(0.0, |rank| 1.0 / *rank as f64),
            ndcg: ranks.iter().copied().fold(0.0, gain) / (1..=required.len().min(k)).fold(0.0, gain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_top_k_counts() {
        let Quality { found, reciprocal_rank, ndcg } = Quality::of(&[9, 1, 8, 2], &[1, 2].into(), 3);
        // (1 / log2 3) / (1 + 1 / log2 3)
        assert!((found, reciprocal_rank) == (1, 0.5) && (ndcg - 0.386_853).abs() < 1e-6);
    }
}
