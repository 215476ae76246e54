//! One record for each planned row, in the plan's order.

mod inspect;
mod parquet;

use std::io::Write;

use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::row::Outcome;
use serde_json::{Map, Value, json};

use crate::report::{Report, tables};
use crate::stored::{Stored, Winner};
use crate::table::Table;
use crate::{AnalysisError, Bundle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jsonl {
        transcripts: bool,
    },
    Csv,
    Parquet,
    /// Inspect's JSON log.
    Inspect,
    /// These two hold the report's tables, and no rows.
    Markdown,
    Latex,
}

pub fn export(bundle: &Bundle, format: Format, mut out: impl Write + Send) -> Result<(), AnalysisError> {
    match format {
        Format::Jsonl { transcripts } => write_jsonl(&Stored::open(bundle)?, transcripts, &mut out)?,
        Format::Csv => write_csv(&Stored::open(bundle)?, &mut out)?,
        Format::Parquet => parquet::write(&Stored::open(bundle)?, &mut out)?,
        Format::Inspect => inspect::write(&Stored::open(bundle)?, &Report::of(bundle)?, &mut out)?,
        Format::Markdown => out.write_all(tables::markdown(&Report::of(bundle)?).as_bytes())?,
        Format::Latex => out.write_all(tables::latex(&Report::of(bundle)?).as_bytes())?,
    }
    Ok(out.flush()?)
}

fn write_jsonl(stored: &Stored, transcripts: bool, out: &mut impl Write) -> Result<(), AnalysisError> {
    stored.each_row(|row, winner| {
        let mut fields = row_fields(&stored.table, row, winner.as_ref());
        let record = winner.as_ref().map(|(record, _)| record);
        fields.insert("details".into(), json!(record.map(|record| &record.details)));
        if transcripts {
            fields.insert("transcript".into(), json!(record.map(|record| stored.transcript(record)).transpose()?));
        }
        Ok(writeln!(out, "{}", Value::Object(fields))?)
    })
}

fn write_csv(stored: &Stored, out: &mut impl Write) -> Result<(), AnalysisError> {
    stored.each_row(|row, winner| {
        let fields = row_fields(&stored.table, row, winner.as_ref());
        let mut lines = csv::Writer::from_writer(Vec::new());
        if row.index == 0 {
            lines.write_record(fields.keys().map(|name| inert(name))).map_err(std::io::Error::from)?;
        }
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => inert(text),
            other => other.to_string(),
        };
        lines.write_record(fields.values().map(cell)).map_err(std::io::Error::from)?;
        Ok(out.write_all(&lines.into_inner().map_err(csv::IntoInnerError::into_error)?)?)
    })
}

pub(crate) fn row_fields(table: &Table, row: Row<'_>, winner: Option<&Winner>) -> Map<String, Value> {
    let state = table.state();
    let (key, row_state) = (row.key(), state.rows()[row.index as usize]);
    let outcome = row_state.outcome.unwrap_or(Outcome::Missing);
    let record = winner.map(|(record, _)| record);
    let no_metrics = metric::Metrics::new();
    let stand_ins = if outcome == Outcome::Missing { &no_metrics } else { &row.group.unanswered };
    let metrics = record.filter(|_| outcome.is_result()).map_or(stand_ins, |record| &record.metrics);
    let reason = state.errors().get(&row.index).or(record.and_then(|record| record.reason.as_ref()));
    let fixed = [
        ("model", json!(key.model)),
        ("task_id", json!(key.task_id)),
        ("condition", json!(key.condition)),
        ("budget", json!(key.budget)),
        ("catalog_size", json!(key.catalog_size)),
        ("repeat", json!(key.repeat)),
        ("outcome", json!(outcome)),
        (
            metric::PASSED,
            json!((outcome != Outcome::Missing).then(|| metrics.get(metric::PASSED) == Some(&Metric::flag(true)))),
        ),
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

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse().is_ok_and(f64::is_finite) { format!("'{text}") } else { text.to_owned() }
}
