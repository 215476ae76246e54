//! A chain as a folder: a file for each of its first segments, and packs of the rest.
//!
//! A segment's file is named by its number and digest, so one rename stores it, moves the head and marks the commit.
//! One synced append to a pack does the same. The folder has no other file that could disagree with them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::files::{remove_unfinished_writes, sync_parent, write_durably};
use crate::store::{Archive, CLUSTER, Opening};
use crate::{LedgerError, SegmentRef, Store, pack};

pub const LEDGER: &str = "ledger";
const UNPACKED_SEGMENTS: u64 = 32;
/// Well under what git hosts take.
const PACK_BYTES: usize = 32 << 20;

/// Writers must hold a [`crate::files::FolderLock`] on this folder or one above it.
#[derive(Debug)]
pub struct FolderStore {
    folder: PathBuf,
    /// What this store last appended, which spares it a listing for each commit.
    written: Mutex<Option<Written>>,
    /// The pack that was last read, by its first number, with its records.
    last_read: Mutex<(u64, Vec<pack::Record>)>,
}

#[derive(Clone, Copy, Debug)]
struct Written {
    head: SegmentRef,
    /// The pack that has it, by its first number, with its size.
    pack: Option<(u64, usize)>,
}

/// A folder's own files. Any other, such as `Thumbs.db`, is passed over.
#[derive(Default)]
struct Files {
    segments: Vec<SegmentRef>,
    /// Their names, by their first numbers.
    packs: BTreeMap<u64, String>,
}

impl FolderStore {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), written: Mutex::default(), last_read: Mutex::default() }
    }

    fn files(&self) -> io::Result<Files> {
        let mut files = Files::default();
        for entry in fs_err::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            files.segments.extend(SegmentRef::from_file_name(&name));
            files.packs.extend(pack::first_in(&name).map(|first| (first, name)));
        }
        Ok(files)
    }

    /// Of all that make up the chain.
    pub fn file_names(&self) -> io::Result<Vec<String>> {
        let Files { segments, packs } = self.files()?;
        Ok(segments.iter().map(SegmentRef::to_string).chain(packs.into_values()).collect())
    }

    fn list_once(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError> {
        let Files { mut segments, packs } = self.files()?;
        let earliest = packs.range(..=sequence).next_back().map_or(0, |(first, _)| *first);
        for first in packs.range(earliest..).map(|(first, _)| *first) {
            segments.extend(pack::records(&self.folder, first)?.iter().map(|record| record.segment));
        }
        segments.retain(|segment| sequence == 0 || segment.sequence > sequence);
        segments.sort_unstable();
        segments.dedup();
        Ok(segments)
    }

    /// The first number of the pack that has the segment, and its record there.
    fn find_packed(&self, segment: SegmentRef) -> Result<Option<(u64, pack::Record)>, LedgerError> {
        let find = |(first, records): &(u64, Vec<pack::Record>)| {
            let record = records.get(usize::try_from(segment.sequence.checked_sub(*first)?).ok()?)?;
            (record.segment == segment).then_some((*first, *record))
        };
        let mut last_read = self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        if find(&last_read).is_none()
            && !self.folder.join(segment.to_string()).exists()
            && let Some((first, _)) = self.files()?.packs.range(..=segment.sequence).next_back()
        {
            *last_read = (*first, pack::records(&self.folder, *first)?);
        }
        Ok(find(&last_read))
    }
}

impl Store for FolderStore {
    fn list_after(&self, sequence: u64) -> Result<Vec<SegmentRef>, LedgerError> {
        let segments = self.list_once(sequence)?;
        let last = segments.last().map_or(sequence, |last| last.sequence);
        if segments.len() as u64 >= last - sequence {
            return Ok(segments);
        }
        // A listing can miss a file that is made while it runs. All before its last were made before the next begins.
        Ok(self.list_once(sequence)?.into_iter().filter(|segment| segment.sequence <= last).collect())
    }

    fn read(&self, segment: SegmentRef) -> Result<Vec<u8>, LedgerError> {
        Ok(match self.find_packed(segment)? {
            Some((first, record)) => pack::read(&self.folder, first, record)?,
            None => fs_err::read(self.folder.join(segment.to_string()))?,
        })
    }

