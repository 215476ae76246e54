//! Gives a sealed run its receipt, and takes it back for a retry or an amendment.

use rtin_core::keys::SecretKey;
use rtin_core::text::counted;
use rtin_ledger::event::Summary;
use rtin_ledger::note::Note;
use rtin_ledger::run::{self, Depth, Resumed};
use rtin_ledger::{Archive, Blob, Event, FolderArchive, LedgerError, SegmentRef};

use crate::analysis::Analysis;
use crate::receipt::Preamble;
use crate::receipt::{RECEIPT, RECEIPT_FILES, SIGNED_RECEIPT};
use crate::suite::Analysers;
use crate::verify::{Verified, verify};
use crate::{AnalysisError, Bundle, Receipt};

/// Signs and stores the receipt of a sealed run.
pub fn issue(
    archive: &dyn Archive,
    run_id: &str,
    key: &SecretKey,
    suites: Analysers,
) -> Result<Receipt, AnalysisError> {
    let receipt = Analysis::of(archive.store(run_id), Depth::Transcripts, suites)?.receipt()?;
    receipt.ending.ok_or(AnalysisError::Unfinished)?;
    receipt.write(archive, key)?;
    Ok(receipt)
}

fn head_of(run: &Resumed) -> Result<SegmentRef, LedgerError> {
    run.chain.head().ok_or(LedgerError::NoRun)
}

/// The stored receipt, if it is of the run's head. One of a head that the ledger lacks is an error: going on would run
/// committed rows again, and sign over the damage.
fn stored(archive: &dyn Archive, run: &Resumed) -> Result<Option<Preamble>, AnalysisError> {
    let head = head_of(run)?;
    let Some(bytes) = archive.receipt_file(run.state.run_id(), head, RECEIPT)? else { return Ok(None) };
    let preamble = Preamble::parse(&bytes)?;
    let named = preamble.raw_artifact_refs.ledger_head;
    if !run.chain.contains(named) {
        preamble.check_head(Some(head))?;
    }
    Ok((named == head).then_some(preamble))
}

/// `None` until the run has a receipt.
pub fn summary(archive: &dyn Archive, run: &Resumed) -> Result<Option<Summary>, AnalysisError> {
    let Some((receipt, ending)) = stored(archive, run)?.zip(run.state.ending()) else { return Ok(None) };
    Ok(Some(Summary {
        run_id: run.state.run_id().to_owned(),
        name: run.state.manifest().name.clone(),
        started_at: run.started_at,
        head: head_of(run)?,
        ending,
        rows: run.state.counts(),
        result_state: receipt.result_state,
        uses_fixture: run.state.uses_fixture(),
    }))
}

impl Receipt {
    /// `None` while the run is open.
    pub fn summary(&self) -> Option<Summary> {
        Some(Summary {
            run_id: self.run_id.clone(),
            name: self.name.clone(),
            started_at: self.started_at,
            head: self.raw_artifact_refs.ledger_head,
            ending: self.ending?,
            rows: self.metric_records.rows,
            result_state: self.result_state.name().to_owned(),
            uses_fixture: self.uses_fixture(),
        })
    }
}

/// Why a run with this summary, or with none, cannot be retried.
pub fn objection_to_retry(summary: Option<&Summary>) -> Option<String> {
    match summary.map(|summary| summary.rows) {
        None => Some("the run is not finished; its rows can be retried once it is".to_owned()),
        Some(rows) => (rows.error + rows.missing == 0).then(|| {
            format!("all of the run's {} have results, which are never retried", counted(rows.results(), "row"))
        }),
    }
}

/// Opens the run's `error` and `missing` rows again. Its signed receipt moves into the ledger.
pub fn retry(archive: &dyn Archive, run: &mut Resumed) -> Result<(), AnalysisError> {
    if let Some(objection) = objection_to_retry(summary(archive, run)?.as_ref()) {
        return Err(AnalysisError::Unsuited(objection));
    }
    let (run_id, head) = (run.state.run_id().to_owned(), head_of(run)?);
    let receipt = stored(archive, run)?.ok_or(AnalysisError::Unfinished)?.receipt_digest;
    let signed = archive.receipt_file(&run_id, head, SIGNED_RECEIPT)?.map(Blob::new);
    // After a crash from here to the commit, the run is sealed without a receipt, and gets the same one again.
    RECEIPT_FILES.iter().rev().try_for_each(|file| archive.set_receipt_file(&run_id, head, file, None))?;
    let events = run::reopen(&mut run.state, receipt, signed.as_ref().map(Blob::digest));
    let events = events.map_err(|problem| LedgerError::Event { segment: head, position: 0, problem })?;
    Ok(run.chain.commit(&events, signed.into_iter().collect())?)
}

/// Gives a bundle its receipt if an amendment was cut short before that was written. Fails unless it then verifies,
/// so that a new signature never covers damage.
pub fn ready_to_amend(bundle: &Bundle, key: &SecretKey) -> Result<Verified, AnalysisError> {
    let archive = FolderArchive::Bundle(bundle.folder().to_owned());
    let run = run::resume(&archive, "")?;
    if bundle.has_receipt() && run.state.ending().is_some() {
        let named = Preamble::parse(&bundle.read(RECEIPT)?)?.receipt_digest;
        if run.state.previous_receipt() == Some(named) {
            issue(&archive, "", key, bundle.suites)?;
        }
    }
    verify(bundle, &[])
}

/// Adds notes to a finished run. Its signed receipt moves into the ledger, and `key` signs one that cites it.
pub fn amend(
    bundle: &Bundle,
    notes: Vec<Note>,
    mut blobs: Vec<Blob>,
    key: &SecretKey,
) -> Result<Receipt, AnalysisError> {
    let receipt = ready_to_amend(bundle, key)?.receipt_digest;
    let (archive, signed) =
        (FolderArchive::Bundle(bundle.folder().to_owned()), Blob::new(bundle.read(SIGNED_RECEIPT)?));
    let amended = Event::Amended { receipt, signed: signed.digest() };
    let events: Vec<_> = [amended].into_iter().chain(notes.into_iter().map(Event::Noted)).collect();
    blobs.push(signed);
    run::resume(&archive, "")?.chain.commit(&events, blobs)?;
    issue(&archive, "", key, bundle.suites)
}
