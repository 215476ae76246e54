//! Reads many blobs without unpacking a segment once for each.

use std::collections::HashMap;
use std::sync::Arc;

use rtin_core::Digest;

use crate::{Chain, LedgerError};

const GENERATION_BYTES: usize = 48 << 20;

/// Keeps two generations. A blob that is read again moves to the young one, so shared chunks stay.
#[derive(Default)]
pub struct BlobReader {
    young: HashMap<Digest, Arc<[u8]>>,
    young_bytes: usize,
    old: HashMap<Digest, Arc<[u8]>>,
}

impl BlobReader {
    pub fn read(&mut self, chain: &Chain, digest: Digest) -> Result<Arc<[u8]>, LedgerError> {
        if let Some(bytes) = self.young.get(&digest) {
            return Ok(Arc::clone(bytes));
        }
        let found = match self.old.remove(&digest) {
            Some(bytes) => vec![(digest, bytes)],
            None => {
                let blobs = chain.locate(digest)?.read_with_neighbours()?;
                blobs.into_iter().map(|blob| (blob.digest(), blob.into_bytes().into())).collect()
            }
        };
        if self.young_bytes > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += found.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        self.young.extend(found);
        self.young.get(&digest).cloned().ok_or(LedgerError::MissingBlob(digest))
    }

    pub fn joined(&mut self, chain: &Chain, chunks: &[Digest]) -> Result<Vec<u8>, LedgerError> {
        Ok(chunks.iter().map(|chunk| self.read(chain, *chunk)).collect::<Result<Vec<_>, _>>()?.concat())
    }
}
