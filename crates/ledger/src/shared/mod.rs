//! Chains that several coordinators share: segments in an object store, and heads in etcd.
//!
//! A commit stores its segments, moves the head, and writes their markers. Moving the head is what commits it, so a deposed
//! leader can leave only unmarked segments behind. The markers are etcd's backup, and the chain's listing.

mod heads;
mod objects;
mod owner;

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

pub use self::heads::{Fence, Heads, ask_etcd};
pub use self::objects::{Objects, ObjectsError};
use crate::store::{Archive, CLUSTER, Opening};
use crate::{LedgerError, SegmentRef, Store};

const RUNS: &str = "runs";
/// Past the first so many, segments stand in subfolders of this many.
const SEGMENTS_IN_A_FOLDER: u64 = 10_000;
const WRITES_AT_ONCE: usize = 64;
/// A marker's content, which is its format.
const MARKER: &[u8] = b"1\n";

/// Its methods block, so they must not be called on one of `runtime`'s own threads.
#[derive(Clone)]
pub struct SharedArchive {
    pub objects: Objects,
    pub heads: Heads,
    pub runtime: Handle,
}

struct SharedStore {
    archive: SharedArchive,
    chain: String,
}

fn folder_of(chain: &str) -> String {
    if chain == CLUSTER { CLUSTER.to_owned() } else { format!("{RUNS}/{chain}") }
}

impl SharedStore {
    /// A subfolder is named by its last number, so that it sorts after each of its segments' own names.
    fn path(&self, part: &str, segment: SegmentRef) -> String {
        let subfolder = match segment.sequence / SEGMENTS_IN_A_FOLDER {
            0 => String::new(),
            group => format!("{:08}-and-before/", (group + 1) * SEGMENTS_IN_A_FOLDER - 1),
        };
        format!("{}/{part}/{subfolder}{segment}", folder_of(&self.chain))
    }

