//! The repository family: applies a patch in memory, and runs the task's tests on the result in the sandbox.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::evidence::{PatchReceipt, TestRun};
use rtin_core::Digest;
use rtin_core::sandbox::{Ending, File, Job, Ran, Sandbox, SandboxError, Tree, is_tree_path};
use rtin_core::text::excerpt;
use serde::Deserialize;
use serde_json::Value;

use super::chain::Passage;
use super::proof::{Proof, UNPROVEN};
use crate::quotes::locate;
use crate::task::{Repository, Task, Test};

const DIFF_CHARS: usize = 64 << 10;
const DIFF_TIME: Duration = Duration::from_secs(1);
const OUTPUT_BYTES: usize = 2000;

#[derive(Deserialize)]
struct Edit {
    path: String,
    old: String,
    /// Null deletes the file.
    new: Option<String>,
}

/// The tree after the artifact's edits, or why they are refused.
pub fn apply(before: &Tree, artifact: &Value, is_protected: impl Fn(&str) -> bool) -> Result<Tree, String> {
    let edits = Vec::<Edit>::deserialize(&artifact["edits"]).map_err(|_| "the result has no list of edits")?;
    let mut tree = before.clone();
    for edit in edits {
        let path = edit.path.strip_prefix("./").unwrap_or(&edit.path);
        let refuse = |problem: &str| format!("{:?} {problem}", excerpt(path, 120));
        if !is_tree_path(path) || Repository::clashes(&tree, path) {
            return Err(refuse("is not a place for a file within the tree"));
        }
        if is_protected(path) {
            return Err(refuse("is protected"));
        }
        match edited(tree.remove(path), &edit).map_err(refuse)? {
            Some(file) => tree.insert(path.to_owned(), file),
            None => None,
        };
    }
    if tree == *before { Err("the patch changes nothing".to_owned()) } else { Ok(tree) }
}

/// The lines that these artifacts' edits replace. An edit that gives a whole file replaces all of its lines.
pub fn replaced_lines(tree: &Tree, artifacts: [&Value; 2]) -> Vec<Passage> {
    let mut lines = Vec::new();
    for edit in artifacts.into_iter().flat_map(|artifact| Vec::<Edit>::deserialize(&artifact["edits"])).flatten() {
        let path = edit.path.strip_prefix("./").unwrap_or(&edit.path);
        let text = tree.get(path).and_then(File::text).unwrap_or("");
        let whole = edit.old.is_empty().then_some(0..text.len());
        let Some(replaced) = whole.or_else(|| locate(text, &edit.old).next()) else { continue };
        let mut start = replaced.start;
        for line in text[replaced].split_inclusive('\n') {
            let code = start + (line.len() - line.trim_start().len())..start + line.trim_end().len();
            lines.extend((!code.is_empty()).then(|| Passage { source: path.to_owned(), bytes: code }));
            start += line.len();
        }
    }
    lines
}

fn edited(file: Option<File>, edit: &Edit) -> Result<Option<File>, &'static str> {
    let executable = file.as_ref().is_some_and(File::is_executable);
    let text = match (edit.old.as_str(), &edit.new) {
        ("", None) => return file.map(|_| None).ok_or("does not exist"),
        ("", Some(new)) => new.clone(),
        (old, new) => {
            let text = file.as_ref().and_then(File::text).ok_or("is not a text file of the tree")?;
            // Models write line feeds, whatever the file has.
            let is_crlf = text.contains("\r\n") && !old.contains('\r') && (!old.contains('\n') || !text.contains(old));
            let [old, new] = [old, new.as_deref().unwrap_or("")]
                .map(|part| if is_crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.to_owned() });
            match text.find(&old).zip(text.rfind(&old)) {
                None => return Err("does not hold the text to replace"),
                Some((first, last)) if first != last => return Err("holds the text to replace more than once"),
                Some(_) => text.replacen(&old, &new, 1),
            }
        }
    };
    Ok(Some(File::new(text.into_bytes(), executable)))
}

pub fn digest(tree: &Tree) -> Digest {
    let parts = |(path, file): (&String, &File)| {
        [path.clone().into_bytes(), vec![file.is_executable().into()], file.bytes().unwrap_or_default()]
    };
    Digest::of_parts(tree.iter().flat_map(parts))
}

