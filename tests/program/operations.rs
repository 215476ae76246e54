//! What keeps a cluster going with nobody watching: draining, retrying and submitting again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, echo, refusal};
use crate::support::machine::Machine;
use crate::support::proxy::Proxy;
use crate::support::studies::{SLOTS, echo_study};
use crate::support::wait_until;

#[test]
fn a_draining_worker_finishes_or_hands_back_its_rows_at_no_cost() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 20);
    let _coordinator = machine.start_coordinator("");
    machine.ok("submit study.toml");
    for (name, seconds, finished) in [("patient", 200, SLOTS), ("hurried", 0, SLOTS)] {
        endpoint.hold_after(0);
        let worker =
            machine.start(&format!("worker --data {name} --name {name} --config study.toml --drain-seconds {seconds}"));
        wait_until("calls in flight", || endpoint.held() == SLOTS);
        worker.signal("TERM");
        if seconds > 0 {
            machine.wait_for_status("patient takes no more rows");
            machine.wait_for_status("4 rows with 1 worker");
            endpoint.release();
        }
        worker.wait().exits(0);
        let status = machine.ok("status --json").json();
        assert_eq!(json!([status["rows"]["completed"], status["leased_rows"]]), json!([finished, 0]));
    }
    endpoint.release();
    let _worker = machine.start("worker --data last --config study.toml");
    machine.ok("watch");
    machine.ok("fetch --out out");
    assert!(machine.rows("out").iter().all(|row| row["passed"] == true && row["attempts"] == 1));
    assert_eq!(machine.report("out")["totals"]["waste"]["attempts"], SLOTS);
}

/// Task `word1` is refused until the flag is set, and `word2` is answered wrongly.
fn mendable_study() -> (Machine, Endpoint, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_mended);
    let endpoint = Endpoint::start(move |call| match call.word().as_str() {
        "word1" if !seen.load(Relaxed) => refusal(400, "flagged"),
        "word2" => completion("wrong"),
        _ => echo(call),
    });
    (echo_study(&endpoint.url, 4), endpoint, is_mended)
}

fn receipt(machine: &Machine) -> Value {
    serde_json::from_str(&machine.read("out/receipt.json")).unwrap()
}

fn check_retried(machine: &Machine, endpoint: &Endpoint, first: &Value) {
    machine.ok("verify out").prints("4 planned, 0 error, 0 missing");
    machine.ok("report out").prints("The run was sealed, and then 1 row without a result ran again");
    assert_eq!(receipt(machine)["previous_receipt"], first["receipt_digest"]);
    let words: Vec<_> = endpoint.calls().iter().map(|call| call.word()).collect();
    // Three refusals and the answer, and nothing after it.
    assert_eq!((words.iter().filter(|word| *word == "word1").count(), words.last().unwrap().as_str()), (4, "word1"));
}

#[test]
fn retry_reopens_only_rows_without_a_result_and_cites_the_old_receipt() {
    let (mut machine, endpoint, is_mended) = mendable_study();
    let coordinator = machine.start_coordinator("");
    let run = machine.ok("submit study.toml").stdout.trim().to_owned();
    machine.run(&format!("retry {run}")).exits(2).says("not finished");
    let worker = machine.start("worker --data w --config study.toml");
    machine.run("watch").exits(1).prints("1 error");
    machine.ok("fetch --out out");
    let first = receipt(&machine);

    worker.kill();
    is_mended.store(true, Relaxed);
    machine.ok(&format!("retry {run}")).prints("3 completed, 1 missing");
    machine.ok("fetch --out out").says("no receipt yet");
    coordinator.kill();
    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data w --config study.toml");
    machine.ok("watch");
    machine.ok("fetch --out out");
    check_retried(&machine, &endpoint, &first);
    machine.run(&format!("retry {run}")).exits(2).says("never retried");
}

#[test]
fn a_bundle_that_run_made_is_retried_in_place() {
    let (machine, endpoint, is_mended) = mendable_study();
    machine.run("run study.toml --out out").exits(1);
    let first = receipt(&machine);
    is_mended.store(true, Relaxed);
    machine.ok("retry out").prints("Reopened 1 row");
    machine.ok("run study.toml --out out");
    check_retried(&machine, &endpoint, &first);
}

#[test]
fn submitting_again_after_a_lost_reply_makes_one_run() {
    let mut machine = echo_study("http://127.0.0.1:1", 50);
    let _coordinator = machine.start_coordinator("");
    let proxy = Proxy::to(&machine.variable("RTIN_COORDINATOR"));
    let runs = || machine.ok("runs --json").json().as_array().unwrap().clone();
    let submit = format!("submit study.toml --coordinator {}", proxy.address);
    proxy.faults.replies_stop_after.store(4000, Relaxed);
    let unanswered = machine.start(&submit);
    wait_until("the run", || runs().len() == 1 && proxy.faults.bytes_lost.load(Relaxed) > 0);
    unanswered.kill();

    proxy.faults.replies_stop_after.store(0, Relaxed);
    assert_eq!(runs()[0]["run_id"], machine.ok(&submit).says("got no reply").stdout.trim());
    machine.ok(&submit);
    assert_eq!(runs().len(), 2);
    assert_eq!(
        machine.ok("submit study.toml --id nightly --priority -2").stdout,
        machine.ok("submit study.toml --id nightly").stdout
    );
    assert_eq!((runs().len(), &runs()[2]["priority"]), (3, &json!(-2)));
}

#[test]
fn a_corpus_and_a_transcript_may_be_longer_than_a_message() {
    let noise = |seed: usize, lines: usize| {
        (0..lines).map(|line| rtin_core::Digest::of(format!("{seed}/{line}")).hex()).collect::<String>()
    };
    let long = format!("{}\nFinal answer: word0", noise(9, 280_000));
    let endpoint = Endpoint::start(move |_| completion(&long));
    let mut machine = echo_study(&endpoint.url, 1);
    machine.edit("study.toml", "[model]", "[model]\ncontext_tokens = 8192");
    let padded = |seed| format!("{}\n", json!({"input": noise(seed, 100_000), "target": "x"}));
    machine.write("tasks.jsonl", machine.read("tasks.jsonl") + &(0..3).map(padded).collect::<String>());
    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data w --config study.toml");
    machine.ok("submit study.toml --out out").prints("1 completed, 3 context_overflow");
    assert!(machine.ok("show out 0 --json").stdout.len() > 17 << 20);
}

#[test]
fn a_damaged_run_is_set_apart_and_a_worker_follows_its_rotated_token() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 4);
    machine.ok("credentials keys");
    machine.set_variable("RTIN_TOKEN_FILE", "keys/submitter.token");
    let coordinator = machine.start_coordinator("--tokens keys");
    let _worker = machine.start("worker --data w --config study.toml --token-file keys/worker.token");
    machine.ok("submit study.toml --wait");
    machine.write("unserved.toml", machine.read("study.toml").replace("served", "unserved"));
    let run = machine.ok("submit unserved.toml").stdout.trim().to_owned();
    coordinator.kill();

    let ledger = format!("coordinator/runs/{run}/ledger");
    machine.write(machine.files(&ledger).keys().next().unwrap(), "damaged");
    machine.write("keys/worker.token", "a-token-that-replaces-the-old-one\n");
    let address = machine.variable("RTIN_COORDINATOR").replace("http://", "");
    let mut again = machine.start(&format!("coordinator --listen {address} --data coordinator --tokens keys"));
    again.wait_for_log("listening on ");
    machine.ok(&format!("status {run}")).prints("its ledger is damaged");
    machine.ok("submit study.toml --wait").prints("4 completed");
}
