//! What a rater is shown, and in what order. Nothing in an item says which condition gave its answer.

use rtin_core::Digest;
use rtin_core::row::{Outcome, RowRecord};
use serde_json::Value;

use crate::AnalysisError;
use crate::blinding::Labels;
use crate::stored::Stored;

pub struct Item {
    pub row: u32,
    pub task: String,
    pub answer: String,
}

/// What was scored, since the reasoning around it would give the condition away.
fn answer_of(stored: &Stored, record: &RowRecord) -> Result<String, AnalysisError> {
    let answer = record.answer.clone().unwrap_or_default();
    let of_suite = stored.suite.answer_to_rate(&answer, &stored.transcript(record)?.output.unwrap_or_default());
    let Some(mut structured) = of_suite.or_else(|| serde_json::from_str(&answer).ok().filter(Value::is_object)) else {
        return Ok(answer);
    };
    // A decoding schema may give one condition's keys an order of its own.
    structured.sort_all_objects();
    Ok(format!("{structured:#}"))
}

fn task_text(stored: &Stored, task: &Value) -> String {
    [vec![stored.suite.question(task)], stored.suite.context(task)].concat().join("\n\n")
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
        let Some((record, _)) = winner.filter(|(ended, _)| is_chosen && ended.outcome == Outcome::Completed) else {
            return Ok(());
        };
        let answer = answer_of(stored, &record)?;
        let task = task_text(stored, &serde_json::from_str(&lines[row.task_index as usize])?);
        items.push(Item { row: row.index, task, answer: labels.hide(&answer) });
        Ok(())
    })?;
    items.sort_by_cached_key(|item| Digest::of_parts([&seed, rater, &item.row.to_string()]));
    Ok(items)
}
