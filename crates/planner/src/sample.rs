//! Chooses `tasks.limit` of the tasks, or puts them in order, so that the mean of those run estimates that of them all.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::manifest::TaskEntry;

use crate::copies::cluster_copies;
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

/// A seeded order in which every prefix has the strata in proportion, and a cluster's tasks stand together.
pub fn stopping_order<T: Listed>(tasks: Vec<T>, seed: u64) -> Vec<T> {
    let entry =
        |task: &T| TaskEntry { id: task.id().to_owned(), group: 0, cluster: task.listing().cluster, prefix: None };
    let mut entries: Vec<_> = tasks.iter().map(entry).collect();
    cluster_copies(&mut entries, &Vec::from_iter(tasks.iter().map(Listed::content)));
    let mut clusters: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (position, entry) in entries.iter().enumerate() {
        clusters.entry(entry.cluster.as_ref().ok_or(&entry.id)).or_default().push(position);
    }
    let (seed, mut clusters) = (format!("{seed}/order"), Vec::from_iter(clusters));
    clusters.sort_by_cached_key(|(name, _)| Digest::of_parts([&seed, name.unwrap_or_else(|id| id)]));
    let mut strata: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (position, (_, members)) in clusters.iter().enumerate() {
        strata.entry(tasks[members[0]].cell().0).or_default().push(position);
    }
    let order: Vec<usize> =
        interleave(strata, &seed).into_iter().flat_map(|cluster| clusters[cluster].1.clone()).collect();
    let mut tasks: Vec<_> = tasks.into_iter().map(Some).collect();
    order.into_iter().filter_map(|position| tasks[position].take()).collect()
}

/// The number of tasks at each look. A look comes only where every cluster so far is whole.
pub fn looks(tasks: &[TaskEntry]) -> Vec<u32> {
    let last_of: BTreeMap<&String, usize> =
        tasks.iter().enumerate().filter_map(|(position, task)| Some((task.cluster.as_ref()?, position))).collect();
    let (mut ends, mut open_until) = (Vec::new(), 0);
    for (position, task) in tasks.iter().enumerate() {
        open_until = open_until.max(task.cluster.as_ref().map_or(position, |name| last_of[name]));
        ends.extend((open_until == position).then_some(position as u32 + 1));
    }
    rtin_analysis::statistics::sequential::schedule(ends.len()).into_iter().map(|clusters| ends[clusters - 1]).collect()
}
