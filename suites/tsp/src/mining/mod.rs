//! Mines a git clone for repository tasks. `suites/tsp/mining.md` describes it.

mod change;
mod edits;
mod history;
mod outcomes;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use rtin_core::limits::TASK_BYTES;
use rtin_core::meter::Stop;
use rtin_core::sandbox::{File, Limits, Sandbox, SandboxError, Tree};
use rtin_eval::scorers::Scorers;
use serde_json::{Value, json};

use self::change::{Change, Role, Roles};
pub use self::history::{Commit, History};
use self::outcomes::{Outcomes, RUNNER, Tester};
use crate::Task;
use crate::corpus::lint;

/// Runs of the tests on each side of a commit. A test that passes half the time looks fixed once in 256 commits.
const ROUNDS: usize = 4;
/// Of the reference patch, which a model must be able to write in one reply.
const MOST_PATCH_BYTES: usize = 32_000;

/// Why a commit gave no task, in the order in which this is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Reason {
    #[error("it is a merge, or the first commit")]
    NotOneParent,
    #[error("it changes fewer than two source files")]
    FewFiles,
    #[error("its files cannot be read into a task")]
    Unreadable,
    #[error("its patch is over 32,000 bytes")]
    LongPatch,
    #[error("its tests were stopped at a limit")]
    Stopped,
    #[error("no test passes after it")]
    NonePass,
    #[error("the tests that fail before it also fail after")]
    StillFail,
    #[error("its tests pass before it")]
    AlreadyPass,
    #[error("the tests that it seems to fix are flaky")]
    Flaky,
    #[error("its task does not validate")]
    Invalid,
}

#[derive(Debug, thiserror::Error)]
pub enum MiningError {
    /// Mining goes on. The text is a detail for the user, and may be empty.
    #[error("{0}")]
    PassedOver(Reason, String),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Scoring(#[from] Stop),
}

fn pass_over<T>(reason: Reason, detail: impl ToString) -> Result<T, MiningError> {
    Err(MiningError::PassedOver(reason, detail.to_string()))
}

pub struct Options {
    /// The user's test command, in place of the Python runner.
    pub command: Option<String>,
    /// For one run of the tests.
    pub seconds: u32,
    /// Of the source files that a task shows, at four bytes a token.
    pub tokens: u32,
    pub shows_tests: bool,
    pub split: &'static str,
}

/// The tests that judge a task.
struct Selection {
    /// Those that fail before the commit and pass after, each with how it fails if that is always the same.
    fixed: Vec<(String, Option<String>)>,
    /// Those that pass on both sides.
    kept: Vec<String>,
}

pub struct Miner<'a> {
    history: &'a History,
    sandbox: &'a dyn Sandbox,
    scorers: &'a Scorers,
    options: Options,
    roles: Roles,
    tester: Tester,
    /// Tests whose outcome has varied at any commit so far.
    flaky: BTreeSet<String>,
}

impl<'a> Miner<'a> {
    pub async fn new(
        history: &'a History,
        sandbox: &'a dyn Sandbox,
        scorers: &'a Scorers,
        options: Options,
    ) -> Result<Self, SandboxError> {
        let tester = Tester::choose(options.command.clone(), sandbox).await?;
        let roles = Roles::new(options.command.as_deref());
        Ok(Self { history, sandbox, scorers, options, roles, tester, flaky: BTreeSet::new() })
    }

    /// What runs the tests, for the user.
    pub fn tester(&self) -> &str {
        self.tester.name()
    }

    pub async fn mine(&mut self, commit: &Commit) -> Result<Task, MiningError> {
        let change = Change::of(self.history, commit, &self.roles)?;
        let edits = edits::between(&change.before, &change.fix);
        if edits.to_string().len() > MOST_PATCH_BYTES {
            return pass_over(Reason::LongPatch, "");
        }
        let selection = self.select_tests(&change).await?;
        let task = self.task(commit, &change, edits, &selection)?;
        match lint(&task, self.scorers, self.sandbox).await?.first() {
            Some(problem) => pass_over(Reason::Invalid, problem),
            None => Ok(task),
        }
    }

    fn limits(&self) -> Limits {
        Limits { seconds: self.options.seconds, output_kib: 16_384, ..Limits::default() }
    }

    async fn run_tests(&self, tree: &Tree) -> Result<Outcomes, MiningError> {
        self.tester.run(tree.clone(), self.limits(), &self.roles, self.sandbox).await
    }

