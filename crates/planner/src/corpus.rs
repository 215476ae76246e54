//! Chooses a study's tasks and freezes them into pages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use rtin_core::Digest;
use rtin_core::manifest::{Corpus, Page, TaskEntry, TaskGroup};
use rtin_core::metric::Metrics;
use rtin_core::sketch::Sketch;
use rtin_core::study::{Split, Study};
use rtin_core::text::counted;
use rtin_suites::heldout::corpus::identity::normal_form;
use serde::Serialize;

use crate::copies::{bare_contents, cluster_copies, without_number};
use crate::sample::proportional_subset;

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

    /// The texts that a model is shown. The first is the question.
    fn shown(&self) -> Vec<&str>;

    /// The answers that would pass, where they are text.
    fn targets(&self) -> &[String] {
        &[]
    }

    /// What the task itself says of its split.
    fn split(&self) -> Option<Split> {
        None
    }

    /// The same for two copies of a task, whatever their ids, case, spacing and numbering.
    fn content(&self) -> Digest {
        if let [question] = self.shown()[..]
            && let Some(unnumbered) = without_number(question)
        {
            // The number may be part of the question, and then the answers differ.
            return Digest::of_parts([normal_form(unnumbered)].iter().chain(self.targets()));
        }
        Digest::of_parts(
            self.shown().into_iter().map(|text| normal_form(text).trim_end_matches(['.', '?', '!', ' ']).to_owned()),
        )
    }
}

/// A study's tasks.
pub struct Selection<T> {
    pub tasks: Vec<T>,
    /// Of every task from which they were chosen.
    sketch: Sketch,
    bare_sketch: Sketch,
}

/// Applies `tasks.limit`. `stored_ids` are the tasks of a run that is being resumed, which stay its tasks.
pub fn select<T: Listed>(
    mut tasks: Vec<T>,
    study: &Study,
    stored_ids: Option<&HashSet<&str>>,
    warnings: &mut Vec<String>,
) -> Selection<T> {
    let sketch = Sketch::of(tasks.iter().map(Listed::content));
    let bare_sketch = Sketch::of(bare_contents(&tasks));
    let Some(limit) = study.tasks.limit else { return Selection { tasks, sketch, bare_sketch } };
    if limit as usize > tasks.len() {
        let count = counted(tasks.len() as u64, "task");
        warnings.push(format!("`tasks.limit` is {limit}, and {} has {count}", study.tasks.source));
    }
    if let Some(ids) = stored_ids.filter(|ids| tasks.iter().any(|task| ids.contains(task.id()))) {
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
pub fn freeze(
    Selection { tasks, sketch, bare_sketch }: &Selection<impl Listed>,
    study: &Study,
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
    let copies = cluster_copies(&mut entries, &tasks.iter().map(Listed::content).collect::<Vec<_>>());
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
        let study = "name = 's'\nsuite = 'tsp'\nconditions = ['C0']\ntasks.source = 't'\nmodel.id = 'm'\nmodel.runtime.kind = 'fixture'";
        let study = Study::from_table(&study.parse().unwrap()).unwrap();
        let selection = select(all.clone(), &study, None, &mut Vec::new());
        let (corpus, pages) = freeze(&selection, &study, &mut Vec::new()).unwrap();
        assert_eq!(corpus.pages.iter().map(|page| page.first_task).collect::<Vec<_>>(), [0, 2, 4]);
        let text = String::from_utf8(pages.concat()).unwrap();
        assert_eq!(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Task>>(), all);
    }
}
