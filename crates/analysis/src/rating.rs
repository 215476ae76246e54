//! What a rater is shown, and in what order. Nothing in an item says which condition gave its answer.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::row::Outcome;
use rtin_ledger::note::{Note, Rating, Rubric};
use serde_json::Value;

use crate::AnalysisError;
use crate::stored::{Stored, question_of};

pub const MOST_LEVELS: usize = 9;
const HIDDEN: &str = "[hidden]";
/// Keys of a structured answer that tell of the cells behind it.
const PROVENANCE: [&str; 4] = ["id", "evidence", "raw", "notes"];

pub fn rubric(notes: &[Note]) -> Option<&Rubric> {
    notes.iter().find_map(|note| if let Note::Rubric(rubric) = note { Some(rubric) } else { None })
}

/// A rater's first rating of a row stands.
pub fn all(notes: &[Note]) -> Vec<&Rating> {
    let mut first = BTreeMap::new();
    for note in notes {
        if let Note::Rated(rating) = note {
            first.entry((rating.row, &rating.rater)).or_insert(rating);
        }
    }
    first.into_values().collect()
}

/// The conditions' labels, longest first.
pub struct Labels<'a>(Vec<&'a str>);

impl<'a> Labels<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let mut labels: Vec<_> = manifest.conditions.iter().flat_map(|own| [&*own.label, &*own.id]).collect();
        labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
        Self(labels)
    }

    /// Only whole words count.
    pub fn hide(&self, text: &str) -> String {
        let (mut hidden, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let after = |label: &&str| {
                rest.strip_prefix(label).filter(|after| !label.is_empty() && !after.starts_with(char::is_alphanumeric))
            };
            match self.0.iter().find_map(after).filter(|_| !hidden.ends_with(char::is_alphanumeric)) {
                Some(after) => (hidden, rest) = (hidden + HIDDEN, after),
                None => {
                    hidden.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        hidden
    }

    pub fn occur_in(&self, text: &str) -> bool {
        text.split(HIDDEN).any(|part| self.hide(part) != part)
    }
}

pub struct Item {
    pub row: u32,
    pub task: String,
    pub answer: String,
}

fn without_provenance(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !PROVENANCE.contains(&key.as_str()));
            // A decoding schema may give one condition's keys an order of its own.
            fields.sort_keys();
            fields.values_mut().for_each(without_provenance);
        }
        Value::Array(values) => values.iter_mut().for_each(without_provenance),
        _ => {}
    }
}

fn task_text(task: &Value) -> String {
    let sources = task["sources"].as_array().into_iter().flatten().filter_map(|source| source["text"].as_str());
    [question_of(task)].into_iter().chain(task["context"].as_str()).chain(sources).collect::<Vec<_>>().join("\n\n")
}

/// The scored answers to `tasks` seeded tasks, which are the same for every rater, in this rater's own seeded order.
pub fn items(stored: &Stored, rater: &str, tasks: Option<u32>) -> Result<Vec<Item>, AnalysisError> {
    let manifest = stored.state().manifest();
    let (labels, seed, lines) = (Labels::of(manifest), manifest.seed.to_string(), stored.tasks()?);
    let mut chosen: Vec<usize> = (0..lines.len()).collect();
    chosen.sort_by_cached_key(|task| Digest::of_parts([&seed, &manifest.corpus.tasks[*task].id]));
    chosen.truncate(tasks.map_or(usize::MAX, |tasks| tasks as usize));
    chosen.sort_unstable();
    let mut items = Vec::new();
    stored.each_row(|row, winner| {
        let is_chosen = chosen.binary_search(&(row.task_index as usize)).is_ok();
        let Some((record, _)) = winner.filter(|(own, _)| is_chosen && own.outcome == Outcome::Completed) else {
            return Ok(());
        };
        // The scored answer, since the reasoning around it would give the condition away.
        let mut answer = record.answer.unwrap_or_default();
        if let Ok(mut structured @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(&answer) {
            without_provenance(&mut structured);
            answer = format!("{structured:#}");
        }
        let task = task_text(&serde_json::from_str(&lines[row.task_index as usize])?);
        items.push(Item { row: row.index, task, answer: labels.hide(&answer) });
        Ok(())
    })?;
    items.sort_by_cached_key(|item| Digest::of_parts([&seed, rater, &item.row.to_string()]));
    Ok(items)
}
