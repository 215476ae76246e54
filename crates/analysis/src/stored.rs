//! A run's tasks, results and transcripts, for the commands that need more than its figures.

use std::collections::BTreeMap;
use std::sync::Arc;

use rtin_core::manifest::{Layout, Row};
use rtin_core::program::Program;
use rtin_core::row::RowRecord;
use rtin_core::text::has_phrase;
use rtin_core::transcript::Transcript;
use rtin_ledger::note::Note;
use rtin_ledger::run::{Depth, Standing, replay};
use rtin_ledger::{BlobReader, RunState};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::analysis::Analysis;
use crate::suite::SuiteAnalysis;
use crate::table::{Rescoring, Table, abridge};
use crate::{AnalysisError, Bundle};

/// The attempt that ended a row, and the name of its worker.
pub type Winner = (RowRecord, String);

/// What stands between a template's braces.
fn jinja_tags(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

pub struct Stored {
    pub(crate) table: Table,
    pub(crate) suite: &'static dyn SuiteAnalysis,
    blobs: std::cell::RefCell<BlobReader>,
}

impl Stored {
    pub fn open(bundle: &Bundle) -> Result<Self, AnalysisError> {
        bundle.receipt_digest()?;
        Ok(Self::of(bundle.analyse(Depth::Fold)?))
    }

    pub(crate) fn of(Analysis { table, suite }: Analysis) -> Self {
        Self { table, suite, blobs: Default::default() }
    }

    /// From here on, rows are as their workers signed them.
    pub fn forget_rescoring(&mut self) -> Rescoring {
        std::mem::take(&mut self.table.rescoring)
    }

    pub fn state(&self) -> &RunState {
        self.table.state()
    }

    pub fn layout(&self) -> &Layout {
        self.state().layout()
    }

    /// Those on which the figures rest.
    pub fn task_count(&self) -> u32 {
        self.table.task_count()
    }

    pub fn notes(&self) -> &[Note] {
        &self.table.run.notes
    }

    pub fn blob(&self, digest: rtin_core::Digest) -> Result<Arc<[u8]>, AnalysisError> {
        Ok(self.blobs.borrow_mut().read(&self.table.run.chain, digest)?)
    }

    /// Each task's frozen line, in the manifest's order.
    pub fn tasks(&self) -> Result<Vec<String>, AnalysisError> {
        self.table.tasks()
    }

    /// What a task gives besides its question, with the fields that some condition's prompt shows.
    pub(crate) fn context_of(&self, task: &Value) -> Vec<String> {
        let mut texts = self.suite.context(task);
        let conditions = &self.state().manifest().conditions;
        for (name, value) in task["fields"].as_object().into_iter().flatten() {
            let mut tags = conditions.iter().flat_map(|condition| condition.templates.texts()).flat_map(jinja_tags);
            if tags.any(|tag| has_phrase(tag, name)) {
                texts.push(format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
            }
        }
        texts
    }

    /// Where the run's frozen material holds a secret, which a run of format 1 could.
    pub fn stored_secret(&self) -> Result<Option<String>, AnalysisError> {
        for (label, digest) in self.state().manifest().programs() {
            let program: Program = serde_json::from_slice(&self.blob(digest)?)?;
            if let Some((key, _)) = program.stored_secret() {
                return Ok(Some(format!("programs.{label}.{key}")));
            }
        }
        Ok(self.tasks()?.iter().find_map(|line| self.suite.secret_in(line)))
    }

    /// Whether two versions of the suite scored its rows, and no rescoring has followed.
    pub fn has_two_scorers(&self) -> bool {
        self.table.has_two_scorers()
    }

    pub fn transcript(&self, record: &RowRecord) -> Result<Transcript, AnalysisError> {
        Ok(serde_json::from_slice(&self.transcript_bytes(record)?)?)
    }

    fn transcript_bytes(&self, record: &RowRecord) -> Result<Vec<u8>, AnalysisError> {
        Ok(self.blobs.borrow_mut().chunks(&self.table.run.chain, &record.transcript)?.joined())
    }

    /// The table's copy or, past the room that it had for them, a new one.
    pub(crate) fn abridged(&self, record: &RowRecord) -> Option<Box<RawValue>> {
        let kept = self.table.abridged.get(&(record.index, record.attempt)).cloned();
        kept.or_else(|| abridge(&self.transcript_bytes(record).ok()?))
    }

    /// Like [`Self::each_row`], with each row's task.
    pub(crate) fn each_row_and_task(
        &self,
        mut visit: impl FnMut(Row<'_>, &Value, Option<Winner>) -> Result<(), AnalysisError>,
    ) -> Result<(), AnalysisError> {
        let (lines, mut task) = (self.tasks()?, Value::Null);
        self.each_row(|row, winner| {
            if row.index.is_multiple_of(self.layout().rows_per_task()) {
                task = serde_json::from_str(&lines[row.task_index as usize])?;
            }
            visit(row, &task, winner)
        })
    }

    /// Visits every attempt that has a result, also those past an early stop.
    pub fn each_result(
        &self,
        mut visit: impl FnMut(&RowRecord) -> Result<(), AnalysisError>,
    ) -> Result<(), AnalysisError> {
        let mut visited = Ok(());
        replay(Arc::clone(&self.table.store), Depth::Fold, |_, attempt| {
            if attempt.standing == Standing::Won && attempt.record.outcome.is_result() && visited.is_ok() {
                visited = visit(attempt.record);
            }
        })?;
        visited
    }

    /// Visits every planned row in the plan's order. It reads the ledger again, and holds only rows that ended early.
    pub fn each_row(
        &self,
        mut visit: impl FnMut(Row<'_>, Option<Winner>) -> Result<(), AnalysisError>,
    ) -> Result<(), AnalysisError> {
        let (table, mut next) = (&self.table, 0);
        let mut visit_ready = |early: &mut BTreeMap<u32, Winner>| {
            while let Some(row) = self.layout().row(next) {
                let winner = early.remove(&row.index);
                if winner.is_none() && table.winner(row.index).is_some() {
                    break;
                }
                visit(row, winner)?;
                next += 1;
            }
            Ok(())
        };
        let (mut early, mut visited) = (BTreeMap::new(), Ok(()));
        replay(Arc::clone(&table.store), Depth::Fold, |_, attempt| {
            let record = attempt.record;
            if attempt.standing == Standing::Won
                && table.winner(record.index) == Some(record.attempt)
                && visited.is_ok()
            {
                early
                    .insert(record.index, (table.rescoring.applied_to(record).into_owned(), attempt.worker.to_owned()));
                visited = visit_ready(&mut early);
            }
        })?;
        visited.and_then(|()| visit_ready(&mut early))
    }
}
