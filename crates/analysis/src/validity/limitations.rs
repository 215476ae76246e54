//! What a reader should know before relying on a run.

use std::collections::{BTreeMap, BTreeSet};

use rtin_core::manifest::{Hypothesis, Lineup};
use rtin_core::metric;
use rtin_core::pin::{ATTACHED, Assurance, SERVER};
use rtin_core::text::{counted, excerpt, grouped};
use rtin_ledger::RunState;
use rtin_ledger::basis::Basis;
use rtin_ledger::note::Note;

use super::checks::{self, Check, CheckStatus};
use crate::contrasts::{Match, View, Views};
use crate::findings::{Arm, Findings, Stopping};
use crate::statistics::Method;
use crate::statistics::correction::FEWEST_LABELS;
use crate::table::Table;

const FEW_CLUSTERS: u32 = 30;
const RUNS_NAMED: usize = 5;
const NOTABLE_CUT_OFF: f64 = 0.25;

pub fn list(table: &Table, findings: &Findings, checks: &[Check], of_suite: Vec<String>) -> Vec<String> {
    let run = table.state();
    let mut all = of_models(run);
    all.extend(of_servers(table));
    all.extend(of_scores(table, findings));
    all.extend(of_rows(run, findings));
    let unread =
        |((name, why), rows): (&(&str, String), &u64)| format!("{name} is null in {}: {why}.", counted(*rows, "row"));
    all.extend(table.unread.iter().map(unread));
    all.extend(of_comparisons(findings));
    all.extend(of_history(table, checks));
    all.extend(run.manifest().lineups.iter().filter(|lineup| lineup.reference).map(of_reference));
    all.extend(of_suite);
    all.extend(run.manifest().programs().map(|(label, _)| of_program(table, label)));
    all.extend(run.manifest().disclosures.iter().map(|disclosure| format!("Disclosed by the study: {disclosure}")));
    all
}

fn of_models(run: &RunState) -> Vec<String> {
    let manifest = run.manifest();
    let limits_memory = manifest.budgets.iter().any(|budget| budget.peak_memory_bytes.is_some());
    let mut notes = Vec::new();
    for (spec, pin) in manifest.models.iter().filter_map(|spec| Some((spec, run.pin(&spec.name)?))) {
        let name = &spec.name;
        match pin.assurance {
            _ if pin.runtime == rtin_core::manifest::RECORDED => {}
            Assurance::Verified if pin.settings.get(SERVER).is_some_and(|how| how == ATTACHED) => notes.push(format!(
                "The worker hashed the files of {name}, but did not launch its server and cannot see all of its flags."
            )),
            Assurance::Verified => {}
            Assurance::Declared if pin.settings.contains_key(SERVER) => notes.push(format!(
                "The pin of {name} is declared, not verified: the worker could not see the files that its server runs."
            )),
            Assurance::Fixture => notes
                .push(format!("{name} is a fixture: its replies are scripted, and no figure is model performance.")),
            Assurance::Declared => notes.push(format!(
                "The pin of {name} is declared, not verified. Its calls were admitted on estimated prompt sizes and \
                 charged as the server reported."
            )),
        }
        let unsent = Vec::from_iter(["temperature", "seed"].into_iter().filter(|key| !pin.sends(key)));
        if !unsent.is_empty() {
            notes.push(format!(
                "{name} was sent no {}, so its server chose, and a rerun may give other replies.",
                unsent.join(" and no ")
            ));
        }
        if limits_memory && spec.memory.or(pin.memory).is_none() {
            notes.push(format!("The memory limit was not enforced for {name}, which has no memory figures."));
        }
    }
    notes
}

