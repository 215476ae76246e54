//! An outage is waited out, and costs no row an attempt.

use crate::support::endpoint::{Endpoint, Outage, echo, refusal};
use crate::support::machine::Machine;
use crate::support::proxy::Proxy;
use crate::support::studies::{SLOTS, append_to_study, echo_study, start_worker_on};
use crate::support::wait_until;

const RUN: &str = "run study.toml --out out";
const WAITING: &str = "waiting for the model's server";

fn assert_undisturbed(machine: &Machine) {
    for row in machine.rows("out") {
        assert!(row["passed"] == true && row["attempts"] == 1, "{row}");
    }
}

#[test]
fn a_run_waits_out_any_refusal_of_every_call_even_at_its_end() {
    for status in [400, 401, 404, 429, 500, 503] {
        let outage = Outage::default();
        let endpoint = outage.or(echo);
        let machine = echo_study(&endpoint.url, 12);
        machine.edit("study.toml", "\"C0\"", "\"C2\"");
        endpoint.hold_after(33);
        let mut run = machine.start(RUN);
        wait_until("the last calls", || endpoint.held() > 0 && machine.completed_tasks("out").len() >= 8);
        outage.set(Some(status));
        endpoint.release();
        assert!(run.wait_for_log(WAITING).contains("out of order"));
        outage.set(None);
        run.wait().exits(0).says("answers again");
        assert_undisturbed(&machine);
        assert_eq!(machine.report("out")["totals"]["waste"]["attempts"], 0, "{status}");
    }
}

#[test]
fn workers_that_restart_during_an_outage_burn_no_row() {
    let outage = Outage::default();
    let endpoint = outage.or(echo);
    let mut machine = echo_study(&endpoint.url, 30);
    let _coordinator = machine.start_coordinator("");
    endpoint.hold_after(10);
    let mut worker = start_worker_on(&machine, "w", &endpoint.url);
    let mut waiting = machine.start("submit study.toml --out out");
    waiting.wait_for_log("Submitted as run");
    machine.wait_for_status("10 completed");
    outage.set(Some(500));
    endpoint.release();
    for _ in 0..4 {
        worker.wait_for_log(WAITING);
        worker.signal("TERM");
        worker.wait().exits(0);
        worker = start_worker_on(&machine, "w", &endpoint.url);
    }
    assert!(waiting.wait_for_log("w is waiting for its server").contains("out of order"));
    waiting.wait_for_log("no worker can serve this run");
    outage.set(None);
    waiting.wait().exits(0);
    assert_undisturbed(&machine);
}

#[test]
fn rows_leave_a_worker_whose_server_is_gone() {
    let (first, second) = (Endpoint::start(echo), Endpoint::start(echo));
    let mut machine = echo_study(&first.url, 1);
    machine.edit("study.toml", "seed = 7", "repeats = 40");
    append_to_study(&machine, "timeout_seconds = 1");
    let _coordinator = machine.start_coordinator("");
    let proxy = Proxy::to(first.url.trim_end_matches("/v1"));
    first.hold_after(5);
    let mut stranded = start_worker_on(&machine, "stranded", &format!("{}/v1", proxy.address));
    let waiting = machine.start("submit study.toml --out out");
    wait_until("calls in flight", || first.held() >= SLOTS);
    proxy.faults.is_cut.store(true, std::sync::atomic::Ordering::Relaxed);
    stranded.wait_for_log(WAITING);
    let _other = start_worker_on(&machine, "other", &second.url);
    waiting.wait().exits(0);
    assert_undisturbed(&machine);
    stranded.wait_for_log("is benched");
    assert!(!stranded.has_ended());
}

#[test]
fn patience_has_an_end_and_begins_with_the_first_reply() {
    let failing = Endpoint::start(|call| if call.number < 3 { echo(call) } else { refusal(500, "engine dead") });
    let machine = echo_study(&failing.url, 20);
    append_to_study(&machine, "patience_seconds = 1");
    machine.run(RUN).exits(1).says("engine dead").says("raise `patience_seconds`");
    assert_eq!(machine.report("out")["rows"]["error"], 0);

    let mistyped = Endpoint::start(|_| refusal(404, "no such model"));
    echo_study(&mistyped.url, 20).run(RUN).exits(1).says("check `url` and the model's `id`");
    assert!(mistyped.calls().len() <= 2 * SLOTS);
}

#[cfg(target_os = "linux")]
#[test]
fn a_program_is_started_again_after_an_outage_at_no_cost() {
    let outage = Outage::default();
    let endpoint = outage.or(echo);
    let machine = crate::programs::with_program(&endpoint.url, 1, "ask()\nprint(ask())");
    machine.edit("study.toml", "\"C0\", ", "");
    endpoint.hold_after(1);
    let mut run = machine.start(RUN);
    wait_until("its second call", || endpoint.held() == 1);
    outage.set(Some(500));
    endpoint.release();
    run.wait_for_log(WAITING);
    wait_until("the attempt to end", || machine.report("out")["totals"]["waste"]["attempts"].as_u64() > Some(0));
    outage.set(None);
    run.wait().exits(0);
    assert_undisturbed(&machine);
    assert_eq!(machine.report("out")["conditions"][0]["metrics"]["model_invocations"]["mean"], 2.0);
}
