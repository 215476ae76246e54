//! Task files from a data set on the Hub, or from any URL.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use rtin_core::text::{excerpt, root_cause, sized};
use rtin_core::{Digest, limits};
use wildmatch::WildMatch;

use super::{Checksum, Hub, HubError, Listed, Progress, create_parent};

const CONVERTED: &str = "refs/convert/parquet";
const FILES_NAMED: usize = 8;

/// The data set's id, its revision and the pattern of its files.
fn parts_of(address: &str) -> Option<(String, Option<String>, String)> {
    let address = address.strip_prefix("hf://datasets/")?.replace(&format!("@{CONVERTED}"), "@~parquet");
    let mut parts = address.splitn(3, '/');
    let (owner, name, pattern) = (parts.next()?, parts.next()?, parts.next().unwrap_or(""));
    let (name, revision) = name.split_once('@').map_or((name, None), |(name, revision)| (name, Some(revision)));
    let revision = revision.map(|revision| revision.replace("%2F", "/").replace("~parquet", CONVERTED));
    Some((format!("{owner}/{name}"), revision, pattern.to_owned()))
}

/// As in a shell: `*` stays within a folder, and `**` does not.
fn matches(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        (["**", rest @ ..], _) => (0..=path.len()).any(|skipped| matches(rest, &path[skipped..])),
        ([first, rest @ ..], [name, below @ ..]) => WildMatch::new(first).matches(name) && matches(rest, below),
        _ => pattern.is_empty() && path.is_empty(),
    }
}

fn save(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    create_parent(path)?;
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(path.with_file_name(""))?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

impl Hub {
    /// A commit never changes, so its listing is kept. That tells a whole set of files from a part when offline.
    async fn kept_listing(&self, id: &str, commit: &str) -> Result<Vec<Listed>, HubError> {
        let path = self.repository(id).join("listings").join(format!("{commit}.json"));
        if let Some(listing) = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(listing);
        }
        let listing = self.list(id, commit).await?;
        // The Hub hides digests from someone who may not download.
        if listing.iter().all(|file| file.lfs.as_ref().is_none_or(|large| Checksum::for_name(&large.oid, 0).is_some()))
        {
            save(&path, &serde_json::to_vec(&listing).map_err(std::io::Error::from)?)?;
        }
        Ok(listing)
    }

    /// Downloads `hf://datasets/OWNER/NAME@REVISION/GLOB`. Also returns that address with the revision's commit.
    pub async fn dataset(mut self, address: &str, progress: &Progress) -> Result<(String, Vec<PathBuf>), HubError> {
        let malformed = || HubError::BadAddress("write it as hf://datasets/OWNER/NAME@REVISION/FILES".into());
        let (id, revision, pattern) = parts_of(address).ok_or_else(malformed)?;
        self.kind = "datasets";
        let commit = match self.resolve(&id, revision.as_deref()).await {
            Err(HubError::BadName(_)) => return Err(malformed()),
            commit => commit?,
        };
        let pinned = format!("hf://datasets/{id}@{commit}/{pattern}");
        let cached = self.repository(&id).join("snapshots").join(&commit).join(&pattern);
        if cached.is_file() {
            return Ok((pinned, vec![cached]));
        }
        let mut listing = self.kept_listing(&id, &commit).await?;
        listing.sort_by(|a, b| a.path.cmp(&b.path));
        let (segments, mut files) = (Vec::from_iter(pattern.split('/')), Vec::new());
        for file in listing.iter().filter(|file| matches(&segments, &Vec::from_iter(file.path.split('/')))) {
            if file.size > limits::TASK_FILE_BYTES as u64 {
                return Err(HubError::BadAddress(format!(
                    "{} is over the limit of {}",
                    file.path,
                    sized(limits::TASK_FILE_BYTES as u64)
                )));
            }
            files.push(self.bring(&id, &commit, file, progress).await?);
        }
        if files.is_empty() {
            let names = listing
                .iter()
                .map(|file| file.path.as_str())
                .filter(|path| !path.starts_with('.') && !path.ends_with(".md"));
            let names = excerpt(&Vec::from_iter(names.take(FILES_NAMED)).join(", "), 400);
            return Err(HubError::BadAddress(format!(
                "no file of {id} matches `{pattern}`; it has such files as {names}"
            )));
        }
        Ok((pinned, files))
    }
}

async fn receive(url: Url) -> Result<Vec<u8>, String> {
    let failed = |error: reqwest::Error| root_cause(&error.without_url());
    let client = crate::http::client().read_timeout(Duration::from_secs(300)).build().map_err(failed)?;
    let (mut response, mut bytes) =
        (client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend(chunk);
        if bytes.len() > limits::TASK_FILE_BYTES {
            return Err(format!("it is over the limit of {}", sized(limits::TASK_FILE_BYTES as u64)));
        }
    }
    Ok(bytes)
}

/// A URL that ends in `#sha256=DIGEST` is checked against that, and downloaded once. Also returns the file's name: the
/// rest of a URL may be secret.
pub async fn download_file(address: &str, cache: &Path) -> Result<(String, Vec<PathBuf>), HubError> {
    let url = Url::parse(address).map_err(|error| HubError::BadAddress(format!("it is not a URL: {error}")))?;
    let name = url.path().rsplit('/').find(|part| !part.is_empty()).unwrap_or("tasks").to_owned();
    let stated = url.fragment().map(|fragment| Digest::from_hex(fragment.trim_start_matches("sha256=")));
    let stated =
        stated.transpose().map_err(|_| HubError::BadAddress("after `#`, write sha256= and 64 hex digits".into()))?;
    let path_of = |digest: Digest| cache.join(digest.hex()).join(&name);
    if let Some(digest) =
        stated.filter(|digest| std::fs::read(path_of(*digest)).is_ok_and(|bytes| Digest::of(bytes) == *digest))
    {
        return Ok((name.clone(), vec![path_of(digest)]));
    }
    let bytes =
        receive(url).await.map_err(|cause| HubError::BadAddress(format!("{name} cannot be downloaded: {cause}")))?;
    let digest = Digest::of(&bytes);
    if stated.is_some_and(|stated| stated != digest) {
        return Err(HubError::Corrupt(name));
    }
    save(&path_of(digest), &bytes)?;
    Ok((name.clone(), vec![path_of(digest)]))
}
