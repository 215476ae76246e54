//! `rescore`: this build's scorers on a bundle's stored outputs.

use std::collections::BTreeMap;

use anyhow::anyhow;
use rtin_analysis::stored::Stored;
use rtin_analysis::table::{Rescoring, Scores};
use rtin_analysis::verify::Verified;
use rtin_analysis::{AnalysisError, Bundle, Receipt, sealing};
use rtin_core::metric::PASSED;
use rtin_core::row::Outcome;
use rtin_core::text::{counted, excerpt};
use rtin_ledger::Blob;
use rtin_ledger::note::Note;
use serde_json::json;

use super::bundle::copy_bundle;
use crate::args::Rescore;
use crate::history::History;
use crate::suites;
use crate::{settings, this_build};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json};

pub struct Rescored {
    before: Verified,
    receipt: Receipt,
    scored: u64,
    changed: usize,
    /// Rows that changed in whether they pass.
    flipped: u64,
}

/// The caller holds the bundle's lock.
pub async fn score_again(bundle: &Bundle) -> anyhow::Result<Rescored> {
    let key = settings::signer()?;
    let before = sealing::ready_to_amend(bundle, &key)?;
    let mut stored = Stored::open(bundle)?;
    stored.forget_rescoring();
    let (manifest, tasks) = (stored.state().manifest(), stored.tasks()?);
    let named = manifest.blobs.iter().map(|(name, digest)| anyhow::Ok((name.clone(), stored.blob(*digest)?.to_vec())));
    let protocol = suites::runners().open(
        manifest,
        &named.collect::<Result<BTreeMap<_, _>, _>>()?,
        settings::sandbox(&[bundle.folder()])?,
    )?;

    let (mut changed, mut scored, mut flipped) = (Rescoring::default(), 0_u64, 0_u64);
    let runtime = tokio::runtime::Handle::current();
    tokio::task::block_in_place(|| {
        stored.each_row(|row, winner| {
            let Some((record, _)) = winner.filter(|(record, _)| record.outcome == Outcome::Completed) else {
                return Ok(());
            };
            let transcript = stored.transcript(&record)?;
            let scoring = protocol.rescore(&tasks[row.task_index as usize], &record, &transcript);
            let verdict = runtime
                .block_on(scoring)
                .map_err(|stop| AnalysisError::Unsuited(format!("{} cannot be scored: {stop}", row.key())))?;
            scored += 1;
            flipped += u64::from(verdict.metrics.get(PASSED) != record.metrics.get(PASSED));
            let answer = verdict.answer.map(|answer| excerpt(&answer, rtin_core::row::ANSWER_CHARS));
            if answer != record.answer
                || verdict.metrics.iter().any(|(name, value)| record.metrics.get(name) != Some(value))
            {
                changed.0.insert(
                    row.index,
                    Scores { attempt: record.attempt, answer, metrics: verdict.metrics, details: verdict.details },
                );
            }
            Ok(())
        })
    })?;
    if scored == 0 {
        return Err(bad_input("the run has no completed row to score"));
    }
    let suite_version =
        suites::runners().versions().remove(&manifest.suite.id).ok_or_else(|| anyhow!("the suite is unknown"))?;
    let scores = Blob::new(serde_json::to_vec(&changed)?);
    let note = Note::Rescored { suite_version, build: this_build(), scores: scores.digest() };
    let receipt = sealing::amend(bundle, vec![note], vec![scores], &key)?;
    Ok(Rescored { before, receipt, scored, changed: changed.0.len(), flipped })
}

pub async fn rescore(args: Rescore) -> anyhow::Result<()> {
    let mut bundle = Bundle::open(&args.bundle, suites::analysers())?;
    if let Some(out) = &args.out {
        copy_bundle(&bundle, out)?;
        bundle = Bundle::at(out, suites::analysers());
    }
    let _lock = settings::lock(bundle.folder())?;
    let Rescored { before, receipt, scored, changed, flipped } = score_again(&bundle).await?;
    super::bundle::warn_of_stale_files(&bundle);
    History::open()?.finish(receipt.summary())?;
    if args.json.wanted {
        return Ok(print_json(&json!({
            "rows_scored": scored,
            "rows_changed": changed,
            "passes_changed": flipped,
            "result_state": receipt.result_state,
            "receipt_digest": receipt.receipt_digest,
            "previous_receipt": before.receipt_digest,
        }))?);
    }
    Ok(print(format_args!(
        "Scored {} again: {} changed, {flipped} of them in whether they pass.\nThe run was {} and is {}.\nReceipt {} cites {}.",
        counted(scored, "row"),
        changed,
        before.result_state,
        receipt.result_state.name(),
        receipt.receipt_digest,
        before.receipt_digest
    ))?)
}
