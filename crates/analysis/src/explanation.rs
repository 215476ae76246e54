//! Why a row passed or failed, in words.

use rtin_core::metric::{self, Metric};
use rtin_core::row::{Outcome, RowRecord};
use rtin_core::text::excerpt;
use serde_json::Value;

const ANSWER_CHARS: usize = 80;

/// The strings of a JSON list.
pub fn texts_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub fn has_passed(record: &RowRecord) -> bool {
    record.metrics.get(metric::PASSED) == Some(&Metric::flag(true))
}

fn of_instructions(task: &Value, verdicts: &[Value]) -> String {
    let names: Vec<_> = texts_in(&task["fields"]["instruction_id_list"]).collect();
    let mut broken = Vec::new();
    for (position, _) in verdicts.iter().enumerate().filter(|(_, is_followed)| **is_followed == false) {
        broken.push(
            names.get(position).map_or_else(|| format!("instruction {}", position + 1), |name| format!("`{name}`")),
        );
    }
    if broken.is_empty() {
        "it follows every instruction".to_owned()
    } else {
        format!("it does not follow {}", broken.join(", "))
    }
}

fn of_answer(task: &Value, record: &RowRecord) -> String {
    let has_target = texts_in(&task["target"]).next().is_some() && task["match"] != "command";
    let was_cut_off = record.metrics.get(metric::CUT_OFF_RATE).and_then(Metric::value) == Some(1.0);
    let cut = if was_cut_off { "the reply was cut off, and " } else { "" };
    match (
        record.answer.as_deref().map(|answer| excerpt(answer.trim_end_matches('.'), ANSWER_CHARS)),
        has_passed(record),
    ) {
        (_, true) if !has_target => "the scorer passed it".to_owned(),
        (_, false) if !has_target => format!("{cut}the scorer failed it"),
        (Some(answer), true) => format!("its answer, read as “{answer}”, matches what was expected"),
        (None, true) => "it matches what was expected".to_owned(),
        (Some(answer), false) => format!("{cut}its answer, read as “{answer}”, does not match what was expected"),
        (None, false) => format!("{cut}no answer could be read from it"),
    }
}

/// For a row that an ordinary scorer scored. `task` is its frozen line.
pub fn of_scorer(task: &Value, record: &RowRecord) -> String {
    let detail = |key: &str| record.details.get(key);
    if let Some(why) = detail("no_verdict").and_then(Value::as_str) {
        return format!("the scorer gave no verdict: {why}");
    }
    if let Some(words) = detail("judge") {
        let said: Vec<_> = words.as_str().into_iter().chain(texts_in(words)).map(str::trim).collect();
        return format!("the judge said: {}", said.join(" With the replies swapped: "));
    }
    if let Some(tests) = detail("tests").and_then(Value::as_str) {
        return if has_passed(record) { "its tests passed".to_owned() } else { format!("its tests failed: {tests}") };
    }
    match detail("instructions").and_then(|verdicts| verdicts["strict"].as_array()) {
        Some(verdicts) => of_instructions(task, verdicts),
        None => of_answer(task, record),
    }
}

/// For a row that did not reach its scorer.
pub(crate) fn of_stop(record: &RowRecord) -> Option<String> {
    let message = record.reason.as_ref().map(|reason| reason.message.clone());
    (record.outcome != Outcome::Completed).then(|| message.unwrap_or_else(|| record.outcome.name().replace('_', " ")))
}
