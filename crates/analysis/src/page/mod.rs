//! `report.html`: one file with its data, style and script. The script draws it, and sets text only as text.

mod transcripts;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rtin_core::Digest;
use rtin_core::program::Program;
use rtin_core::text::excerpt;
use rtin_ledger::run::Depth;
use serde_json::{Value, json};

use crate::export::row_fields;
use crate::report::Report;
use crate::stored::Stored;
use crate::{AnalysisError, Bundle, Receipt};

const STYLE: &str = include_str!("assets/report.css");
/// The suite's script goes between these two.
const PIECES: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/rows.js"),
    include_str!("assets/transcripts.js"),
);
const LAYOUT: &str = include_str!("assets/report.js");
/// A larger run's page has its findings alone.
const MOST_ROWS: u32 = 50_000;
/// Later tasks' transcripts are left to `rtinctl show`.
const MOST_TRANSCRIPT_BYTES: usize = 40 << 20;
const ANSWER_CHARS: usize = 200;

/// JSON in which no text can end the block.
fn inert(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// Texts by file name.
fn prompts_and_programs(stored: &Stored) -> Result<Value, AnalysisError> {
    let manifest = stored.state().manifest();
    let prompts = manifest.blobs.get("prompts").map(|digest| stored.blob(*digest)).transpose()?;
    let mut texts: serde_json::Map<_, _> = serde_json::from_slice(prompts.as_deref().unwrap_or(b"{}"))?;
    for (label, digest) in manifest.programs() {
        let program: Program = serde_json::from_slice(&stored.blob(digest)?)?;
        if program.stored_secret().is_some() {
            texts.insert(label.to_owned(), "It seems to hold a secret, and is not shown.".into());
            continue;
        }
        let Program { command, environment, secrets, files, .. } = program;
        texts.insert(
            label.to_owned(),
            format!("{:#}", json!({"command": command, "environment": environment, "secrets": secrets})).into(),
        );
        texts.extend(
            files.iter().map(|(path, file)| (format!("{label}: {path}"), file.text().unwrap_or("Not text.").into())),
        );
    }
    Ok(texts.into())
}

/// A run's result, read once for both the terminal and the page.
pub struct Page {
    pub report: Report,
    receipt: Receipt,
    stored: Stored,
}

impl Page {
    pub fn of(bundle: &Bundle) -> Result<Self, AnalysisError> {
        let (receipt_digest, analysis) = (bundle.receipt_digest()?, bundle.analyse(Depth::Transcripts)?);
        let receipt = analysis.receipt()?;
        Ok(Self {
            report: Report::of_receipt(
                bundle,
                &analysis.table.state().manifest().metrics,
                receipt.clone(),
                receipt_digest,
            ),
            receipt,
            stored: Stored::of(analysis),
        })
    }

    fn lists_rows(&self) -> bool {
        self.stored.layout().row_count() <= MOST_ROWS
    }

    fn summary(&self) -> Result<Value, AnalysisError> {
        let (Self { report, receipt, stored }, manifest) = (self, self.stored.state().manifest());
        let mut settings = manifest.clone();
        settings.corpus.tasks.clear();
        settings.choices.clear();
        let mut settings = serde_json::to_value(settings)?;
        settings["corpus"] =
            json!({"source": manifest.corpus.source, "split": manifest.corpus.split, "digest": manifest.corpus.digest});
        let is_served = report
            .models
            .iter()
            .any(|model| model.pin.as_ref().is_none_or(|pin| !pin.is_fixture() && pin.runtime != "embedded"));
        Ok(json!({
            "receipt": receipt,
            "receipt_digest": report.receipt_digest,
            "answer": report.answer(),
            "is_fixture": report.uses_fixture(),
            "lists_rows": self.lists_rows(),
            "manifest": settings,
            "prompts": prompts_and_programs(stored)?,
            "reproduce": ["rtinctl verify BUNDLE", if is_served { "rtinctl reproduce BUNDLE --config MODELS.toml" } else { "rtinctl reproduce BUNDLE" }],
        }))
    }

    pub fn write(&self, mut out: impl Write) -> Result<(), AnalysisError> {
        let (stored, summary) = (&self.stored, inert(&self.summary()?));
        let source = [PIECES, stored.suite.page_script(), LAYOUT].concat();
        let [script, style] = [&source, STYLE].map(|text| BASE64_STANDARD.encode(Digest::of(text).0));
        let title = stored.state().manifest().name.replace('&', "&amp;").replace('<', "&lt;");
        let fixture = if stored.state().uses_fixture() { "Fixture run: " } else { "" };
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{fixture}{title}</title>
<style>{STYLE}</style>
<body>
<main id="report"></main>
<noscript>This page is drawn by its own script. <code>rtinctl report</code> prints the same result.</noscript>
<script type="application/json" id="summary">{summary}</script>
"#
        )?;

        let rows =
            if self.lists_rows() { write_tasks(stored, &mut out)? } else { r#"{"columns":[],"rows":[]}"#.into() };
        writeln!(out, r#"<script type="application/json" id="rows">{rows}</script>"#)?;
        writeln!(out, "<script>{source}</script>")?;
        Ok(out.flush()?)
    }
}

/// Writes each task's transcripts. Returns the table of rows.
fn write_tasks(stored: &Stored, out: &mut impl Write) -> Result<String, AnalysisError> {
    let tasks = stored.tasks()?;
    let (mut columns, mut rows, mut of_task, mut room) =
        (Vec::new(), Vec::new(), serde_json::Map::new(), MOST_TRANSCRIPT_BYTES);
    stored.each_row(|row, winner| {
        let mut fields = row_fields(stored, row, &Value::Null, winner.as_ref());
        fields["answer"] = json!(fields["answer"].as_str().map(|answer| excerpt(answer, ANSWER_CHARS)));
        fields.insert("language".into(), json!(row.group.labels.get("language")));
        fields.insert("task_index".into(), row.task_index.into());
        if row.index == 0 {
            columns.extend(fields.keys().cloned());
        }
        rows.push(inert(&fields.into_values().collect()));
        if let Some((record, _)) = winner.filter(|_| room > 0) {
            of_task.insert(row.index.to_string(), transcripts::of_row(&record, stored.transcript_as(&record).ok()));
        }
        if room > 0 && stored.layout().row(row.index + 1).is_none_or(|next| next.task_index != row.task_index) {
            let packed = transcripts::pack(&tasks[row.task_index as usize], std::mem::take(&mut of_task))?;
            room = room.saturating_sub(packed.len());
            writeln!(out, r#"<script type="text/plain" id="task-{}">{packed}</script>"#, row.task_index)?;
        }
        Ok(())
    })?;
    Ok(format!(r#"{{"columns":{},"rows":[{}]}}"#, inert(&columns.into()), rows.join(",\n")))
}
