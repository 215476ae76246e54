//! Runs a tree's tests in the sandbox, and reads which of them passed.

use std::collections::BTreeMap;

use rtin_core::sandbox::{Ending, File, Job, Limits, Ran, Sandbox, SandboxError, Tree};

use super::change::{Role, Roles};
use super::{MiningError, Reason, pass_over};

/// The Python runner's path within a tree.
pub const RUNNER: &str = ".rtinctl/run_tests.py";
/// Begins the line in which it reports.
const REPORT: &str = "Outcomes: ";
/// What the sandbox prints in place of a job's folder, which is another in each run.
const JOB_FOLDER: &str = "/sandbox";

pub fn runner_file() -> (String, File) {
    (RUNNER.to_owned(), File::Text(include_str!("../../run_tests.py").to_owned()))
}

pub enum Tester {
    /// The runner, with this framework.
    Python(&'static str),
    /// The user's command, which counts as one test.
    Command(String),
}

/// By a test's name, or that of a file that could not be loaded: `None` if it passed, or else why not.
pub struct Outcomes(BTreeMap<String, Option<String>>);

fn file_of(test: &str) -> &str {
    test.split("::").next().unwrap_or(test)
}

impl Outcomes {
    pub fn passed(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, failure)| failure.is_none()).map(|(test, _)| test.as_str())
    }

    pub fn has_passed(&self, test: &str) -> bool {
        self.0.get(test) == Some(&None)
    }

    /// Its own failure, or its file's.
    pub fn failure_of(&self, test: &str) -> Option<&str> {
        self.0.get(test).or_else(|| self.0.get(file_of(test)))?.as_deref()
    }

    fn failures(&self) -> impl Iterator<Item = (&String, &String)> {
        let failures = self.0.iter().filter_map(|(test, failure)| Some((test, failure.as_ref()?)));
        failures.filter(|(_, failure)| *failure != "skipped")
    }

    pub fn first_failure(&self) -> Option<String> {
        self.failures().next().map(|(test, failure)| format!("{test}: {failure}"))
    }

    pub fn first_failure_in(&self, files: &Tree) -> Option<String> {
        let (test, failure) = self.failures().find(|(test, _)| files.contains_key(file_of(test)))?;
        Some(format!("{test}: {failure}"))
    }
}

fn last_line(Ran { stdout, stderr, ending }: &Ran) -> String {
    let line = [stderr, stdout].into_iter().find_map(|text| text.trim_end().lines().last());
    line.map_or_else(|| ending.to_string(), str::to_owned)
}

impl Tester {
    /// With no command, pytest if the sandbox's Python has it, and otherwise unittest.
    pub async fn choose(command: Option<String>, sandbox: &dyn Sandbox) -> Result<Self, SandboxError> {
        if let Some(command) = command {
            return Ok(Self::Command(command));
        }
        let probe = ["python3", "-c", "import pytest"].map(str::to_owned).into();
        let ran = sandbox.run(Job { commands: vec![probe], ..Job::default() }).await?;
        Ok(Self::Python(if ran.iter().all(|ran| ran.ending == Ending::Exit(0)) { "pytest" } else { "unittest" }))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Python(framework) => framework,
            Self::Command(command) => command,
        }
    }

    pub async fn run(
        &self,
        mut tree: Tree,
        limits: Limits,
        roles: &Roles,
        sandbox: &dyn Sandbox,
    ) -> Result<Outcomes, MiningError> {
        let words = match self {
            Self::Python(framework) => {
                tree.extend([runner_file()]);
                ["python3", RUNNER, *framework].map(str::to_owned).into()
            }
            Self::Command(command) => shlex::split(command).unwrap_or_default(),
        };
        // An older commit may lack the script that the command starts.
        if let Some(script) = words.first().and_then(|program| program.strip_prefix("./"))
            && !tree.get(script).is_some_and(File::is_executable)
        {
            return pass_over(Reason::NonePass, format!("it has no executable {script}"));
        }
        let results = sandbox.run(Job { tree, limits, commands: vec![words], ..Job::default() }).await?;
        let ran = results.first().ok_or_else(|| SandboxError::Failed("it gave no result".into()))?;
        if let Ending::Stopped(_) = ran.ending {
            return pass_over(Reason::Stopped, ran.ending);
        }
        if let Self::Command(command) = self {
            let failure = (ran.ending != Ending::Exit(0)).then(|| last_line(ran));
            return Ok(Outcomes([(command.clone(), failure)].into()));
        }
        let report = ran.stdout.lines().rev().find_map(|line| line.strip_prefix(REPORT));
        let mut outcomes: BTreeMap<String, _> =
            report.and_then(|report| serde_json::from_str(report).ok()).unwrap_or_default();
        // A test that a patch could edit proves nothing, and one whose name holds the job's folder cannot be found again.
        outcomes.retain(|test, _| roles.of(file_of(test)) == Role::Test && !test.contains(JOB_FOLDER));
        if outcomes.is_empty() {
            let why = if ran.stderr.trim().is_empty() { "none was found".to_owned() } else { last_line(ran) };
            outcomes.insert("the tests".to_owned(), Some(why));
        }
        Ok(Outcomes(outcomes))
    }
}
