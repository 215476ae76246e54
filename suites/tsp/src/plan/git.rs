//! A repository task's files, read from a commit so that workers need neither git nor the repository.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rtin_core::limits;
use rtin_core::sandbox::{File, Tree};
use rtin_core::text::{excerpt, grouped};
use serde_json::{Value, json};

use rtin_planner::json_lines::Object;

/// The commits that one task file names.
pub(super) struct Checkouts {
    base: PathBuf,
    /// `commit` and `files`, by the folder and the revision as written.
    read: HashMap<(String, String), [Value; 2]>,
    pub warnings: Vec<String>,
}

impl Checkouts {
    pub fn beside(task_file: &Path) -> Self {
        Self {
            base: task_file.parent().unwrap_or(Path::new("")).to_owned(),
            read: HashMap::new(),
            warnings: Vec::new(),
        }
    }

    /// Puts the commit's files in place of `git`.
    pub fn expand(&mut self, repository: &mut Object) -> Result<(), String> {
        let Some(folder) = repository.shift_remove("git") else { return Ok(()) };
        let folder = folder.as_str().ok_or("`git` is the path of a repository on this machine")?;
        let revision = repository.get("commit").and_then(Value::as_str).ok_or("give the `commit`, in quotes")?;
        if repository.contains_key("files") {
            return Err("give `git` or `files`, not both".to_owned());
        }
        let key = (folder.to_owned(), revision.to_owned());
        if !self.read.contains_key(&key) {
            let path = self.base.join(folder);
            if !path.is_dir() {
                return Err(format!("{} is not a folder; clone the repository, and give its path", path.display()));
            }
            let (commit, tree, left_out) = snapshot(&path, revision)?;
            if !left_out.is_empty() {
                let names = excerpt(&left_out.join(", "), 200);
                self.warnings.push(format!("links and submodules of {folder} are left out: {names}"));
            }
            self.read.insert(key.clone(), [json!(commit), json!(tree)]);
        }
        repository.extend(["commit", "files"].map(str::to_owned).into_iter().zip(self.read[&key].clone()));
        Ok(())
    }
}

pub fn git(folder: &Path, arguments: &[&str], input: impl Into<Stdio>) -> Result<Vec<u8>, String> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).stdin(input).output();
    let output = output.map_err(|error| format!("git cannot be run: {error}"))?;
    let complaint = || format!("git says: {}", excerpt(String::from_utf8_lossy(&output.stderr).trim(), 200));
    if output.status.success() { Ok(output.stdout) } else { Err(complaint()) }
}

/// The commit's full name, its files below `folder`, and the paths that are not files.
pub fn snapshot(folder: &Path, revision: &str) -> Result<(String, Tree, Vec<String>), String> {
    let text = |arguments: &[&str]| {
        String::from_utf8(git(folder, arguments, Stdio::null())?).map_err(|_| "a file's name is not UTF-8".to_owned())
    };
    let commit = text(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]);
    let commit =
        commit.map_err(|why| format!("{} has no commit {:?} ({why})", folder.display(), excerpt(revision, 80)))?;
    let listing = text(&["ls-tree", "-r", "-l", "-z", commit.trim()])?;
    let (mut files, mut left_out, mut objects) = (Vec::new(), Vec::new(), String::new());
    for (about, path) in listing.split_terminator('\0').filter_map(|entry| entry.split_once('\t')) {
        match about.split_whitespace().collect::<Vec<_>>()[..] {
            [mode @ ("100644" | "100755"), _, object, size] => {
                files.push((path, mode == "100755", size.parse::<usize>().map_err(|_| format!("git lacks {path}"))?));
                objects += &format!("{object}\n");
            }
            _ => left_out.push(path.to_owned()),
        }
    }
    if files.iter().map(|(.., size)| size).sum::<usize>() > limits::REPOSITORY_BYTES {
        let most = grouped(limits::REPOSITORY_BYTES as u64);
        return Err(format!("its files are over the limit of {most} bytes; point `git` at a folder within it"));
    }
    let request = tempfile::tempfile().and_then(|mut file| {
        file.write_all(objects.as_bytes())?;
        file.rewind().map(|()| file)
    });
    let contents = git(folder, &["cat-file", "--batch=-"], request.map_err(|error| error.to_string())?)?;
    // Each comes as "-", a line feed, its bytes and another line feed.
    let (mut tree, mut start) = (Tree::new(), 2);
    for (path, executable, size) in files {
        let bytes = contents.get(start..start + size).ok_or_else(|| format!("git lacks {path}"))?;
        tree.insert(path.to_owned(), File::new(bytes.to_vec(), executable));
        start += size + 3;
    }
    Ok((commit.trim().to_owned(), tree, left_out))
}
