//! Reads and extends one hash chain of segments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use rtin_core::Digest;

use crate::segment::{self, Header, SegmentError};
use crate::{Blob, Event, LedgerError, SegmentRef, Store};

/// Reading one blob unpacks its whole segment, so a commit with more than this is spread over several.
const BLOB_BYTES_PER_SEGMENT: usize = 2 << 20;

pub struct Chain {
    store: Arc<dyn Store>,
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
    bytes: Vec<u8>,
}

impl Segment {
    /// Unpacks the blobs and checks them against the header.
    pub fn blobs(&self) -> Result<Vec<Blob>, LedgerError> {
        let blobs = segment::unpack_blobs(&self.bytes).map_err(blame(self.reference))?;
        if !blobs.iter().map(Blob::digest).eq(self.header.blobs.iter().copied()) {
            return Err(blame(self.reference)(SegmentError::WrongBlobs));
        }
        Ok(blobs)
    }
}

/// Where a blob is, in a form that can be read without the chain.
pub struct BlobHandle {
    store: Arc<dyn Store>,
    segment: SegmentRef,
    digest: Digest,
}

impl BlobHandle {
    pub fn read(&self) -> Result<Vec<u8>, LedgerError> {
        let blobs = segment::unpack_blobs(&self.store.read(self.segment)?).map_err(blame(self.segment))?;
        let found = blobs.into_iter().find(|blob| blob.digest() == self.digest);
        found.map(Blob::into_bytes).ok_or(LedgerError::MissingBlob(self.digest))
    }
}

fn blame(segment: SegmentRef) -> impl Fn(SegmentError) -> LedgerError {
    move |problem| LedgerError::Segment { segment, problem }
}

impl Chain {
    /// A chain with no segments yet, in an empty store.
    pub fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Self { store, id: id.to_owned(), segments: Vec::new(), blobs: HashMap::new() }
    }

    /// Reads every segment in order, one at a time. `visit` sees the chain as it stood after that segment.
    pub fn read(
        store: Arc<dyn Store>,
        id_if_empty: &str,
        mut visit: impl FnMut(&Chain, Segment) -> Result<(), LedgerError>,
    ) -> Result<Self, LedgerError> {
        let mut chain = Self::new(store, id_if_empty);
        for reference in chain.store.list()? {
            let expected = chain.segments.len() as u64 + 1;
            if reference.sequence > expected {
                return Err(LedgerError::MissingSegment(expected));
            }
            if reference.sequence < expected {
                return Err(LedgerError::Forked(reference.sequence));
            }
            let bytes = chain.store.read(reference)?;
            let digest = Digest::of(&bytes);
            if digest != reference.digest {
                return Err(blame(reference)(SegmentError::Changed(digest)));
            }
            let (header, events) = segment::unpack_events(&bytes).map_err(blame(reference))?;
            if chain.segments.is_empty() {
                chain.id.clone_from(&header.chain);
            }
            if (&header.chain, header.sequence, header.previous) != (&chain.id, expected, chain.head_digest()) {
                return Err(blame(reference)(SegmentError::BrokenLink));
            }
            chain.extend(reference, &header.blobs);
            visit(&chain, Segment { reference, header, events, bytes })?;
        }
        Ok(chain)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn head(&self) -> Option<SegmentRef> {
        self.segments.last().copied()
    }

    fn head_digest(&self) -> Option<Digest> {
        self.head().map(|head| head.digest)
    }

    pub fn has_blob(&self, digest: Digest) -> bool {
        self.blobs.contains_key(&digest)
    }

    pub fn locate(&self, digest: Digest) -> Result<BlobHandle, LedgerError> {
        let position = self.blobs.get(&digest).ok_or(LedgerError::MissingBlob(digest))?;
        Ok(BlobHandle { store: Arc::clone(&self.store), segment: self.segments[*position as usize], digest })
    }

    /// Stores the blobs that the chain lacks, then the events, and returns once all are durable. The events land
    /// together or not at all. After an error the chain must be read again before it is extended.
    pub fn commit(&mut self, events: &[Event], blobs: Vec<Blob>) -> Result<(), LedgerError> {
        let (mut group, mut group_bytes, mut seen) = (Vec::new(), 0, HashSet::new());
        for blob in blobs {
            if self.has_blob(blob.digest()) || !seen.insert(blob.digest()) {
                continue;
            }
            if group_bytes > 0 && group_bytes + blob.bytes().len() > BLOB_BYTES_PER_SEGMENT {
                self.append(&[], &std::mem::take(&mut group))?;
                group_bytes = 0;
            }
            group_bytes += blob.bytes().len();
            group.push(blob);
        }
        self.append(events, &group)
    }

    fn append(&mut self, events: &[Event], blobs: &[Blob]) -> Result<(), LedgerError> {
        let header = Header {
            chain: self.id.clone(),
            sequence: self.segments.len() as u64 + 1,
            previous: self.head_digest(),
            at: Timestamp::now(),
            blobs: blobs.iter().map(Blob::digest).collect(),
        };
        let bytes = segment::pack(&header, events, blobs).map_err(LedgerError::Pack)?;
        let reference = SegmentRef { sequence: header.sequence, digest: Digest::of(&bytes) };
        self.store.append(reference, &bytes)?;
        self.extend(reference, &header.blobs);
        Ok(())
    }

    fn extend(&mut self, reference: SegmentRef, blobs: &[Digest]) {
        let position = self.segments.len() as u32;
        self.blobs.extend(blobs.iter().map(|digest| (*digest, position)));
        self.segments.push(reference);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FolderStore;

    fn read(folder: &std::path::Path) -> Result<Chain, LedgerError> {
        Chain::read(Arc::new(FolderStore::at(folder)), "", |_, segment| segment.blobs().map(drop))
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
        let reread = Chain::read(store, "", |_, segment| segment.blobs().map(|blobs| stored += blobs.len())).unwrap();
        assert_eq!((stored, reread.segments.len(), reread.id()), (4, 6, "run"));
        assert_eq!(reread.locate(large[1].digest()).unwrap().read().unwrap(), large[1].bytes());
    }

    #[test]
    fn a_segment_from_another_history_breaks_the_link() {
        let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (own, foreign) = (written(ours.path(), 0).segments[1], written(theirs.path(), 1).segments[1]);
        std::fs::remove_file(ours.path().join(own.to_string())).unwrap();
        assert!(matches!(read(ours.path()), Err(LedgerError::MissingSegment(2))));
        std::fs::copy(theirs.path().join(foreign.to_string()), ours.path().join(foreign.to_string())).unwrap();
        assert!(matches!(read(ours.path()), Err(LedgerError::Segment { problem: SegmentError::BrokenLink, .. })));
    }
}
