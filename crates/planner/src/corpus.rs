//! Chooses a study's tasks and freezes them into pages.

use std::collections::{BTreeMap, HashMap};

use rtin_core::Digest;
use rtin_core::manifest::{Corpus, Page, TaskEntry, TaskGroup};
use rtin_core::metric::Metrics;
use rtin_core::study::Study;
use rtin_core::text::counted;
use serde::Serialize;

/// A worker fetches a whole page to run one task of it, and in a large cluster that is all it gets of the page.
const PAGE_BYTES: usize = 64 << 10;

/// What the manifest says of a task besides its id and stratum.
pub struct Listing {
    pub labels: BTreeMap<String, String>,
    pub unanswered: Metrics,
    pub cluster: Option<String>,
    /// The same for tasks whose prompts begin alike.
    pub prefix: Option<Digest>,
}

/// A task of any suite.
pub trait Listed: Serialize {
    fn id(&self) -> &str;

    /// Its stratum, and its part of that stratum if there are parts. Resampling happens within a cell.
    fn cell(&self) -> (&str, &str);

    fn listing(&self) -> Listing;
}

pub fn within_limit<T: Listed>(tasks: Vec<T>, study: &Study, warnings: &mut Vec<String>) -> Vec<T> {
    let Some(limit) = study.tasks.limit else { return tasks };
    if limit as usize > tasks.len() {
        warnings.push(format!(
            "`tasks.limit` is {limit}, and {} has {}",
            study.tasks.source,
            counted(tasks.len() as u64, "task")
        ));
    }
    balanced_subset(tasks, limit as usize, study.seed)
}

/// Reorders `members` so that the groups take turns, each in its present order.
fn in_turns<G: Ord>(members: &mut [(Digest, usize)], group: impl Fn(usize) -> G) {
    let mut taken = BTreeMap::<G, usize>::new();
    let turn =
        |(_, position): &(Digest, usize)| *taken.entry(group(*position)).and_modify(|turn| *turn += 1).or_default();
    let turns: HashMap<_, _> = members.iter().map(|member| member.1).zip(members.iter().map(turn)).collect();
    members.sort_unstable_by_key(|(lot, position)| (turns[position], *lot, *position));
}

/// Takes tasks from each stratum in turn, and within it from each cell. Which ones depends on the seed and their ids,
/// not on the file's order.
fn balanced_subset<T: Listed>(tasks: Vec<T>, limit: usize, seed: u64) -> Vec<T> {
    let mut turns: Vec<_> =
        tasks.iter().map(|task| Digest::of_parts([&seed.to_string(), task.id()])).zip(0..).collect();
    turns.sort_unstable();
    in_turns(&mut turns, |position| tasks[position].cell());
    in_turns(&mut turns, |position| tasks[position].cell().0);
    let mut chosen = vec![false; tasks.len()];
    turns.iter().take(limit).for_each(|(_, position)| chosen[*position] = true);
    tasks.into_iter().zip(chosen).filter_map(|(task, chosen)| chosen.then_some(task)).collect()
}

/// The position of `key` among the distinct keys seen so far.
fn number_of(numbers: &mut HashMap<Digest, u32>, key: Digest) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(key).or_insert(next)
}

/// Returns the corpus and the content of its pages.
pub fn freeze(
    tasks: &[impl Listed],
    source: String,
    split: Option<String>,
) -> serde_json::Result<(Corpus, Vec<Vec<u8>>)> {
    let (mut groups, mut entries) = (Vec::new(), Vec::new());
    let (mut group_numbers, mut prefix_numbers) = (HashMap::new(), HashMap::new());
    let (mut contents, mut line) = (Vec::<(u32, Vec<u8>)>::new(), Vec::new());
    for (position, task) in (0..).zip(tasks) {
        line.clear();
        serde_json::to_writer(&mut line, task)?;
        line.push(b'\n');
        if contents.last().is_none_or(|(_, page)| page.len() + line.len() > PAGE_BYTES) {
            contents.push((position, Vec::with_capacity(PAGE_BYTES)));
        }
        if let Some((_, page)) = contents.last_mut() {
            page.extend(&line);
        }
        let Listing { labels, unanswered, cluster, prefix } = task.listing();
        let stratum = match task.cell() {
            (stratum, "") => stratum.to_owned(),
            (stratum, part) => format!("{stratum}/{part}"),
        };
        let group = TaskGroup { stratum, labels, unanswered };
        let number = number_of(&mut group_numbers, Digest::of(serde_json::to_vec(&group)?));
        if number as usize == groups.len() {
            groups.push(group);
        }
        let prefix = prefix.map(|prefix| number_of(&mut prefix_numbers, prefix));
        entries.push(TaskEntry { id: task.id().to_owned(), group: number, cluster, prefix });
    }
    let pages: Vec<_> =
        contents.iter().map(|(first_task, page)| Page { digest: Digest::of(page), first_task: *first_task }).collect();
    let digest = Digest::of_parts(pages.iter().map(|page| page.digest.0));
    let corpus = Corpus { source, split, digest, groups, pages, tasks: entries };
    Ok((corpus, contents.into_iter().map(|(_, page)| page).collect()))
}

#[cfg(test)]
mod tests {
    use rtin_suites::tsp::Task;

    use super::*;

    fn tasks(strata: &[(&str, usize)]) -> Vec<Task> {
        let task = |stratum: &str, n| {
            let fields =
                serde_json::json!({"id": format!("{stratum}{n}"), "input": "q", "target": ["a"], "stratum": stratum});
            serde_json::from_value(fields).unwrap()
        };
        strata.iter().flat_map(|(stratum, count)| (0..*count).map(move |n| task(stratum, n))).collect()
    }

    fn ids(tasks: Vec<Task>) -> Vec<String> {
        let mut ids: Vec<_> = tasks.into_iter().map(|task| task.id).collect();
        ids.sort();
        ids
    }

    #[test]
    fn a_subset_is_balanced_seeded_and_blind_to_order() {
        let all = tasks(&[("a", 50), ("b", 2), ("c", 10)]);
        let subset = ids(balanced_subset(all.clone(), 12, 1));
        let share = |stratum| subset.iter().filter(|id| id.starts_with(stratum)).count();
        assert_eq!([share("a"), share("b"), share("c")], [5, 2, 5]);
        assert_eq!(ids(balanced_subset(all.iter().rev().cloned().collect(), 12, 1)), subset);
        assert_ne!(ids(balanced_subset(all, 12, 2)), subset);
    }

    #[test]
    fn pages_hold_every_task_once_in_order() {
        let mut all = tasks(&[("a", 5)]);
        all.iter_mut().for_each(|task| task.input = "q".repeat(PAGE_BYTES * 2 / 5));
        let (corpus, pages) = freeze(&all, "t".into(), None).unwrap();
        assert_eq!(corpus.pages.iter().map(|page| page.first_task).collect::<Vec<_>>(), [0, 2, 4]);
        let text = String::from_utf8(pages.concat()).unwrap();
        assert_eq!(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Task>>(), all);
    }
}
