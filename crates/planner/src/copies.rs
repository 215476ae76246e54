//! Puts the copies of a task into one cluster, since they are not independent evidence.

use std::collections::HashMap;

use rtin_core::Digest;
use rtin_core::manifest::TaskEntry;

use crate::listed::Listed;

/// The tasks in which shared sentences are looked for.
const TASKS_SURVEYED: usize = 256;
/// So much of a question tells it from others.
const QUESTION_BYTES: usize = 2048;

fn sentences(task: &impl Listed) -> Vec<String> {
    let question = task.shown().first().copied().unwrap_or("");
    let sentences = question.lines().flat_map(|line| line.split(". ")).flat_map(|part| part.split("? "));
    let mut sentences: Vec<_> = sentences.map(|sentence| sentence.trim().trim_end_matches(['.', '?'])).collect();
    sentences.retain(|sentence| !sentence.is_empty());
    sentences.iter().map(|sentence| sentence[..sentence.floor_char_boundary(QUESTION_BYTES)].to_lowercase()).collect()
}

/// Each task's digest without the sentences that most of the questions have.
pub fn bare_contents(tasks: &[impl Listed]) -> Vec<Digest> {
    let surveyed: Vec<_> = tasks.iter().step_by(tasks.len().div_ceil(TASKS_SURVEYED).max(1)).collect();
    let mut counts = HashMap::<String, usize>::new();
    for sentence in surveyed.iter().flat_map(|task| sentences(*task)) {
        *counts.entry(sentence).or_default() += 1;
    }
    counts.retain(|_, count| 2 * *count > surveyed.len());
    let mut contents = Vec::new();
    for task in tasks {
        let mut parts = sentences(task);
        parts.retain(|sentence| !counts.contains_key(sentence));
        parts.extend(task.shown().iter().skip(1).map(|text| Digest::of(text).hex()));
        if !parts.is_empty() {
            contents.push(Digest::of_parts(parts.iter().chain(task.targets())));
        }
    }
    contents
}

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
        let (this, other) = (root(&mut parents, position), root(&mut parents, original));
        if this != other {
            parents[this.max(other)] = this.min(other);
            joined.push(this.min(other));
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
