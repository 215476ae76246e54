//! Scores that a later `rescore` put in place of the workers' own.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rtin_core::metric::Metrics;
use rtin_core::row::RowRecord;
use rtin_ledger::note::Note;
use rtin_ledger::run::Replayed;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::AnalysisError;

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

    pub fn applied_to<'a>(&self, record: &'a RowRecord) -> Cow<'a, RowRecord> {
        let Some(scores) = self.0.get(&record.index).filter(|scores| scores.attempt == record.attempt) else {
            return Cow::Borrowed(record);
        };
        let mut record = RowRecord { answer: scores.answer.clone(), ..record.clone() };
        record.metrics.extend(scores.metrics.clone());
        record.details.extend(scores.details.clone());
        Cow::Owned(record)
    }
}