    async fn marked_after(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError> {
        // `~` sorts after any digest. A name of nine digits or more sorts after this offset too.
        let offset = format!("{:08}~", sequence.min(9_999_999));
        let paths = self.archive.objects.paths(&format!("{}/commits", folder_of(&self.chain)), &offset).await?;
        let segments = paths.iter().filter_map(|path| SegmentRef::from_file_name(path.filename()?));
        let mut segments: Vec<_> = segments.filter(|segment| segment.sequence > sequence).collect();
        segments.sort_unstable();
        Ok(segments)
    }

    async fn get(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError> {
        // An earlier release kept them all in one folder.
        for path in [self.path("ledger", segment), format!("{}/ledger/{segment}", folder_of(&self.chain))] {
            if let Some(bytes) = self.archive.objects.get(&path).await? {
                return Ok(bytes);
            }
        }
        Err(LedgerError::MissingSegment(segment.sequence))
    }

    async fn put_all(&self, part: &str, objects: Vec<(SegmentRef, &[u8])>) -> Result<(), LedgerError> {
        let put = |(segment, bytes)| async move { self.archive.objects.put(&self.path(part, segment), bytes).await };
        stream::iter(objects).map(put).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    /// The last goes last, so that a marked head shows that all before it are marked.
    async fn mark(&self, segments: &[SegmentRef]) -> Result<(), LedgerError> {
        let (earlier, last) = segments.split_at(segments.len().saturating_sub(1));
        for group in [earlier, last] {
            self.put_all("commits", group.iter().map(|segment| (*segment, MARKER)).collect()).await?;
        }
        Ok(())
    }

    /// The segments after `sequence` up to `head`. Where a marker is still on its way, the next segment's link tells.
    async fn chain_up_to(
        &self,
        head: SegmentRef,
        sequence: u64,
        marked: &[SegmentRef],
    ) -> Result<Vec<SegmentRef>, LedgerError> {
        let (mut segments, mut next) = (vec![head], head);
        for sequence in (sequence + 1..head.sequence).rev() {
            next = match marked.binary_search_by_key(&sequence, |segment| segment.sequence) {
                Ok(position) => marked[position],
                Err(_) => {
                    let unpacked = crate::segment::unpack_events(&self.get(next).await?);
                    let (header, _) = unpacked.map_err(|problem| LedgerError::Segment { segment: next, problem })?;
                    SegmentRef { sequence, digest: header.previous.ok_or(LedgerError::MissingSegment(sequence))? }
                }
            };
            segments.push(next);
        }
        segments.reverse();
        Ok(segments)
    }

    /// Writes the markers that the last leader did not get to.
    async fn mark_up_to(&self, head: SegmentRef) -> Result<(), LedgerError> {
        self.get(head).await?;
        let marked = self.marked_after(0).await?;
        let mut segments = self.chain_up_to(head, 0, &marked).await?;
        segments.retain(|segment| marked.binary_search(segment).is_err());
        self.mark(&segments).await
    }

    async fn commit(
        &self,
        previous: Option<SegmentRef>,
        segments: Vec<(SegmentRef, &[u8])>,
    ) -> Result<(), LedgerError> {
        let references: Vec<_> = segments.iter().map(|(segment, _)| *segment).collect();
        let Some(head) = references.last() else { return Ok(()) };
        self.put_all("ledger", segments).await?;
        self.archive.heads.advance(&self.chain, previous, *head).await?;
        self.mark(&references).await
    }
}

impl Store for SharedStore {
    fn list_after(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError> {
        self.archive.runtime.block_on(async {
            let head = self.archive.heads.get(&self.chain).await?;
            let Some(head) = head.filter(|head| head.sequence > sequence) else { return Ok(Vec::new()) };
            self.chain_up_to(head, sequence, &self.marked_after(sequence).await?).await
        })
    }

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError> {
        self.archive.runtime.block_on(self.get(segment))
    }

    fn read_many(&self, segments: &[SegmentRef]) -> Result<Vec<Vec<u8>>, LedgerError> {
        self.archive.runtime.block_on(try_join_all(segments.iter().map(|segment| self.get(*segment))))
    }

    fn append(&self, previous: Option<SegmentRef>, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError> {
        self.archive.runtime.block_on(self.commit(previous, vec![(segment, bytes)]))
    }

    fn append_many(&self, previous: Option<SegmentRef>, segments: &[(SegmentRef, Vec<u8>)]) -> Result<(), LedgerError> {
        self.archive
            .runtime
            .block_on(self.commit(previous, segments.iter().map(|(segment, bytes)| (*segment, &bytes[..])).collect()))
    }
}

impl SharedArchive {
    fn shared_store(&self, chain: &str) -> SharedStore {
        SharedStore { archive: self.clone(), chain: chain.to_owned() }
    }

    fn get(&self, path: String) -> Result<Option<Vec<u8>>, LedgerError> {
        self.runtime.block_on(self.objects.get(&path))
    }

    fn set(&self, path: String, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
        match bytes {
            Some(bytes) => self.runtime.block_on(self.objects.put(&path, bytes)),
            None => self.runtime.block_on(self.objects.remove(&path)),
        }
    }

    /// Moves each head that is behind its markers up to the last. Returns every chain with its head, and whether that
    /// was moved. The cluster's comes last, so that no coordinator can start on half a rebuild.
    pub fn rebuild(&self) -> Result<Vec<(String, SegmentRef, bool)>, LedgerError> {
        self.runtime.block_on(self.require_no_other_leader())?;
        let mut rebuilt = Vec::new();
        for chain in self.runtime.block_on(self.objects.folders(RUNS))?.into_iter().chain([CLUSTER.to_owned()]) {
            let store = self.shared_store(&chain);
            let known = self.runtime.block_on(self.heads.get(&chain))?;
            let marked = self.runtime.block_on(store.marked_after(0))?;
            let Some(head) = marked.last().copied().max(known) else { continue };
            if known == Some(head) && matches!(store.read(head), Err(LedgerError::MissingSegment(_))) {
                return Err(LedgerError::BehindEtcd(folder_of(&chain)));
            }
            if known != Some(head) {
                self.runtime.block_on(store.mark_up_to(head))?;
                self.runtime.block_on(self.heads.advance(&chain, known, head))?;
            }
            rebuilt.push((chain, head, known != Some(head)));
        }
        if !rebuilt.is_empty() {
            self.runtime.block_on(self.take_over())?;
        }
        Ok(rebuilt)
    }
}

impl Archive for SharedArchive {
    fn store(&self, chain: &str) -> Arc<dyn Store> {
        Arc::new(self.shared_store(chain))
    }

    fn recover(&self, chain: &str) -> Result<(), LedgerError> {
        let store = self.shared_store(chain);
        self.runtime.block_on(async {
            let head = self.heads.get(chain).await?;
            match (store.marked_after(head.map_or(0, |head| head.sequence.saturating_sub(1))).await?.as_slice(), head) {
                ([], None) => Ok(()),
                ([marked], Some(head)) if *marked == head => Ok(()),
                // The last leader moved the head and got no further.
                ([], Some(head)) => store.mark_up_to(head).await,
                // If the lead has passed on meanwhile, these are the next leader's commits.
                _ if self.heads.get(chain).await? != head => Err(LedgerError::Fenced),
                _ => Err(LedgerError::AheadOfEtcd(folder_of(chain))),
            }
        })
    }

    fn create(&self, run_id: &str, opening: Opening<'_>) -> Result<(), LedgerError> {
        opening(self.store(run_id)).inspect_err(|_| drop(self.remove(run_id)))
    }

    fn runs(&self) -> Result<Vec<String>, LedgerError> {
        self.runtime.block_on(self.objects.folders(RUNS))
    }

    /// The markers go first, so that `rebuild` passes over what a crash leaves.
    fn remove(&self, run_id: &str) -> Result<(), LedgerError> {
        self.runtime.block_on(async {
            self.objects.remove_folder(&format!("{}/commits", folder_of(run_id))).await?;
            self.heads.remove(run_id).await?;
            self.objects.remove_folder(&folder_of(run_id)).await
        })?;
        self.set_checkpoint(run_id, None)
    }

    /// Each commit is two objects, which are paid for and never packed.
    fn least_time_between_commits(&self) -> std::time::Duration {
        std::time::Duration::from_millis(100)
    }

    fn checkpoint(&self, chain: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        self.get(format!("checkpoints/{chain}"))
    }

    fn set_checkpoint(&self, chain: &str, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
        self.set(format!("checkpoints/{chain}"), bytes)
    }

    fn receipt_file(&self, run_id: &str, head: SegmentRef, name: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        self.get(format!("{}/receipts/{:08}/{name}", folder_of(run_id), head.sequence))
    }

    fn set_receipt_file(
        &self,
        run_id: &str,
        head: SegmentRef,
        name: &str,
        bytes: Option<&[u8]>,
    ) -> Result<(), LedgerError> {
        self.set(format!("{}/receipts/{:08}/{name}", folder_of(run_id), head.sequence), bytes)
    }
}
