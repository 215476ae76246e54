//! What a suite adds to the analysis of its runs. Every part is optional.

use std::fmt;

use rtin_core::manifest::{Manifest, ORDINARY, SuiteName};
use rtin_core::metric::MetricSpec;
use rtin_core::row::RowRecord;
use rtin_ledger::RunState;
use serde_json::{Map, Value};

use crate::contrasts::Pairing;
use crate::findings::{Findings, Grouping};
use crate::receipt::ModelRecord;
use crate::statistics::Design;
use crate::table::Table;

pub trait SuiteAnalysis: SuiteName {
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

    /// The other texts that a rater needs to judge an answer to the task.
    fn context<'a>(&self, task: &'a Value) -> Vec<&'a str> {
        task["choices"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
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
    /// A suite that this build lacks adds nothing, and its runs still open.
    pub fn of(self, id: &str) -> &'static dyn SuiteAnalysis {
        self.0.iter().copied().find(|suite| suite.id() == id).unwrap_or(&NoSuite)
    }
}
