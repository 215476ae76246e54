//! Reads and extends one hash chain of segments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;
use rtin_core::Digest;
use serde::{Deserialize, Serialize};

use crate::segment::{self, Header, SegmentError};
use crate::{Blob, Event, LedgerError, SegmentRef, Store};

/// Reading one blob unpacks its whole segment, so a commit with more than this is spread over several.
const BLOB_BYTES_PER_SEGMENT: usize = 2 << 20;

const SEGMENTS_READ_TOGETHER: usize = 16;

pub struct Chain {
    store: Arc<dyn Store>,
    index: Index,
}

/// All that a chain keeps in memory.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    id: String,
    segments: Vec<SegmentRef>,
    /// Each blob's position in `segments`.
    blobs: HashMap<Digest, u32>,
}

/// A segment whose digest and link have been checked.
pub struct Segment {
    pub reference: SegmentRef,
    pub header: Header,
    pub events: Vec<Event>,
    /// Empty unless they were asked for.
    pub blobs: Vec<Blob>,
}

impl Segment {
    /// Checks all but its link. It needs no state, so it can run on any thread.
    fn unpack(reference: SegmentRef, bytes: &[u8], with_blobs: bool) -> Result<Self, SegmentError> {
        let digest = Digest::of(bytes);
        if digest != reference.digest {
            return Err(SegmentError::Changed(digest));
        }
        let (header, events) = segment::unpack_events(bytes)?;
        let blobs = if with_blobs { segment::unpack_blobs(bytes)? } else { Vec::new() };
        if with_blobs && !blobs.iter().map(Blob::digest).eq(header.blobs.iter().copied()) {
            return Err(SegmentError::WrongBlobs);
        }
        Ok(Self { reference, header, events, blobs })
    }
}

/// Where a blob is, in a form that can be read without the chain.
pub struct BlobHandle {
    store: Arc<dyn Store>,
    segment: SegmentRef,
    pub(crate) digest: Digest,
}

impl BlobHandle {
    pub(crate) fn read_with_neighbours(&self) -> Result<Vec<Blob>, LedgerError> {
        segment::unpack_blobs(&self.store.read(self.segment)?).map_err(blame(self.segment))
    }

    pub fn read(&self) -> Result<Vec<u8>, LedgerError> {
        let found = self.read_with_neighbours()?.into_iter().find(|blob| blob.digest() == self.digest);
        found.map(Blob::into_bytes).ok_or(LedgerError::MissingBlob(self.digest))
    }
}

fn blame(segment: SegmentRef) -> impl Fn(SegmentError) -> LedgerError {
    move |problem| LedgerError::Segment { segment, problem }
}

