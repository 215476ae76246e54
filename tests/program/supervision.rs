//! A launched server that dies, hangs or changes, and a worker that is killed.

use serde_json::json;

use crate::support::machine::Machine;
use crate::support::servers::{is_alive, launched_pids, logged, served_study, signal, wait_for_call};
use crate::support::studies::append_to_study;
use crate::support::wait_until;

const RUN: &str = "run study.toml --out out";

fn latest_server(machine: &Machine) -> u64 {
    logged(machine, "launches").last().unwrap()["pids"][0].as_u64().unwrap()
}

fn assert_no_orphan(machine: &Machine) {
    let pids = launched_pids(machine);
    assert!(!pids.is_empty() && !pids.iter().any(|pid| is_alive(*pid)), "{pids:?}");
}

#[test]
fn a_killed_worker_takes_every_process_of_its_server_with_it() {
    let machine = served_study("vllm", 2, json!({}));
    machine.write("hold-word1", "");
    let run = machine.start(RUN);
    wait_for_call(&machine, "word1", 1);
    let pids = launched_pids(&machine);
    assert!(pids.len() == 3 && pids.iter().all(|pid| is_alive(*pid)));
    run.kill();
    wait_until("the server to go", || !pids.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn a_call_that_kills_the_server_is_the_only_one_blamed() {
    let machine = served_study("sglang", 8, json!({"faults": {"word2": "crash"}}));
    machine.run(RUN).exits(1).says("exit status: 70").prints("1 row ended in error (server_crash)");
    let rows = machine.rows("out");
    assert!(rows.iter().all(|row| row["attempts"] == 1 && row["passed"] == (row["task_id"] != "word2")), "{rows:?}");
    assert_no_orphan(&machine);
}

#[test]
fn restarts_are_bounded_and_a_resume_redoes_only_what_never_ran() {
    let machine = served_study("vllm", 3, json!({}));
    append_to_study(&machine, "max_restarts = 2");
    machine.write("hold-word2", "");
    let run = machine.start(RUN);
    wait_until("two rows", || machine.completed_tasks("out").len() == 2);
    machine.write("behaviour.json", json!({"fails_to_start": true}).to_string());
    signal(latest_server(&machine), "KILL");
    run.wait().exits(1).says("(2 of 2)").says("`max_restarts` allows 2 restarts").says("CUDA out of memory");
    machine.run(RUN).exits(1).says("did not start").says("CUDA out of memory");

    machine.write("behaviour.json", "{}");
    std::fs::remove_file(machine.path("hold-word2")).unwrap();
    let before = logged(&machine, "calls").len();
    machine.ok(RUN);
    assert_eq!((machine.completed_tasks("out").len(), logged(&machine, "calls").len()), (3, before + 1));
    assert_no_orphan(&machine);
}

#[test]
fn a_hung_server_is_replaced() {
    let machine = served_study("vllm", 1, json!({}));
    append_to_study(&machine, "timeout_seconds = 4");
    machine.write("hold-word0", "");
    let run = machine.start(RUN);
    wait_for_call(&machine, "word0", 1);
    signal(latest_server(&machine), "STOP");
    std::fs::remove_file(machine.path("hold-word0")).unwrap();
    run.wait().exits(0).says("failed its health checks");
    assert_eq!(machine.completed_tasks("out"), ["word0"]);
    assert_no_orphan(&machine);
}

#[test]
fn a_server_that_comes_back_with_other_weights_gets_no_rows() {
    let mut machine = served_study("vllm", 1, json!({}));
    let _coordinator = machine.start_coordinator("");
    machine.write("hold-word0", "");
    machine.ok("submit study.toml");
    let worker = machine.start("worker --data w --name w --config study.toml");
    wait_for_call(&machine, "word0", 1);
    let mut weights = std::fs::read(machine.path("model/model.safetensors")).unwrap();
    *weights.last_mut().unwrap() = 1;
    machine.write("model/model.safetensors", weights);
    signal(latest_server(&machine), "KILL");
    worker.wait().exits(1);
    machine.ok("status").prints("w stopped: vllm for served came back changed: weights is sha256:").prints("1 missing");
    assert_eq!(logged(&machine, "calls").len(), 1);
    assert_no_orphan(&machine);
}
