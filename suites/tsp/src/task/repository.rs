//! The repository of a task, and the tests that judge a patch to it.

use std::collections::BTreeMap;

use rtin_core::sandbox::{Limits, Tree};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Source;

/// Patterns of a file's or a folder's name, at any depth.
pub const USUAL_TESTS: [&str; 10] =
    ["tests", "test", "__tests__", "spec", "test_*", "*_test.*", "*.test.*", "*.spec.*", "tests.py", "conftest.py"];
/// Programs, and the file that tells each what to run.
const RUNNERS: [(&str, &str); 3] = [("make", "Makefile"), ("npm", "package.json"), ("pytest", "pytest.ini")];
const SHELL_OPERATORS: [&str; 7] = ["&&", "||", "|", ";", ">", "<", "2>&1"];

/// A task file may name a repository and a commit, whose files are then read into `files`.
fn allow_git(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Object(properties)) = schema.get_mut("properties") {
        properties.insert("git".to_owned(), serde_json::json!({"type": "string"}));
    }
    schema.remove("required");
    schema.insert("oneOf".to_owned(), serde_json::json!([{"required": ["files"]}, {"required": ["git", "commit"]}]));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `git` and `commit`, or with `files`")]
#[schemars(transform = allow_git)]
pub struct Repository {
    /// Where `files` came from, if from git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub files: Tree,
    /// Added after the patch, and never shown.
    #[serde(default, skip_serializing_if = "Tree::is_empty")]
    pub hidden: Tree,
    /// Patterns of the files that the model sees. With none, it sees every text file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub show: Vec<String>,
    /// Patterns of the paths that a patch may not touch. With none, those that look like tests or that tests name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protected: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `command`")]
pub struct Test {
    /// Parted into words as a shell would, and run without one.
    pub command: String,
    /// The last line of its output. The sandbox never sees this, so a patch cannot pass by ending the process early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prints: Option<String>,
}

impl Test {
    /// `None` when a quote is unclosed, or there is no word.
    pub fn words(&self) -> Option<Vec<String>> {
        shlex::split(&self.command).filter(|words| !words.is_empty())
    }

    /// Why the command cannot be run as it is written.
    pub fn objection(&self) -> Option<&'static str> {
        let Some(words) = self.words() else { return Some("it is blank, or a quote is unclosed") };
        if words.iter().any(|word| SHELL_OPERATORS.contains(&word.as_str())) {
            return Some("no shell runs it; write sh -c '…'");
        }
        words[0]
            .contains('=')
            .then_some("no shell runs it; set variables with `env`, or in the repository's `environment`")
    }
}

pub fn matches_any(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(path))
}

/// Whether one path is the other, or lies below it.
pub fn overlap(one: &str, other: &str) -> bool {
    let is_within = |inner: &str, outer| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
    one == other || is_within(one, other) || is_within(other, one)
}

impl Repository {
    /// A file that a hidden one replaces is shown as it was.
    pub fn shown(&self) -> impl Iterator<Item = Source> {
        let files = self.files.iter().filter(|(path, _)| self.show.is_empty() || matches_any(&self.show, path));
        files.filter_map(|(path, file)| Some(Source { id: path.clone(), text: file.text()?.to_owned() }))
    }

    pub fn protects(&self, path: &str, tests: &[&Test]) -> bool {
        let is_usual =
            || path.split('/').any(|name| USUAL_TESTS.iter().any(|pattern| WildMatch::new(pattern).matches(name)));
        let mut words = tests.iter().flat_map(|test| test.command.split([' ', '\'', '"', ';']));
        let names_it = |word: &str| word.trim_start_matches("./") == path || RUNNERS.contains(&(word, path));
        self.protected
            .as_ref()
            .map_or_else(|| is_usual() || words.any(names_it), |patterns| matches_any(patterns, path))
            || self.hidden.keys().chain(&self.writable).any(|kept| overlap(kept, path))
    }

    /// Whether a file at `path` would be another's folder, or lie within another file.
    pub fn clashes(files: &Tree, path: &str) -> bool {
        let folder = format!("{path}/");
        files.range(folder.clone()..).next().is_some_and(|(other, _)| other.starts_with(&folder))
            || path.match_indices('/').any(|(end, _)| files.contains_key(&path[..end]))
    }
}
