//! What a rater is shown, and in what order. Nothing in an item says which condition gave its answer.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::row::{Outcome, RowRecord};
use rtin_ledger::note::{Note, Rating, Rubric};
use serde_json::{Value, json};

use crate::AnalysisError;
use crate::stored::{Stored, question_of};

pub const MOST_LEVELS: usize = 9;
const HIDDEN: &str = "[hidden]";
/// How the scored answer of a synthesis task begins.
const CLAIMS: &str = r#"{"claims":"#;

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

/// Of a synthesis, without the ids and citations that tell of the cells behind it. A row's answer may be cut short, so
/// they are read from the whole output.
fn claims_in(output: &str) -> Value {
    let mut objects = output.rmatch_indices('{').filter_map(|(start, _)| {
        serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next()?.ok()
    });
    let result = objects.find(|object| object["claims"].is_array()).unwrap_or_default();
    let claims = result["claims"].as_array().into_iter().flatten();
    claims.map(|claim| json!({"subject": claim["subject"], "value": claim["value"]})).collect()
}

/// What was scored, since the reasoning around it would give the condition away.
fn answer_of(stored: &Stored, record: &RowRecord) -> Result<String, AnalysisError> {
    let (answer, output) = (record.answer.clone().unwrap_or_default(), || {
        stored.transcript(record).map(|own| own.output.unwrap_or_default())
    });
    let mut structured = if stored.state().manifest().tool_use.is_some() {
        let played: Value = serde_json::from_str(&output()?)?;
        let calls = played["calls"].as_array().into_iter().flatten();
        json!({"calls": calls.map(|call| json!([call["route"], call["arguments"]])).collect::<Value>(), "closing": played["closing"]})
    } else if answer.starts_with(CLAIMS) {
        claims_in(&output()?)
    } else if let Ok(value @ Value::Object(_)) = serde_json::from_str(&answer) {
        value
    } else {
        return Ok(answer);
    };
    // A decoding schema may give one condition's keys an order of its own.
    structured.sort_all_objects();
    Ok(format!("{structured:#}"))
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
        let answer = answer_of(stored, &record)?;
        let task = task_text(&serde_json::from_str(&lines[row.task_index as usize])?);
        items.push(Item { row: row.index, task, answer: labels.hide(&answer) });
        Ok(())
    })?;
    items.sort_by_cached_key(|item| Digest::of_parts([&seed, rater, &item.row.to_string()]));
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_lose_the_names_of_their_cells() {
        let output = r#"So: {"claims": [{"id": "child-1/c", "subject": "id", "value": 4, "evidence": [{"claim": "middle/a"}]}]}"#;
        assert_eq!(claims_in(output), json!([{"subject": "id", "value": 4}]));
    }
}
