//! One record for each planned row, in the plan's order.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::row::{Outcome, RowRecord};
use rtin_ledger::run::{Depth, Replayed, Standing, replay};
use serde_json::{Map, Value, json};

use crate::receipt::stored_digest;
use crate::table::Table;
use crate::{AnalysisError, Bundle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jsonl { transcripts: bool },
    Csv,
}

/// The attempt that ended a row, and the name of its worker.
type Winner = (RowRecord, String);

struct Exporter<'a, W> {
    table: &'a Table,
    format: Format,
    out: W,
    next: u32,
    /// Rows that ended ahead of their turn.
    early: BTreeMap<u32, Winner>,
}

/// Reads the ledger twice, so that rows can be written as they are met without holding them all.
pub fn export(bundle: &Bundle, format: Format, out: impl Write) -> Result<(), AnalysisError> {
    stored_digest(bundle)?;
    let table = Table::read(bundle, Depth::Fold)?;
    let mut exporter = Exporter { table: &table, format, out, next: 0, early: BTreeMap::new() };
    let mut written = Ok(());
    replay(bundle.store(), Depth::Fold, |_, attempt| {
        let record = attempt.record;
        let is_winner = attempt.standing == Standing::Won && table.winner(record.index) == Some(record.attempt);
        if is_winner && written.is_ok() {
            exporter.early.insert(record.index, (record.clone(), attempt.worker.to_owned()));
            written = exporter.write_ready();
        }
    })?;
    written?;
    exporter.write_ready()?;
    Ok(exporter.out.flush()?)
}

impl<W: Write> Exporter<'_, W> {
    fn write_ready(&mut self) -> Result<(), AnalysisError> {
        while let Some(row) = self.table.state().layout().row(self.next) {
            let winner = self.early.remove(&row.index);
            if winner.is_none() && self.table.winner(row.index).is_some() {
                break;
            }
            let mut fields = row_fields(self.table, row, winner.as_ref());
            match self.format {
                Format::Csv => self.write_csv(&fields)?,
                Format::Jsonl { transcripts } => {
                    let record = winner.as_ref().map(|(record, _)| record);
                    fields.insert("details".into(), json!(record.map(|record| &record.details)));
                    if transcripts {
                        fields.insert(
                            "transcript".into(),
                            json!(record.map(|record| transcript_of(&self.table.run, record)).transpose()?),
                        );
                    }
                    writeln!(self.out, "{}", Value::Object(fields))?;
                }
            }
            self.next += 1;
        }
        Ok(())
    }

    fn write_csv(&mut self, fields: &Map<String, Value>) -> io::Result<()> {
        let mut lines = csv::Writer::from_writer(Vec::new());
        if self.next == 0 {
            lines.write_record(fields.keys().map(|name| inert(name)))?;
        }
        lines.write_record(fields.values().map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) => inert(text),
            other => other.to_string(),
        }))?;
        self.out.write_all(&lines.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

pub(crate) fn row_fields(table: &Table, row: Row<'_>, winner: Option<&Winner>) -> Map<String, Value> {
    let state = table.state();
    let (key, row_state) = (row.key(), state.rows()[row.index as usize]);
    let outcome = row_state.outcome.unwrap_or(Outcome::Missing);
    let record = winner.map(|(record, _)| record);
    let metrics = record.filter(|_| outcome.is_result()).map_or(&row.group.unanswered, |record| &record.metrics);
    let reason = state.errors().get(&row.index).or(record.and_then(|record| record.reason.as_ref()));
    let fixed = [
        ("model", json!(key.model)),
        ("task_id", json!(key.task_id)),
        ("condition", json!(key.condition)),
        ("budget", json!(key.budget)),
        ("catalog_size", json!(key.catalog_size)),
        ("repeat", json!(key.repeat)),
        ("outcome", json!(outcome)),
        (metric::PASSED, json!(metrics.get(metric::PASSED).and_then(Metric::count) == Some(1))),
        ("attempts", json!(row_state.attempts - row_state.excused)),
        ("worker", json!(winner.map(|(_, worker)| worker))),
        ("answer", json!(record.and_then(|record| record.answer.as_ref()))),
        ("reason", json!(reason.map(|reason| &reason.message))),
        ("model_id", json!(state.manifest().model(&key.model).map(|spec| &spec.id))),
        ("runtime", json!(state.pin(&key.model).map(|pin| &pin.runtime))),
        ("stratum", json!(row.group.stratum)),
        ("cluster", json!(row.task.cluster)),
        ("row", json!(row.index)),
        ("trace_id", json!(record.and_then(|record| record.trace_id.as_ref()))),
        ("family", json!(row.group.labels.get("family"))),
    ];
    let mut fields: Map<_, _> = fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    for (position, spec) in state.manifest().metrics.iter().enumerate() {
        let metric = metrics.get(&spec.name);
        let value = metric
            .and_then(Metric::count)
            .map_or_else(|| json!(metric.and_then(Metric::value).or(table.measured(position, row.index))), Value::from);
        fields.entry(&spec.name).or_insert(value);
    }
    fields
}

pub(crate) fn transcript_of(run: &Replayed, record: &RowRecord) -> Result<Value, AnalysisError> {
    let mut bytes = Vec::new();
    for chunk in &record.transcript {
        bytes.extend(run.chain.locate(*chunk)?.read()?);
    }
    Ok(serde_json::from_slice(&bytes)?)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse().is_ok_and(f64::is_finite) { format!("'{text}") } else { text.to_owned() }
}