    fn append(&self, previous: Option<SegmentRef>, segment: SegmentRef, bytes: &[u8]) -> Result<(), LedgerError> {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        let (head, open_pack) = match written.take() {
            Some(Written { head, pack }) => (Some(head), pack),
            None => (self.list_after(segment.sequence.saturating_sub(2))?.pop(), None),
        };
        if previous != head {
            return Err(LedgerError::Fenced);
        }
        let pack = match open_pack {
            Some((first, size)) if size + bytes.len() <= PACK_BYTES => {
                pack::append(&self.folder, first, segment, bytes).map(|()| Some((first, size + bytes.len())))?
            }
            _ if segment.sequence > UNPACKED_SEGMENTS => {
                pack::create(&self.folder, segment, bytes).map(|()| Some((segment.sequence, bytes.len())))?
            }
            _ => write_durably(&self.folder.join(segment.to_string()), bytes).map(|()| None)?,
        };
        *written = Some(Written { head: segment, pack });
        Ok(())
    }
}

/// Whether `folder` is among the ledgers of a coordinator's data folder or shared volume, which only it may write.
pub fn belongs_to_coordinator(folder: &Path) -> bool {
    let Some(real) = folder.ancestors().find_map(|place| Path::new(".").join(place).canonicalize().ok()) else {
        return false;
    };
    let has_cluster_chain = |data: &Path| {
        [data.join(CLUSTER), data.join(CLUSTER).join(LEDGER)]
            .iter()
            .any(|chain| FolderStore::at(chain).file_names().is_ok_and(|names| !names.is_empty()))
    };
    real.ancestors().any(|place| {
        (place.ends_with("runs") || place.ends_with(CLUSTER)) && place.parent().is_some_and(has_cluster_chain)
    })
}

/// Its user holds the folder's lock.
#[derive(Clone, Debug)]
pub enum FolderArchive {
    /// A data folder with the cluster chain, checkpoints, and a bundle for each run.
    Cluster(PathBuf),
    /// One bundle, which every run id names. It keeps no checkpoint.
    Bundle(PathBuf),
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, LedgerError> {
    match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(bytes?)),
    }
}

fn write_or_remove(path: &Path, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
    match bytes {
        Some(bytes) => write_durably(path, bytes)?,
        None if path.exists() => fs_err::remove_file(path).and_then(|()| sync_parent(path))?,
        None => {}
    }
    Ok(())
}

impl FolderArchive {
    fn bundle(&self, run_id: &str) -> PathBuf {
        match self {
            Self::Cluster(data) => data.join("runs").join(run_id),
            Self::Bundle(folder) => folder.clone(),
        }
    }

    fn segments(&self, chain: &str) -> PathBuf {
        match self {
            Self::Cluster(data) if chain == CLUSTER => data.join(CLUSTER),
            _ => self.bundle(chain).join(LEDGER),
        }
    }

    fn checkpoints(&self) -> Option<PathBuf> {
        if let Self::Cluster(data) = self { Some(data.join("checkpoints")) } else { None }
    }
}

impl Archive for FolderArchive {
    fn store(&self, chain: &str) -> Arc<dyn Store> {
        Arc::new(FolderStore::at(self.segments(chain)))
    }

    fn recover(&self, chain: &str) -> Result<(), LedgerError> {
        let segments = self.segments(chain);
        let Some(checkpoints) = self.checkpoints().filter(|_| chain == CLUSTER) else {
            return Ok(
                remove_unfinished_writes(&self.bundle(chain)).and_then(|()| remove_unfinished_writes(&segments))?
            );
        };
        for folder in [self.bundle(""), checkpoints, segments] {
            fs_err::create_dir_all(&folder)?;
            sync_parent(&folder)?;
            remove_unfinished_writes(&folder)?;
        }
        Ok(())
    }

