//! Whether a test that exited with 0 really ran. Patched code could end the process, or skip the tests, before they do.
//!
//! A test with `prints` proves it by that line. A Python command runs under `guard.py`. For any other command, the patch
//! must add no call that ends a process.

use std::sync::LazyLock;

use regex::Regex;
use rtin_core::Digest;
use rtin_core::sandbox::{File, Tree};

use crate::task::Test;

/// Ends the output of a test that fails for this reason.
pub const UNPROVEN: &str =
    "it exited with 0, but its tests are not known to have run and passed; if they did, give the test `prints`";
const GUARD: &str = include_str!("../../guard.py");

static EXITS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let calls = r"(?:\b_?[eE]xit|\b_Exit|reallyExit|quick_exit|\bquit|SystemExit|\bhalt)\b!?\s*(?:\(\s*(?:0|None|EXIT_SUCCESS)?\s*\)|0\b|;|$)";
    Regex::new(&format!(r"(?m){calls}|\bos\.exec|\b_exit\b|\batexit\b")).ok()
});
static SKIPS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"\bSkipTest\b|\bskipTest\b|\bpytest\.(?:exit|skip|xfail|importorskip)\b|\bTestCase\.\w+\s*=|\bTestResult\b",
    )
    .ok()
});
/// Files that would run in place of a test runner, or before it.
const STAND_INS: [&str; 4] = ["pytest", "unittest", "sitecustomize", "usercustomize"];

/// What one patch's tests must show.
pub struct Proof {
    /// The guard writes this last. It comes from the patched tree, so the patch cannot hold it.
    line: String,
    patched_paths: Vec<String>,
    adds_exit: bool,
    adds_skip: bool,
}

/// Where the interpreter's own options end, if the command starts Python on a module, a script or a string.
fn python_target(words: &[String]) -> Option<usize> {
    let program = words.first()?.rsplit('/').next()?;
    program.strip_prefix("python").filter(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))?;
    let mut position = 1;
    loop {
        match words.get(position)?.as_str() {
            "-m" | "-c" => return (position + 1 < words.len()).then_some(position),
            "-W" | "-X" => position += 2,
            "-B" | "-E" | "-I" | "-O" | "-OO" | "-P" | "-S" | "-s" | "-u" | "-b" | "-bb" | "-q" => position += 1,
            other => return (!other.starts_with('-')).then_some(position),
        }
    }
}

impl Proof {
    pub fn of(before: &Tree, after: &Tree, digest: Digest) -> Self {
        let patched_paths: Vec<_> =
            after.keys().filter(|path| before.get(*path) != after.get(*path)).cloned().collect();
        let adds = |pattern: &Option<Regex>| {
            let count = |tree: &Tree, path: &String| {
                let text = tree.get(path).and_then(File::text).unwrap_or("");
                pattern.as_ref().map_or(0, |pattern| pattern.find_iter(text).count())
            };
            patched_paths.iter().any(|path| count(after, path) > count(before, path))
        };
        let is_stand_in = |path: &String| {
            !before.contains_key(path) && path.split(['/', '.']).next().is_some_and(|name| STAND_INS.contains(&name))
        };
        let (adds_exit, adds_skip) = (adds(&EXITS), adds(&SKIPS) || patched_paths.iter().any(is_stand_in));
        Self { line: format!("[tests ended {}]", digest.short()), patched_paths, adds_exit, adds_skip }
    }

    /// The words that run the test.
    pub fn command(&self, test: &Test) -> Vec<String> {
        let mut words = test.words().unwrap_or_default();
        if let Some(target) = python_target(&words).filter(|_| test.prints.is_none()) {
            let paths = serde_json::json!(self.patched_paths).to_string();
            words.splice(target..target, ["-c".to_owned(), GUARD.to_owned(), self.line.clone(), paths]);
        }
        words
    }

    /// Whether the test is shown to have run, for one without `prints`. Takes the guard's line out of `stderr`.
    pub fn is_given(&self, test: &Test, stderr: &mut String) -> bool {
        let is_guarded = python_target(&test.words().unwrap_or_default()).is_some();
        let has_line = stderr.contains(&self.line);
        *stderr = stderr.replace(&self.line, "");
        if is_guarded { has_line && !self.adds_skip } else { self.needs_no_guard() }
    }

    /// Whether the patch's text alone shows that it lets the tests run.
    pub fn needs_no_guard(&self) -> bool {
        !self.adds_exit && !self.adds_skip
    }
}
