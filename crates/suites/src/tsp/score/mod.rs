//! Scorers. Each reads only the task and the stored output.

mod abstention;
mod choice;
mod evidence;
mod number;
mod patch;
mod plain;
mod plan;
mod proof;
mod structured;

use std::collections::BTreeMap;

use rtin_core::evidence::{PATCH_RECEIPT, Packet, PatchReceipt, TestRun};
use rtin_core::metric::{self, Metric, Metrics};
use rtin_core::sandbox::{Ending, Job, Sandbox, SandboxError};
use serde::Deserialize;
use serde_json::Value;

pub use self::evidence::{MOST_EVIDENCE, canonical, quantity};
pub use self::number::parse_number;
pub use self::plain::{check_target, fixed_reply_pass_rate};
use self::structured::Submission;
use super::brief::{Brief, Form};
use super::metrics::{FALSE_COMPLETION, FALSE_INCOMPLETION};
use super::task::{Family, Task};

#[derive(Clone, Debug, Default)]
pub struct Score {
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, Value>,
}

impl Score {
    fn set(&mut self, name: &str, value: Metric) {
        self.metrics.insert(name.to_owned(), value);
    }

    pub fn passed(&self) -> bool {
        self.metrics.get(metric::PASSED) == Some(&Metric::flag(true))
    }

    /// The likeliest reason why it did not pass.
    pub fn fault(&self) -> String {
        let receipt = self.details.get(PATCH_RECEIPT).and_then(|own| serde_json::from_value(own.clone()).ok());
        let of_patch = receipt.and_then(|PatchReceipt { refusal, tests, .. }| {
            let failed = tests.into_iter().find(|test| !test.passed);
            let describe = |TestRun { command, ending, output, .. }| match ending {
                Ending::Exit(0) if output.ends_with(proof::UNPROVEN) => format!("`{command}`: {}", proof::UNPROVEN),
                Ending::Exit(0) => format!("`{command}` did not end its stdout with the line in `prints`"),
                _ => format!("`{command}`, {ending}: {}", output.trim_end().lines().last().unwrap_or("")),
            };
            refusal.or(failed.map(describe))
        });
        let unmet = self.details.get("requirements_not_met").filter(|ids| ids.get(0).is_some());
        let of_key = unmet.map(|ids| format!("it does not meet {ids}"));
        of_patch.or(of_key).unwrap_or_else(|| "its answer, its form or its `unmet` is wrong".to_owned())
    }
}

/// One spelling for texts that look the same: accents composed, and no-break spaces as spaces.
fn as_seen(text: &str) -> String {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text).replace(['\u{a0}', '\u{202f}'], " ")
}

/// Text as it is, null as nothing, and any other value as JSON.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// `packets` are those that the output's claims may cite.
pub async fn score(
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

pub fn score_tested(task: &Task, output: &str, packets: &[Packet], patch: Option<&PatchReceipt>) -> Score {
    match task.family {
        Family::Plain => plain::score(task, output),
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
    let score = score(task, &text_of(reference), &[], sandbox).await?;
    match score.passed() {
        true => Ok(()),
        false => Err(SandboxError::Unavailable(format!("the task's reference result fails here: {}", score.fault()))),
    }
}

/// The scores of a row with no reply: the worst for all that the task asked for, and no declaration either way.
pub fn unanswered(task: &Task) -> Metrics {
    let mut metrics = score_tested(task, "", &[], None).metrics;
    metrics.retain(|name, _| ![FALSE_COMPLETION, FALSE_INCOMPLETION].contains(&name.as_str()));
    metrics
}

/// What a reply votes for, judged only by what the model was shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ballot {
    /// The answer, in a form that is equal for equal answers.
    pub choice: Value,
    pub passes_shown_checks: bool,
}

/// `None` when no answer can be read from the reply.
pub fn ballot(brief: &Brief, reply: &str, packets: &[Packet]) -> Option<Ballot> {
    if brief.is_structured() { structured::ballot(brief, reply, packets) } else { plain::ballot(brief.r#match, reply) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::tsp::reply::json_object;
    use crate::tsp::task::Match;

    const PIECES: &str = "Final answer:|final|Answer|**|\n|\r\n| |İ|²|½|–|\u{a0}|\\boxed{|\\frac|{|}|\"|(|)|^|.|,|/|=|-| or |e|A|B|0|1|9999";

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_last_marked_answer_decides_whatever_came_before(
            pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..24)
        ) {
            let noise = pieces.concat();
            let marked = |answer: &str| format!("{noise}\nFinal answer: {answer}");
            for (kind, answer) in [(Match::Exact, "x"), (Match::Numeric, "7"), (Match::Choice, "C")] {
                prop_assert_ne!(plain::ballot(kind, &noise), plain::ballot(kind, answer));
                prop_assert_eq!(plain::ballot(kind, &marked(answer)), plain::ballot(kind, answer));
            }
            prop_assert_eq!(json_object(&noise, |object| object.contains_key("a")), None);
            prop_assert!(json_object(&marked(r#"{"a": 1}"#), |object| object.contains_key("a")).is_some(), "no object");
        }
    }
}
