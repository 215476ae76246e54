//! What a rater is shown, and in what order. Nothing in an item says which condition gave its answer.

use rtin_core::Digest;
use rtin_core::row::{Outcome, RowRecord};
use serde_json::Value;

use crate::AnalysisError;
use crate::blinding::Labels;
use crate::explanation::texts_in;
use crate::stored::Stored;

pub struct Item {
    pub row: u32,
    pub task: String,
    pub requirements: Vec<String>,
    /// The task's accepted answers, if it lists any.
    pub targets: Vec<String>,
    pub answer: String,
}

/// What was scored, since the reasoning around it would give the condition away.
fn answer_of(stored: &Stored, record: &RowRecord) -> Result<String, AnalysisError> {
    let (recorded, output) =
        (record.answer.as_deref().unwrap_or(""), stored.transcript(record)?.output.unwrap_or_default());
    // A row keeps only the start of a long answer, and the scorer read it all.
    let start = recorded.strip_suffix('…').and_then(|start| output.find(start));
    let answer = start.map_or(recorded, |start| output[start..].trim_end()).to_owned();
    let of_suite = stored.suite.answer_to_rate(recorded, &output);
    let Some(mut structured) = of_suite.or_else(|| serde_json::from_str(&answer).ok().filter(Value::is_object)) else {
        return Ok(answer);
    };
    // A decoding schema may give one condition's keys an order of its own.
    structured.sort_all_objects();
    Ok(format!("{structured:#}"))
}

fn item(stored: &Stored, labels: &Labels<'_>, task: &Value, record: &RowRecord) -> Result<Item, AnalysisError> {
    let mut requirements = shared_instructions(stored);
    requirements.extend(stored.suite.requirements(task));
    // Ratings correct a judge, so they must answer the same question.
    let scorer = stored.table.other_scorer().map_or(&stored.state().manifest().scorer, |scorer| &scorer.table);
    requirements.extend(scorer.get("rubric").and_then(Value::as_str).map(str::to_owned));
    Ok(Item {
        row: record.index,
        task: [vec![stored.suite.question(task).to_owned()], stored.context_of(task)].concat().join("\n\n"),
        requirements,
        targets: texts_in(&task["target"]).map(str::to_owned).collect(),
        answer: labels.hide(&answer_of(stored, record)?, task),
    })
}

/// The system prompt and the prompt, where every condition has the same. One that differs would give it away.
fn shared_instructions(stored: &Stored) -> Vec<String> {
    let conditions = &stored.state().manifest().conditions;
    let is_shared =
        |text: &&str| conditions.iter().all(|condition| condition.templates.texts().any(|own| own == *text));
    conditions.iter().take(1).flat_map(|first| first.templates.texts()).filter(is_shared).map(str::to_owned).collect()
}

/// The scored answers to `tasks` seeded tasks, which are the same for every rater, in this rater's own seeded order.
pub fn items(stored: &Stored, rater: &str, tasks: Option<u32>) -> Result<Vec<Item>, AnalysisError> {
    let manifest = stored.state().manifest();
    let (labels, seed, lines) = (Labels::of(manifest), manifest.seed.to_string(), stored.tasks()?);
    // A run that stopped early has no answers to its later tasks.
    let mut chosen: Vec<usize> = (0..stored.task_count() as usize).collect();
    chosen.sort_by_cached_key(|task| Digest::of_parts([&seed, &manifest.corpus.tasks[*task].id]));
    chosen.truncate(tasks.map_or(usize::MAX, |tasks| tasks as usize));
    chosen.sort_unstable();
    let mut items = Vec::new();
    stored.each_row(|row, winner| {
        let is_chosen = chosen.binary_search(&(row.task_index as usize)).is_ok();
        let Some((record, _)) = winner.filter(|(ended, _)| is_chosen && ended.outcome == Outcome::Completed) else {
            return Ok(());
        };
        items.push(item(stored, &labels, &serde_json::from_str(&lines[row.task_index as usize])?, &record)?);
        Ok(())
    })?;
    items.sort_by_cached_key(|item| Digest::of_parts([&seed, rater, &item.row.to_string()]));
    Ok(items)
}
