//! `register`, `review`, and `runs` on one machine: the history.

use rtin_analysis::figures::plain_table;
use rtin_analysis::receipt::ResultState;
use rtin_core::text::{excerpt, grouped};
use rtin_ledger::Event;
use rtin_ledger::basis::Basis;
use rtin_ledger::cluster::{ClusterState, Listing};
use rtin_ledger::event::{Ending, Registration};
use rtin_ledger::note::Review;
use rtin_planner::{Draft, Purpose};
use serde_json::{Value, json};

use crate::args;
use crate::history::History;
use crate::settings;
use crate::suites;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, warn_of};

const REVIEW_CHARS: usize = 10_000;

fn print_state(history: &History, study: &Registration) -> anyhow::Result<()> {
    let state = ResultState::of_study(study, &history.log.state().reviews).name();
    let material = study.material.map_or(String::new(), |digest| format!(", with settings and tasks {digest}"));
    Ok(print(rtin_core::text::printable(&format!("{} is {state}{material}", study.name)))?)
}

pub fn register(args: args::Register) -> anyhow::Result<()> {
    let draft = Draft::read(&args.study, Purpose::Submit, suites::planners())?;
    warn_of(&draft.warnings);
    let manifest = draft.layout().manifest();
    if manifest.hypotheses.is_empty() && !args.freeze {
        return Err(bad_input("the study has no [[hypothesis]] to register"));
    }
    let study = Registration {
        name: manifest.name.clone(),
        at: jiff::Timestamp::now(),
        hypotheses: manifest.hypotheses.clone(),
        material: args.freeze.then(|| Basis::of(manifest).material),
    };
    let mut history = History::open()?;
    history.record(Event::StudyRegistered(study.clone().into()))?;
    print_state(&history, &study)
}

pub fn review(args: args::Review) -> anyhow::Result<()> {
    if args.reviewer.trim().is_empty() || args.reviewer.chars().count() + args.note.chars().count() > REVIEW_CHARS {
        return Err(bad_input(format!("give a reviewer's name, and with the note at most {REVIEW_CHARS} characters")));
    }
    let material =
        Basis::of(Draft::read(&args.study, Purpose::Submit, suites::planners())?.layout().manifest()).material;
    let mut history = History::open()?;
    let study = history.log.state().studies.iter().find(|study| study.material == Some(material)).cloned();
    let study = study
        .ok_or_else(|| bad_input("the study is not frozen as it now stands; run `rtinctl register --freeze` first"))?;
    history
        .record(Event::StudyReviewed(Review::sign(material, args.reviewer, args.note, &settings::signer()?).into()))?;
    print_state(&history, &study)
}

fn of_run(Listing { run_id, submission, summary, basis, .. }: &Listing) -> Value {
    let summary = summary.as_ref();
    json!({
        "run_id": run_id,
        "name": basis.as_ref().map(|basis| &basis.name),
        "phase": match summary.map(|summary| summary.ending) {
            Some(Ending::Finished) => "finished",
            Some(Ending::Cancelled) => "cancelled",
            None => "unfinished",
        },
        "result_state": summary.map_or(ResultState::AwaitingLocalRun.name(), |summary| &summary.result_state),
        "started_at": summary.map(|summary| summary.started_at),
        "rows": summary.map(|summary| summary.rows),
        "folder": submission,
    })
}

/// Those whose frozen material has no run.
fn waiting_studies(state: &ClusterState) -> impl Iterator<Item = Value> {
    let has_run = |study: &Registration| {
        state
            .runs
            .iter()
            .filter_map(|run| run.basis.as_ref())
            .any(|basis| study.material.map_or(basis.name == study.name, |material| material == basis.material))
    };
    state.studies.iter().filter(move |study| !has_run(study)).map(|study| {
        json!({
            "run_id": null, "name": study.name, "phase": "registered", "result_state": ResultState::of_study(study, &state.reviews),
            "started_at": null, "rows": null, "folder": null,
        })
    })
}

pub fn local_runs(as_json: bool) -> anyhow::Result<()> {
    let history = History::open()?;
    let state = history.log.state();
    let entries: Vec<_> = state.runs.iter().map(of_run).chain(waiting_studies(state)).collect();
    drop(history);
    if as_json {
        return Ok(print_json(&entries)?);
    }
    let row = |entry: &Value| {
        let text = |key: &str| excerpt(entry[key].as_str().unwrap_or("-"), 200);
        let rows = serde_json::from_value::<rtin_core::row::OutcomeCounts>(entry["rows"].clone());
        let rows = rows.map_or("-".to_owned(), |rows| format!("{}/{}", grouped(rows.ended()), grouped(rows.planned())));
        vec![text("run_id"), text("name"), text("phase"), rows, text("result_state"), text("folder")]
    };
    Ok(print(plain_table(&["run", "name", "phase", "rows", "state", "folder"], entries.iter().map(row)))?)
}
