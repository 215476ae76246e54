//! One record for each planned row, in the plan's order.

mod fields;
mod inspect;
mod junit;
mod parquet;

use std::io::Write;

use serde_json::{Value, json};

pub use self::fields::ExportedRow;
pub(crate) use self::fields::row_fields;
use crate::report::{Report, tables};
use crate::stored::Stored;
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
    /// These three hold the report's findings, and no rows.
    Markdown,
    Latex,
    Junit,
}

pub fn export(bundle: &Bundle, format: Format, mut out: impl Write + Send) -> Result<(), AnalysisError> {
    match format {
        Format::Jsonl { transcripts } => write_jsonl(&Stored::open(bundle)?, transcripts, &mut out)?,
        Format::Csv => write_csv(&Stored::open(bundle)?, &mut out)?,
        Format::Parquet => parquet::write(&Stored::open(bundle)?, &mut out)?,
        Format::Inspect => inspect::write(&Stored::open(bundle)?, &Report::of(bundle)?, &mut out)?,
        Format::Markdown => out.write_all(tables::markdown(&Report::of(bundle)?).as_bytes())?,
        Format::Junit => out.write_all(junit::junit(&Report::of(bundle)?).as_bytes())?,
        Format::Latex => out.write_all(tables::latex(&Report::of(bundle)?).as_bytes())?,
    }
    Ok(out.flush()?)
}

fn write_jsonl(stored: &Stored, transcripts: bool, out: &mut impl Write) -> Result<(), AnalysisError> {
    stored.each_row_and_task(|row, task, winner| {
        let mut fields = row_fields(stored, row, task, winner.as_ref());
        let record = winner.as_ref().map(|(record, _)| record);
        fields.insert("details".into(), json!(record.map(|record| &record.details)));
        if transcripts {
            fields.insert("transcript".into(), json!(record.map(|record| stored.transcript(record)).transpose()?));
        }
        Ok(writeln!(out, "{}", Value::Object(fields))?)
    })
}

fn write_csv(stored: &Stored, out: &mut impl Write) -> Result<(), AnalysisError> {
    stored.each_row_and_task(|row, task, winner| {
        let fields = row_fields(stored, row, task, winner.as_ref());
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

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse().is_ok_and(f64::is_finite) { format!("'{text}") } else { text.to_owned() }
}
