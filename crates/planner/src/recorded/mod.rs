//! Pairs the replies that a study supplies with its tasks.

pub(crate) mod logs;

use std::collections::{BTreeMap, HashMap, HashSet};

use rtin_core::Digest;
use rtin_core::manifest::Condition;
use rtin_core::text::{counted, excerpt, grouped};
use rtin_eval::Task;
use rtin_eval::question::SuppliedReplies;
use rtin_eval::reading::letter::lone_letter;

use self::logs::Entry;
use crate::input::InputError;
use crate::listed::comparable;
use crate::suite::{Planning, Prepared};

/// By the condition's label.
#[derive(Default)]
pub struct Supplied(BTreeMap<String, SuppliedReplies>);

/// A reply's letter means something else where the options were in another order.
fn check_order(entry: &Entry, task: &Task) -> Result<(), String> {
    let logged =
        entry.task.as_ref().and_then(|logged| lone_letter(logged["target"].as_str().or(logged["target"][0].as_str())?));
    let own = Vec::from_iter(task.target.iter().filter_map(|target| lone_letter(target)));
    match logged {
        Some(logged) if !own.is_empty() && !own.contains(&logged) => Err(format!(
            "its key to task `{}` is {logged}, and the study's is {}, so the options were in another order; score this log on its own tasks",
            excerpt(&task.id, 60),
            own[0]
        )),
        _ => Ok(()),
    }
}

/// Tools number their tasks in their own ways, so a log's entry is known by its text. Among copies of a question, the
/// id decides, or else the order.
fn pair(mut entries: Vec<Entry>, tasks: &[Task]) -> Result<(SuppliedReplies, Vec<String>), String> {
    let by_id: HashMap<&str, &Task> = tasks.iter().map(|task| (task.id.as_str(), task)).collect();
    let mut by_text: HashMap<String, Vec<&Task>> = HashMap::new();
    for task in tasks.iter().filter(|_| entries.iter().take(1).any(|entry| entry.task.is_some())) {
        by_text.entry(comparable(&task.input)).or_default().push(task);
    }
    entries.sort_by_key(|entry| entry.order);
    let (mut replies, mut strays, mut paired) = (SuppliedReplies::new(), Vec::new(), HashMap::new());
    for entry in entries {
        let texts: Vec<_> = entry.texts.iter().map(|text| comparable(text)).collect();
        let with_id = by_id.get(entry.id.as_str()).copied();
        let with_id = with_id
            .filter(|task| entry.task.is_none() || texts.iter().any(|text| text.contains(&comparable(&task.input))));
        let with_text: Vec<&Task> = texts.iter().filter_map(|text| by_text.get(text)).flatten().copied().collect();
        let unused = with_text.iter().copied().find(|task| !replies.contains_key(&task.id));
        let own = with_id.filter(|task| with_text.is_empty() || with_text.contains(task));
        match paired.entry((entry.id.clone(), texts)).or_insert(own.or(unused)) {
            Some(task) => {
                check_order(&entry, task)?;
                replies.entry(task.id.clone()).or_default().extend(entry.replies);
            }
            None => strays.push(entry.id),
        }
    }
    Ok((replies, strays))
}

impl Supplied {
    /// Leaves out the tasks that no file has a reply to, and says so among the study's disclosures.
    pub fn read(
        planning: &mut Planning<'_>,
        conditions: &mut [Condition],
        tasks: &mut Vec<Task>,
    ) -> Result<Self, InputError> {
        let (file, mut supplied) = (planning.file, Self::default());
        let tables: Vec<_> =
            planning.study.conditions.iter().filter(|table| table.replies.is_some()).cloned().collect();
        for table in &tables {
            let key = table.key_of("replies");
            let entries = logs::read(&file.existing(&key, table.replies.as_deref().unwrap_or(""))?)?;
            if let Some(condition) = conditions.iter_mut().find(|condition| condition.label == table.name) {
                condition.sampling.ranks_choices = entries.iter().any(|entry| entry.is_ranked);
            }
            let (replies, strays) = pair(entries, tasks).map_err(|problem| file.error_at(&key, problem))?;
            let unanswered = tasks.iter().find(|task| !replies.contains_key(&task.id));
            match (strays.first(), unanswered) {
                // As when one side counts from 0 and the other from 1.
                (Some(stray), Some(task)) => {
                    let (stray, id) = (excerpt(stray, 60), excerpt(&task.id, 60));
                    return Err(file.error_at(
                        key,
                        format!("its `{stray}` is no task's, and task `{id}` has no reply; the ids must be the same"),
                    ));
                }
                (Some(_), None) => planning.warnings.push(format!(
                    "{} of {} have no task",
                    counted(strays.len() as u64, "record"),
                    table.name
                )),
                (None, _) if replies.is_empty() => return Err(file.error_at(key, "it holds no reply")),
                (None, _) => {}
            }
            supplied.0.insert(table.name.clone(), replies);
        }
        if tables.is_empty() {
            return Ok(supplied);
        }
        let all = tasks.len() as u64;
        tasks.retain(|task| supplied.0.values().any(|replies| replies.contains_key(&task.id)));
        if (tasks.len() as u64) < all {
            let note = format!(
                "Replies were supplied for {} of {}, and only those are scored.",
                grouped(tasks.len() as u64),
                counted(all, "task")
            );
            planning.warnings.push(note.clone());
            planning.study.disclosures.push(note);
        }
        supplied.check_counts(planning, tasks)?;
        Ok(supplied)
    }

    /// Several replies to each task are repeats, unless the study says how to use them.
    fn check_counts(&self, Planning { file, study, .. }: &mut Planning<'_>, tasks: &[Task]) -> Result<(), InputError> {
        let is_unsaid =
            !file.table.contains_key("repeats") && study.conditions.iter().all(|table| table.samples.is_none());
        let counts: HashSet<usize> = self.0.values().flat_map(|replies| replies.values().map(Vec::len)).collect();
        let most = counts.into_iter().max().unwrap_or(1) as u32;
        if is_unsaid && self.0.len() == study.conditions.len() {
            study.repeats = most;
        }
        for table in &study.conditions {
            let Some(replies) = self.0.get(&table.name) else { continue };
            let wanted =
                if is_unsaid { most } else { study.repeats.saturating_mul(table.samples.unwrap_or(1)) } as usize;
            let count = |task: &Task| replies.get(&task.id).map_or(0, Vec::len);
            if let Some(task) = tasks.iter().find(|task| count(task) < wanted) {
                let fix = if count(task) == 0 { "" } else { "; state `repeats` or `samples` to use fewer" };
                let problem = format!(
                    "task `{}` needs {wanted} of its replies, and it has {}{fix}",
                    excerpt(&task.id, 60),
                    count(task)
                );
                return Err(file.error_at(table.key_of("replies"), problem));
            }
        }
        Ok(())
    }

    /// Freezes the replies to the tasks that were chosen.
    pub fn add_to(mut self, prepared: &mut Prepared, tasks: &[Task]) -> serde_json::Result<()> {
        let chosen: HashSet<&String> = tasks.iter().map(|task| &task.id).collect();
        for condition in &prepared.conditions {
            let Some(mut replies) = self.0.remove(&condition.label) else { continue };
            replies.retain(|id, _| chosen.contains(id));
            let blob = serde_json::to_vec(&replies)?;
            prepared.identity.push(Digest::of(&blob).0.to_vec());
            prepared.blobs.insert(condition.replies_blob(), blob);
        }
        Ok(())
    }
}
