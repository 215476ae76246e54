//! Durable files, folder locks and private keys.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rtin_core::keys::SecretKey;
use tempfile::NamedTempFile;

const TEMPORARY_PREFIX: &str = ".writing-";

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write `{}`: {error}", path.display()))
}

fn synced_temporary(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let mut file =
        builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(mode)).tempfile_in(parent_of(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Makes the creation or renaming of `path` survive a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    fs_err::File::open(parent_of(path))?.sync_all()
}

/// After a crash the file is either whole or as it was.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = synced_temporary(path, bytes, 0o666).map_err(naming(path))?;
    file.persist(path).map_err(|error| naming(path)(error.error))?;
    sync_parent(path)
}

/// Removes what a crash left of unfinished writes. Only the holder of the folder's lock may call it.
pub fn remove_unfinished_writes(folder: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Reads the key at `path`, first making one that only its owner can read if there is none.
pub fn load_or_create_key(path: &Path) -> io::Result<SecretKey> {
    if !path.exists() {
        fs_err::create_dir_all(parent_of(path))?;
        let pem = SecretKey::generate().and_then(|key| key.to_pem()).map_err(io::Error::other)?;
        let file = synced_temporary(path, pem.as_bytes(), 0o600).map_err(naming(path))?;
        // Another process may be making the same key; the first to finish wins.
        match file.persist_noclobber(path) {
            Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => return Err(naming(path)(error.error)),
            _ => sync_parent(path)?,
        }
    }
    let key = SecretKey::from_pem(&fs_err::read_to_string(path)?);
    key.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}

/// Holds a folder for one process. The lock is on the folder itself: it adds no file and dies with the process.
#[derive(Debug)]
pub struct FolderLock {
    _folder: File,
}

impl FolderLock {
    /// Creates the folder if need be. Fails with [`io::ErrorKind::ResourceBusy`] when it is held.
    pub fn acquire(folder: &Path) -> io::Result<Self> {
        fs_err::create_dir_all(folder)?;
        sync_parent(folder)?;
        let file = fs_err::File::open(folder)?.into_file();
        match file.try_lock() {
            Ok(()) => Ok(Self { _folder: file }),
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "{} is in use by another rtinctl; stop that one or choose another folder",
                    folder.display()
                );
                Err(io::Error::new(io::ErrorKind::ResourceBusy, message))
            }
            Err(TryLockError::Error(error)) => Err(naming(folder)(error)),
        }
    }
}
