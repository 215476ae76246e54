//! Chooses `tasks.limit` of the tasks, so that their plain mean estimates that of them all.

use std::collections::BTreeMap;

use rtin_core::Digest;

use crate::listed::Listed;

/// Merges lists so that any prefix of the result has each in proportion to its length. A list's seeded offset decides
/// how its share is rounded, so even a list of one has its fair chance.
fn interleave(lists: BTreeMap<&str, Vec<usize>>, seed: &str) -> Vec<usize> {
    let mut placed = Vec::new();
    for (name, list) in &lists {
        let offset = (Digest::of_parts(["offset", seed, name]).seed() >> 11) as f64 / (1_u64 << 53) as f64;
        for (rank, task) in list.iter().enumerate() {
            placed.push(((rank as f64 + offset) / list.len() as f64, *task));
        }
    }
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, task)| task).collect()
}

/// Each stratum, and each cell within it, keeps its share. Which tasks depends on the seed and their ids, not on the
/// file's order.
pub fn proportional_subset<T: Listed>(tasks: Vec<T>, limit: usize, seed: u64) -> Vec<T> {
    let seed = seed.to_string();
    let mut shuffled: Vec<usize> = (0..tasks.len()).collect();
    shuffled.sort_by_cached_key(|position| Digest::of_parts([&seed, tasks[*position].id()]));
    let mut cells: BTreeMap<&str, BTreeMap<&str, Vec<usize>>> = BTreeMap::new();
    for position in shuffled {
        let (stratum, part) = tasks[position].cell();
        cells.entry(stratum).or_default().entry(part).or_default().push(position);
    }
    let mut strata = BTreeMap::new();
    for (stratum, parts) in cells {
        strata.insert(stratum, interleave(parts, &format!("{seed}/{stratum}")));
    }
    let mut is_chosen = vec![false; tasks.len()];
    for position in interleave(strata, &seed).into_iter().take(limit) {
        is_chosen[position] = true;
    }
    tasks.into_iter().zip(is_chosen).filter_map(|(task, is_chosen)| is_chosen.then_some(task)).collect()
}
