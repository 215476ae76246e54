//! `report.html`: one file with its data, style and script. The script draws it, and sets text only as text.

mod blocks;
mod rows;
mod sides;
mod tasks;
mod transcripts;

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rtin_core::Digest;
use rtin_core::program::Program;
use serde_json::{Value, json};

use crate::analysis::Analysis;
use crate::report::{Report, Terms};
use crate::stored::Stored;
use crate::suite::Analysers;
use crate::table::Table;
use crate::{AnalysisError, Bundle, Receipt};

const STYLE: &str = include_str!("assets/report.css");
/// The suite's script goes between these two.
const PIECES: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/format.js"),
    include_str!("assets/data.js"),
    include_str!("assets/address.js"),
    include_str!("assets/plots.js"),
    include_str!("assets/opening.js"),
    include_str!("assets/live.js"),
    include_str!("assets/curves.js"),
    include_str!("assets/disagreements.js"),
    include_str!("assets/totals.js"),
    include_str!("assets/rows.js"),
    include_str!("assets/transcripts.js"),
    include_str!("assets/statistics.js"),
    include_str!("assets/resources.js"),
    include_str!("assets/provenance.js"),
);
const LAYOUT: &str = include_str!("assets/report.js");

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
    /// Set for a page that is served. It then asks its server for newer versions.
    pub version: Option<String>,
    receipt: Receipt,
    stored: Stored,
    suites: Analysers,
}

impl Page {
    pub fn of(bundle: &Bundle) -> Result<Self, AnalysisError> {
        let receipt_digest = bundle.receipt_digest()?;
        let analysis = Analysis::of_table(Table::for_page(bundle.store())?, bundle.suites);
        let (receipt, terms) = (analysis.receipt()?, Terms::of_table(&analysis.table, bundle.suites));
        Ok(Self {
            report: Report::of_receipt(bundle, terms, receipt.clone(), receipt_digest),
            version: None,
            receipt,
            stored: Stored::of(analysis),
            suites: bundle.suites,
        })
    }

    fn summary(&self, workers: BTreeMap<String, u64>) -> Result<Value, AnalysisError> {
        let Self { report, receipt, stored, .. } = self;
        let (table, manifest) = (&stored.table, stored.state().manifest());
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
        let sides = sides::all(table, &report.findings, self.suites);
        Ok(json!({
            "receipt": receipt,
            "receipt_digest": report.receipt_digest,
            "answer": report.answer(),
            "compared": sides::compared(table, &report.findings, &sides).unwrap_or_default(),
            "sides": sides,
            "cost": {"metric": manifest.cost.metric(), "unit": manifest.cost.in_words()},
            "is_fixture": report.uses_fixture(),
            "is_judge_corrected": table.fewest_labels.is_some(),
            "results": rows::RESULTS,
            "workers": workers,
            "updated_at": table.run.updated_at,
            "version": self.version,
            "manifest": settings,
            "prompts": prompts_and_programs(stored)?,
            "reproduce": ["rtinctl verify BUNDLE", if is_served { "rtinctl reproduce BUNDLE --config MODELS.toml" } else { "rtinctl reproduce BUNDLE" }],
        }))
    }

    pub fn write(&self, mut out: impl Write) -> Result<(), AnalysisError> {
        let stored = &self.stored;
        let source = [PIECES, stored.suite.page_script(), LAYOUT].concat();
        let [script, style] = [&source, STYLE].map(|text| BASE64_STANDARD.encode(Digest::of(text).0));
        let connect = if self.version.is_some() { "; connect-src 'self'" } else { "" };
        let title = stored.state().manifest().name.replace('&', "&amp;").replace('<', "&lt;");
        let fixture = if stored.state().uses_fixture() { "Fixture run: " } else { "" };
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; script-src 'sha256-{script}'; style-src 'sha256-{style}'{connect}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{fixture}{title}</title>
<style>{STYLE}</style>
<body>
<main></main>
<noscript>This page is drawn by its own script. <code>rtinctl report</code> prints the same result.</noscript>
"#
        )?;
        let lines = stored.table.tasks()?;
        tasks::write(stored, &lines, &mut out)?;
        let workers = rows::write(stored, &lines, &mut out)?;
        writeln!(out, r#"<script type="application/json" id="summary">{}</script>"#, inert(&self.summary(workers)?))?;
        writeln!(out, "<script>{source}</script>")?;
        Ok(out.flush()?)
    }
}
