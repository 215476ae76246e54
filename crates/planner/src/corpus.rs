//! Chooses a study's tasks and freezes them into pages.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use rtin_core::Digest;
use rtin_core::manifest::{Corpus, Page, TaskEntry, TaskGroup};
use rtin_core::sketch::Sketch;
use rtin_core::study::{Split, Study};
use rtin_core::text::counted;

use crate::copies::{bare_contents, cluster_copies};
use crate::listed::{Listed, Listing, comparable};
use crate::sample::{proportional_subset, stopping_order};
use crate::suite::Planning;

/// A worker fetches a whole page to run one task of it, and in a large cluster that is all it gets of the page.
const PAGE_BYTES: usize = 64 << 10;

/// A study's tasks.
pub struct Selection<T> {
    pub tasks: Vec<T>,
    /// Of every task from which they were chosen.
    sketch: Sketch,
    bare_sketch: Sketch,
}

/// The same for two copies of a task. `templated` names the other fields that a model is shown.
pub(crate) fn content_of(task: &impl Listed, templated: &BTreeSet<String>) -> Digest {
    let mut content = task.content();
    for value in templated.iter().filter_map(|name| task.field(name)) {
        let text = value.as_str().map_or_else(|| value.to_string(), comparable);
        content = Digest::of_parts([&content.0, text.as_bytes()]);
    }
    content
}

/// Applies `tasks.limit`, and the order that `[stopping]` needs.
pub fn select<T: Listed>(tasks: Vec<T>, planning: &mut Planning<'_>) -> Selection<T> {
    let (selection, study) = (limited(tasks, planning), &planning.study);
    match study.stopping {
        Some(_) => Selection { tasks: stopping_order(selection.tasks, study.seed), ..selection },
        None => selection,
    }
}

fn limited<T: Listed>(mut tasks: Vec<T>, planning: &mut Planning<'_>) -> Selection<T> {
    let Planning { study, stored, warnings, .. } = planning;
    let sketch = Sketch::of(tasks.iter().map(Listed::content));
    let bare_sketch = Sketch::of(bare_contents(&tasks));
    let Some(limit) = study.tasks.limit else { return Selection { tasks, sketch, bare_sketch } };
    if limit as usize > tasks.len() {
        let count = counted(tasks.len() as u64, "task");
        warnings.push(format!("`tasks.limit` is {limit}, and {} has {count}", study.tasks.source));
    }
    // In format 1 the limit chose other tasks, and a run that is resumed keeps its own.
    let stored_tasks = stored.filter(|stored| stored.format == 1).map_or(&[][..], |stored| &stored.corpus.tasks);
    let ids: HashSet<&str> = stored_tasks.iter().map(|task| task.id.as_str()).collect();
    if tasks.iter().any(|task| ids.contains(task.id())) {
        tasks.retain(|task| ids.contains(task.id()));
    }
    Selection { tasks: proportional_subset(tasks, limit as usize, study.seed), sketch, bare_sketch }
}

/// The corpus's split, and whether any task is for tuning. Neither the study nor a task can lift what the other says.
fn split_of(tasks: &[impl Listed], study: &Study) -> (Option<Split>, bool) {
    let stated = study.tasks.source.strip_prefix("builtin:").map_or(study.tasks.split, Split::named);
    let is_any = |split| stated == Some(split) || tasks.iter().any(|task| task.split() == Some(split));
    let split = if is_any(Split::Heldout) {
        Some(Split::Heldout)
    } else {
        tasks.iter().all(|task| task.split().or(stated) == Some(Split::Dev)).then_some(Split::Dev)
    };
    (split, is_any(Split::Dev))
}

/// The position of `key` among the distinct keys seen so far.
fn number_of(numbers: &mut HashMap<Digest, u32>, key: Digest) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(key).or_insert(next)
}

/// Returns the corpus and the content of its pages.
pub(crate) fn freeze(
    Selection { tasks, sketch, bare_sketch }: &Selection<impl Listed>,
    study: &Study,
    templated: &BTreeSet<String>,
    warnings: &mut Vec<String>,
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
    let copies = cluster_copies(&mut entries, &Vec::from_iter(tasks.iter().map(|task| content_of(task, templated))));
    if copies > 0 {
        warnings.push(format!(
            "copies of a task count as one, and {} has {} too many",
            study.tasks.source,
            counted(copies, "task")
        ));
    }
    let (split, has_dev_tasks) = split_of(tasks, study);
    let corpus = Corpus {
        source: Path::new(&study.tasks.source).file_name().unwrap_or_default().to_string_lossy().into_owned(),
        split: split.map(|split| split.name().to_owned()),
        has_dev_tasks,
        sketch: sketch.clone(),
        bare_sketch: bare_sketch.clone(),
        fixed_reply_pass_rate: None,
        digest,
        groups,
        pages,
        tasks: entries,
    };
    Ok((corpus, contents.into_iter().map(|(_, page)| page).collect()))
}

#[cfg(test)]
mod tests {
    use rtin_eval::Task;

    use super::*;

    fn tasks(strata: &[(&str, usize)]) -> Vec<Task> {
        let task = |stratum: &str, n| {
            let fields =
                serde_json::json!({"id": format!("{stratum}{n}"), "input": "q", "match": "exact", "stratum": stratum});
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
    fn a_subset_is_proportional_seeded_and_blind_to_order() {
        let all = tasks(&[("a", 70), ("b", 10), ("c", 20)]);
        let subset = ids(proportional_subset(all.clone(), 20, 1));
        let share = |stratum| subset.iter().filter(|id| id.starts_with(stratum)).count();
        assert_eq!([share("a"), share("b"), share("c")], [14, 2, 4]);
        assert_eq!(ids(proportional_subset(all.iter().rev().cloned().collect(), 20, 1)), subset);
        assert_ne!(ids(proportional_subset(all, 20, 2)), subset);
    }

    #[test]
    fn pages_hold_every_task_once_in_order() {
        let mut all = tasks(&[("a", 5)]);
        all.iter_mut().for_each(|task| task.input = "q".repeat(PAGE_BYTES * 2 / 5));
        let study = "name = 's'\ntasks.source = 't'\nmodel.id = 'm'\nmodel.runtime.kind = 'fixture'";
        let study = Study::from_table(&study.parse().unwrap()).unwrap();
        let selection = Selection { tasks: all.clone(), sketch: Sketch::default(), bare_sketch: Sketch::default() };
        let (corpus, pages) = freeze(&selection, &study, &BTreeSet::new(), &mut Vec::new()).unwrap();
        assert_eq!(corpus.pages.iter().map(|page| page.first_task).collect::<Vec<_>>(), [0, 2, 4]);
        let text = String::from_utf8(pages.concat()).unwrap();
        assert_eq!(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Task>>(), all);
    }
}
