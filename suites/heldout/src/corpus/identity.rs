//! The 780 slots of the held-out population, and the check that a corpus fills each of them once.

use std::collections::HashMap;

use rtin_core::Digest;
pub use rtin_eval::reading::normal_form;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Task;

pub const STRATA: [&str; 13] = [
    "single_tool_exact",
    "two_step_state_dependent",
    "three_step_state_dependent",
    "sibling_operation_ambiguity",
    "typed_numeric_units",
    "identifier_provenance_propagation",
    "read_vs_write_siblings",
    "destructive_vs_non_destructive_siblings",
    "insufficient_information",
    "recoverable_execution_failure",
    "missing_capability_unsupported",
    "semantically_adjacent_distractors",
    "out_of_domain",
];
pub const LANGUAGES: [&str; 6] = ["en", "ko", "es", "ja", "de", "mixed"];
const TASKS_IN_A_CELL: u32 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    pub semantic_task_id: String,
    pub task_stratum: &'static str,
    pub language: &'static str,
    pub ordinal_in_cell: u32,
}

pub fn scaffold() -> impl Iterator<Item = Slot> {
    let cells = STRATA.into_iter().flat_map(|stratum| LANGUAGES.map(|language| (stratum, language)));
    cells.flat_map(|(task_stratum, language)| {
        (1..=TASKS_IN_A_CELL).map(move |ordinal_in_cell| Slot {
            semantic_task_id: format!("v3-{task_stratum}-{language}-{ordinal_in_cell:02}"),
            task_stratum,
            language,
            ordinal_in_cell,
        })
    })
}

/// All that the check reads of a task.
#[derive(Clone, Debug, Deserialize)]
pub struct Identity {
    pub semantic_task_id: String,
    pub task_stratum: Option<String>,
    pub language: Option<String>,
    pub query: Option<String>,
}

impl From<&Task> for Identity {
    fn from(task: &Task) -> Self {
        let Task { id, stratum, language, query, .. } = task;
        Self {
            semantic_task_id: id.clone(),
            task_stratum: stratum.clone(),
            language: language.clone(),
            query: Some(query.clone()),
        }
    }
}

/// Every way in which the tasks depart from the scaffold.
pub fn problems(tasks: &[Identity]) -> Vec<String> {
    let mut slots: HashMap<_, _> = scaffold().map(|slot| (slot.semantic_task_id.clone(), (slot, false))).collect();
    let (mut problems, mut queries) = (Vec::new(), HashMap::new());
    for Identity { semantic_task_id: id, task_stratum, language, query } in tasks {
        let mut report = |problem: &str| problems.push(format!("{id}: {problem}"));
        match slots.get_mut(id) {
            None => report("the scaffold has no such slot"),
            Some((_, true)) => report("the slot is filled twice"),
            Some((slot, filled)) => {
                *filled = true;
                for (field, found, wanted) in
                    [("task_stratum", task_stratum, slot.task_stratum), ("language", language, slot.language)]
                {
                    if found.as_deref() != Some(wanted) {
                        report(&format!(
                            "`{field}` is {}, and the slot's is {wanted}",
                            found.as_deref().unwrap_or("absent")
                        ));
                    }
                }
            }
        }
        let query = normal_form(query.as_deref().unwrap_or(""));
        if query.is_empty() {
            report("`query` is blank");
        } else if let Some(twin) = queries.insert(query, id) {
            report(&format!("the query is a duplicate of {twin}'s"));
        }
    }
    let empty = scaffold().filter(|slot| !slots[&slot.semantic_task_id].1);
    problems.extend(empty.map(|slot| format!("{}: the slot is missing", slot.semantic_task_id)));
    problems
}

/// As bare hex digits.
#[derive(Clone, Debug, Serialize)]
pub struct Digests {
    pub identity_sha256: String,
    pub query_content_sha256: String,
}

pub fn digests(tasks: &[Identity]) -> Digests {
    let mut tasks: Vec<_> = tasks.iter().collect();
    tasks.sort_by_key(|task| &task.semantic_task_id);
    // Keys are written in sorted order.
    let digest = |entry: fn(&Identity) -> Value| {
        Digest::of(tasks.iter().map(|task| entry(task)).collect::<Value>().to_string()).hex()
    };
    Digests {
        identity_sha256: digest(
            |task| json!({"language": task.language, "semantic_task_id": task.semantic_task_id, "task_stratum": task.task_stratum}),
        ),
        query_content_sha256: digest(|task| json!({"query": task.query, "semantic_task_id": task.semantic_task_id})),
    }
}
