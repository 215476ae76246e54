//! A condition that is the study's own program. `docs/programs.md` describes what it is given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::manifest::Manifest;
use crate::metric::{MetricGroup, MetricSpec, Scale};
use crate::sandbox::{Limits, Tree};
use crate::{Digest, secret};

/// What stands for a program in a condition's id.
pub const ID: &str = "program";
/// The file in a program's working folder that holds its task.
pub const TASK_FILE: &str = "rtin-task.json";
/// The share of a row's starts in which its program failed or passed a limit.
pub const FAILURE_RATE: &str = "program_failure_rate";
const BLOB_PREFIX: &str = "program/";

/// Frozen as one blob, so the configuration digest covers all of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// The names of variables whose values come from the worker, and are never stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    pub limits: Limits,
    pub files: Tree,
}

impl Program {
    /// The key that holds a secret, such as `environment.API_KEY`, and the name of the variable, flag or file.
    pub fn stored_secret(&self) -> Option<(String, &str)> {
        if let Some(name) = secret::first_in(&self.environment) {
            return Some((format!("environment.{name}"), name));
        }
        let mut flag = "";
        for word in &self.command {
            let (name, value) = word.split_once('=').unwrap_or((flag, word));
            // A whole script may be one argument, and says nothing by the names in it.
            let is_value = !word.starts_with('-') || word.contains('=');
            if secret::holds_key(word)
                || (is_value && !word.contains(char::is_whitespace) && secret::is_secret(name, value))
            {
                return Some(("command".to_owned(), "an argument"));
            }
            flag = if word.starts_with("--") && !word.contains('=') { word } else { "" };
        }
        for (path, file) in &self.files {
            let text = file.text().unwrap_or("");
            if secret::holds_key(text) || secret::is_in_dotenv(path, text) {
                return Some(("files".to_owned(), path));
            }
        }
        None
    }
}

pub fn blob_name(label: &str) -> String {
    format!("{BLOB_PREFIX}{label}")
}

pub fn failure_rate() -> MetricSpec {
    MetricSpec::new(FAILURE_RATE, MetricGroup::Diagnostic, Scale::BadRate, "the condition is not a program")
}

impl Manifest {
    /// The label and blob of each condition that is a program.
    pub fn programs(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.blobs.iter().filter_map(|(name, digest)| Some((name.strip_prefix(BLOB_PREFIX)?, *digest)))
    }

    pub fn is_program(&self, label: &str) -> bool {
        self.programs().any(|(program, _)| program == label)
    }
}

/// One start of a program. A suite makes it from what any condition may see.
pub struct ProgramRequest<'a> {
    pub sample: u32,
    /// For stdin.
    pub text: &'a str,
    /// The suite's share of [`TASK_FILE`].
    pub task: Value,
    pub tools: Option<&'a mut dyn Tools>,
}

/// How a start ended, unless it ended the row.
pub struct Exit {
    /// `None` if the program failed. That is its own result, and what it spent is charged to it.
    pub printed: Option<String>,
    /// What it printed ends with a reply that was cut off.
    pub is_cut_off: bool,
    /// One of its prompts did not fit.
    pub has_overflowed: bool,
}

/// A task's executor, as a program reaches it.
pub trait Tools: Send {
    /// `arguments` are as a model wrote them. Returns the body of the reply.
    fn call(&mut self, name: String, arguments: String) -> Map<String, Value>;

    /// The model has answered a prompt of the program's.
    fn on_reply(&mut self);
}
