//! Signed rows that the coordinator has not answered yet, one file each.
//!
//! Files are not synced. They outlive a killed process; what a power cut takes is leased and run again.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use prost::Message;
use rtin_proto::v1::Upload;

const SUFFIX: &str = ".upload-v1";
const FULL_BYTES: usize = 256 << 20;

pub struct Spool {
    folder: PathBuf,
    uploads: BTreeMap<u64, Upload>,
    bytes: usize,
    next_id: u64,
}

impl Spool {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs_err::create_dir_all(&folder)?;
        let mut spool = Self { folder, uploads: BTreeMap::new(), bytes: 0, next_id: 1 };
        for entry in fs_err::read_dir(&spool.folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(id) = name.strip_suffix(SUFFIX).and_then(|id| id.parse::<u64>().ok()) else { continue };
            // The length in front shows a file that was cut short.
            match Upload::decode_length_delimited(fs_err::read(entry.path())?.as_slice()) {
                Ok(upload) => spool.remember(Upload { id, ..upload }),
                Err(_) => fs_err::remove_file(entry.path())?,
            }
        }
        Ok(spool)
    }

    fn path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id}{SUFFIX}"))
    }

    fn remember(&mut self, upload: Upload) {
        self.next_id = self.next_id.max(upload.id.saturating_add(1));
        self.bytes += upload.encoded_len();
        self.uploads.insert(upload.id, upload);
    }

    /// Returns the id that it gives the upload. With a full disk the row is still held in memory.
    pub fn add(&mut self, upload: Upload) -> u64 {
        let id = self.next_id;
        if let Err(error) = fs_err::write(self.path(id), upload.encode_length_delimited_to_vec()) {
            tracing::warn!("rows cannot be spooled in {}: {}", self.folder.display(), error.kind());
        }
        self.remember(Upload { id, ..upload });
        id
    }

    pub fn remove(&mut self, id: u64) {
        if let Some(upload) = self.uploads.remove(&id) {
            self.bytes -= upload.encoded_len();
            // A file left behind is only uploaded again.
            let _ = fs_err::remove_file(self.path(id));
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
        let [answered, kept, torn] = ["a", "b", "c"].map(|text| spool.add(upload(text)));
        spool.remove(answered);
        let bytes = fs_err::read(spool.path(torn)).unwrap();
        // Without its whole chunk field, what is left would be a valid message.
        fs_err::write(spool.path(torn), &bytes[..bytes.len() - 11]).unwrap();

        let mut reopened = Spool::open(folder.path().into()).unwrap();
        assert_eq!(reopened.ids().collect::<Vec<_>>(), [kept]);
        assert_eq!(reopened.get(kept), Some(&Upload { id: kept, ..upload("b") }));
        assert!(reopened.add(upload("d")) > kept);
    }
}
