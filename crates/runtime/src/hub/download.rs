//! Brings one file into the cache. It gets its name there only once its digest has been checked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use tokio::io::AsyncWriteExt;

use super::{Checksum, Hub, HubError, Listed, Progress, create_parent};

/// Tries in a row that bring no new bytes.
const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A download so far.
struct Partial {
    writer: tokio::fs::File,
    checksum: Option<Checksum>,
    received: u64,
}

impl Listed {
    fn digest(&self) -> &str {
        self.lfs.as_ref().map_or(&self.oid, |large| &large.oid)
    }
}

impl Hub {
    /// Returns the file's path in the commit's snapshot.
    pub(super) async fn bring(
        &self,
        id: &str,
        commit: &str,
        file: &Listed,
        progress: &Progress,
    ) -> Result<PathBuf, HubError> {
        if file.path.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            return Err(HubError::BadName(file.path.clone()));
        }
        let link = self.repository(id).join("snapshots").join(commit).join(&file.path);
        if link.exists() {
            return Ok(link);
        }
        let escaped = file.path.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        let url = self
            .url(&format!("{}{id}/resolve/{commit}/{escaped}", if self.kind == "models" { "" } else { "datasets/" }))?;
        if Checksum::for_name(file.digest(), 0).is_none() {
            // The Hub hides a gated file's digest, and this request then fails with the real reason.
            self.get(&url, 0, &format!("{id}/{}", file.path)).await?;
            return Err(HubError::Corrupt(file.path.clone()));
        }
        let (_lock, blob) =
            (self.lock(id, file.digest()).await?, self.repository(id).join("blobs").join(file.digest()));
        if !blob.exists() {
            self.download(&url, file, &blob, progress).await?;
        }
        create_parent(&link)?;
        let up = "../".repeat(2 + file.path.matches('/').count());
        match std::os::unix::fs::symlink(Path::new(&up).join("blobs").join(file.digest()), &link) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(link),
        }
    }

    /// The Python client takes the same lock, so only one process downloads a file.
    async fn lock(&self, id: &str, digest: &str) -> Result<fs_err::File, HubError> {
        let path = self
            .cache
            .join(".locks")
            .join(self.repository(id).file_name().unwrap_or_default())
            .join(format!("{digest}.lock"));
        create_parent(&path)?;
        let file = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
        // Where the file system has no locks, the worst is a second download.
        while let Err(std::fs::TryLockError::WouldBlock) = file.file().try_lock() {
            tokio::time::sleep(FIRST_PAUSE).await;
        }
        Ok(file)
    }

    async fn download(&self, url: &str, file: &Listed, blob: &Path, progress: &Progress) -> Result<(), HubError> {
        create_parent(blob)?;
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let temporary = tempfile::Builder::new()
            .suffix(".incomplete")
            .permissions(readable)
            .tempfile_in(blob.with_file_name(""))?;
        let writer = tokio::fs::File::options().append(true).open(temporary.path()).await?;
        let (mut partial, mut tries, mut furthest) = (Partial { writer, checksum: None, received: 0 }, 0, 0);
        while let Err(error) = self.receive(url, file, &mut partial, progress).await {
            tries = if partial.received > furthest { 1 } else { tries + 1 };
            furthest = furthest.max(partial.received);
            if tries == TRIES || !matches!(error, HubError::Unreachable(_) | HubError::Corrupt(_)) {
                return Err(error);
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << (tries - 1))).await;
        }
        partial.writer.flush().await?;
        partial.writer.sync_all().await?;
        temporary.persist(blob).map_err(|error| error.error)?;
        Ok(())
    }

    /// Goes on from where the last try broke off, if the server allows.
    async fn receive(
        &self,
        url: &str,
        file: &Listed,
        partial: &mut Partial,
        progress: &Progress,
    ) -> Result<(), HubError> {
        let offset = if partial.checksum.is_some() && partial.received < file.size { partial.received } else { 0 };
        let mut response = self.get(url, offset, &file.path).await?;
        if offset == 0 || response.status() != StatusCode::PARTIAL_CONTENT {
            partial.writer.set_len(0).await?;
            (partial.checksum, partial.received) = (Checksum::for_name(file.digest(), file.size), 0);
        }
        while let Some(chunk) = response.chunk().await? {
            partial.checksum.iter_mut().for_each(|checksum| checksum.update(&chunk));
            partial.writer.write_all(&chunk).await?;
            partial.received += chunk.len() as u64;
            progress(&file.path, partial.received, file.size);
        }
        let is_sound = partial.checksum.take().is_some_and(|checksum| checksum.matches(file.digest()));
        if is_sound { Ok(()) } else { Err(HubError::Corrupt(file.path.clone())) }
    }
}
