//! `rescore`: this build's scorers, or another scorer, on a bundle's stored outputs.

mod other;

use std::collections::BTreeMap;

use anyhow::anyhow;
use futures_util::future::try_join_all;
use rtin_analysis::stored::Stored;
use rtin_analysis::table::{Rescoring, Scores};
use rtin_analysis::verify::Verified;
use rtin_analysis::{AnalysisError, Bundle, Receipt, sealing};
use rtin_core::manifest::{Manifest, judge_of};
use rtin_core::meter::Meter;
use rtin_core::metric::Metric;
use rtin_core::metric::PASSED;
use rtin_core::row::Outcome;
use rtin_core::row::RowRecord;
use rtin_core::text::{counted, excerpt};
use rtin_eval::Score;
use rtin_eval::runner::{Runner, StoredRow};
use rtin_eval::scorers::{Scorers, kinds};
use rtin_ledger::Blob;
use rtin_ledger::note::Note;
use rtin_worker::Judge;
use serde_json::json;

use self::other::Other;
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
    counts: Counts,
}

/// Of rows, against their scores before this rescoring.
#[derive(Default)]
struct Counts {
    scored: u64,
    changed: u64,
    /// Changed in whether they pass.
    flipped: u64,
}

/// Scoring may wait on a judge or a sandbox.
const ROWS_AT_ONCE: usize = 16;

struct Scoring<'a> {
    stored: &'a Stored,
    runner: &'a dyn Runner,
    tasks: Vec<String>,
    judge: Option<&'a Judge>,
    /// Those that the study's own scorers give, when another takes their place.
    replaced_metrics: Vec<String>,
}

impl Scoring<'_> {
    /// `None` if the row's scores stand.
    async fn new_scores(&self, record: &RowRecord) -> Result<Option<Scores>, AnalysisError> {
        let Some(row) = self.stored.layout().row(record.index) else { return Ok(None) };
        let (transcript, meter) = (
            self.stored.transcript(record)?,
            self.judge.and_then(|judge| judge.meter(self.stored.state().manifest(), row)),
        );
        let stored =
            StoredRow { row, record, transcript: &transcript, judge: meter.as_ref().map(|meter| meter as &dyn Meter) };
        let scored = self.runner.rescore(&self.tasks[row.task_index as usize], stored).await;
        let Score { answer, mut metrics, details } =
            scored.map_err(|stop| AnalysisError::Unsuited(format!("{} cannot be scored: {stop}", row.key())))?;
        for name in self.replaced_metrics.iter().filter(|name| record.metrics.contains_key(*name)) {
            metrics
                .entry(name.clone())
                .or_insert_with(|| Metric::Unknown("another scorer has scored the row since".into()));
        }
        let answer = answer.map(|answer| excerpt(&answer, rtin_core::row::ANSWER_CHARS));
        let samples = rtin_core::bank::DETAIL;
        let is_same = answer == record.answer
            && metrics.iter().all(|(name, value)| record.metrics.get(name) == Some(value))
            && details.get(samples) == record.details.get(samples);
        Ok((!is_same).then_some(Scores { attempt: record.attempt, answer, metrics, details }))
    }

    async fn of_batch(&self, records: &[RowRecord]) -> Result<Vec<Option<Scores>>, AnalysisError> {
        let scoring = try_join_all(records.iter().map(|record| self.new_scores(record)));
        let Some(judge) = self.judge else { return scoring.await };
        tokio::select! {
        scores = scoring => scores,
        why = judge.outage() => Err(AnalysisError::Unsuited(format!("the judge does not answer, and the bundle is unchanged: {why}"))),
        }
    }

    /// `previous` is the rescoring that this one replaces.
    fn all_rows(&self, previous: &Rescoring) -> Result<(Rescoring, Counts), AnalysisError> {
        let (mut changed, mut counts, mut batch) = (Rescoring::default(), Counts::default(), Vec::new());
        self.stored.each_row(|row, winner| {
            batch.extend(winner.map(|(record, _)| record).filter(|record| record.outcome == Outcome::Completed));
            if batch.len() < ROWS_AT_ONCE && row.index + 1 < self.stored.layout().row_count() {
                return Ok(());
            }
            let all_scores = tokio::runtime::Handle::current().block_on(self.of_batch(&batch))?;
            for (record, scores) in batch.drain(..).zip(all_scores) {
                changed.0.extend(scores.map(|scores| (record.index, scores)));
                let (was, is) = (previous.applied_to(&record), changed.applied_to(&record));
                counts.scored += 1;
                counts.changed += u64::from((&was.answer, &was.metrics) != (&is.answer, &is.metrics));
                counts.flipped += u64::from(was.metrics.get(PASSED) != is.metrics.get(PASSED));
            }
            Ok(())
        })?;
        Ok((changed, counts))
    }
}

