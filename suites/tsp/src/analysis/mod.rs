//! What TSP adds to the analysis of its runs.

mod details;
mod splits;
pub mod tune;
mod words;

use std::collections::BTreeMap;
use std::fmt;

use rtin_analysis::contrasts::Pairing;
use rtin_analysis::findings::Grouping;
use rtin_analysis::suite::{SolverDescription, SuiteAnalysis, ordinary_context};
use rtin_analysis::table::Table;
use rtin_core::row::RowRecord;
use rtin_core::secret;
use rtin_ledger::RunState;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::TspSuite;
use crate::evidence::{PATCH_RECEIPT, TRACE};
use crate::metrics::{CHILD_CELLS, FAILED_CHILDREN, MERGE_CONFLICTS};
use crate::recursion::SIGNALS;
use crate::task::Task;

const PRESSURE: &str = SIGNALS[0];
/// Each band's upper bound. Their names sort in this order.
const BANDS: [(f64, &str); 4] =
    [(0.25, "0 to 0.25"), (0.5, "0.25 to 0.5"), (1.0, "0.5 to 1"), (f64::INFINITY, "1 or more")];
/// How the scored answer of a synthesis task begins.
const CLAIMS: &str = r#"{"claims":"#;

fn read(line: &Value) -> Task {
    Task::deserialize(line).unwrap_or_default()
}

impl SuiteAnalysis for TspSuite {
    fn describe(&self, solver: &str) -> Option<SolverDescription> {
        words::describe(solver)
    }

    fn derived_metrics(&self, table: &Table) -> Vec<(&'static str, u32, f64)> {
        splits::derive(table)
    }

    fn groupings(&self, table: &Table, pairing: &Pairing<'_>) -> Vec<Grouping<'static>> {
        let Some(metric) = table.metric_position(PRESSURE) else { return Vec::new() };
        let band = |pressure: f64| BANDS.iter().find(|(bound, _)| pressure < *bound).map(|(_, name)| *name);
        vec![(PRESSURE, table.task_means(&pairing.arms, metric).into_iter().map(|pressure| band(pressure?)).collect())]
    }

    fn limitations(&self, run: &RunState) -> Vec<String> {
        let note = "The tasks are model-written and model-labelled, and the longer ones come from templates.";
        Vec::from_iter(run.manifest().corpus.source.starts_with("builtin:").then(|| note.to_owned()))
    }

    fn reported_amounts(&self) -> &'static [&'static str] {
        &[CHILD_CELLS, MERGE_CONFLICTS, FAILED_CHILDREN]
    }

    fn explained_details(&self) -> &'static [&'static str] {
        &[TRACE, PATCH_RECEIPT]
    }

    fn write_details(&self, out: &mut String, record: &RowRecord) -> fmt::Result {
        details::write(out, record)
    }

    fn context(&self, line: &Value) -> Vec<String> {
        let (task, mut texts) = (read(line), ordinary_context(line));
        let files = task.repository.iter().flat_map(|repository| repository.shown());
        texts.extend(
            task.sources.iter().cloned().chain(files).map(|source| format!("[{}]\n{}", source.id, source.text)),
        );
        texts
    }

    fn requirements(&self, line: &Value) -> Vec<String> {
        words::requirements(&read(line))
    }

    fn expected(&self, line: &Value) -> Vec<String> {
        words::expected(&read(line))
    }

    fn explain(&self, line: &Value, record: &RowRecord) -> String {
        words::explain(&read(line), line, record)
    }

    fn answer_to_rate(&self, answer: &str, output: &str) -> Option<Value> {
        answer.starts_with(CLAIMS).then(|| claims_in(output))
    }

    fn secret_in(&self, line: &str) -> Option<String> {
        let task: Value = serde_json::from_str(Some(line).filter(|line| line.contains("\"repository\""))?).ok()?;
        for (path, file) in task["repository"]["files"].as_object().into_iter().flatten() {
            if secret::is_in_dotenv(path, file.as_str().unwrap_or("")) {
                return Some(format!("{path} of task {}", task["id"]));
            }
        }
        let environment = BTreeMap::deserialize(&task["repository"]["environment"]).unwrap_or_default();
        secret::first_in(&environment).map(|name| format!("repository.environment.{name} of task {}", task["id"]))
    }

    fn page_script(&self) -> &'static str {
        include_str!("../../page.js")
    }
}

/// Of a synthesis, without the ids and citations that tell of the cells behind it. A row's answer may be cut short, so
/// they are read from the whole output.
fn claims_in(output: &str) -> Value {
    let mut objects = output.rmatch_indices('{').filter_map(|(start, _)| {
        serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next()?.ok()
    });
    let result = objects.find(|object| object["claims"].is_array()).unwrap_or_default();
    let claims = result["claims"].as_array().into_iter().flatten();
    claims.map(|claim| json!({"subject": claim["subject"], "value": claim["value"]})).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_lose_the_names_of_their_cells() {
        let output = r#"So: {"claims": [{"id": "child-1/c", "subject": "id", "value": 4, "evidence": [{"claim": "middle/a"}]}]}"#;
        assert_eq!(claims_in(output), json!([{"subject": "id", "value": 4}]));
    }
}
