//! The interface to the sandbox, which is the only place where a model's code, or a study's, runs.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::meter::Stop;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a file is text, {\"script\": text} if it is executable, or {\"base64\": text}")]
pub enum File {
    Text(String),
    Script {
        script: String,
    },
    Binary {
        base64: String,
        #[serde(default)]
        executable: bool,
    },
}

impl File {
    pub fn new(bytes: Vec<u8>, executable: bool) -> Self {
        match String::from_utf8(bytes) {
            Ok(script) if executable => Self::Script { script },
            Ok(text) => Self::Text(text),
            Err(error) => Self::Binary { base64: STANDARD.encode(error.as_bytes()), executable },
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Script { script: text } => Some(text),
            Self::Binary { .. } => None,
        }
    }

    pub fn bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        match self {
            Self::Text(text) | Self::Script { script: text } => Ok(text.as_bytes().to_vec()),
            Self::Binary { base64, .. } => STANDARD.decode(base64),
        }
    }

    pub fn is_executable(&self) -> bool {
        matches!(self, Self::Script { .. } | Self::Binary { executable: true, .. })
    }
}

/// Files by path.
pub type Tree = BTreeMap<String, File>;

/// Whether a path stays inside a tree, has one spelling, and can be created.
pub fn is_tree_path(path: &str) -> bool {
    let is_name = |name: &str| !["", ".", ".."].contains(&name) && name.len() <= 255;
    path.len() <= 1024 && !path.contains(char::is_control) && path.split('/').all(is_name)
}

/// For one command, with all its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub seconds: u32,
    pub memory_mib: u32,
    pub disk_mib: u32,
    /// Threads count.
    pub processes: u32,
    pub output_kib: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 60, memory_mib: 2048, disk_mib: 256, processes: 128, output_kib: 1024 }
    }
}

impl Limits {
    /// The first key that is out of range, and what it must be.
    pub fn objection(&self) -> Option<(&'static str, String)> {
        let ranges = [
            ("seconds", self.seconds, 1..=3600),
            ("memory_mib", self.memory_mib, 32..=65_536),
            ("disk_mib", self.disk_mib, 1..=65_536),
            ("processes", self.processes, 1..=4096),
            ("output_kib", self.output_kib, 1..=16_384),
        ];
        let (key, _, range) = ranges.into_iter().find(|(_, value, range)| !range.contains(value))?;
        Some((key, format!("must be from {} to {}", range.start(), range.end())))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// Commands run at its root, and cannot change it.
    pub tree: Tree,
    /// Empty folders to add to the tree, in which they can write.
    pub writable: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub limits: Limits,
    /// Each is a program and its arguments. They run in turn.
    pub commands: Vec<Vec<String>>,
    /// Only find out whether the commands could start.
    pub is_trial: bool,
    pub stdin: String,
    /// A port on loopback, to which every connection that the job makes leads. A job that has one spends most of its
    /// time waiting on it, so it takes no slot, and its caller keeps its clock.
    pub endpoint: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Time,
    Memory,
    Disk,
    Processes,
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    Stopped(Resource),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exit code {code}"),
            Self::Signal(number) => write!(f, "ended by signal {number}"),
            Self::Stopped(resource) => write!(f, "stopped at its limit on {}", format!("{resource:?}").to_lowercase()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ran {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SandboxError {
    /// This machine cannot confine the job, or lacks one of its programs.
    #[error("{0}")]
    Unavailable(String),
    /// Another try may work.
    #[error("the sandbox failed: {0}")]
    Failed(String),
}

impl From<SandboxError> for Stop {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Unavailable(message) => Self::Unrunnable { code: "sandbox", message },
            SandboxError::Failed(_) => Self::Fault(error.to_string()),
        }
    }
}

pub type Deadline<'a> = std::pin::Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

#[async_trait]
pub trait Sandbox: Send + Sync {
    /// One result for each command. Dropping the future stops the job.
    async fn run(&self, job: Job) -> Result<Vec<Ran>, SandboxError>;

    /// For a job whose time the caller keeps. When `time_is_up` ends, so does the job, and its output is kept.
    async fn run_until(&self, job: Job, _time_is_up: Deadline<'_>) -> Result<Vec<Ran>, SandboxError> {
        self.run(job).await
    }
}
