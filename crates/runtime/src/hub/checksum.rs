//! The two digests by which the Hub names files: SHA-256 for large ones, and git's blob id for the rest.

use sha2::Digest as _;

pub enum Checksum {
    Sha256(sha2::Sha256),
    GitBlob(sha1::Sha1),
}

impl Checksum {
    /// The kind of digest that `name` is, for a file of `size` bytes. `None` when it is neither.
    pub fn for_name(name: &str, size: u64) -> Option<Self> {
        match hex::decode(name).ok()?.len() {
            32 => Some(Self::Sha256(sha2::Sha256::new())),
            20 => Some(Self::GitBlob(sha1::Sha1::new_with_prefix(format!("blob {size}\0")))),
            _ => None,
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::GitBlob(hasher) => hasher.update(bytes),
        }
    }

    pub fn matches(self, name: &str) -> bool {
        name == match self {
            Self::Sha256(hasher) => hex::encode(hasher.finalize()),
            Self::GitBlob(hasher) => hex::encode(hasher.finalize()),
        }
    }
}

/// The name under which the cache keeps a file, which is its digest. Only the first link tells: the Python client may
/// link that name on to a file that is named by another kind of hash.
pub fn stored_name(path: &std::path::Path) -> String {
    let target = std::fs::read_link(path).unwrap_or_default();
    let is_blob = target.parent().is_some_and(|folder| folder.ends_with("blobs"));
    target.file_name().filter(|_| is_blob).unwrap_or_default().to_string_lossy().into_owned()
}
