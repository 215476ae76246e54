//! The page's columns of rows, and their transcripts as far as there is room.

use std::collections::BTreeMap;
use std::io::Write;

use rtin_core::row::Outcome;
use rtin_core::text::excerpt;
use serde_json::Value;

use super::blocks::Column;
use super::transcripts::{Packer, RowTranscript};
use crate::stored::Stored;
use crate::table::Table;
use crate::{AnalysisError, explanation};

const EXCERPT_CHARS: usize = 160;

/// What the page calls a row's result. Its column holds positions in this list.
pub const RESULTS: [&str; 8] =
    ["passed", "failed", "no verdict", "too long for the context", "over budget", "error", "not run", "not needed"];

fn result_of(table: &Table, row: u32) -> usize {
    match table.outcome(row) {
        Outcome::Completed => table.verdict(row).map_or(2, |verdict| usize::from(verdict < 1.0)),
        Outcome::ContextOverflow => 3,
        Outcome::BudgetExceeded => 4,
        Outcome::Error => 5,
        Outcome::Missing => 6,
        Outcome::Skipped => 7,
    }
}

fn write_metrics(table: &Table, page: &mut impl Write) -> Result<(), AnalysisError> {
    let rows = 0..table.state().layout().row_count();
    for metric in 0..table.state().manifest().metrics.len() {
        if rows.clone().any(|row| table.measured(metric, row).is_some()) {
            let mut column = Column::new(format!("metric-{metric}"));
            for row in rows.clone() {
                // The page shows three digits.
                column.push(table.measured(metric, row).map(|value| match value.fract() == 0.0 || value > 1000.0 {
                    true => Value::from(value.round() as i64),
                    false => Value::from(format!("{value:.4e}").parse::<f64>().unwrap_or(value)),
                }))?;
            }
            column.write(page)?;
        }
    }
    Ok(())
}

/// Returns how many rows each worker ended.
pub fn write(stored: &Stored, lines: &[String], page: &mut impl Write) -> Result<BTreeMap<String, u64>, AnalysisError> {
    let (table, per_task) = (&stored.table, stored.layout().rows_per_task());
    let [mut results, mut answers, mut reasons] = ["result", "answer", "why"].map(Column::new);
    let mut workers: BTreeMap<_, _> =
        stored.state().enrolments().iter().map(|joined| (joined.worker.clone(), 0)).collect();
    let (mut packer, mut task) = (Packer::new(), Value::Null);
    stored.each_row(|row, winner| {
        if row.index.is_multiple_of(per_task) {
            let line = &lines[row.task_index as usize];
            let passes = (row.index..row.index + per_task).filter(|row| result_of(table, *row) == 0).count();
            task = serde_json::from_str(line)?;
            packer.begin_task(row.task_index, line, (1..per_task as usize).contains(&passes), page)?;
        }
        results.push(result_of(table, row.index))?;
        let given_up = stored.state().errors().get(&row.index).map(|reason| reason.message.clone());
        let Some((record, worker)) = winner else {
            answers.push(None::<&str>)?;
            return reasons.push(given_up);
        };
        *workers.entry(worker).or_default() += 1;
        let why =
            given_up.or_else(|| explanation::of_stop(&record)).unwrap_or_else(|| stored.suite.explain(&task, &record));
        answers.push(record.answer.as_deref().map(|answer| excerpt(answer, EXCERPT_CHARS)))?;
        reasons.push(excerpt(&why, EXCERPT_CHARS))?;
        if packer.keeps_task() {
            let abridged = stored.abridged(&record);
            packer.add(row.index, RowTranscript { why, details: record.details, abridged });
        }
        Ok(())
    })?;
    packer.finish(page)?;
    for column in [results, answers, reasons] {
        column.write(page)?;
    }
    write_metrics(table, page)?;
    Ok(workers)
}
