//! What the suite adds to the analysis of its runs.

mod breakdowns;
mod findings;
mod gate;
#[cfg(test)]
mod tests;
mod text;
mod words;

use rtin_analysis::contrasts::Pairing;
use rtin_analysis::findings::Findings;
use rtin_analysis::receipt::ModelRecord;
use rtin_analysis::statistics::Design;
use rtin_analysis::suite::{SolverDescription, SuiteAnalysis};
use rtin_analysis::table::Table;
use rtin_core::manifest::Manifest;
use rtin_core::metric::MetricSpec;
use rtin_core::pin::{Assurance, SERVER};
use rtin_core::row::RowRecord;
use rtin_core::text::{counted, grouped};
use rtin_ledger::RunState;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::findings::ToolUseFindings;
use crate::HeldoutSuite;
use crate::corpus::Task;
use crate::frozen::ToolUse;

impl SuiteAnalysis for HeldoutSuite {
    fn describe(&self, solver: &str) -> Option<SolverDescription> {
        words::describe(solver)
    }

    fn findings(&self, table: &Table, design: &Design, pairings: &[Pairing<'_>]) -> Map<String, Value> {
        Map::from_iter(
            ToolUseFindings::of(table, design, pairings).map(|found| (ToolUse::KEY.to_owned(), json!(found))),
        )
    }

    fn limitations(&self, run: &RunState) -> Vec<String> {
        limitations(run)
    }

    fn uncharged_evidence(&self, manifest: &Manifest) -> Option<&'static str> {
        ToolUse::of(manifest)?
            .retrieval
            .map(|_| "candidate sets were made before the run, at the cost that its limitations give")
    }

    fn tables(&self, model: &ModelRecord, findings: &Findings, metrics: &[MetricSpec]) -> Option<String> {
        let mut text = String::new();
        text::Tables { findings, metrics }.write(&mut text, model, &ToolUseFindings::within(findings)?).ok()?;
        Some(text)
    }

    fn question<'a>(&self, task: &'a Value) -> &'a str {
        task["query"].as_str().unwrap_or("")
    }

    fn context(&self, task: &Value) -> Vec<String> {
        Vec::from_iter(task["context"].as_str().map(str::to_owned))
    }

    fn expected(&self, task: &Value) -> Vec<String> {
        Task::deserialize(task).map(|task| words::expected(&task)).unwrap_or_default()
    }

    fn explain(&self, task: &Value, record: &RowRecord) -> String {
        let failure = record.details.get("failure").and_then(Value::as_str);
        failure.or_else(|| Some(words::success(&Task::deserialize(task).ok()?))).unwrap_or_default().to_owned()
    }

    fn answer_to_rate(&self, _: &str, output: &str) -> Option<Value> {
        let played: Value = serde_json::from_str(output).ok()?;
        let calls =
            played["calls"].as_array().into_iter().flatten().map(|call| json!([call["route"], call["arguments"]]));
        Some(json!({"calls": calls.collect::<Value>(), "closing": played["closing"]}))
    }

    fn page_script(&self) -> &'static str {
        include_str!("../../page.js")
    }
}

fn limitations(run: &RunState) -> Vec<String> {
    let manifest = run.manifest();
    let Some(frozen) = ToolUse::of(manifest) else { return Vec::new() };
    let mut notes = vec!["This measures retrieval, tool use, state, efficiency and safety. It does not show that final answers are factual.".to_owned()];
    if manifest.corpus.source.starts_with("builtin:") {
        notes.push(
            "The tasks are model-written and model-labelled. The primary interval is conditional on their ten worlds."
                .to_owned(),
        );
    }
    if let Some(cost) = &frozen.retrieval {
        let work = match (&cost.embedder, cost.catalog_tokens.zip(cost.query_tokens)) {
            (Some(embedder), Some((catalog, queries))) => {
                format!(
                    "{} read {} of tools and {} of queries",
                    embedder.model_id,
                    counted(catalog, "token"),
                    grouped(queries)
                )
            }
            (Some(embedder), None) => {
                format!("the server of {} did not count the tokens that it read", embedder.model_id)
            }
            (None, Some(_)) => "BM25 used no model".to_owned(),
            (None, None) => {
                "they came from a rankings file, at a cost and by a method that the run cannot see".to_owned()
            }
        };
        notes.push(format!(
            "No row is charged for the {}, made before the run: {work}.",
            counted(cost.candidate_sets, "candidate set")
        ));
        notes.extend(cost.example_requests.map(|requests| requests.to_string()));
        if let Some(served) = cost.embedder.as_ref().and_then(|pin| pin.served.as_ref()) {
            notes
                .push(format!("The embedding model was served at {}, so its weights are not verified.", served.origin));
        }
    }
    if manifest.models.iter().any(|spec| {
        run.pin(&spec.name)
            .is_some_and(|pin| pin.assurance == Assurance::Declared && !pin.settings.contains_key(SERVER))
    }) {
        notes.push("Without a tokenizer, schema tokens are the tools' estimated share of the server's count, and a prompt that was not sent is an estimate.".to_owned());
    }
    notes
}
