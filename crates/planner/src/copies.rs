//! Puts the copies of a task into one cluster, since they are not independent evidence.

use std::collections::HashMap;

use rtin_core::Digest;
use rtin_core::manifest::TaskEntry;

fn root(parents: &mut [usize], mut task: usize) -> usize {
    while parents[task] != task {
        parents[task] = parents[parents[task]];
        task = parents[task];
    }
    task
}

/// Joins tasks that have one content, and with them the clusters that they name. `contents` has each task's. Returns
/// the number of tasks that repeat an earlier one in another cluster.
pub fn cluster_copies(tasks: &mut [TaskEntry], contents: &[Digest]) -> u64 {
    let mut first_of_cluster = HashMap::new();
    let mut parents = Vec::new();
    for (position, task) in tasks.iter().enumerate() {
        parents.push(task.cluster.as_ref().map_or(position, |name| *first_of_cluster.entry(name).or_insert(position)));
    }
    let (mut first_with_content, mut joined) = (HashMap::new(), Vec::new());
    for (position, content) in contents.iter().enumerate() {
        let original = *first_with_content.entry(content).or_insert(position);
        let (own, other) = (root(&mut parents, position), root(&mut parents, original));
        if own != other {
            parents[own.max(other)] = own.min(other);
            joined.push(own.min(other));
        }
    }
    for &first in &joined {
        let TaskEntry { id, cluster, .. } = &mut tasks[first];
        cluster.get_or_insert_with(|| format!("copies of {id}"));
    }
    for position in 0..tasks.len() {
        tasks[position].cluster = tasks[root(&mut parents, position)].cluster.clone();
    }
    joined.len() as u64
}
