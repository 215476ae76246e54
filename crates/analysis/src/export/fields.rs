//! The fields of one exported row.

use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::row::Outcome;
use serde_json::{Map, Value, json};

use crate::stored::Winner;
use crate::table::Table;

pub(crate) fn row_fields(table: &Table, row: Row<'_>, winner: Option<&Winner>) -> Map<String, Value> {
    let state = table.state();
    let (key, row_state) = (row.key(), state.rows()[row.index as usize]);
    let outcome = row_state.outcome.unwrap_or(Outcome::Missing);
    let record = winner.map(|(record, _)| record);
    let no_metrics = metric::Metrics::new();
    let stand_ins = if outcome == Outcome::Missing { &no_metrics } else { &row.group.unanswered };
    let metrics = record.filter(|_| outcome.is_result()).map_or(stand_ins, |record| &record.metrics);
    let reason = state.errors().get(&row.index).or(record.and_then(|record| record.reason.as_ref()));
    let fixed = [
        ("model", json!(key.model)),
        ("task_id", json!(key.task_id)),
        ("condition", json!(key.condition)),
        ("budget", json!(key.budget)),
        ("catalog_size", json!(key.catalog_size)),
        ("repeat", json!(key.repeat)),
        ("outcome", json!(outcome)),
        (
            metric::PASSED,
            json!((outcome != Outcome::Missing).then(|| metrics.get(metric::PASSED) == Some(&Metric::flag(true)))),
        ),
        ("attempts", json!(row_state.attempts - row_state.excused)),
        ("worker", json!(winner.map(|(_, worker)| worker))),
        ("answer", json!(record.and_then(|record| record.answer.as_ref()))),
        ("reason", json!(reason.map(|reason| &reason.message))),
        ("model_id", json!(state.manifest().model(&key.model).map(|spec| &spec.id))),
        ("runtime", json!(state.pin(&key.model).map(|pin| &pin.runtime))),
        ("stratum", json!(row.group.stratum)),
        ("cluster", json!(row.task.cluster)),
        ("row", json!(row.index)),
        ("trace_id", json!(record.and_then(|record| record.trace_id.as_ref()))),
        ("family", json!(row.group.labels.get("family"))),
    ];
    let mut fields: Map<_, _> = fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    for (position, spec) in state.manifest().metrics.iter().enumerate() {
        let metric = metrics.get(&spec.name);
        let value = metric
            .and_then(Metric::count)
            .map_or_else(|| json!(metric.and_then(Metric::value).or(table.measured(position, row.index))), Value::from);
        fields.entry(&spec.name).or_insert(value);
    }
    fields
}