/// What the pass rates are, where that is not a witnessed reply under a fixed rule.
fn of_scores(table: &Table, findings: &Findings) -> Vec<String> {
    let (manifest, mut notes) = (table.state().manifest(), Vec::new());
    for condition in manifest.conditions.iter().filter(|condition| condition.is_recorded()) {
        notes.push(format!(
            "The replies of {} were supplied, not witnessed: their model, prompt and cost are unknown.",
            condition.label
        ));
    }
    if manifest.conditions.iter().any(|condition| condition.sampling.ranks_choices) {
        notes.push(
            "Options were ranked by likelihood. These rates cannot be set beside those of generated answers."
                .to_owned(),
        );
    }
    if table.is_judged() {
        notes.push(match table.fewest_labels {
Some(_) => "A model judged the replies. `passed` is corrected for its bias, which holds if the labelled rows were chosen at random; curves and exported rows have its own verdicts.".to_owned(),
None => format!("A model judged the replies, and its bias is not corrected; that takes {FEWEST_LABELS} labels or ratings for each condition."),
});
    }
    let unscored = (0..table.state().layout().row_count())
        .filter(|row| table.outcome(*row).is_result() && !table.is_scored(*row))
        .count();
    notes.extend((unscored > 0).then(|| {
        format!("The scorer gave no verdict on {}, which the rates leave out.", counted(unscored as u64, "row"))
    }));
    if let Some(Stopping { tasks_run, tasks_planned, .. }) =
        findings.stopping.as_ref().filter(|_| table.state().stopped_at().is_some())
    {
        notes.push(format!("The run stopped after {tasks_run} of {tasks_planned} tasks. Its intervals allow for that, and its estimates do not: one that stops a run tends to overstate its verdict."));
    }
    if let Some(reused) = &manifest.reused {
        let calls = table.metric_position(metric::REUSED_CALLS);
        let rows = (0..table.state().layout().row_count())
            .filter(|row| calls.and_then(|calls| table.measured(calls, *row)).is_some());
        notes.push(format!(
"{} took replies from run {}, and `export` has their `reused_calls`. They are charged as if drawn here, though not paid for again.",
counted(rows.count() as u64, "row"), reused.run_id
));
    }
    notes
}

fn of_servers(table: &Table) -> Vec<String> {
    let mut notes = Vec::new();
    for spec in &table.state().manifest().models {
        let name = &spec.name;
        if let Some(served) = table.state().served_names().get(name).filter(|served| **served != spec.id) {
            notes.push(format!("The server of {name} answered as {served}."));
        }
        let served = table.provenance.served_as.get(name).into_iter().flatten();
        let fingerprints: BTreeSet<_> = served.filter_map(|served| served.fingerprint.as_ref()).collect();
        if fingerprints.len() > 1 {
            let count = fingerprints.len();
            notes.push(format!(
                "The server of {name} gave {count} fingerprints, so its configuration was not the same for every row."
            ));
        }
    }
    notes
}

fn of_rows(run: &RunState, findings: &Findings) -> Vec<String> {
    let Findings { rows, totals, .. } = findings;
    let mut notes = Vec::new();
    let mut causes = BTreeMap::new();
    for reason in run.errors().values() {
        causes.entry(&reason.code).or_insert((0, &reason.message)).0 += 1;
    }
    for (code, (count, first)) in causes {
        notes.push(format!(
            "{} ended in error ({code}), scored as failing. The first: {}",
            counted(count, "row"),
            excerpt(first, 300)
        ));
    }
    for reopened in run.reopened() {
        notes.push(format!("The run was sealed, and then {} without a result ran again.", counted(*reopened, "row")));
    }
    let revoked: BTreeSet<_> = run.revoked().map(|enrolment| excerpt(&enrolment.worker, 80)).collect();
    notes.extend(
        revoked.iter().map(|worker| format!("The key of {worker} was revoked during the run. Its earlier rows stand.")),
    );
    if rows.missing > 0 {
        notes.push(format!(
            "Rates are of the {} of {} that have ended. The other {} are missing.",
            grouped(rows.ended()),
            counted(rows.planned(), "row"),
            grouped(rows.missing)
        ));
    }
    let is_cut_off = |arm: &&Arm| {
        arm.metrics
            .get(metric::CUT_OFF_RATE)
            .and_then(|summary| summary.mean)
            .is_some_and(|rate| rate > NOTABLE_CUT_OFF)
    };
    let mut cut_off: Vec<_> = findings.conditions.iter().filter(is_cut_off).map(|arm| arm.condition.as_str()).collect();
    cut_off.sort_unstable();
    cut_off.dedup();
    if !cut_off.is_empty() {
        notes.push(format!(
            "Over a quarter of replies were cut off in {}; see `max_output_tokens` and the budget.",
            cut_off.join(", ")
        ));
    }
    if totals.spent.lost_attempts > 0 {
        notes.push(format!(
            "Totals are lower bounds: {} leased and never reported.",
            counted(totals.spent.lost_attempts, "attempt")
        ));
    } else if totals.spent.at_least {
        notes.push("Token totals are lower bounds, or unknown: some calls have no reported usage.".to_owned());
    }
    notes
}

