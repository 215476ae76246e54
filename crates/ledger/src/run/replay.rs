//! Starts a run's chain, and folds one from its store.

use std::sync::Arc;

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::manifest::Manifest;
use rtin_core::pin::Build;
use rtin_core::row::RowRecord;

use super::{FoldError, RowRefusal, RunState, Standing};
use crate::note::Note;
use crate::{Blob, Chain, Event, LedgerError, Store};

/// Both depths check every segment's digest and link, and every rule of the fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Fold,
    /// Also checks each row's signature, and unpacks and hashes each blob.
    Audit,
}

/// One recorded attempt, as the fold met it.
pub struct Attempt<'a> {
    pub record: &'a RowRecord,
    pub worker: &'a str,
    pub standing: Standing,
    pub committed_at: Timestamp,
    /// As far as it has been read, which includes the attempt's transcript.
    pub chain: &'a Chain,
}

pub struct Replayed {
    pub chain: Chain,
    pub state: RunState,
    pub started_at: Timestamp,
    /// When the newest events other than an amendment were committed.
    pub updated_at: Timestamp,
    pub notes: Vec<Note>,
    /// Superseded receipts whose signed form the chain lacks.
    pub lost_receipts: Vec<Digest>,
}

/// Writes the first segments of a run into an empty store. `blobs` are those that the manifest names.
pub fn create(
    store: Arc<dyn Store>,
    run_id: &str,
    manifest: Blob,
    blobs: Vec<Blob>,
    build: Build,
) -> Result<(), LedgerError> {
    create_noted(store, run_id, manifest, blobs, build, Vec::new())
}

pub fn create_noted(
    store: Arc<dyn Store>,
    run_id: &str,
    manifest: Blob,
    mut blobs: Vec<Blob>,
    build: Build,
    notes: Vec<Note>,
) -> Result<(), LedgerError> {
    let created = Event::Created { manifest: manifest.digest(), build };
    let events: Vec<_> = [created].into_iter().chain(notes.into_iter().map(Event::Noted)).collect();
    blobs.push(manifest);
    Chain::new(store, run_id).commit(&events, blobs)
}

/// Streams the chain through the fold. Only a few segments are in memory at a time.
pub fn replay(
    store: Arc<dyn Store>,
    depth: Depth,
    on_attempt: impl FnMut(&RunState, Attempt<'_>),
) -> Result<Replayed, LedgerError> {
    replay_from(Chain::new(store, ""), None, depth, on_attempt)
}

/// `run` is the state at the chain's head, with when the run started.
pub(super) fn replay_from(
    chain: Chain,
    mut run: Option<(RunState, Timestamp)>,
    depth: Depth,
    mut on_attempt: impl FnMut(&RunState, Attempt<'_>),
) -> Result<Replayed, LedgerError> {
    let (mut updated_at, mut notes, mut lost_receipts) = (Timestamp::UNIX_EPOCH, Vec::new(), Vec::new());
    let chain = chain.catch_up(|chain, segment| {
        if depth == Depth::Audit {
            segment.blobs()?;
        }
        if !matches!(segment.events.first(), None | Some(Event::Amended { .. })) {
            updated_at = segment.header.at;
        }
        for (position, event) in segment.events.into_iter().enumerate() {
            let blame = |problem| LedgerError::Event { segment: segment.reference, position, problem };
            let superseded = match event {
                Event::Reopened { receipt, signed } => Some((receipt, signed)),
                Event::Amended { receipt, signed } => Some((receipt, Some(signed))),
                _ => None,
            };
            let lost = superseded.filter(|(_, signed)| !signed.is_some_and(|signed| chain.has_blob(signed)));
            lost_receipts.extend(lost.map(|(receipt, _)| receipt));
            match (&mut run, event) {
                (None, Event::Created { manifest, build }) => {
                    run = Some((open_manifest(chain, manifest, build, blame)?, segment.header.at));
                }
                (None, _) => return Err(blame(FoldError::OutOfPlace)),
                (Some((state, _)), Event::Row { key, signature, payload }) => {
                    let envelope = Envelope { payload, key, signature };
                    fold_row(state, chain, &envelope, depth, updated_at, &mut on_attempt)
                        .map_err(|refusal| blame(refusal.into()))?;
                }
                (_, Event::Noted(note)) => notes.push(note),
                (Some((state, _)), event) => state.apply(&event).map_err(blame)?,
            }
        }
        Ok(())
    })?;
    let (state, started_at) = run.ok_or(LedgerError::NoRun)?;
    Ok(Replayed { chain, state, started_at, updated_at, notes, lost_receipts })
}

fn open_manifest(
    chain: &Chain,
    manifest: Digest,
    build: Build,
    blame: impl Fn(FoldError) -> LedgerError,
) -> Result<RunState, LedgerError> {
    let layout = Manifest::open(&chain.locate(manifest)?.read()?).map_err(|error| blame(error.into()))?;
    if let Some(missing) = layout.manifest().blob_digests().find(|digest| !chain.has_blob(*digest)) {
        return Err(LedgerError::MissingBlob(missing));
    }
    Ok(RunState::new(chain.id(), manifest, Arc::new(layout), build))
}

fn fold_row(
    state: &mut RunState,
    chain: &Chain,
    envelope: &Envelope,
    depth: Depth,
    committed_at: Timestamp,
    on_attempt: &mut impl FnMut(&RunState, Attempt<'_>),
) -> Result<(), RowRefusal> {
    let enrolment = state.enrolment(envelope.key).ok_or(RowRefusal::Key)?;
    let worker = enrolment.worker.clone();
    let record: RowRecord = match depth {
        Depth::Fold => serde_json::from_slice(&envelope.payload)?,
        Depth::Audit => RunState::open_row(envelope, &enrolment.key)?,
    };
    if let Some(missing) = record.transcript.iter().find(|chunk| !chain.has_blob(**chunk)) {
        return Err(RowRefusal::MissingChunk(*missing));
    }
    let standing = state.apply_row(envelope.key, &record)?;
    on_attempt(state, Attempt { record: &record, worker: &worker, standing, committed_at, chain });
    Ok(())
}