    /// Both sides have the commit's tests, and differ only by the reference patch.
    async fn select_tests(&mut self, change: &Change) -> Result<Selection, MiningError> {
        let (unfixed_tree, fixed_tree) = (change.unfixed(), change.fixed());
        let first_after = self.run_tests(&fixed_tree).await?;
        let mut candidates: Vec<_> = first_after.passed().map(str::to_owned).collect();
        if candidates.is_empty() {
            return pass_over(Reason::NonePass, first_after.first_failure().unwrap_or_default());
        }
        let first_before = self.run_tests(&unfixed_tree).await?;
        if candidates.iter().all(|test| first_before.has_passed(test)) {
            return match first_after.first_failure_in(&change.hidden) {
                Some(failure) => pass_over(Reason::StillFail, failure),
                None => pass_over(Reason::AlreadyPass, ""),
            };
        }

        let (mut after, mut before) = (vec![first_after], vec![first_before]);
        for _ in 1..ROUNDS {
            after.push(self.run_tests(&fixed_tree).await?);
            before.push(self.run_tests(&unfixed_tree).await?);
        }
        for runs in [&after, &before] {
            let ever_passed = runs.iter().flat_map(Outcomes::passed);
            let varied = ever_passed.filter(|test| !runs.iter().all(|run| run.has_passed(test)));
            self.flaky.extend(varied.map(str::to_owned));
        }
        candidates.retain(|test| !self.flaky.contains(test));
        // One command is many tests, and those of another commit may be steady.
        if matches!(self.tester, Tester::Command(_)) {
            self.flaky.clear();
        }

        let (kept, fixed): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|test| before[0].has_passed(test));
        if fixed.is_empty() {
            return pass_over(Reason::Flaky, "");
        }
        let with_failure = |test: String| {
            let failure = before[0].failure_of(&test);
            let is_steady = before.iter().all(|run| run.failure_of(&test) == failure);
            (test, failure.filter(|_| is_steady).map(str::to_owned))
        };
        Ok(Selection { fixed: fixed.into_iter().map(with_failure).collect(), kept })
    }

    /// Adds to `hidden` what their commands need.
    fn requirements(&self, Selection { fixed, kept }: &Selection, hidden: &mut Tree) -> Vec<Value> {
        let requirement =
            |id, text: &str, command: &str| json!({"id": id, "text": text, "tests": [{"command": command}]});
        let framework = match &self.tester {
            Tester::Command(command) => {
                return vec![requirement("R1", &format!("the hidden tests pass under `{command}`"), command)];
            }
            Tester::Python(framework) => framework,
        };
        hidden.extend([outcomes::runner_file()]);
        let lists = [
            ("R1", statement::of_fixed_tests(fixed), fixed.iter().map(|(test, _)| test).collect::<Vec<_>>()),
            ("R2", "the tests that pass now still pass".to_owned(), kept.iter().collect()),
        ];
        let mut requirements = Vec::new();
        for (id, text, tests) in lists.into_iter().filter(|(.., tests)| !tests.is_empty()) {
            let list = format!(".rtinctl/{id}.json");
            requirements.push(requirement(id, &text, &format!("python3 {RUNNER} {framework} {list}")));
            hidden.insert(list, File::Text(json!(tests).to_string()));
        }
        requirements
    }

    fn task(&self, commit: &Commit, change: &Change, edits: Value, selection: &Selection) -> Result<Task, MiningError> {
        let result = |edits: Value| json!({"artifact": {"edits": edits}, "unmet": []});
        let idle = json!([{"path": "rtinctl-idle-change.txt", "old": "", "new": "Nothing is fixed.\n"}]);
        let mut hidden = change.hidden.clone();
        let requirements = self.requirements(selection, &mut hidden);
        let tests = change.hidden.iter().filter(|(path, _)| self.roles.of(path) == Role::Test);
        let test_changes = self.options.shows_tests.then(|| edits::unified_diff(&change.before, tests));
        let sources = test_changes.filter(|diff| !diff.is_empty()).map(|diff| json!({"id": "new tests", "text": diff}));
        let fields = json!({
            "id": format!("{}-{}", self.history.name, commit.short_id()),
            "family": "repository",
            "stratum": self.history.name,
            "split": self.options.split,
            "input": statement::of_change(change),
            "sources": Vec::from_iter(sources),
            "repository": {
                "commit": commit.parents.first(),
                "files": change.before,
                "hidden": hidden,
                "show": change.shown(&self.roles, self.options.tokens as usize * 4),
                "protected": self.roles.protected(),
                "limits": self.limits(),
            },
            "requirements": requirements,
            "reference_result": result(edits),
            "wrong_results": [result(idle)],
        });
        // The margin is for the fields that a task gains when it is written out.
        if fields.to_string().len() + 1024 > TASK_BYTES {
            return pass_over(Reason::Unreadable, "the task would be over 32 MiB");
        }
        let Value::Object(fields) = fields else { return pass_over(Reason::Invalid, "") };
        Task::from_fields(fields).or_else(|error| pass_over(Reason::Invalid, error))
    }
}

fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or("")
}
