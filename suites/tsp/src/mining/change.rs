//! Sorts what a commit changes into the fix, its tests, and files that are neither.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::sandbox::{File, Tree, is_tree_path};
use rtin_core::secret;

use super::{Commit, History, MiningError, Reason, extension, pass_over};
use crate::task::{USUAL_TESTS, matches_any};

/// The names of files and folders that can decide which tests run, and how.
const SETTINGS: [&str; 13] = [
    ".*",
    "pytest.*",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "*.dist-info",
    "*.egg-info",
    "sitecustomize.py",
    "Makefile",
    "package.json",
    "node_modules",
    "*.config.*",
    "Cargo.toml",
];
/// Prose and packaging, which often describe the fix.
const ASIDES: [&str; 12] = [
    "*.md",
    "*.rst",
    "*.lock",
    "doc/*",
    "docs/*",
    "examples/*",
    "benchmarks/*",
    "changelog.d/*",
    "changelog/*",
    "newsfragments/*",
    "setup.py",
    "MANIFEST.in",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A test, or its data.
    Test,
    Setting,
    Aside,
    Source,
}

/// Patterns of paths.
pub struct Roles {
    tests: Vec<String>,
    settings: Vec<String>,
}

/// Patterns of the files and folders that have these names, at any depth.
fn at_any_depth(names: &[&str]) -> Vec<String> {
    let patterns = |name: &&str| [(*name).to_owned(), format!("{name}/*"), format!("*/{name}"), format!("*/{name}/*")];
    names.iter().flat_map(patterns).collect()
}

impl Roles {
    /// A file that the user's test `command` names is a test too.
    pub fn new(command: Option<&str>) -> Self {
        let mut tests = [at_any_depth(&USUAL_TESTS), at_any_depth(&["testdata"])].concat();
        let words = command.unwrap_or("").split([' ', '\'', '"', ';']).map(|word| word.trim_start_matches("./"));
        tests.extend(words.filter(|word| is_tree_path(word)).map(str::to_owned));
        Self { tests, settings: at_any_depth(&SETTINGS) }
    }

    /// What no patch may touch.
    pub fn protected(&self) -> Vec<&String> {
        self.tests.iter().chain(&self.settings).collect()
    }

    pub fn of(&self, path: &str) -> Role {
        // Such as LICENSE, CHANGES and requirements.txt.
        let is_top_level_text = !path.contains('/') && ["", "txt"].contains(&extension(path));
        if matches_any(&self.tests, path) {
            Role::Test
        } else if matches_any(&self.settings, path) {
            Role::Setting
        } else if is_top_level_text || matches_any(&ASIDES.map(str::to_owned), path) {
            Role::Aside
        } else {
            Role::Source
        }
    }
}

#[derive(Default)]
pub struct Change {
    pub message: String,
    /// The parent's files, less the tests that the commit deletes.
    pub before: Tree,
    /// The new text of each source file that changes, or `None` if it is deleted.
    pub fix: BTreeMap<String, Option<String>>,
    /// The commit's version of each test and setting that changes, and of each binary file, which no patch could write.
    pub hidden: Tree,
}

/// Without files of secrets, since a bundle stores every file of a task.
fn files_of(history: &History, commit: &str) -> Result<Tree, MiningError> {
    let mut files = history.files(commit).or_else(|why| pass_over(Reason::Unreadable, why))?;
    files.retain(|path, file| is_tree_path(path) && !secret::is_in_dotenv(path, file.text().unwrap_or("")));
    Ok(files)
}

impl Change {
    pub fn of(history: &History, commit: &Commit, roles: &Roles) -> Result<Self, MiningError> {
        let [parent] = &commit.parents[..] else { return pass_over(Reason::NotOneParent, "") };
        let paths = history.changed_paths(parent, &commit.id).or_else(|why| pass_over(Reason::Unreadable, why))?;
        // Most commits end here, before any file is read.
        if paths.iter().filter(|path| roles.of(path) == Role::Source).count() < 2 {
            return pass_over(Reason::FewFiles, "");
        }
        let message = history.message(&commit.id).or_else(|why| pass_over(Reason::Unreadable, why))?;
        let (mut before, after) = (files_of(history, parent)?, files_of(history, &commit.id)?);
        let (mut fix, mut hidden) = (BTreeMap::new(), Tree::new());
        for path in paths {
            let (old, new) = (before.get(&path), after.get(&path));
            let (old_text, new_text) = (old.and_then(File::text), new.and_then(File::text));
            let is_text = old.is_some() == old_text.is_some() && new.is_some() == new_text.is_some();
            match (roles.of(&path), new) {
                (Role::Aside, _) => {}
                (Role::Source, _) if is_text && old_text == new_text => {}
                (Role::Source, _) if is_text => drop(fix.insert(path, new_text.map(str::to_owned))),
                (_, Some(file)) => drop(hidden.insert(path, file.clone())),
                (_, None) => drop(before.remove(&path)),
            }
        }
        if fix.len() < 2 {
            return pass_over(Reason::FewFiles, "");
        }
        Ok(Self { message, before, fix, hidden })
    }

    /// The tree on which a patch that does nothing is tested.
    pub fn unfixed(&self) -> Tree {
        self.before.clone().into_iter().chain(self.hidden.clone()).collect()
    }

    /// The tree on which the reference patch is tested.
    pub fn fixed(&self) -> Tree {
        let mut tree = self.unfixed();
        for (path, text) in &self.fix {
            let is_executable = tree.remove(path).is_some_and(|file| file.is_executable());
            tree.extend(text.clone().map(|text| (path.clone(), File::new(text.into_bytes(), is_executable))));
        }
        tree
    }

    /// The files that the fix changes, among other source files of their kinds, up to `most_bytes` in all. The others
    /// are taken in a seeded order, so that the choice says little of where the fix lies.
    pub fn shown(&self, roles: &Roles, most_bytes: usize) -> Vec<&str> {
        let is_alike = |path: &str| self.fix.keys().any(|changed| extension(changed) == extension(path));
        let mut candidates = Vec::new();
        for (path, file) in self.before.iter().filter(|(path, _)| is_alike(path) && roles.of(path) == Role::Source) {
            candidates.extend(file.text().map(|text| (path.as_str(), text.len())));
        }
        candidates.sort_by_cached_key(|(path, _)| (!self.fix.contains_key(*path), Digest::of(path)));
        let (mut shown, mut bytes) = (Vec::new(), 0);
        for (path, size) in candidates {
            if self.fix.contains_key(path) || bytes + size <= most_bytes {
                shown.push(path);
                bytes += size;
            }
        }
        shown.sort_unstable();
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_have_their_roles() {
        let roles = Roles::new(Some("sh ./check.sh"));
        let cases = [
            (Role::Source, "shop.py src/shop/latest.py shop/rates.json shop/words.txt contest/main.go"),
            (Role::Test, "tests/a/b.json shop/test_a.py a/conftest.py check.sh"),
            (Role::Setting, "tox.ini src/a.egg-info/PKG-INFO .github/ci.yml .rtinctl/R1.json web/jest.config.js"),
            (Role::Aside, "CHANGES README.md docs/conf.py setup.py requirements.txt"),
        ];
        for (role, paths) in cases {
            paths.split(' ').for_each(|path| assert_eq!(roles.of(path), role, "{path}"));
        }
    }
}