    /// The ledger's folder is made beside its place and moved there, so that it is whole or absent.
    fn create(&self, run_id: &str, opening: Opening<'_>) -> Result<(), LedgerError> {
        let ledger = self.segments(run_id);
        let staging = ledger.with_extension("rtinctl-partial");
        if staging.exists() {
            fs_err::remove_dir_all(&staging)?;
        }
        let write = || {
            fs_err::create_dir_all(&staging)?;
            sync_parent(&self.bundle(run_id))?;
            opening(Arc::new(FolderStore::at(&staging)))?;
            fs_err::rename(&staging, &ledger)?;
            Ok(sync_parent(&ledger)?)
        };
        write().inspect_err(|_| {
            let _ = fs_err::remove_dir_all(&staging);
            let _ = self.remove(run_id);
        })
    }

    fn runs(&self) -> Result<Vec<String>, LedgerError> {
        let mut names = Vec::new();
        if let Self::Cluster(_) = self {
            for entry in fs_err::read_dir(self.bundle(""))? {
                names.push(entry?.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    }

    /// A lone bundle is its user's to delete.
    fn remove(&self, run_id: &str) -> Result<(), LedgerError> {
        if matches!(self, Self::Cluster(_)) && self.bundle(run_id).exists() {
            fs_err::remove_dir_all(self.bundle(run_id))?;
        }
        self.set_checkpoint(run_id, None)
    }

    fn checkpoint(&self, chain: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        self.checkpoints().map_or(Ok(None), |folder| read_if_there(&folder.join(chain)))
    }

    fn set_checkpoint(&self, chain: &str, bytes: Option<&[u8]>) -> Result<(), LedgerError> {
        self.checkpoints().map_or(Ok(()), |folder| write_or_remove(&folder.join(chain), bytes))
    }

    fn receipt_file(&self, run_id: &str, _: SegmentRef, name: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        read_if_there(&self.bundle(run_id).join(name))
    }

    fn set_receipt_file(
        &self,
        run_id: &str,
        _: SegmentRef,
        name: &str,
        bytes: Option<&[u8]>,
    ) -> Result<(), LedgerError> {
        write_or_remove(&self.bundle(run_id).join(name), bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Chain, Event};

    fn commit(folder: &Path, segments: u64) -> Chain {
        let mut chain = Chain::new(Arc::new(FolderStore::at(folder)), "run").catch_up(true, |_, _| Ok(())).unwrap();
        (0..segments).for_each(|lease| chain.commit(&[Event::Released { lease }], Vec::new()).unwrap());
        chain
    }

    fn length(folder: &Path) -> Result<u64, LedgerError> {
        let chain = Chain::new(Arc::new(FolderStore::at(folder)), "").catch_up(true, |_, _| Ok(()))?;
        Ok(chain.head().unwrap().sequence)
    }

    #[test]
    fn a_torn_pack_loses_only_its_last_record_and_any_other_change_is_caught() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, pack) = (folder.path(), folder.path().join("00000033.pack"));
        commit(folder, 100);
        assert_eq!(FolderStore::at(folder).file_names().unwrap().len(), 33);
        let whole = std::fs::read(&pack).unwrap();
        for torn in [whole[..whole.len() - 5].to_vec(), [&whole[..whole.len() - 5], &[0; 500]].concat()] {
            std::fs::write(&pack, torn).unwrap();
            assert_eq!(length(folder).unwrap(), 99);
        }
        commit(folder, 3);
        assert_eq!(length(folder).unwrap(), 102);
        for position in (0..whole.len() / 2).step_by(7) {
            let mut changed = whole[..whole.len() - 5].to_vec();
            changed[position] ^= 1;
            std::fs::write(&pack, changed).unwrap();
            assert!(length(folder).is_err_and(|error| error.is_damage()), "byte {position}");
        }
    }

    #[test]
    fn a_reader_gets_a_whole_prefix_of_a_growing_chain() {
        let folder = tempfile::tempdir().unwrap();
        commit(folder.path(), 1);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..60).for_each(|_| drop(commit(folder.path(), 2))));
            while !writer.is_finished() {
                length(folder.path()).unwrap();
            }
        });
        assert_eq!(length(folder.path()).unwrap(), 121);
    }

    #[test]
    fn keeps_the_contract() {
        let folder = tempfile::tempdir().unwrap();
        crate::contract::check(&|| Arc::new(FolderArchive::Cluster(folder.path().into())));
    }
}
