//! Starts a run's chain, and folds one from its store.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;
use rtin_core::Digest;
use rtin_core::envelope::Envelope;
use rtin_core::manifest::Manifest;
use rtin_core::pin::Build;
use rtin_core::row::RowRecord;

use super::{FoldError, RowRefusal, RunState, Standing};
use crate::note::Note;
use crate::{Blob, BlobReader, Chain, Chunks, Event, LedgerError, Store};

/// All depths check every segment's digest and link, and every rule of the fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Fold,
    /// Also unpacks and hashes each blob, and gives each attempt its transcript.
    Transcripts,
    /// Also checks each row's signature.
    Audit,
}

/// One recorded attempt, as the fold met it.
pub struct Attempt<'a, T = ()> {
    pub record: &'a RowRecord,
    pub worker: &'a str,
    pub standing: Standing,
    pub committed_at: Timestamp,
    /// What [`replay_reading`] made of it. `None` at [`Depth::Fold`].
    pub transcript: Option<T>,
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
    replay_reading(store, depth, |_| (), on_attempt)
}

/// Like [`replay`], and puts each transcript through `read`, on every core.
pub fn replay_reading<T: Send>(
    store: Arc<dyn Store>,
    depth: Depth,
    read: fn(&[u8]) -> T,
    on_attempt: impl FnMut(&RunState, Attempt<'_, T>),
) -> Result<Replayed, LedgerError> {
    replay_from(Chain::new(store, ""), None, depth, read, on_attempt)
}

/// `run` is the state at the chain's head, with when the run started.
pub(super) fn replay_from<T: Send>(
    chain: Chain,
    mut run: Option<(RunState, Timestamp)>,
    depth: Depth,
    read: fn(&[u8]) -> T,
    mut on_attempt: impl FnMut(&RunState, Attempt<'_, T>),
) -> Result<Replayed, LedgerError> {
    let (mut updated_at, mut notes, mut lost_receipts) = (Timestamp::UNIX_EPOCH, Vec::new(), Vec::new());
    let mut blobs = BlobReader::default();
    let chain = chain.catch_up(depth != Depth::Fold, |chain, segment| {
        blobs.keep(segment.blobs);
        let records = open_rows(&segment.events, run.as_ref().map(|(state, _)| state), depth);
        let chunks_of = |record: &Result<Box<RowRecord>, _>| {
            Some(blobs.chunks(chain, &record.as_ref().ok().filter(|_| depth != Depth::Fold)?.transcript))
        };
        let transcripts = read_transcripts(records.iter().map(chunks_of).collect(), read);
        if !matches!(segment.events.first(), None | Some(Event::Amended { .. })) {
            updated_at = segment.header.at;
        }
        for (position, ((event, record), transcript)) in
            segment.events.into_iter().zip(records).zip(transcripts).enumerate()
        {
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
                (Some((state, _)), Event::Row { key, doubted, .. }) => {
                    let record = record.map_err(|refusal| blame(refusal.into()))?;
                    let standing =
                        fold_row(state, chain, key, &record, doubted).map_err(|refusal| blame(refusal.into()))?;
                    let worker = state.enrolment(key).map_or("", |enrolment| &enrolment.worker);
                    let (committed_at, transcript) = (updated_at, transcript.transpose()?);
                    on_attempt(state, Attempt { record: &record, worker, standing, committed_at, transcript });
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

/// Reads a segment's rows on every core. What stands in the place of another event means nothing.
fn open_rows(events: &[Event], state: Option<&RunState>, depth: Depth) -> Vec<Result<Box<RowRecord>, RowRefusal>> {
    // A key is named by its own digest, so it makes no difference where it was enrolled. The fold checks when.
    let enrolled = events
        .iter()
        .filter_map(|event| if let Event::KeyEnrolled(enrolment) = event { Some(enrolment.key) } else { None });
    let enrolled: HashMap<_, _> = enrolled.map(|key| (key.fingerprint(), key)).collect();
    let open = |event: &Event| {
        let Event::Row { key, signature, payload, .. } = event else { return Err(RowRefusal::Key) };
        if depth != Depth::Audit {
            return Ok(serde_json::from_slice(payload)?);
        }
        let public = enrolled.get(key).or_else(|| Some(&state?.enrolment(*key)?.key)).ok_or(RowRefusal::Key)?;
        RunState::open_row(&Envelope { payload: payload.clone(), key: *key, signature: signature.clone() }, public)
            .map(Box::new)
    };
    events.par_iter().map(open).collect()
}

/// `None` for an event that has no transcript to read.
type Unread<T> = Option<Result<T, LedgerError>>;

fn read_transcripts<T: Send>(stored: Vec<Unread<Chunks>>, read: fn(&[u8]) -> T) -> Vec<Unread<T>> {
    stored.into_par_iter().map(|chunks| Some(chunks?.map(|chunks| chunks.read(read)))).collect()
}

fn fold_row(
    state: &mut RunState,
    chain: &Chain,
    key: Digest,
    record: &RowRecord,
    doubted: bool,
) -> Result<Standing, RowRefusal> {
    match record.transcript.iter().find(|chunk| !chain.has_blob(**chunk)) {
        Some(missing) => Err(RowRefusal::MissingChunk(*missing)),
        None => state.apply_row(key, record, doubted),
    }
}
