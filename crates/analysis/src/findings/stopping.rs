//! How much of a run that could stop early was needed.

use rtin_ledger::note::Note;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::Table;
use crate::verdict::{Judgement, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stopping {
    pub tasks_run: u32,
    pub tasks_planned: u32,
    pub reason: String,
    /// The number of tasks at each look that was taken.
    pub looks: Vec<u32>,
}

impl Stopping {
    pub(crate) fn of(table: &Table, judgements: &[Judgement]) -> Option<Self> {
        let (state, manifest) = (table.state(), table.state().manifest());
        let stopping = manifest.stopping.as_ref()?;
        let was_rescored = table.run.notes.iter().any(|note| matches!(note, Note::Rescored { .. }));
        let reason = match state.stopped_at() {
            Some(_) if was_rescored => "every hypothesis was decided, as the rows were first scored",
            Some(_) if judgements.iter().any(|judgement| judgement.verdict == Verdict::Negligible) => {
                "an effect of `smallest_effect` was ruled out"
            }
            Some(_) => "every hypothesis was decided",
            None if judgements.is_empty() => "there is no hypothesis to decide",
            None if state.counts().missing > 0 => "no look has decided every hypothesis so far",
            None => "no look before the end decided every hypothesis",
        };
        let rows_per_task = state.layout().rows_per_task() as usize;
        let ended =
            state.rows().chunks(rows_per_task).filter(|rows| rows.iter().all(|row| row.outcome.is_some())).count();
        Some(Self {
            tasks_run: state.stopped_at().unwrap_or(ended as u32),
            tasks_planned: manifest.corpus.tasks.len() as u32,
            reason: reason.to_owned(),
            looks: stopping.looks[..state.looks_taken()].to_vec(),
        })
    }
}
