//! The fields of one exported row.

use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::row::Outcome;
use rtin_core::transcript::Transcript;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::stored::{Stored, Winner};

/// One line of `rtinctl export`. Its other fields are its metrics, and later releases may add more.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("patternProperties" = {"_(tokens|total|bytes|ms|rate)$": {"type": ["number", "null"]}}))]
pub struct ExportedRow<'a> {
    /// The name under which the model is reported.
    model: &'a str,
    task_id: &'a str,
    condition: &'a str,
    /// The budget's name.
    budget: Option<&'a str>,
    catalog_size: Option<u32>,
    repeat: u32,
    outcome: Outcome,
    /// Null for a row that has not run, or on which the scorer gave no verdict.
    passed: Option<bool>,
    attempts: u32,
    worker: Option<&'a str>,
    /// What the scorer read from the reply.
    answer: Option<&'a str>,
    /// Why the row did not complete.
    reason: Option<&'a str>,
    model_id: &'a str,
    runtime: Option<&'a str>,
    stratum: &'a str,
    cluster: Option<&'a str>,
    /// Its number, as `show` takes it.
    row: Option<u32>,
    trace_id: Option<&'a str>,
    family: Option<&'a str>,
    /// What the task asks.
    input: Option<&'a str>,
    /// Its accepted answer, or a JSON list of several.
    target: Option<String>,
    /// With `--transcripts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    transcript: Option<Transcript>,
}

/// `task` is the row's frozen line.
pub(crate) fn row_fields(stored: &Stored, row: Row<'_>, task: &Value, winner: Option<&Winner>) -> Map<String, Value> {
    let (table, state) = (&stored.table, stored.state());
    let targets = task["target"].as_array().map_or(&[][..], Vec::as_slice);
    let row_state = state.rows()[row.index as usize];
    let outcome = row_state.outcome.unwrap_or(Outcome::Missing);
    let record = winner.map(|(record, _)| record);
    let no_metrics = metric::Metrics::new();
    let has_run = !matches!(outcome, Outcome::Missing | Outcome::Skipped);
    let stand_ins = if !has_run { &no_metrics } else { &row.group.unanswered };
    let metrics = record.filter(|_| outcome.is_result()).map_or(stand_ins, |record| &record.metrics);
    let reason = state.errors().get(&row.index).or(record.and_then(|record| record.reason.as_ref()));
    let fixed = ExportedRow {
        model: &row.model.name,
        task_id: &row.task.id,
        condition: &row.condition.label,
        budget: row.budget.map(|budget| budget.name.as_str()),
        catalog_size: row.catalog_size,
        repeat: row.repeat,
        outcome,
        passed: (has_run && !matches!(metrics.get(metric::PASSED), Some(Metric::Unknown(_))))
            .then(|| metrics.get(metric::PASSED) == Some(&Metric::flag(true))),
        attempts: row_state.attempts - row_state.excused,
        worker: winner.map(|(_, worker)| worker.as_str()),
        answer: record.and_then(|record| record.answer.as_deref()),
        reason: reason.map(|reason| reason.message.as_str()),
        model_id: &row.model.id,
        runtime: state.pin(&row.model.name).map(|pin| pin.runtime.as_str()),
        stratum: &row.group.stratum,
        cluster: row.task.cluster.as_deref(),
        row: Some(row.index),
        trace_id: record.and_then(|record| record.trace_id.as_deref()),
        family: row.group.labels.get("family").map(String::as_str),
        input: Some(stored.suite.question(task)).filter(|input| !input.is_empty()),
        target: match targets {
            [] => None,
            [Value::String(only)] => Some(only.clone()),
            several => Some(json!(several).to_string()),
        },
        transcript: None,
    };
    let Value::Object(mut fields) = json!(fixed) else { return Map::new() };
    for (position, spec) in state.manifest().metrics.iter().enumerate() {
        let metric = metrics.get(&spec.name);
        let value = metric
            .and_then(Metric::count)
            .map_or_else(|| json!(metric.and_then(Metric::value).or(table.measured(position, row.index))), Value::from);
        fields.entry(&spec.name).or_insert(value);
    }
    fields
}
