//! A run's tasks, results and transcripts, for the commands that need more than its figures.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rtin_core::manifest::{Layout, Row};
use rtin_core::metric::Metrics;
use rtin_core::program::Program;
use rtin_core::row::RowRecord;
use rtin_core::secret;
use rtin_core::transcript::Transcript;
use rtin_ledger::note::Note;
use rtin_ledger::run::{Depth, Replayed, Standing, replay};
use rtin_ledger::{BlobReader, RunState};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::receipt::stored_digest;
use crate::table::Table;
use crate::{AnalysisError, Bundle};

/// What takes the place of a result's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub attempt: u32,
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, Value>,
}

/// By row. Each rescoring is against the rows as their workers signed them, so only the latest counts.
#[derive(Default, Serialize, Deserialize)]
pub struct Rescoring(pub BTreeMap<u32, Scores>);

impl Rescoring {
    pub(crate) fn latest(run: &Replayed) -> Result<Self, AnalysisError> {
        let scores = |note: &Note| if let Note::Rescored { scores, .. } = note { Some(*scores) } else { None };
        match run.notes.iter().rev().find_map(scores) {
            Some(blob) => Ok(serde_json::from_slice(&run.chain.locate(blob)?.read()?)?),
            None => Ok(Self::default()),
        }
    }

    pub(crate) fn applied_to<'a>(&self, record: &'a RowRecord) -> Cow<'a, RowRecord> {
        let Some(scores) = self.0.get(&record.index).filter(|own| own.attempt == record.attempt) else {
            return Cow::Borrowed(record);
        };
        let mut record = RowRecord { answer: scores.answer.clone(), ..record.clone() };
        record.metrics.extend(scores.metrics.clone());
        record.details.extend(scores.details.clone());
        Cow::Owned(record)
    }
}

/// The attempt that ended a row, and the name of its worker.
pub type Winner = (RowRecord, String);

pub struct Stored {
    pub(crate) table: Table,
    blobs: std::cell::RefCell<BlobReader>,
}

impl Stored {
    pub fn open(bundle: &Bundle) -> Result<Self, AnalysisError> {
        stored_digest(bundle)?;
        Ok(Self::of(Table::of(bundle.store(), Depth::Fold)?))
    }

    pub(crate) fn of(table: Table) -> Self {
        Self { table, blobs: Default::default() }
    }

    /// From here on, rows are as their workers signed them.
    pub fn forget_rescoring(&mut self) {
        self.table.rescoring = Rescoring::default();
    }

    pub fn state(&self) -> &RunState {
        self.table.state()
    }

    pub fn layout(&self) -> &Layout {
        self.state().layout()
    }

    pub fn notes(&self) -> &[Note] {
        &self.table.run.notes
    }

    pub fn blob(&self, digest: rtin_core::Digest) -> Result<Arc<[u8]>, AnalysisError> {
        Ok(self.blobs.borrow_mut().read(&self.table.run.chain, digest)?)
    }

    /// Each task's frozen line, in the manifest's order.
    pub fn tasks(&self) -> Result<Vec<String>, AnalysisError> {
        let mut tasks = Vec::new();
        for page in &self.state().manifest().corpus.pages {
            tasks.extend(String::from_utf8_lossy(&self.blob(page.digest)?).lines().map(str::to_owned));
        }
        tasks.resize(self.table.task_count() as usize, "null".to_owned());
        Ok(tasks)
    }

    /// Where the run's frozen material holds a secret, which a run of format 1 could.
    pub fn stored_secret(&self) -> Result<Option<String>, AnalysisError> {
        for (label, digest) in self.state().manifest().programs() {
            let program: Program = serde_json::from_slice(&self.blob(digest)?)?;
            if let Some((key, _)) = program.stored_secret() {
                return Ok(Some(format!("programs.{label}.{key}")));
            }
        }
        for line in self.tasks()?.iter().filter(|line| line.contains("\"repository\"")) {
            let task: Value = serde_json::from_str(line)?;
            for (path, file) in task["repository"]["files"].as_object().into_iter().flatten() {
                if secret::is_in_dotenv(path, file.as_str().unwrap_or("")) {
                    return Ok(Some(format!("{path} of task {}", task["id"])));
                }
            }
            let environment = BTreeMap::deserialize(&task["repository"]["environment"]).unwrap_or_default();
            if let Some(name) = secret::first_in(&environment) {
                return Ok(Some(format!("repository.environment.{name} of task {}", task["id"])));
            }
        }
        Ok(None)
    }

    /// Whether two versions of the suite scored its rows, and no rescoring has followed.
    pub fn has_two_scorers(&self) -> bool {
        self.table.has_two_scorers()
    }

    pub fn transcript(&self, record: &RowRecord) -> Result<Transcript, AnalysisError> {
        self.transcript_as(record)
    }

    pub(crate) fn transcript_as<T: DeserializeOwned>(&self, record: &RowRecord) -> Result<T, AnalysisError> {
        Ok(serde_json::from_slice(&self.blobs.borrow_mut().joined(&self.table.run.chain, &record.transcript)?)?)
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

/// What a task of either suite asks.
pub(crate) fn question_of(task: &Value) -> &str {
    task["input"].as_str().or(task["query"].as_str()).unwrap_or("")
}
