//! The reply's Python passes the task's tests, in a fresh sandbox. `run_tests.py` proves that they ran.

use async_trait::async_trait;
use rtin_core::keys::random_hex;
use rtin_core::meter::Stop;
use rtin_core::sandbox::{Ending, Job, Limits, Sandbox};
use rtin_core::study::StudyError;
use rtin_core::text::excerpt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ScoringTools;
use crate::reading::statement::without_reasoning;
use crate::reading::{patterns, python};
use crate::{Question, Sample, Score, Scorer, Task, TaskError, unrunnable};

const RUNNER: &str = include_str!("run_tests.py");
const TEST_FIELDS: [&str; 3] = ["test", "tests", "test_list"];
const SETUP_FIELDS: [&str; 2] = ["test_imports", "test_setup_code"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Code {
    #[serde(default = "ten_seconds")]
    seconds: u32,
}

fn ten_seconds() -> u32 {
    10
}

pub fn new(settings: Code) -> Code {
    settings
}

patterns! {
    MODULE_NOT_FOUND = r"No module named '(\w+)";
}

/// A field's text, or its list as lines.
fn lines_of(task: &Task, field: &str) -> Option<String> {
    let lines = |items: &[Value]| items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
    match task.fields.get(field)? {
        Value::Array(items) => Some(lines(items)),
        Value::String(text) => Some(crate::task::list_in_text(text).map_or(text.clone(), |items| items.join("\n"))),
        _ => None,
    }
    .filter(|text| !text.trim().is_empty())
}

fn tests_of(task: &Task) -> String {
    let tests = TEST_FIELDS.iter().find_map(|field| lines_of(task, field)).unwrap_or_else(|| task.target.join("\n"));
    let mut parts: Vec<_> = SETUP_FIELDS.iter().filter_map(|field| lines_of(task, field)).collect();
    parts.push(tests);
    parts.join("\n")
}

/// The function that the tests call: the task's `entry_point`, or the last that its input begins.
fn entry_point(task: &Task) -> String {
    let begun = || python::names_defined(&task.input).pop().map(str::to_owned);
    lines_of(task, "entry_point").or_else(begun).unwrap_or_default()
}

fn code_in(task: &Task, reply: &str) -> String {
    python::solution_in(&without_reasoning(reply), &task.input, &entry_point(task))
}

impl Code {
    /// Returns why the code failed, if it did. With no `tests`, it runs those that `shown` holds.
    async fn run(
        &self,
        task: &Task,
        code: &str,
        tests: &str,
        shown: &str,
        sandbox: &dyn Sandbox,
    ) -> Result<Option<String>, Stop> {
        let proof = random_hex(16).map_err(|error| Stop::Fault(error.to_string()))?;
        let input = json!({"proof": proof, "prelude": task.input, "code": code, "tests": tests, "shown": shown, "entry_point": entry_point(task)});
        let job = Job {
            commands: vec![["python3", "-I", "-c", RUNNER].map(str::to_owned).into()],
            limits: Limits { seconds: self.seconds, ..Limits::default() },
            stdin: input.to_string(),
            ..Job::default()
        };
        let ran = sandbox.run(job).await?.pop().ok_or_else(|| Stop::Fault("the sandbox ran nothing".into()))?;
        let last_line = ran.stderr.trim_end().lines().last().unwrap_or("");
        if let Some(missing) =
            MODULE_NOT_FOUND.captures(last_line).filter(|missing| tests.contains(&format!("import {}", &missing[1])))
        {
            return Err(unrunnable(
                "sandbox",
                format!("the tests import {}, which its Python lacks; install it", &missing[1]),
            ));
        }
        Ok(match ran.ending {
            Ending::Exit(0) if ran.stdout.ends_with(&proof) => None,
            Ending::Exit(0) => Some("the code exited before the tests ended".to_owned()),
            ending => Some(format!("{ending}: {}", excerpt(last_line, 200))),
        })
    }
}

#[async_trait]
impl Scorer for Code {
    fn check_settings(&self) -> Result<(), StudyError> {
        let objection = Limits { seconds: self.seconds, ..Limits::default() }.objection();
        objection.map_or(Ok(()), |(key, problem)| Err(StudyError::at(format!("scorer.{key}"), problem)))
    }

    fn check_task(&self, task: &Task) -> Result<(), TaskError> {
        let problem = "give Python tests with `assert` in them, as `test`, `test_list` or the target";
        tests_of(task).contains("assert").then_some(()).ok_or_else(|| TaskError::at("test", problem))
    }

    fn needs_target(&self) -> bool {
        false
    }

    fn fields(&self) -> &'static [&'static str] {
        &["test", "tests", "test_list", "test_imports", "test_setup_code", "entry_point"]
    }

    /// MBPP shows its `test_list` by custom.
    fn key_fields(&self) -> &'static [&'static str] {
        &["test", "tests", "canonical_solution"]
    }

    fn ballot(&self, task: &Task, reply: &Sample) -> Option<String> {
        Some(code_in(task, &reply.text).split_whitespace().collect::<String>()).filter(|code| !code.is_empty())
    }

    async fn passes_shown_tests(
        &self,
        task: &Task,
        question: &Question,
        reply: &Sample,
        sandbox: &dyn Sandbox,
    ) -> Result<bool, Stop> {
        Ok(self.run(task, &code_in(task, &reply.text), "", &question.text, sandbox).await?.is_none())
    }

    async fn score(&self, task: &Task, reply: &Sample, tools: ScoringTools<'_>) -> Result<Score, Stop> {
        let code = code_in(task, &reply.text);
        let failure = self.run(task, &code, &tests_of(task), "", tools.sandbox).await?;
        let mut score =
            Score::new(failure.is_none(), Some(code.as_str()).filter(|_| !reply.is_cut_off || failure.is_none()));
        score.details.insert("tests".into(), failure.unwrap_or_else(|| "passed".into()).into());
        Ok(score)
    }
}
