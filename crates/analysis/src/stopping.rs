//! The looks of a run that may stop early. A coordinator takes them, and `verify` takes them again.

use std::sync::Arc;

use rtin_ledger::Store;
use rtin_ledger::run::Depth;

use crate::analysis::Analysis;
use crate::suite::Analysers;
use crate::verdict::{self, Verdict};
use crate::{AnalysisError, contrasts};

impl Analysis {
    /// Whether every hypothesis has its verdict on the first so many tasks, under all the rules of a finished run.
    pub(crate) fn stops_at(&mut self, tasks: u32) -> bool {
        self.table.look_at(Some(tasks));
        let judgements = verdict::judge_all(&self.table, &self.table.design(), &contrasts::pairings(&self.table));
        self.table.look_at(None);
        judgements.iter().all(|judgement| judgement.verdict != Verdict::Undecided)
    }

    /// The first look whose record is not what the ledger gives, by its number of tasks.
    pub(crate) fn wrong_look(&mut self) -> Option<u32> {
        let state = self.table.state();
        let (taken, stopped_at) = (state.manifest().looks()[..state.looks_taken()].to_vec(), state.stopped_at());
        taken.into_iter().find(|tasks| self.stops_at(*tasks) != (stopped_at == Some(*tasks)))
    }
}

/// Takes each coming look whose rows have ended, up to one that stops the run. Each has its number of tasks.
pub fn take_looks(store: Arc<dyn Store>, suites: Analysers) -> Result<Vec<(u32, bool)>, AnalysisError> {
    let (mut analysis, mut taken) = (Analysis::of(store, Depth::Transcripts, suites)?, Vec::new());
    for tasks in analysis.table.state().coming_looks().to_vec() {
        if !analysis.table.state().has_ended_up_to(tasks) || matches!(taken.last(), Some((_, true))) {
            break;
        }
        taken.push((tasks, analysis.stops_at(tasks)));
    }
    Ok(taken)
}
