//! Scorers. Each reads only the task and the stored output.

mod abstention;
mod chain;
mod evidence;
mod patch;
mod plain;
mod plan;
mod proof;
mod structured;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;

use crate::evidence::{PATCH_RECEIPT, PatchReceipt, TestRun};
use rtin_core::meter::Stop;
use rtin_core::metric::Metrics;
use rtin_core::sandbox::{Ending, Job, Sandbox, SandboxError};
use rtin_core::transcript::Packet;
use rtin_eval::reading::as_seen;
use rtin_eval::scorers::{Scorers, ScoringTools};
use rtin_eval::vote::Ballot;
use rtin_eval::{Sample, Score, unrunnable};
use serde::Deserialize;
use serde_json::Value;

pub use self::evidence::{canonical, quantity};
use self::structured::Submission;
pub use self::structured::ballot;
pub use self::trace::MOST_EVIDENCE;
use super::brief::Form;
use super::metrics::{FALSE_COMPLETION, FALSE_INCOMPLETION};
use super::task::{Family, Task};

/// The likeliest reason why it did not pass.
pub fn fault(score: &Score) -> String {
    let receipt = score.details.get(PATCH_RECEIPT).and_then(|stored| serde_json::from_value(stored.clone()).ok());
    let of_patch = receipt.and_then(|PatchReceipt { refusal, tests, .. }| {
        let failed = tests.into_iter().find(|test| !test.passed);
        let describe = |TestRun { command, ending, output, .. }| match ending {
            Ending::Exit(0) if output.ends_with(proof::UNPROVEN) => format!("`{command}`: {}", proof::UNPROVEN),
            Ending::Exit(0) => format!("`{command}` did not end its stdout with the line in `prints`"),
            _ => format!("`{command}`, {ending}: {}", output.trim_end().lines().last().unwrap_or("")),
        };
        refusal.or(failed.map(describe))
    });
    let unmet = score.details.get("requirements_not_met").filter(|ids| ids.get(0).is_some());
    let of_key = unmet.map(|ids| format!("it does not meet {ids}"));
    of_patch.or(of_key).unwrap_or_else(|| "its answer, its form or its `unmet` is wrong".to_owned())
}

/// Text as it is, null as nothing, and any other value as JSON.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub async fn score(task: &Task, sample: &Sample, scorers: &Scorers, tools: ScoringTools<'_>) -> Result<Score, Stop> {
    if task.family != Family::Plain {
        return Ok(score_structured(task, &sample.text, &sample.packets, tools.sandbox).await?);
    }
    let scorer = scorers.of_kind(&task.r#match.0).map_err(|error| unrunnable("task", error))?;
    Ok(plain::with_closure_metrics(scorer.score(&task.ordinary(), sample, tools).await?, &sample.text))
}

/// `packets` are those that the output's claims may cite.
pub async fn score_structured(
    task: &Task,
    output: &str,
    packets: &[Packet],
    sandbox: &dyn Sandbox,
) -> Result<Score, SandboxError> {
    let Some(repository) = &task.repository else { return Ok(score_tested(task, output, packets, None)) };
    let receipt = patch::test(task, repository, &patch_in(output), sandbox).await?;
    Ok(score_patch(task, output, packets, &receipt))
}

/// Scores a patch by the test results in its row's `details`: a flaky test that ran again would be a second chance.
/// `None` when they are of another patch, or the task has no tests.
pub fn score_by_stored_tests(
    task: &Task,
    output: &str,
    packets: &[Packet],
    details: &BTreeMap<String, Value>,
) -> Option<Score> {
    let stored = PatchReceipt::deserialize(details.get(PATCH_RECEIPT)?).ok()?;
    let receipt = patch::review(task, task.repository.as_ref()?, &patch_in(output), stored)?;
    Some(score_patch(task, output, packets, &receipt))
}

fn patch_in(output: &str) -> Value {
    Submission::read(output, Form::Patch).map(|submission| submission.artifact).unwrap_or_default()
}

fn score_patch(task: &Task, output: &str, packets: &[Packet], receipt: &PatchReceipt) -> Score {
    let mut score = score_tested(task, output, packets, Some(receipt));
    score.details.insert(PATCH_RECEIPT.into(), serde_json::json!(receipt));
    score
}

/// A plain task fails here, since it has no scorer.
pub fn score_tested(task: &Task, output: &str, packets: &[Packet], patch: Option<&PatchReceipt>) -> Score {
    match task.family {
        Family::Plain => plain::with_closure_metrics(Score::new(false, None), output),
        _ => structured::score(task, output, packets, patch),
    }
}

/// Fails unless this machine can test a patch fairly: the reference result passes or, with none, the commands can start.
pub async fn rehearse(task: &Task, sandbox: &dyn Sandbox) -> Result<(), SandboxError> {
    let Some(repository) = &task.repository else { return Ok(()) };
    let Some(reference) = &task.reference_result else {
        return sandbox
            .run(Job { is_trial: true, ..patch::job(task, repository, Default::default(), None) })
            .await
            .map(drop);
    };
    let score = score_structured(task, &text_of(reference), &[], sandbox).await?;
    match score.passed() {
        true => Ok(()),
        false => Err(SandboxError::Unavailable(format!("the task's reference result fails here: {}", fault(&score)))),
    }
}

/// The scores of a row with no reply: the worst for all that the task asked for, and no declaration either way.
pub fn unanswered(task: &Task) -> Metrics {
    let mut metrics = score_tested(task, "", &[], None).metrics;
    metrics.retain(|name, _| ![FALSE_COMPLETION, FALSE_INCOMPLETION].contains(&name.as_str()));
    metrics
}
