//! Reads many blobs without unpacking a segment once for each.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use rtin_core::Digest;

use crate::chain::BlobHandle;
use crate::{Blob, Chain, LedgerError};

const GENERATION_BYTES: usize = 48 << 20;

/// A transcript's pieces, which are not copied until they are read.
pub struct Chunks(Vec<Arc<[u8]>>);

impl Chunks {
    pub fn joined(&self) -> Vec<u8> {
        self.0.concat()
    }

    /// Joins them in the thread's own buffer. Fresh memory for each transcript would cost more than reading it.
    pub(crate) fn read<T>(&self, read: fn(&[u8]) -> T) -> T {
        thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut buffer = BUFFER.take();
        buffer.clear();
        for chunk in &self.0 {
            buffer.extend_from_slice(chunk);
        }
        let result = read(&buffer);
        BUFFER.set(buffer);
        result
    }
}

/// Keeps two generations. A blob that is read again moves to the young one, so shared chunks stay.
#[derive(Default)]
pub struct BlobReader {
    young: HashMap<Digest, Arc<[u8]>>,
    young_bytes: usize,
    old: HashMap<Digest, Arc<[u8]>>,
}

impl BlobReader {
    pub(crate) fn keep(&mut self, blobs: Vec<Blob>) {
        self.keep_all(blobs.into_iter().map(|blob| (blob.digest(), blob.into_bytes().into())).collect());
    }

    fn keep_all(&mut self, blobs: Vec<(Digest, Arc<[u8]>)>) {
        if self.young_bytes > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += blobs.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        self.young.extend(blobs);
    }

    pub fn read(&mut self, chain: &Chain, digest: Digest) -> Result<Arc<[u8]>, LedgerError> {
        self.read_at(&chain.locate(digest)?)
    }

    pub fn read_at(&mut self, handle: &BlobHandle) -> Result<Arc<[u8]>, LedgerError> {
        let digest = handle.digest;
        if let Some(bytes) = self.young.get(&digest) {
            return Ok(Arc::clone(bytes));
        }
        match self.old.remove(&digest) {
            Some(bytes) => self.keep_all(vec![(digest, bytes)]),
            None => self.keep(handle.read_with_neighbours()?),
        }
        self.young.get(&digest).cloned().ok_or(LedgerError::MissingBlob(digest))
    }

    pub fn chunks(&mut self, chain: &Chain, digests: &[Digest]) -> Result<Chunks, LedgerError> {
        Ok(Chunks(digests.iter().map(|digest| self.read(chain, *digest)).collect::<Result<_, _>>()?))
    }
}