/// The caller holds the bundle's lock.
pub async fn score_again(bundle: &Bundle, other: Option<&Other>) -> anyhow::Result<Rescored> {
    let key = settings::signer()?;
    let before = sealing::ready_to_amend(bundle, &key)?;
    let mut stored = Stored::open(bundle)?;
    let previous = stored.forget_rescoring();
    let (own, mut tasks, mut replaced_metrics) = (stored.state().manifest(), stored.tasks()?, Vec::new());
    if let Some(other) = other {
        tasks = tasks.iter().map(|line| other.task(line)).collect::<Result<_, _>>()?;
        replaced_metrics
            .extend(Scorers::new(&own.scorer)?.metrics(kinds().into_iter()).into_iter().map(|spec| spec.name));
    } else if judge_of(&own.scorer).is_some() {
        return Err(bad_input("a bundle does not say where its judge is served; pass --scorer with the study file"));
    }
    let manifest = Manifest { scorer: other.map_or(&own.scorer, |other| &other.noted.table).clone(), ..own.clone() };
    let named = manifest.blobs.iter().map(|(name, digest)| anyhow::Ok((name.clone(), stored.blob(*digest)?.to_vec())));
    let runner = suites::runners().open(
        &manifest,
        &named.collect::<Result<BTreeMap<_, _>, _>>()?,
        settings::sandbox(&[bundle.folder()])?,
    )?;
    let scoring = Scoring {
        stored: &stored,
        runner: &*runner,
        tasks,
        judge: other.and_then(|other| other.judge.as_ref()),
        replaced_metrics,
    };
    let (changed, counts) = tokio::task::block_in_place(|| scoring.all_rows(&previous))?;
    if counts.scored == 0 {
        return Err(bad_input("the run has no completed row to score"));
    }

    let suite_version =
        suites::runners().versions().remove(&manifest.suite.id).ok_or_else(|| anyhow!("the suite is unknown"))?;
    let (scores, scorer) = (Blob::new(serde_json::to_vec(&changed)?), other.map(|other| other.noted.clone().into()));
    let note = Note::Rescored { suite_version, build: this_build(), scores: scores.digest(), scorer };
    let receipt = sealing::amend(bundle, vec![note], vec![scores], &key)?;
    Ok(Rescored { before, receipt, counts })
}

async fn score_in_place_or_copy(args: &Rescore, mut bundle: Bundle, other: Option<&Other>) -> anyhow::Result<Rescored> {
    if let Some(out) = &args.out {
        copy_bundle(&bundle, out)?;
        bundle = Bundle::at(out, suites::analysers());
    }
    let _lock = settings::lock(bundle.folder())?;
    let rescored = score_again(&bundle, other).await?;
    super::bundle::warn_of_stale_files(&bundle);
    Ok(rescored)
}

pub async fn rescore(args: Rescore) -> anyhow::Result<()> {
    let (bundle, mut other) = (Bundle::open(&args.bundle, suites::analysers())?, None);
    if let Some(named) = &args.scorer {
        other = Some(Other::open(&other::read_file(named)?, Stored::open(&bundle)?.layout()).await?);
    }
    let rescored = score_in_place_or_copy(&args, bundle, other.as_ref()).await;
    if let Some(other) = other {
        other.close().await;
    }
    let Rescored { before, receipt, counts: Counts { scored, changed, flipped } } = rescored?;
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
