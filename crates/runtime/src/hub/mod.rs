//! Downloads from the Hugging Face Hub into the cache that its Python client also uses.
//!
//! In that cache, `models--ORG--NAME/snapshots/COMMIT/FILE` links to `blobs/DIGEST`, and `refs/REVISION` holds a commit.

mod checksum;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Response, StatusCode};
use rtin_core::pin::DEFAULT_REVISION;
use rtin_core::text::root_cause;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

pub(crate) use self::checksum::Checksum;

/// Told a file's name, the bytes that have come, and its size.
pub type Progress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error(
        "`{0}` is not a name on the Hub, such as HuggingFaceTB/SmolLM2-135M-Instruct; for a folder set `path`, and \
         for a server set kind = \"openai\", under [model.runtime]"
    )]
    BadName(String),
    #[error(
        "the Hub answers {status} for {what}; check the model's `id` and `revision`, and set HF_TOKEN if it is gated"
    )]
    NotFound { what: String, status: StatusCode },
    #[error("the Hub cannot be reached ({0}), and the model is not in the cache")]
    Unreachable(String),
    #[error("the download of {0} does not have the digest that the Hub lists")]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl HubError {
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadName(_) | Self::NotFound { .. })
    }
}

impl From<reqwest::Error> for HubError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(root_cause(&error))
    }
}

#[derive(Deserialize)]
struct Listed {
    path: String,
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

pub struct Hub {
    client: reqwest::Client,
    /// `None` when offline.
    endpoint: Option<String>,
    token: Option<String>,
    cache: PathBuf,
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Names become parts of URLs and of paths in the cache.
fn check_name(name: &str) -> Result<(), HubError> {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.split('/').all(is_plain) { Ok(()) } else { Err(HubError::BadName(name.to_owned())) }
}

fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs_err::create_dir_all)
}

impl Hub {
    pub fn new(endpoint: Option<&str>, token: Option<String>, cache: PathBuf) -> Result<Self, HubError> {
        let client = crate::http::client().read_timeout(Duration::from_secs(300)).build()?;
        Ok(Self { client, endpoint: endpoint.map(|url| url.trim_end_matches('/').to_owned()), token, cache })
    }