fn diff(before: &Tree, after: &Tree) -> String {
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let unified = |path: &String| {
        let [(old_name, old), (new_name, new)] =
            [("a", before), ("b", after)].map(|(side, tree)| match tree.get(path) {
                Some(file) => (format!("{side}/{path}"), file.text().unwrap_or("(binary)\n")),
                None => ("/dev/null".to_owned(), ""),
            });
        let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        lines.unified_diff().header(&old_name, &new_name).to_string()
    };
    let changed = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
    excerpt(&changed.map(unified).collect::<String>(), DIFF_CHARS)
}

/// The task's distinct commands: one that serves several tests runs once.
fn commands(task: &Task) -> Vec<&Test> {
    let mut seen = BTreeSet::new();
    let tests = task.requirements.iter().flat_map(|requirement| &requirement.tests);
    tests.filter(|test| seen.insert((&test.command, test.prints.is_some()))).collect()
}

pub fn job(task: &Task, repository: &Repository, mut tree: Tree, proof: Option<&Proof>) -> Job {
    let words = |test: &Test| proof.map_or_else(|| test.words().unwrap_or_default(), |proof| proof.command(test));
    tree.extend(repository.hidden.clone());
    Job {
        tree,
        writable: repository.writable.clone(),
        environment: repository.environment.clone(),
        limits: repository.limits,
        commands: commands(task).into_iter().map(words).collect(),
        ..Job::default()
    }
}

fn judge(requirement: &str, test: &Test, Ran { ending, stdout, mut stderr }: Ran, proof: &Proof) -> TestRun {
    let has_run = match &test.prints {
        Some(line) => line.trim() == stdout.trim_end().lines().last().unwrap_or("").trim(),
        None => proof.is_given(test, &mut stderr),
    };
    let tails =
        [&stdout, &stderr].map(|text| &text[text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_BYTES))..]);
    let (mut output, is_success) = (tails.concat(), ending == Ending::Exit(0));
    if is_success && !has_run && test.prints.is_none() {
        output += UNPROVEN;
    }
    TestRun {
        requirement: requirement.into(),
        command: test.command.clone(),
        passed: is_success && has_run,
        ending,
        output,
    }
}

/// Judges a stored receipt's tests again, and runs none. `None` if the receipt is of another patch.
pub fn review(
    task: &Task,
    repository: &Repository,
    artifact: &Value,
    mut stored: PatchReceipt,
) -> Option<PatchReceipt> {
    let tests = commands(task);
    let Ok(tree) = apply(&repository.files, artifact, |path| repository.protects(path, &tests)) else {
        return stored.tree_after.is_none().then_some(stored);
    };
    let tree_after = stored.tree_after.filter(|stored| *stored == digest(&tree))?;
    if !stored.is_proven && !Proof::of(&repository.files, &tree, tree_after).needs_no_guard() {
        for run in stored.tests.iter_mut().filter(|run| run.passed) {
            if tests.iter().any(|test| test.command == run.command && test.prints.is_none()) {
                run.passed = false;
                run.output += UNPROVEN;
            }
        }
    }
    Some(stored)
}

/// A refused patch runs no test.
pub async fn test(
    task: &Task,
    repository: &Repository,
    artifact: &Value,
    sandbox: &dyn Sandbox,
) -> Result<PatchReceipt, SandboxError> {
    let (tree_after, refusal, diff_text, tests) = Default::default();
    let (commit, tree_before) = (repository.commit.clone(), digest(&repository.files));
    let mut receipt =
        PatchReceipt { commit, tree_before, tree_after, refusal, diff: diff_text, tests, is_proven: true };
    let tree = match apply(&repository.files, artifact, |path| repository.protects(path, &commands(task))) {
        Ok(tree) => tree,
        Err(refusal) => return Ok(PatchReceipt { refusal: Some(refusal), ..receipt }),
    };
    let tree_after = digest(&tree);
    let proof = Proof::of(&repository.files, &tree, tree_after);
    (receipt.tree_after, receipt.diff) = (Some(tree_after), diff(&repository.files, &tree));
    let ran = sandbox.run(job(task, repository, tree, Some(&proof))).await?;
    let results: Vec<_> = commands(task).into_iter().zip(ran).collect();
    for requirement in &task.requirements {
        for test in &requirement.tests {
            let is_same =
                |other: &Test| other.command == test.command && other.prints.is_some() == test.prints.is_some();
            let ran = results.iter().find(|(run_test, _)| is_same(run_test));
            receipt.tests.extend(ran.map(|(_, ran)| judge(&requirement.id, test, ran.clone(), &proof)));
        }
    }
    Ok(receipt)
}
