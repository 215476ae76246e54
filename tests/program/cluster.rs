//! A coordinator and workers as separate processes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::endpoint::{Endpoint, echo};
use crate::support::machine::{Machine, Process, without_place_and_time};
use crate::support::studies::{SLOTS, echo_study, examples};
use crate::support::wait_until;

/// Later commands on the machine reach this coordinator. Returns it with its address.
fn start_coordinator(machine: &mut Machine, listen: &str) -> (Process, String) {
    let mut coordinator = machine.start(&format!("coordinator --listen {listen} --data data"));
    let address = coordinator.wait_for_log("listening on http://").split(' ').next().unwrap().to_owned();
    machine.set_variable("RTIN_COORDINATOR", &format!("http://{address}"));
    (coordinator, address)
}

fn start_worker(machine: &Machine, name: &str, config: &str) -> Process {
    let worker = machine.start(&format!("worker --data {name} --name {name} --config {config} --drain-seconds 2"));
    let is_joined = |listed: &Value| listed["name"] == name && listed["connected"] == true;
    wait_until("the worker to join", || machine.ok("workers --json").json().as_array().unwrap().iter().any(is_joined));
    worker
}

fn submit(machine: &Machine, study: &str) -> String {
    machine.ok(&format!("submit {study}")).stdout.trim().to_owned()
}

#[test]
fn two_worker_processes_give_the_rows_that_run_gives() {
    let mut machine = examples();
    machine.ok("run fixture.toml --out local");
    let _coordinator = start_coordinator(&mut machine, "127.0.0.1:0");
    // With few slots, neither worker can take every shard.
    machine.edit("fixture.toml", "kind = \"fixture\"", "kind = \"fixture\"\nslots = 2");
    let _workers = ["a", "b"].map(|name| start_worker(&machine, name, "fixture.toml"));
    machine.ok("submit fixture.toml --wait --out remote").prints("IMPLEMENTED");
    machine.ok("verify remote");

    let remote = machine.rows("remote");
    assert_eq!(remote.iter().filter_map(|row| row["worker"].as_str()).collect::<BTreeSet<_>>(), ["a", "b"].into());
    assert_eq!(remote.len(), 40);
    assert_eq!(without_place_and_time(remote), without_place_and_time(machine.rows("local")));
    let digest = |bundle| {
        serde_json::from_str::<Value>(&machine.read(&format!("{bundle}/receipt.json"))).unwrap()["configuration_digest"]
            .clone()
    };
    assert_eq!(digest("remote"), digest("local"));
}

#[test]
fn a_cancelled_run_keeps_its_rows_and_claims_nothing() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 20);
    let _coordinator = start_coordinator(&mut machine, "127.0.0.1:0");
    let run = submit(&machine, "study.toml");
    machine.ok("status").prints("waiting for a worker that serves served");

    endpoint.hold_after(5);
    let _worker = start_worker(&machine, "a", "study.toml");
    wait_until("five rows", || machine.ok("status --json").json()["rows"]["completed"] == 5);
    machine.ok("fetch --out out").says("no receipt yet");
    machine.ok(&format!("cancel {run}")).prints("cancelled");
    machine.run("watch").exits(1).says("the run was cancelled");
    machine.ok("runs").prints(&run).prints("5/20");

    machine.ok(&format!("fetch {run} --out out"));
    machine.ok("verify out").prints("FAILED").prints("15 missing");
    machine.run("status 20260101-000000-00000000").exits(2).says("rtinctl runs");

    endpoint.release();
    machine.ok("submit study.toml --wait --out second");
    assert_eq!(machine.completed_tasks("second").len(), 20);
    machine.run(&format!("fetch {run} --out second")).exits(2).says("holds another run");
}

#[test]
fn rows_finished_while_the_coordinator_is_dead_are_not_called_again() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 40);
    let (coordinator, address) = start_coordinator(&mut machine, "127.0.0.1:0");
    let worker = start_worker(&machine, "a", "study.toml");
    endpoint.hold_after(10);
    let waiting = machine.start("submit study.toml --wait --out out");
    wait_until("calls in flight", || endpoint.held() == SLOTS);
    coordinator.kill();

    // The worker is killed too, once every row that it called is in its spool.
    let called = || endpoint.calls().len();
    endpoint.hold_after(0);
    wait_until("spooled rows", || {
        let spool =
            String::from_utf8_lossy(&machine.files("a/spool").into_values().flatten().collect::<Vec<_>>()).into_owned();
        endpoint.calls()[10..10 + SLOTS].iter().all(|call| spool.contains(&format!("\"{}\"", call.word())))
    });
    let finished_alone: Vec<_> = endpoint.calls()[..10 + SLOTS].iter().map(|call| call.word()).collect();
    worker.signal("TERM");
    worker.wait().exits(0);
    let calls_before = called();

    endpoint.release();
    let _coordinator = start_coordinator(&mut machine, &address);
    let _worker = start_worker(&machine, "a", "study.toml");
    waiting.wait().exits(0);
    assert_eq!(machine.completed_tasks("out").len(), 40);
    assert!(endpoint.calls()[calls_before..].iter().all(|call| !finished_alone.contains(&call.word())));
}

#[test]
fn a_dead_workers_rows_move_to_another() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 12);
    let _coordinator = start_coordinator(&mut machine, "127.0.0.1:0");
    let doomed = start_worker(&machine, "a", "study.toml");
    endpoint.hold_after(0);
    submit(&machine, "study.toml");
    wait_until("calls in flight", || endpoint.held() == SLOTS);
    doomed.kill();

    endpoint.release();
    let _worker = start_worker(&machine, "b", "study.toml");
    machine.ok("watch").prints("12 completed");
    machine.ok("fetch --out out");
    let rows = machine.rows("out");
    assert!(rows.iter().all(|row| row["worker"] == "b"));
    assert!(rows.iter().filter(|row| row["attempts"] == 2).count() >= SLOTS);
    assert_eq!(machine.report("out")["totals"]["at_least"], true);
}

#[test]
fn a_worker_with_another_pin_gets_no_rows_and_status_says_why() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 40);
    let _coordinator = start_coordinator(&mut machine, "127.0.0.1:0");
    let _first = start_worker(&machine, "a", "study.toml");
    endpoint.hold_after(0);
    submit(&machine, "study.toml");
    wait_until("the pin to be bound", || endpoint.held() > 0);

    machine.write("other.toml", "[model]\nid = \"served\"\nruntime.kind = \"fixture\"\n");
    let _other = start_worker(&machine, "b", "other.toml");
    machine.ok("status").prints("b is passed over: runtime is fixture, but the run is pinned to openai");
    endpoint.release();
    machine.ok("watch");
    machine.ok("fetch --out out");
    assert!(machine.rows("out").iter().all(|row| row["worker"] == "a"));
}
