//! A clone's commits. Only commands that read are run on it, and its working files are never looked at.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use rtin_core::sandbox::Tree;

use crate::plan::git::{git, snapshot};

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("{0} is not a folder; clone the repository, and give its path")]
    NoFolder(PathBuf),
    #[error("{0} has no history to mine ({1})")]
    NoCommits(PathBuf, String),
    #[error("{0} is a partial clone, into which git would download old files; clone it without --filter")]
    Partial(PathBuf),
}

pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
}

impl Commit {
    pub fn short_id(&self) -> &str {
        self.id.get(..10).unwrap_or(&self.id)
    }
}

#[derive(Default)]
pub struct History {
    folder: PathBuf,
    /// The folder's.
    pub name: String,
    /// Those that lead to HEAD, newest first.
    pub commits: Vec<Commit>,
}

fn read(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&git(folder, arguments, Stdio::null())?).into_owned())
}

impl History {
    /// `folder` is a clone, or a folder within one, whose files alone then count.
    pub fn open(folder: &Path) -> Result<Self, HistoryError> {
        let real = folder.canonicalize().ok().filter(|real| real.is_dir());
        let real = real.ok_or_else(|| HistoryError::NoFolder(folder.to_owned()))?;
        let promisors = r"^(extensions\.partialclone|remote\..*\.promisor)$";
        if read(folder, &["config", "--get-regexp", promisors]).is_ok() {
            return Err(HistoryError::Partial(folder.to_owned()));
        }
        let listing = read(folder, &["rev-list", "--parents", "--date-order", "HEAD", "--"]);
        let mut commits = Vec::new();
        for line in listing.map_err(|why| HistoryError::NoCommits(folder.to_owned(), why))?.lines() {
            let mut ids = line.split(' ').map(str::to_owned);
            commits.push(Commit { id: ids.next().unwrap_or_default(), parents: ids.collect() });
        }
        let name = real.file_name().map_or("repository".into(), |name| name.to_string_lossy());
        Ok(Self { name: name.trim_end_matches(".git").to_owned(), folder: real.clone(), commits })
    }

    pub fn changed_paths(&self, parent: &str, commit: &str) -> Result<Vec<String>, String> {
        let listing = read(&self.folder, &["diff-tree", "-r", "-z", "--name-only", "--relative", parent, commit])?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn files(&self, commit: &str) -> Result<Tree, String> {
        Ok(snapshot(&self.folder, commit)?.1)
    }

    pub fn message(&self, commit: &str) -> Result<String, String> {
        let object = read(&self.folder, &["cat-file", "commit", commit])?;
        Ok(object.split_once("\n\n").map_or("", |(_headers, message)| message).to_owned())
    }
}
