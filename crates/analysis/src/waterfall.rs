//! One row's trace, drawn from the ledger alone.

use std::fmt;

use jiff::Timestamp;
use rtin_core::row::RowRecord;
use rtin_core::text::{excerpt, grouped, printable};
use rtin_core::trace::{Part, TraceId, attempt_spans};
use rtin_core::transcript::Transcript;
use rtin_ledger::run::{Depth, replay};
use serde::Serialize;

use crate::figures::plain_table;
use crate::{AnalysisError, Bundle};
use rtin_ledger::BlobReader;

const BAR_CELLS: f64 = 40.0;

#[derive(Serialize)]
pub struct Waterfall {
    row: String,
    trace_id: String,
    /// Each follows its parent.
    spans: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    depth: usize,
    name: String,
    start: Timestamp,
    end: Timestamp,
    note: String,
}

fn note_on(part: Part<'_>, record: &RowRecord, worker: &str) -> String {
    match part {
        Part::Attempt => {
            let reason = record.reason.as_ref().map_or(String::new(), |reason| format!(": {}", reason.message));
            format!("on {worker}, {}{reason}", record.outcome.name())
        }
        Part::Call(call) => match (call.completion.as_ref().and_then(|reply| reply.usage), &call.error) {
            (Some(usage), _) => {
                let cached = usage
                    .cached_tokens
                    .filter(|tokens| *tokens > 0)
                    .map(|tokens| format!(" ({} cached)", grouped(tokens)));
                format!(
                    "{} in{}, {} out",
                    grouped(usage.input_tokens),
                    cached.unwrap_or_default(),
                    grouped(usage.output_tokens)
                )
            }
            (None, error) => error.clone().unwrap_or_default(),
        },
        Part::Step | Part::Scoring => String::new(),
    }
}

impl Waterfall {
    /// `wanted` names the row as `show` takes it.
    pub fn of(bundle: &Bundle, wanted: &str) -> Result<Self, AnalysisError> {
        bundle.receipt_digest()?;
        let (mut index, mut attempts) = (None, Vec::new());
        let run = replay(bundle.store(), Depth::Fold, |state, attempt| {
            let index =
                index.get_or_insert_with(|| crate::show::find(state.layout(), wanted).ok().map(|row| row.index));
            if *index == Some(attempt.record.index) {
                attempts.push((attempt.record.clone(), attempt.worker.to_owned(), attempt.committed_at));
            }
        })?;
        let row = crate::show::find(run.state.layout(), wanted)?;
        let mut spans = Vec::new();
        for (record, worker, committed_at) in &attempts {
            let Transcript { calls, .. } =
                serde_json::from_slice(&BlobReader::default().chunks(&run.chain, &record.transcript)?.joined())?;
            let of_attempt = attempt_spans(record, &calls);
            let signed_at = of_attempt.first().map_or(record.started_at, |attempt| attempt.end);
            for span in of_attempt {
                let note = note_on(span.part, record, worker);
                spans.push(Line { depth: span.depth, name: span.name, start: span.start, end: span.end, note });
            }
            let (name, note) = ("commit".to_owned(), "from the signature to the segment".to_owned());
            spans.push(Line { depth: 1, name, start: signed_at, end: signed_at.max(*committed_at), note });
        }
        if let Some((start, end)) =
            spans.iter().map(|span| span.start).min().zip(spans.iter().map(|span| span.end).max())
        {
            spans.insert(
                0,
                Line { depth: 0, name: format!("row {}", row.condition.label), start, end, note: String::new() },
            );
        }
        let trace_id = TraceId::of_row(run.state.run_id(), row.index).to_string();
        Ok(Self { row: format!("Row {}: {}", row.index, row.key()), trace_id, spans })
    }
}

impl fmt::Display for Waterfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\ntrace {}\n", printable(&self.row), self.trace_id)?;
        let Some(root) = self.spans.first() else { return f.write_str("No attempt at this row was reported.") };
        let since = |start: Timestamp, end: Timestamp| end.duration_since(start).as_secs_f64();
        let cell = |time| {
            (since(root.start, time) / since(root.start, root.end).max(1e-9) * BAR_CELLS).min(BAR_CELLS - 1.0) as usize
        };
        let line = |span: &Line| {
            let bar = ".".repeat(cell(span.start)) + &"#".repeat(cell(span.end).saturating_sub(cell(span.start)) + 1);
            let name = format!("{}{}", "  ".repeat(span.depth), excerpt(&span.name, 40));
            vec![
                name,
                format!("{:>10.1}", since(span.start, span.end) * 1000.0),
                format!("{bar:.<40}"),
                excerpt(&span.note, 70),
            ]
        };
        f.write_str(&plain_table(&["span", "        ms", "", ""], self.spans.iter().map(line)))
    }
}
