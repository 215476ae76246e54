//! Downloads from the Hugging Face Hub into the cache that its Python client also uses.
//!
//! In that cache, `models--ORG--NAME/snapshots/COMMIT/FILE` links to `blobs/DIGEST`, and `refs/REVISION` holds a commit.

mod checksum;
mod datasets;
mod download;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{LINK, RANGE};
use reqwest::{Response, StatusCode};
use rtin_core::pin::DEFAULT_REVISION;
use rtin_core::text::root_cause;
use serde::{Deserialize, Serialize};

pub(crate) use self::checksum::{Checksum, stored_name};
pub use self::datasets::download_file;

/// The Hub counts requests in windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(301);
const WAITS: u32 = 5;
const MOST_PAGES: usize = 1000;

/// Told a file's name, the bytes that have come, and its size.
pub type Progress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error(
        "`{0}` is not a name on the Hub, such as HuggingFaceTB/SmolLM2-135M-Instruct; for a folder set `path`, and \
         for a server set kind = \"openai\", under [model.runtime]"
    )]
    BadName(String),
    #[error("the Hub answers {status} for {what}; check its name and revision, and set HF_TOKEN if it is gated")]
    NotFound { what: String, status: StatusCode },
    #[error("the Hub cannot be reached ({0}), and the files are not in the cache")]
    Unreachable(String),
    #[error("{0}")]
    BadAddress(String),
    #[error("the download of {0} does not have the digest that is listed for it")]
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

#[derive(Serialize, Deserialize)]
struct Listed {
    /// `file` or `directory`.
    #[serde(default)]
    r#type: String,
    path: String,
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Serialize, Deserialize)]
struct LargeFile {
    oid: String,
}

pub struct Hub {
    client: reqwest::Client,
    /// `None` when offline.
    endpoint: Option<String>,
    token: Option<String>,
    cache: PathBuf,
    /// `models` or `datasets`.
    kind: &'static str,
}

/// How long a refusal asks for, as in `RateLimit: "api";r=0;t=55`.
fn wait_asked_by(response: &Response) -> Duration {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let stated = header("ratelimit").and_then(|limit| limit.split(';').find_map(|part| part.trim().strip_prefix("t=")));
    let seconds = stated.or(header("retry-after")).and_then(|seconds| seconds.parse::<u32>().ok()).unwrap_or(1);
    Duration::from_secs(u64::from(seconds) + 1).min(LONGEST_WAIT)
}

/// As in `Link: <…>; rel="next"`.
fn next_page(response: &Response) -> Option<reqwest::Url> {
    let link = response.headers().get(LINK)?.to_str().ok()?.split(',').find(|link| link.contains("rel=\"next\""))?;
    response.url().join(link.split_once('<')?.1.split_once('>')?.0).ok()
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
        Ok(Self {
            client,
            endpoint: endpoint.map(|url| url.trim_end_matches('/').to_owned()),
            token,
            cache,
            kind: "models",
        })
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
        self.cache.join(format!("{}--{}", self.kind, id.replace('/', "--")))
    }

    fn url(&self, path: &str) -> Result<String, HubError> {
        let endpoint = self.endpoint.as_ref().ok_or_else(|| HubError::Unreachable("HF_HUB_OFFLINE is set".into()))?;
        Ok(format!("{endpoint}/{path}"))
    }

    /// Asks for the bytes from `offset` on, and waits out a rate limit.
    async fn get(&self, url: &str, offset: u64, what: &str) -> Result<Response, HubError> {
        let mut waits = 0;
        let response = loop {
            let mut request = self.client.get(url);
            if let Some(token) = self.token.as_ref().filter(|_| self.url("").is_ok_and(|own| url.starts_with(&own))) {
                request = request.bearer_auth(token);
            }
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            let response = request.send().await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS || waits == WAITS {
                break response;
            }
            let wait = wait_asked_by(&response);
            tracing::warn!("the Hub limits requests; waiting {} s", wait.as_secs());
            tokio::time::sleep(wait).await;
            waits += 1;
        };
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
        let path = format!("api/{}/{id}/revision/{}", self.kind, revision.replace('/', "%2F"));
        let asking = async { self.get(&self.url(&path)?, 0, &format!("{id} at {revision}")).await };
        let commit = match (asking.await, &remembered) {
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
        let (mut url, mut files) =
            (self.url(&format!("api/{}/{id}/tree/{commit}?recursive=true", self.kind))?, Vec::<Listed>::new());
        for _ in 0..MOST_PAGES {
            let response = self.get(&url, 0, &format!("{id} at {commit}")).await?;
            let next = next_page(&response);
            files.extend(response.json::<Vec<Listed>>().await?.into_iter().filter(|file| file.r#type != "directory"));
            match next {
                Some(next) => url = next.into(),
                None => return Ok(files),
            }
        }
        Err(HubError::Unreachable("its listing does not end".into()))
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
        for file in listing.iter().filter(|file| wanted(&file.path)) {
            self.bring(id, commit, file, progress).await?;
        }
        Ok(snapshot)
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
