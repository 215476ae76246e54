//! The nine invalid-run checks. One that the ledger cannot decide says so.

use rtin_core::pin::Assurance;
use rtin_ledger::note::{EarlierRun, Note, runs_before, tuned_on};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blinding::{self, Labels};
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Passed,
    Tripped,
    /// The study declared it beforehand, which makes it a limitation.
    Disclosed,
    NotApplicable,
    Undecided,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub number: u32,
    /// What would make the run invalid.
    pub condition: String,
    pub status: CheckStatus,
    pub detail: String,
}

type Finding = (CheckStatus, String);

fn stated(status: CheckStatus, detail: impl ToString) -> Finding {
    (status, detail.to_string())
}

fn by_row(table: &Table, offender: Option<u32>, passed: &str) -> Finding {
    match offender.and_then(|row| table.state().layout().row(row)) {
        Some(row) => (CheckStatus::Tripped, format!("first in {}", row.key())),
        None if table.state().counts().results() == 0 => stated(CheckStatus::Undecided, "no row has a result"),
        None => stated(CheckStatus::Passed, passed),
    }
}

/// A disclosure that names the check turns it into a limitation.
fn disclosable(table: &Table, number: u32, (status, detail): Finding) -> Finding {
    match status {
        CheckStatus::Tripped if table.state().manifest().discloses(number) => (CheckStatus::Disclosed, detail),
        CheckStatus::Tripped => {
            (status, format!("{detail}, and the study's `disclosures` have no \"Check {number}: …\""))
        }
        _ => (status, detail),
    }
}

fn models(table: &Table) -> Finding {
    let manifest = table.state().manifest();
    match manifest.lineups.iter().all(|lineup| manifest.is_one_model(lineup, lineup)) {
        true if manifest
            .conditions
            .iter()
            .any(|condition| condition.model.is_some() || condition.templates != Default::default()) =>
        {
            stated(CheckStatus::Passed, "the study states each condition's prompt and model")
        }
        true => stated(CheckStatus::Passed, "each comparison has one pin and one set of prompts"),
        false => stated(CheckStatus::Tripped, "some roles have another model"),
    }
}

fn fixture(table: &Table) -> Finding {
    let state = table.state();
    let pins = state.manifest().models.iter().filter_map(|spec| state.pin(&spec.name));
    match pins.filter(|pin| pin.is_fixture()).map(|pin| pin.assurance).find(|claimed| *claimed != Assurance::Fixture) {
        Some(claimed) => (CheckStatus::Tripped, format!("a fixture's pin claims to be {}", claimed.name())),
        None if state.uses_fixture() => {
            stated(CheckStatus::Passed, "the fixture is pinned as one, so the run gets no verdict")
        }
        None => stated(CheckStatus::NotApplicable, "no model is a fixture"),
    }
}

/// A reproduction has two lists: its original's, and its own.
pub fn earlier_runs(table: &Table) -> Option<Vec<EarlierRun>> {
    let lists = table
        .run
        .notes
        .iter()
        .filter_map(|note| if let Note::History { runs } = note { Some(runs.clone()) } else { None });
    let mut runs = lists.reduce(|first, second| [first, second].concat())?;
    let mut seen = std::collections::HashSet::new();
    runs.retain(|run| seen.insert(run.run_id.clone()));
    Some(runs)
}

fn tuning(table: &Table) -> Finding {
    let corpus = &table.state().manifest().corpus;
    if table.state().uses_fixture() {
        return stated(CheckStatus::NotApplicable, "a fixture cannot profit from tuning");
    }
    let earlier = runs_before(&table.run.notes);
    if let Some(run) = tuned_on(corpus, earlier.unwrap_or_default()) {
        let changed = run.changed.as_deref().unwrap_or("a prompt or a threshold");
        return (
            CheckStatus::Tripped,
            format!("{changed} has changed since run {} had these held-out tasks", run.run_id),
        );
    }
    match earlier {
        _ if !corpus.is_held_out() && corpus.is_for_tuning() => {
            stated(CheckStatus::NotApplicable, "these are dev tasks, which are for tuning")
        }
        _ if !corpus.is_held_out() => {
            stated(CheckStatus::Undecided, "the study does not say that its tasks are held out, so each try is counted")
        }
        None => stated(CheckStatus::Undecided, "the ledger has no record of earlier runs"),
        Some(_) => stated(CheckStatus::Passed, "no run known here had these tasks under other prompts or settings"),
    }
}

fn blinding(table: &Table) -> Finding {
    let (labels, ratings) = (Labels::of(table.state().manifest()), blinding::ratings(&table.run.notes));
    let tasks = if ratings.is_empty() { Vec::new() } else { table.tasks().unwrap_or_default() };
    let names_a_condition = |row: u32, shown: &String| {
        let line = tasks.get((row / table.state().layout().rows_per_task()) as usize);
        labels.hide(shown, &line.and_then(|line| serde_json::from_str(line).ok()).unwrap_or_default()) != *shown
    };
    match ratings.iter().find(|rating| names_a_condition(rating.row, &rating.shown)) {
        Some(rating) => (CheckStatus::Tripped, format!("the answer shown for row {} names a condition", rating.row)),
        None if ratings.is_empty() => stated(CheckStatus::NotApplicable, "the run has no ratings"),
        None => stated(CheckStatus::Passed, "no answer that was shown names a condition"),
    }
}

fn records(table: &Table) -> Finding {
    match table.run.lost_receipts.first() {
        Some(receipt) => (CheckStatus::Tripped, format!("the superseded receipt {receipt} is not in the ledger")),
        None => by_row(table, table.offences.no_transcript, "every result has a readable transcript"),
    }
}

fn evidence(table: &Table, uncharged: Option<&str>) -> Finding {
    let found = by_row(table, table.offences.unearned, "every packet and every pass came from a charged call");
    if found.0 == CheckStatus::Passed
        && table.state().manifest().conditions.iter().any(|condition| condition.is_recorded())
    {
        return stated(
            CheckStatus::Undecided,
            "replies were supplied, not witnessed, so what their writer saw is unknown",
        );
    }
    if let (CheckStatus::Passed, Some(uncharged)) = (found.0, uncharged) {
        return stated(CheckStatus::Disclosed, uncharged);
    }
    match found {
        (CheckStatus::Passed, _) if table.state().manifest().discloses(9) => {
            stated(CheckStatus::Disclosed, "programs and prompts were not searched for the tasks' answers")
        }
        found => found,
    }
}

/// `uncharged` describes evidence that the suite gives conditions for nothing.
pub fn run_all(table: &Table, uncharged: Option<&str>) -> Vec<Check> {
    let offences = &table.offences;
    let checks = [
        (
            "Sources or instructions differ between conditions",
            by_row(table, offences.other_brief, "each task has one digest in all its rows"),
        ),
        ("Model, runtime, prompts or tools differ without disclosure", disclosable(table, 2, models(table))),
        ("Calls are unbounded", by_row(table, offences.unbounded, "every row is within its condition's bound")),
        ("Fixture conformance is presented as model performance", fixture(table)),
        (
            "Failed calls or orchestration costs are left out",
            by_row(table, offences.undercharged, "every result is charged for each call and token in its transcript"),
        ),
        ("Benchmark tasks tuned the prompts without disclosure", disclosable(table, 6, tuning(table))),
        ("Human raters could see condition labels", blinding(table)),
        ("Raw rows or traces are missing", records(table)),
        (
            "A condition got evidence that was neither charged nor disclosed",
            disclosable(table, 9, evidence(table, uncharged)),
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
