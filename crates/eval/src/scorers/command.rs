//! The user's own program gives the verdict, in the sandbox. `docs/scorers.md` says what it reads and writes.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::metric::{Metric, MetricGroup, MetricSpec, Scale};
use rtin_core::sandbox::{Ending, Job, Limits, Ran, Tree};
use rtin_core::study::StudyError;
use rtin_core::text::excerpt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ScoringTools;
use crate::reading::marker::final_answer;
use crate::reading::patterns;
use crate::reading::statement::without_reasoning;
use crate::{Sample, Score, Scorer, Task};

const SCORE: &str = "score";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    command: Vec<String>,
    /// The planner puts each file's content in place of the study's list of paths.
    #[serde(default)]
    files: Tree,
    #[serde(default)]
    limits: Limits,
}

pub fn new(settings: Command) -> Command {
    settings
}

/// Whether the reply passed, and any score. The error says why the program gave no verdict.
fn verdict_of(Ran { ending, stdout, stderr }: &Ran) -> Result<(bool, Option<f64>), String> {
    // Python also exits with 1 when it crashes.
    let has_crashed =
        (stderr.contains("Traceback") || stderr.contains("SyntaxError")) && !stderr.contains("AssertionError");
    if !matches!(ending, Ending::Exit(0 | 1)) || has_crashed {
        return Err(format!(
            "the scorer failed, {ending}: {}",
            excerpt(stderr.trim_end().lines().last().unwrap_or(""), 200)
        ));
    }
    // Python prints its own values with other quotes and capitals than JSON's.
    let stdout = stdout.trim().to_lowercase().replace('\'', "\"");
    let last_line = stdout.lines().last().unwrap_or("").trim();
    let verdict = if last_line == "}" { &stdout[stdout.rfind("\n{").unwrap_or(0)..] } else { last_line };
    let printed: Value = serde_json::from_str(verdict).unwrap_or_default();
    let score = printed.as_f64().or(printed[SCORE].as_f64());
    if score.is_some_and(|score| !(0.0..=1.0).contains(&score)) {
        return Err("the scorer printed a score outside 0 to 1".to_owned());
    }
    let passed = printed["passed"].as_bool().or(printed["passed"].as_f64().map(|flag| flag == 1.0));
    let stated = printed.as_bool().or(passed).or(score.map(|score| score == 1.0));
    if stated.is_none() && (verdict.ends_with('}') || ["nan", "none", "null"].contains(&verdict)) {
        return Err(format!("the scorer's verdict cannot be read: {}", excerpt(verdict, 200)));
    }
    patterns! { SAYS_NO = r"^\W*(?:no\W*$|(?:fail(?:ed|ure)?|false|incorrect|wrong)\b(?:\W*$|\W*[^\W0]))"; }
    let says_no = SAYS_NO.is_match(verdict);
    Ok((*ending == Ending::Exit(0) && stated.unwrap_or(!says_no), score))
}

#[async_trait]
impl Scorer for Command {
    fn check_settings(&self) -> Result<(), StudyError> {
        if self.command.first().is_none_or(|program| program.is_empty() || program.contains(' ')) {
            return Err(StudyError::at(
                "scorer.command",
                "list the program and each argument apart, as in [\"python3\", \"check.py\"]",
            ));
        }
        self.limits
            .objection()
            .map_or(Ok(()), |(key, problem)| Err(StudyError::at(format!("scorer.limits.{key}"), problem)))
    }

    fn needs_target(&self) -> bool {
        false
    }

    async fn score(&self, task: &Task, reply: &Sample, tools: ScoringTools<'_>) -> Result<Score, Stop> {
        let text = without_reasoning(&reply.text);
        let answer = final_answer(&text).text;
        let input = json!({
            "id": task.id, "input": task.input, "choices": task.choices, "target": task.target.first(), "targets": task.target,
            "fields": task.fields, "reply": text, "answer": answer,
        });
        let job = Job {
            tree: self.files.clone(),
            commands: vec![self.command.clone()],
            limits: self.limits,
            stdin: format!("{input}\n"),
            ..Job::default()
        };
        let ran = tools.sandbox.run(job).await?.pop().ok_or_else(|| Stop::Fault("the sandbox ran nothing".into()))?;
        Ok(match verdict_of(&ran) {
            Err(why) => Score::unknown(why, answer),
            Ok((passed, value)) => {
                let mut score = Score::new(passed, Some(answer));
                score.set(SCORE, Metric::Real(value.unwrap_or(passed.into())));
                score
            }
        })
    }

    fn metrics(&self) -> Vec<MetricSpec> {
        vec![MetricSpec::new(SCORE, MetricGroup::Primary, Scale::GoodRate, "the scorer gave no verdict")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_failure_is_no_pass() {
        let cases = [
            ("{'passed': False}", Some(false)),
            ("checking\n{\n  \"passed\": false\n}", Some(false)),
            ("{\"passed\": 0}", Some(false)),
            ("FAIL: wrong total", Some(false)),
            ("{\"passed\": null}", None),
            ("nan", None),
            ("no faults found", Some(true)),
            ("failed: 0", Some(true)),
        ];
        for (stdout, passed) in cases {
            let ran = Ran { ending: Ending::Exit(0), stdout: stdout.into(), stderr: String::new() };
            assert_eq!(verdict_of(&ran).ok().map(|(passed, _)| passed), passed, "{stdout}");
        }
    }
}
