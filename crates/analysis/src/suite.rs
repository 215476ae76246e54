//! What a suite adds to the analysis of its runs. Every part is optional.

use std::fmt;

use rtin_core::manifest::{Manifest, ORDINARY, SuiteName};
use rtin_core::metric::MetricSpec;
use rtin_core::row::RowRecord;
use rtin_ledger::RunState;
use serde_json::{Map, Value};

use crate::contrasts::Pairing;
use crate::explanation::{self, texts_in};
use crate::findings::{Findings, Grouping};
use crate::receipt::ModelRecord;
use crate::statistics::Design;
use crate::table::Table;

/// One of a suite's solvers, for a reader who has never heard of it.
pub struct SolverDescription {
    /// A few words that can stand for it in a sentence.
    pub title: String,
    /// A sentence or two.
    pub how: String,
}

pub trait SuiteAnalysis: SuiteName {
    /// `None` for a solver that is not the suite's.
    fn describe(&self, _solver: &str) -> Option<SolverDescription> {
        None
    }

    /// Metrics that need other rows: each name with a row and its value.
    fn derived_metrics(&self, _table: &Table) -> Vec<(&'static str, u32, f64)> {
        Vec::new()
    }

    /// Ways to break a comparison down, besides the tasks' labels.
    fn groupings(&self, _table: &Table, _pairing: &Pairing<'_>) -> Vec<Grouping<'static>> {
        Vec::new()
    }

    /// Further fields of the receipt's `metric_records`.
    fn findings(&self, _table: &Table, _design: &Design, _pairings: &[Pairing<'_>]) -> Map<String, Value> {
        Map::new()
    }

    fn limitations(&self, _run: &RunState) -> Vec<String> {
        Vec::new()
    }

    /// Describes what conditions were given that no row is charged for, if anything.
    fn uncharged_evidence(&self, _manifest: &Manifest) -> Option<&'static str> {
        None
    }

    /// The report's tables for one model. `None` leaves them to the general report.
    fn tables(&self, _model: &ModelRecord, _findings: &Findings, _metrics: &[MetricSpec]) -> Option<String> {
        None
    }

    /// Amounts that the general report shows beside the rates, where the first is above zero.
    fn reported_amounts(&self) -> &'static [&'static str] {
        &[]
    }

    /// The keys of a row's `details` that [`Self::write_details`] explains.
    fn explained_details(&self) -> &'static [&'static str] {
        &[]
    }

    /// For `show`.
    fn write_details(&self, _out: &mut String, _record: &RowRecord) -> fmt::Result {
        Ok(())
    }

    /// What a task asks, from its frozen line.
    fn question<'a>(&self, task: &'a Value) -> &'a str {
        task["input"].as_str().unwrap_or("")
    }

    /// What else the task gives, such as its choices or sources.
    fn context(&self, task: &Value) -> Vec<String> {
        ordinary_context(task)
    }

    /// What an answer must do, as the model was told.
    fn requirements(&self, _task: &Value) -> Vec<String> {
        Vec::new()
    }

    /// What passes, in lines for a reader.
    fn expected(&self, task: &Value) -> Vec<String> {
        texts_in(&task["target"]).map(str::to_owned).collect()
    }

    /// Why a completed row passed or failed.
    fn explain(&self, task: &Value, record: &RowRecord) -> String {
        explanation::of_scorer(task, record)
    }

    /// What a rater is shown in place of the row's answer, where that would give its condition away.
    fn answer_to_rate(&self, _answer: &str, _output: &str) -> Option<Value> {
        None
    }

    /// Where a task's frozen line holds a secret.
    fn secret_in(&self, _task: &str) -> Option<String> {
        None
    }

    /// JavaScript for the page, which adds to its `suite` object.
    fn page_script(&self) -> &'static str {
        ""
    }
}

/// A task's earlier messages, and its lettered choices.
pub fn ordinary_context(task: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    for message in task["history"].as_array().into_iter().flatten() {
        texts.extend(
            message["role"].as_str().zip(message["content"].as_str()).map(|(role, said)| format!("{role}: {said}")),
        );
    }
    let choices: Vec<_> =
        ('A'..='Z').zip(texts_in(&task["choices"])).map(|(letter, text)| format!("{letter}. {text}")).collect();
    texts.extend((!choices.is_empty()).then(|| choices.join("\n")));
    texts
}

struct NoSuite;

impl SuiteName for NoSuite {
    fn id(&self) -> &'static str {
        ORDINARY
    }

    fn version(&self) -> &'static str {
        ""
    }
}

impl SuiteAnalysis for NoSuite {}

/// The suites of a build.
#[derive(Clone, Copy, Default)]
pub struct Analysers(pub &'static [&'static dyn SuiteAnalysis]);

impl Analysers {
    /// An ordinary study may use any suite's solver.
    pub fn describe(self, solver: &str) -> Option<SolverDescription> {
        self.0.iter().find_map(|suite| suite.describe(solver))
    }

    /// A suite that this build lacks adds nothing, and its runs still open.
    pub fn of(self, id: &str) -> &'static dyn SuiteAnalysis {
        self.0.iter().copied().find(|suite| suite.id() == id).unwrap_or(&NoSuite)
    }
}
