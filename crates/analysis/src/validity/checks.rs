//! The nine invalid-run checks. One that the ledger cannot decide says so.

use serde::{Deserialize, Serialize};

use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Passed,
    Tripped,
    /// The study declared it beforehand, which makes it a limitation.
    Disclosed,
    NotApplicable,
    Undecided,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub number: u32,
    /// What would make the run invalid.
    pub condition: String,
    pub status: CheckStatus,
    pub detail: String,
}

pub fn run_all(table: &Table) -> Vec<Check> {
    let state = table.state();
    let manifest = state.manifest();
    let by_row = |offender: Option<u32>, passed: &str| match offender.and_then(|row| state.layout().row(row)) {
        Some(row) => (CheckStatus::Tripped, format!("first in {}", row.key())),
        None if state.counts().results() == 0 => (CheckStatus::Undecided, "no row has a result".to_owned()),
        None => (CheckStatus::Passed, passed.to_owned()),
    };
    let stated = |status, detail: &str| (status, detail.to_owned());
    let mixes_models = manifest.lineups.iter().any(|lineup| lineup.models().len() > 1);
    let models = match (mixes_models, manifest.disclosures.is_empty()) {
        (false, _) => stated(CheckStatus::Passed, "each comparison has one pin and one set of prompts"),
        (true, true) => stated(CheckStatus::Tripped, "some roles have another model, and the study discloses nothing"),
        (true, false) => stated(CheckStatus::Disclosed, "some roles have another model"),
    };
    let fixture = match state.uses_fixture() {
        true => stated(CheckStatus::NotApplicable, "a fixture run gets no verdict, and at most the state IMPLEMENTED"),
        false => stated(CheckStatus::NotApplicable, "no model is a fixture"),
    };
    let offences = &table.offences;
    let checks = [
        (
            "Sources or instructions differ between conditions",
            by_row(offences.other_brief, "each task has one digest in all its rows"),
        ),
        ("Model, runtime, prompts or tools differ without disclosure", models),
        ("Calls are unbounded", by_row(offences.unbounded, "every row is within its condition's bound")),
        ("Fixture conformance is presented as model performance", fixture),
        (
            "Failed calls or orchestration costs are left out",
            stated(CheckStatus::Undecided, "rows' totals were not recounted from their transcripts"),
        ),
        (
            "Benchmark tasks tuned the prompts without disclosure",
            stated(CheckStatus::Undecided, "earlier runs on these tasks were not examined"),
        ),
        ("Human raters could see condition labels", stated(CheckStatus::NotApplicable, "the run has no ratings")),
        ("Raw rows or traces are missing", by_row(offences.no_transcript, "every result has its transcript")),
        (
            "A condition got evidence that was neither charged nor disclosed",
            stated(CheckStatus::Undecided, "prompts were not compared with the frozen material"),
        ),
    ];
    let check = |(number, (condition, (status, detail))): (u32, (&str, _))| Check {
        number,
        condition: condition.to_owned(),
        status,
        detail,
    };
    (1..).zip(checks).map(check).collect()
}