    /// Honours `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
    pub fn from_environment() -> Result<Self, HubError> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let caches = variable("XDG_CACHE_HOME")
            .map_or_else(|| dirs::home_dir().unwrap_or_default().join(".cache"), PathBuf::from);
        let home = variable("HF_HOME").map_or(caches.join("huggingface"), PathBuf::from);
        let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(home.join("token")).ok());
        let offline = variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let cache = variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from);
        Self::new((!offline).then_some(&endpoint), token.map(|token| token.trim().to_owned()), cache)
    }

    fn repository(&self, id: &str) -> PathBuf {
        self.cache.join(format!("models--{}", id.replace('/', "--")))
    }

    async fn get(&self, path: &str, what: &str) -> Result<Response, HubError> {
        let endpoint = self.endpoint.as_ref().ok_or_else(|| HubError::Unreachable("HF_HUB_OFFLINE is set".into()))?;
        let mut request = self.client.get(format!("{endpoint}/{path}"));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status if matches!(status.as_u16(), 401 | 403 | 404) => {
                Err(HubError::NotFound { what: what.into(), status })
            }
            status => Err(HubError::Unreachable(format!("it answers {status}"))),
        }
    }

    /// The commit that a revision names now or, when the Hub is out of reach, named at the last download.
    pub async fn resolve(&self, id: &str, revision: Option<&str>) -> Result<String, HubError> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let revision = revision.unwrap_or(DEFAULT_REVISION);
        check_name(id).and(check_name(revision))?;
        if is_commit(revision) {
            return Ok(revision.to_lowercase());
        }
        let reference = self.repository(id).join("refs").join(revision);
        let remembered = std::fs::read_to_string(&reference).ok().filter(|commit| is_commit(commit));
        let path = format!("api/models/{id}/revision/{}", revision.replace('/', "%2F"));
        let commit = match (self.get(&path, &format!("{id} at {revision}")).await, &remembered) {
            (Err(HubError::Unreachable(cause)), Some(commit)) => {
                tracing::warn!("the Hub cannot be reached ({cause}); using the cached commit of {id}");
                return Ok(commit.clone());
            }
            (response, _) => response?.json::<Revision>().await?.sha,
        };
        if !is_commit(&commit) {
            return Err(HubError::Unreachable("its answer names no commit".into()));
        }
        if remembered.as_ref() != Some(&commit) {
            create_parent(&reference)?;
            fs_err::write(&reference, &commit)?;
        }
        Ok(commit)
    }

    async fn list(&self, id: &str, commit: &str) -> Result<Vec<Listed>, HubError> {
        let path = format!("api/models/{id}/tree/{commit}?recursive=true");
        Ok(self.get(&path, &format!("{id} at {commit}")).await?.json().await?)
    }

    /// The bytes of the commit's files that `wanted` accepts. Nothing is downloaded.
    pub async fn size_of(&self, id: &str, commit: &str, wanted: impl Fn(&str) -> bool) -> Result<u64, HubError> {
        let listing = self.list(id, commit).await?;
        Ok(listing.iter().filter(|file| wanted(&file.path)).map(|file| file.size).fold(0, u64::saturating_add))
    }

    /// Brings the commit's files that `wanted` accepts into the cache, and returns their folder.
    pub async fn fetch(
        &self,
        id: &str,
        commit: &str,
        wanted: impl Fn(&str) -> bool,
        progress: &Progress,
    ) -> Result<PathBuf, HubError> {
        check_name(id).and(check_name(commit))?;
        let snapshot = self.repository(id).join("snapshots").join(commit);
        let listing = match self.list(id, commit).await {
            Err(HubError::Unreachable(_)) if snapshot.is_dir() => return Ok(snapshot),
            listing => listing?,
        };
        for file in listing.iter().filter(|file| wanted(&file.path) && !snapshot.join(&file.path).exists()) {
            let digest = file.lfs.as_ref().map_or(&file.oid, |large| &large.oid);
            check_name(&file.path)?;
            let link = snapshot.join(&file.path);
            (|| self.download(id, commit, file, digest, progress))
                .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)))
                .when(|error| matches!(error, HubError::Unreachable(_) | HubError::Corrupt(_)))
                .await?;
            create_parent(&link)?;
            let up = "../".repeat(2 + file.path.matches('/').count());
            match std::os::unix::fs::symlink(Path::new(&up).join("blobs").join(digest), &link) {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
                _ => {}
            }
        }
        Ok(snapshot)
    }

    /// A file gets its name in the cache only once its digest has been checked.
    async fn download(
        &self,
        id: &str,
        commit: &str,
        file: &Listed,
        digest: &str,
        progress: &Progress,
    ) -> Result<(), HubError> {
        let blobs = self.repository(id).join("blobs");
        let checksum = Checksum::for_name(digest, file.size);
        if checksum.is_some() && blobs.join(digest).exists() {
            return Ok(());
        }
        // The Hub hides a gated model's digests, and this request then fails with the real reason.
        let mut response =
            self.get(&format!("{id}/resolve/{commit}/{}", file.path), &format!("{id}/{}", file.path)).await?;
        let mut checksum = checksum.ok_or_else(|| HubError::Corrupt(file.path.clone()))?;
        fs_err::create_dir_all(&blobs)?;
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let partial = tempfile::Builder::new().suffix(".incomplete").permissions(readable).tempfile_in(&blobs)?;
        let (mut writer, mut received) = (tokio::fs::File::from_std(partial.reopen()?), 0);
        while let Some(chunk) = response.chunk().await? {
            checksum.update(&chunk);
            writer.write_all(&chunk).await?;
            received += chunk.len() as u64;
            progress(&file.path, received, file.size);
        }
        if !checksum.matches(digest) {
            return Err(HubError::Corrupt(file.path.clone()));
        }
        writer.flush().await?;
        writer.sync_all().await?;
        partial.persist(blobs.join(digest)).map_err(|error| error.error)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use axum::routing::get;

    use super::*;

    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
    /// What `git hash-object` prints for "hello\n".
    const HELLO: &str = "ce013625030ba8dba906f756967f9e9ca394464a";

    /// A Hub with one honest file, and one whose bytes do not match its listing.
    async fn serve() -> String {
        let listing = serde_json::json!([
            {"path": "good", "oid": HELLO, "size": 6},
            {"path": "bad", "oid": HELLO, "size": 6, "lfs": {"oid": rtin_core::Digest::of("other\n").hex()}},
        ]);
        let routes = axum::Router::new()
            .route("/api/models/org/m/revision/main", get(async || format!(r#"{{"sha": "{COMMIT}"}}"#)))
            .route("/api/models/org/m/tree/{commit}", get(async move || listing.to_string()))
            .route("/org/m/resolve/{commit}/{file}", get(async || "hello\n"));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async { axum::serve(listener, routes).await });
        format!("http://{address}")
    }

    #[tokio::test]
    async fn keeps_only_checked_files_and_serves_them_offline() {
        let cache = tempfile::tempdir().unwrap();
        let hub = Hub::new(Some(&serve().await), None, cache.path().into()).unwrap();
        let received = Arc::new(AtomicU64::new(0));
        let seen = received.clone();
        let progress: Progress = Arc::new(move |_, bytes, _| seen.store(bytes, Ordering::Relaxed));

        assert_eq!(hub.resolve("org/m", None).await.unwrap(), COMMIT);
        let folder = hub.fetch("org/m", COMMIT, |name| name == "good", &progress).await.unwrap();
        assert_eq!(
            (std::fs::read(folder.join("good")).unwrap(), received.load(Ordering::Relaxed)),
            (b"hello\n".into(), 6)
        );
        assert!(matches!(hub.fetch("org/m", COMMIT, |name| name == "bad", &progress).await, Err(HubError::Corrupt(_))));
        assert_eq!(std::fs::read_dir(hub.repository("org/m").join("blobs")).unwrap().count(), 1);
        assert!(matches!(hub.resolve("org/absent", None).await, Err(HubError::NotFound { .. })));
        assert!(matches!(hub.resolve("../m", None).await, Err(HubError::BadName(_))));

        let offline = Hub::new(None, None, cache.path().into()).unwrap();
        assert_eq!(offline.resolve("org/m", None).await.unwrap(), COMMIT);
        assert_eq!(offline.fetch("org/m", COMMIT, |_| true, &progress).await.unwrap(), folder);
    }
}