fn of_comparisons(findings: &Findings) -> Vec<String> {
    let mut notes = Vec::new();
    if findings.clusters < FEW_CLUSTERS {
        notes
            .push(format!("With only {}, intervals are rough.", counted(findings.clusters.into(), "independent task")));
    }
    let of_passes = || findings.comparisons.iter().filter(|comparison| comparison.metric == metric::PASSED);
    for (method, lack) in [
        (Method::TooFewClusters, "are too few tasks for an interval"),
        (Method::NoVariation, "is no variation between tasks, which is not certainty: other tasks could differ"),
    ] {
        let count = of_passes().filter(|comparison| comparison.method == method).count() as u64;
        notes.extend((count > 0).then(|| format!("In {} of pass rates there {lack}.", counted(count, "comparison"))));
    }
    let unmatched = |view: fn(&Views) -> &View| {
        let is_matched_on_curves = |views: &Views| {
            findings
                .hypotheses
                .iter()
                .any(|judgement| judgement.matched.is_some() && views.pair.is_subject_of(&judgement.hypothesis))
        };
        findings
            .views
            .iter()
            .filter(|views| view(views).status == Match::Unmatched && !is_matched_on_curves(views))
            .count()
    };
    for (resource, count) in
        [("Compute", unmatched(|views| &views.compute)), ("Memory", unmatched(|views| &views.memory))]
    {
        if count > 0 {
            let all = counted(findings.views.len() as u64, "comparison");
            notes.push(format!(
                "{resource} use is unmatched in {count} of {all}, so a difference there is not at equal cost."
            ));
        }
    }
    notes
}

fn of_history(table: &Table, checks: &[Check]) -> Vec<String> {
    let mut notes = Vec::new();
    let earlier = checks::earlier_runs(table).unwrap_or_default();
    if !earlier.is_empty() {
        let named: Vec<_> =
            earlier.iter().rev().take(RUNS_NAMED).map(|run| format!("{} ({})", run.run_id, run.result_state)).collect();
        let count = counted(earlier.len() as u64, "earlier run");
        notes.push(format!("These tasks had {count}, of which the latest: {}.", named.join(", ")));
    }
    // What a suite discloses without the study's word has a note of its own.
    let is_disclosed =
        |check: &&Check| check.status == CheckStatus::Disclosed && table.state().manifest().discloses(check.number);
    notes.extend(
        checks
            .iter()
            .filter(is_disclosed)
            .map(|check| format!("Check {} rests on the study's disclosures: {}.", check.number, check.detail)),
    );
    let manifest = table.state().manifest();
    let with_views = |claims: &[Hypothesis]| claims.iter().map(|claim| manifest.completed(claim)).collect::<Vec<_>>();
    notes.extend(table.run.notes.iter().find_map(|note| {
        let Note::Registered(study) = note else { return None };
        let changed = match study.material {
            _ if with_views(&study.hypotheses) != with_views(&manifest.hypotheses) => "hypotheses",
            Some(material) if material != Basis::of(manifest).material => "settings or tasks",
            _ => return None,
        };
        Some(format!("The study's {changed} are not those that were registered on {}.", study.at.strftime("%F")))
    }));
    let rescored = table.run.notes.iter().rev().find_map(|note| match note {
        Note::Rescored { suite_version, .. } => Some(suite_version),
        _ => None,
    });
    notes.extend(rescored.map(|version| {
        let changed = counted(table.rescoring.0.len() as u64, "row");
        match table.other_scorer() {
            Some(scorer) => format!(
                "The rows were scored again by another scorer than the study's, {}, which changed {changed}.",
                excerpt(&serde_json::json!(scorer.table).to_string(), 300)
            ),
            None => format!("The rows were scored again by version {version} of the suite, which changed {changed}."),
        }
    }));
    notes
}

fn of_reference(lineup: &Lineup) -> String {
    let model = &lineup.model;
    format!(
        "{model} is a stronger model, shown for scale. It is held to no memory limit, and is in no matched comparison."
    )
}

fn of_program(table: &Table, label: &str) -> String {
    let value = |name, row: u32| table.measured(table.metric_position(name)?, row);
    let rows_where = |holds: &dyn Fn(u32) -> bool| {
        let matching = table.state().layout().rows().filter(|row| row.condition.label == label && holds(row.index));
        Some(matching.count() as u64).filter(|rows| *rows > 0).map(|rows| counted(rows, "row"))
    };
    let unaided =
        rows_where(&|row| [metric::PASSED, metric::INVOCATIONS].map(|name| value(name, row)) == [Some(1.0), Some(0.0)])
            .map_or(String::new(), |rows| format!(" It passed {rows} without calling the model."));
    let failed = rows_where(&|row| value(rtin_core::program::FAILURE_RATE, row) > Some(0.0))
        .map_or(String::new(), |rows| format!(" It failed after a call in {rows}, which counts as giving no reply."));
    format!(
        "{label} is the study's own program. Its files are in the bundle; its interpreter and libraries are not pinned, \
         and only its model calls count as compute.{unaided}{failed}"
    )
}
