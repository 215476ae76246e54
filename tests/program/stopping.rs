//! Runs that end once their hypotheses are decided, and work that is spread over idle workers.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, echo, echo_if};
use crate::support::machine::Machine;
use crate::support::studies::{SLOTS, edit_tasks, ordinary_study, start_worker_on};
use crate::support::wait_until;

const TABLES: &str = "[conditions.a]\n[conditions.b]\nprompt = \"{{ input }}!\"\n[[hypothesis]]\ncondition = \"b\"\n[stopping]\nsmallest_effect = 0.1";

fn is_right(call: &Call) -> bool {
    call.task() % 10 < if call.prompt().ends_with('!') { 7 } else { 4 }
}

fn better(call: &Call) -> Reply {
    echo_if(call, is_right(call))
}

fn findings(machine: &Machine) -> [Value; 3] {
    machine.ok("verify out").prints("every figure recomputed");
    let mut report = machine.report("out");
    ["stopping", "hypotheses", "rows"].map(|name| report[name].take())
}

#[test]
fn a_decided_run_stops_at_one_look_whatever_the_timing_and_across_a_resume() {
    let endpoint = Endpoint::start(better);
    let machine = ordinary_study(&endpoint.url, 600, TABLES);
    machine.ok("plan study.toml").prints("without stopping");
    machine.ok("run study.toml --out out").prints("VERIFIED");
    let calm @ [stopping, claims, rows] = &findings(&machine);
    let run = stopping["tasks_run"].as_u64().unwrap();
    assert!(run < 150 && (endpoint.calls().len() as u64) < 2 * run + 40, "{stopping}");
    assert_eq!(
        (&claims[0]["verdict"], &rows["skipped"], &stopping["tasks_planned"]),
        (&json!("holds"), &json!(2 * (600 - run)), &json!(600))
    );

    let endpoint = Endpoint::start(|call| {
        std::thread::sleep(Duration::from_millis(if is_right(call) { 0 } else { 10 }));
        better(call)
    });
    let machine = ordinary_study(&endpoint.url, 600, TABLES);
    endpoint.hold_after(90);
    let first = machine.start("run study.toml --out out --workers 3");
    wait_until("calls to be held", || endpoint.held() > 0);
    first.kill();
    endpoint.release();
    machine.ok("run study.toml --out out").says("Resuming");
    assert_eq!(&findings(&machine), calm);

    let mut machine = ordinary_study(&endpoint.url, 600, TABLES);
    let _cluster =
        (machine.start_coordinator(""), ["one", "two"].map(|name| start_worker_on(&machine, name, &endpoint.url)));
    machine.ok("submit study.toml --out out");
    assert_eq!(&findings(&machine), calm);
}

#[test]
fn an_effect_that_is_ruled_out_is_negligible_with_clusters_whole_and_strata_in_proportion() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.task() % 3 > 0));
    let machine = ordinary_study(&endpoint.url, 600, TABLES);
    edit_tasks(&machine, |position, task| {
        (task["cluster"], task["stratum"]) = ((position / 2).into(), (position < 150).to_string().into())
    });
    machine.ok("run study.toml --out out");
    let [stopping, claims, _] = findings(&machine);
    let run: BTreeSet<usize> = machine.completed_tasks("out").iter().map(|id| id[4..].parse().unwrap()).collect();
    assert!(
        claims[0]["verdict"] == "negligible" && stopping["tasks_run"] == run.len() && run.len() < 300,
        "{stopping}"
    );
    assert!(run.iter().all(|task| run.contains(&(task ^ 1))) && run.range(..150).count().abs_diff(run.len() / 4) <= 2);
}

#[test]
fn with_no_hypothesis_nothing_stops() {
    let endpoint = Endpoint::start(better);
    let machine = ordinary_study(&endpoint.url, 100, &TABLES.replace("[[hypothesis]]\ncondition = \"b\"\n", ""));
    assert_eq!(machine.ok("run study.toml --out out --json").json()["rows"]["completed"], 200);
}

#[test]
fn a_stalled_worker_keeps_only_the_rows_that_it_has_begun_and_pairs_stay_together() {
    let (stalled, quick) = (Endpoint::start(echo), Endpoint::start(echo));
    let mut machine = ordinary_study(&stalled.url, 1, "[conditions.a]\n[conditions.b]\nsystem = \"Hi.\"");
    machine.edit("study.toml", "seed = 7", "repeats = 40");
    let _cluster = (machine.start_coordinator(""), start_worker_on(&machine, "stalled", &stalled.url));
    wait_until("the worker", || machine.ok("workers").stdout.contains("stalled"));
    stalled.hold_after(0);
    let submit = machine.start("submit study.toml --out out");
    wait_until("its slots to fill", || stalled.held() == SLOTS);
    let _quick = start_worker_on(&machine, "quick", &quick.url);
    wait_until("the others to move", || machine.ok("status --json").json()["rows"]["completed"] == 80 - SLOTS);
    stalled.release();
    submit.wait().exits(0);
    let rows = machine.rows("out");
    assert!(rows[..40].iter().zip(&rows[40..]).all(|(a, b)| a["worker"] == b["worker"]));
}
