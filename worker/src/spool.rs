//! Signed rows that the coordinator has not answered yet.
//!
//! Rows are appended to a file that is named for its first, and is removed when all are answered. Files are not synced.
//! They outlive a killed process; what a power cut takes is leased and run again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use prost::Message;
use rtin_proto::v1::Upload;

const SUFFIX: &str = ".upload-v1";
const FULL_BYTES: usize = 256 << 20;
const FILE_BYTES: usize = 1 << 20;

pub struct Spool {
    folder: PathBuf,
    uploads: BTreeMap<u64, Upload>,
    /// The first id in each.
    files: BTreeSet<u64>,
    /// The last file and its length, while it takes more.
    open: Option<(File, usize)>,
    bytes: usize,
    next_id: u64,
}

impl Spool {
    /// It may hold rows that were answered. Sending them again is harmless.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs_err::create_dir_all(&folder)?;
        let mut spool =
            Self { folder, uploads: BTreeMap::new(), files: BTreeSet::new(), open: None, bytes: 0, next_id: 1 };
        for entry in fs_err::read_dir(&spool.folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(first) = name.strip_suffix(SUFFIX).and_then(|id| id.parse::<u64>().ok()) else { continue };
            let bytes = fs_err::read(entry.path())?;
            // The length in front shows a row that was cut short.
            let mut rest = bytes.as_slice();
            for (id, upload) in
                (first..u64::MAX).zip(std::iter::from_fn(|| Upload::decode_length_delimited(&mut rest).ok()))
            {
                spool.remember(Upload { id, ..upload });
            }
            match spool.uploads.contains_key(&first) {
                true => drop(spool.files.insert(first)),
                false => fs_err::remove_file(entry.path())?,
            }
        }
        Ok(spool)
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first}{SUFFIX}"))
    }

    fn remember(&mut self, upload: Upload) {
        self.next_id = self.next_id.max(upload.id.saturating_add(1));
        self.bytes += upload.encoded_len();
        self.uploads.insert(upload.id, upload);
    }

    /// After a failure the next row begins a new file, so only a file's last row can be torn.
    fn append(&mut self, id: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut file, length) = match self.open.take().filter(|(_, length)| *length < FILE_BYTES) {
            Some(open) => open,
            None => {
                self.files.insert(id);
                (File::create(self.path(id))?, 0)
            }
        };
        file.write_all(bytes)?;
        self.open = Some((file, length + bytes.len()));
        Ok(())
    }

    /// Returns the id that it gives the upload. With a full disk the row is still held in memory.
    pub fn add(&mut self, upload: Upload) -> u64 {
        let id = self.next_id;
        if let Err(error) = self.append(id, &upload.encode_length_delimited_to_vec()) {
            tracing::warn!("rows cannot be spooled in {}: {}", self.folder.display(), error.kind());
        }
        self.remember(Upload { id, ..upload });
        id
    }

    pub fn remove(&mut self, id: u64) {
        let Some(upload) = self.uploads.remove(&id) else { return };
        self.bytes -= upload.encoded_len();
        let Some(first) = self.files.range(..=id).next_back().copied() else { return };
        let next = self.files.range(id.saturating_add(1)..).next().copied();
        if self.uploads.range(first..next.unwrap_or(u64::MAX)).next().is_none() {
            self.open.take_if(|_| next.is_none());
            self.files.remove(&first);
            // A file left behind is only uploaded again.
            let _ = fs_err::remove_file(self.path(first));
        }
    }

    pub fn get(&self, id: u64) -> Option<&Upload> {
        self.uploads.get(&id)
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.uploads.keys().copied()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_unanswered_rows_survive_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().into()).unwrap();
        let upload = |text: &str| Upload { payload: text.into(), chunks: vec![vec![7; 9]], ..Upload::default() };
        let answered = spool.add(upload("a"));
        spool.remove(answered);
        let [kept, _torn] = ["b", "c"].map(|text| spool.add(upload(text)));
        let bytes = fs_err::read(spool.path(kept)).unwrap();
        // Without its whole chunk field, what is left would be a valid message.
        fs_err::write(spool.path(kept), &bytes[..bytes.len() - 11]).unwrap();

        let mut reopened = Spool::open(folder.path().into()).unwrap();
        assert_eq!(reopened.ids().collect::<Vec<_>>(), [kept]);
        assert_eq!(reopened.get(kept), Some(&Upload { id: kept, ..upload("b") }));
        assert!(reopened.add(upload("d")) > kept);
    }

    #[test]
    fn a_file_goes_with_its_last_unanswered_row() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path().into()).unwrap();
        let ids = [(); 4].map(|()| spool.add(Upload { payload: vec![0; FILE_BYTES / 2], ..Upload::default() }));
        let files_left = [1, 3, 0, 2].map(|answered| {
            spool.remove(ids[answered]);
            folder.path().read_dir().unwrap().count()
        });
        assert_eq!((files_left, spool.bytes()), ([2, 2, 1, 0], 0));
    }
}
