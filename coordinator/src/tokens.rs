//! Who may call what.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rtin_core::Digest;
use tonic::Status;

const REREAD_AFTER: Duration = Duration::from_secs(2);
const SHORTEST_TOKEN: usize = 16;
const ONLY_READING: [&str; 5] = ["GetRun", "WatchRun", "ListRuns", "ListWorkers", "FetchBundle"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Worker,
    Submitter,
    Reader,
}

impl Caller {
    pub const ALL: [Self; 3] = [Self::Worker, Self::Submitter, Self::Reader];

    pub fn name(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Submitter => "submitter",
            Self::Reader => "reader",
        }
    }

    pub fn file_name(self) -> String {
        format!("{}.token", self.name())
    }

    /// The least role that may call a method. `None` when every role may.
    fn needed_for(path: &str) -> Option<Self> {
        match path.strip_prefix("/rtin.v1.RunService/") {
            Some("GetCluster") => None,
            Some(method) if ONLY_READING.contains(&method) => Some(Self::Reader),
            Some(_) => Some(Self::Submitter),
            None => Some(Self::Worker),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("--tokens: {0}")]
pub struct TokenError(String);

/// The tokens in a folder, which is read again as it changes. They are kept as digests, so that the time that a lookup
/// takes says nothing of them.
pub struct Tokens {
    /// `None` for tokens that exist only in this process.
    folder: Option<PathBuf>,
    known: Mutex<(Instant, HashMap<Digest, Caller>)>,
}

/// The usable tokens, and what is wrong with the other lines. A bad line must not keep a removed token valid.
fn read(folder: &Path) -> Result<(HashMap<Digest, Caller>, Vec<TokenError>), TokenError> {
    let (mut known, mut problems) = (HashMap::new(), Vec::new());
    for (caller, path) in Caller::ALL
        .map(|caller| (caller, folder.join(caller.file_name())))
        .into_iter()
        .filter(|(_, path)| path.exists())
    {
        let bytes = fs_err::read(&path).map_err(|error| TokenError(error.to_string()))?;
        for (number, token) in rtin_core::text::listed_lines(&rtin_core::text::decode(&bytes)) {
            let mut refuse =
                |problem: &str| problems.push(TokenError(format!("{}, line {number}: {problem}", path.display())));
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                refuse(&format!(
                    "a token is {SHORTEST_TOKEN} or more letters, digits or punctuation, alone on its line"
                ));
            } else if known.insert(Digest::of(token), caller).is_some_and(|other| other != caller) {
                known.remove(&Digest::of(token));
                refuse("another role has the same token");
            }
        }
    }
    Ok((known, problems))
}

impl Tokens {
    pub fn open(folder: PathBuf) -> Result<Self, TokenError> {
        let (known, problems) = read(&folder)?;
        if let Some(first) = problems.into_iter().next() {
            return Err(first);
        }
        if known.is_empty() {
            let problem =
                "has no token in worker.token, submitter.token or reader.token; `rtinctl credentials` makes them";
            return Err(TokenError(format!("the folder {} {problem}", folder.display())));
        }
        Ok(Self { folder: Some(folder), known: Mutex::new((Instant::now(), known)) })
    }

    /// For a coordinator that serves only its own process.
    pub fn private(worker: &str, reader: &str) -> Self {
        let known = [(Digest::of(worker), Caller::Worker), (Digest::of(reader), Caller::Reader)].into();
        Self { folder: None, known: Mutex::new((Instant::now(), known)) }
    }

    pub(crate) fn is_private(&self) -> bool {
        self.folder.is_none()
    }

    /// `authorization` is the header's value.
    pub(crate) fn admit(&self, path: &str, authorization: Option<&[u8]>) -> Result<(), Status> {
        let token = authorization
            .and_then(|header| header.split_at_checked(7))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let (_, token) = token.ok_or_else(|| {
            Status::unauthenticated("the coordinator needs a token; set RTIN_TOKEN, or pass --token-file")
        })?;
        let (read_at, known) = &mut *self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = self.folder.as_ref().filter(|_| read_at.elapsed() >= REREAD_AFTER) {
            *read_at = Instant::now();
            match read(folder) {
                Ok((latest, problems)) => {
                    problems.iter().for_each(|problem| tracing::warn!("{problem}; that line is passed over"));
                    *known = latest;
                }
                Err(error) => tracing::warn!("{error}; the tokens that were read before still hold"),
            }
        }
        let caller = *known
            .get(&Digest::of(token))
            .ok_or_else(|| Status::unauthenticated("the token is not one of this coordinator's"))?;
        match Caller::needed_for(path) {
            Some(needed) if needed != caller && (needed, caller) != (Caller::Reader, Caller::Submitter) => {
                Err(Status::permission_denied(format!(
                    "this takes a {}'s token, and the one given is a {}'s",
                    needed.name(),
                    caller.name()
                )))
            }
            _ => Ok(()),
        }
    }
}