impl Chain {
    /// A chain with no segments yet, in an empty store.
    pub fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Self { store, index: Index { id: id.to_owned(), ..Index::default() } }
    }

    pub(crate) fn restore(store: Arc<dyn Store>, index: Index) -> Self {
        Self { store, index }
    }

    pub(crate) fn index(&self) -> &Index {
        &self.index
    }

    /// Reads the segments that follow this chain's head, a few at a time. `visit` sees the chain as it stood after each.
    pub fn catch_up(
        mut self,
        with_blobs: bool,
        mut visit: impl FnMut(&Chain, Segment) -> Result<(), LedgerError>,
    ) -> Result<Self, LedgerError> {
        let listed = self.store.list_after(self.index.segments.len() as u64)?;
        for references in listed.chunks(SEGMENTS_READ_TOGETHER) {
            let stored = references.par_iter().zip(self.store.read_many(references)?);
            let unpacked: Vec<_> =
                stored.map(|(reference, bytes)| Segment::unpack(*reference, &bytes, with_blobs)).collect();
            for (reference, segment) in references.iter().zip(unpacked) {
                reference.require_sequence(self.index.segments.len() as u64 + 1)?;
                let segment = segment.map_err(blame(*reference))?;
                self.follow_with(*reference, &segment.header)?;
                visit(&self, segment)?;
            }
        }
        Ok(self)
    }

    fn follow_with(&mut self, reference: SegmentRef, header: &Header) -> Result<(), LedgerError> {
        if self.index.segments.is_empty() {
            self.index.id.clone_from(&header.chain);
        }
        if (&header.chain, header.sequence, header.previous) != (&self.index.id, reference.sequence, self.head_digest())
        {
            return Err(blame(reference)(SegmentError::BrokenLink));
        }
        self.extend(reference, &header.blobs);
        Ok(())
    }

    pub fn contains(&self, segment: SegmentRef) -> bool {
        self.index.segments.binary_search(&segment).is_ok()
    }

    pub fn id(&self) -> &str {
        &self.index.id
    }

    pub fn head(&self) -> Option<SegmentRef> {
        self.index.segments.last().copied()
    }

    fn head_digest(&self) -> Option<Digest> {
        self.head().map(|head| head.digest)
    }

    pub fn has_blob(&self, digest: Digest) -> bool {
        self.index.blobs.contains_key(&digest)
    }

    pub fn locate(&self, digest: Digest) -> Result<BlobHandle, LedgerError> {
        let position = self.index.blobs.get(&digest).ok_or(LedgerError::MissingBlob(digest))?;
        Ok(BlobHandle { store: Arc::clone(&self.store), segment: self.index.segments[*position as usize], digest })
    }

    /// Stores the blobs that the chain lacks, then the events, and returns once all are durable. The events land
    /// together or not at all. After an error the chain must be read again before it is extended.
    pub fn commit(&mut self, events: &[Event], blobs: Vec<Blob>) -> Result<(), LedgerError> {
        let (mut groups, mut group, mut group_bytes, mut seen) = (Vec::new(), Vec::new(), 0, HashSet::new());
        for blob in blobs {
            if self.has_blob(blob.digest()) || !seen.insert(blob.digest()) {
                continue;
            }
            if group_bytes > 0 && group_bytes + blob.bytes().len() > BLOB_BYTES_PER_SEGMENT {
                groups.push(std::mem::take(&mut group));
                group_bytes = 0;
            }
            group_bytes += blob.bytes().len();
            group.push(blob);
        }
        groups.push(group);

        // Only headers depend on the segment before, so blobs are compressed on every core.
        let packed: Result<Vec<_>, _> = groups.par_iter().map(|blobs| segment::pack_blobs(blobs)).collect();
        let (mut segments, mut previous) = (Vec::new(), self.head());
        for (blobs, packed) in groups.iter().zip(packed.map_err(LedgerError::Pack)?) {
            let header = Header {
                chain: self.index.id.clone(),
                sequence: previous.map_or(1, |previous| previous.sequence + 1),
                previous: previous.map(|previous| previous.digest),
                at: Timestamp::now(),
                blobs: blobs.iter().map(Blob::digest).collect(),
            };
            let events = if segments.len() + 1 == groups.len() { events } else { &[] };
            let bytes = segment::pack(&header, events, &packed).map_err(LedgerError::Pack)?;
            segments
                .push((*previous.insert(SegmentRef { sequence: header.sequence, digest: Digest::of(&bytes) }), bytes));
        }
        self.store.append_many(self.head(), &segments)?;
        for ((reference, _), blobs) in segments.iter().zip(&groups) {
            self.extend(*reference, &Vec::from_iter(blobs.iter().map(Blob::digest)));
        }
        Ok(())
    }

    fn extend(&mut self, reference: SegmentRef, blobs: &[Digest]) {
        let position = self.index.segments.len() as u32;
        self.index.blobs.extend(blobs.iter().map(|digest| (*digest, position)));
        self.index.segments.push(reference);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FolderStore;

    fn read(folder: &std::path::Path) -> Result<Chain, LedgerError> {
        Chain::new(Arc::new(FolderStore::at(folder)), "").catch_up(true, |_, _| Ok(()))
    }

    fn written(folder: &std::path::Path, lease: u64) -> Chain {
        let mut chain = Chain::new(Arc::new(FolderStore::at(folder)), "run");
        for _ in 0..3 {
            chain.commit(&[Event::Released { lease }], vec![Blob::new(b"same".to_vec())]).unwrap();
        }
        chain
    }

    #[test]
    fn stores_a_blob_once_and_spreads_large_commits() {
        let folder = tempfile::tempdir().unwrap();
        let mut chain = written(folder.path(), 0);
        let large: Vec<_> = (0..3).map(|byte| Blob::new(vec![byte; BLOB_BYTES_PER_SEGMENT])).collect();
        chain.commit(&[], large.clone()).unwrap();

        let mut stored = 0;
        let store = Arc::new(FolderStore::at(folder.path()));
        let count = |_: &Chain, segment: Segment| {
            stored += segment.blobs.len();
            Ok(())
        };
        let reread = Chain::new(store, "").catch_up(true, count).unwrap();
        assert_eq!((stored, reread.index.segments.len(), reread.id()), (4, 6, "run"));
        assert_eq!(reread.locate(large[1].digest()).unwrap().read().unwrap(), large[1].bytes());
    }

    #[test]
    fn a_segment_from_another_history_breaks_the_link() {
        let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (native, foreign) =
            (written(ours.path(), 0).index.segments[1], written(theirs.path(), 1).index.segments[1]);
        std::fs::remove_file(ours.path().join(native.to_string())).unwrap();
        assert!(matches!(read(ours.path()), Err(LedgerError::MissingSegment(2))));
        std::fs::copy(theirs.path().join(foreign.to_string()), ours.path().join(foreign.to_string())).unwrap();
        assert!(matches!(read(ours.path()), Err(LedgerError::Segment { problem: SegmentError::BrokenLink, .. })));
    }
}
