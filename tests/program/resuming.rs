//! Stopping `run`, and starting it again.

use std::collections::BTreeSet;

use crate::support::endpoint::{COMPLETION_TOKENS, Endpoint, PROMPT_TOKENS, echo};
use crate::support::studies::{SLOTS, echo_study, echo_tasks};
use crate::support::wait_until;

const RUN: &str = "run study.toml --out out";

#[test]
fn two_kills_lose_no_committed_row_and_repeat_none() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 60);
    let mut kills = Vec::new();
    for committed in [20, 40] {
        endpoint.hold_after(20);
        let run = machine.start(RUN);
        wait_until("calls in flight", || endpoint.held() == SLOTS && machine.completed_tasks("out").len() == committed);
        run.kill();
        kills.push((machine.completed_tasks("out"), endpoint.calls().len()));
    }
    endpoint.release();
    machine.ok(RUN).says("Resuming run").says("20 rows to go");

    let calls = endpoint.calls();
    for (committed, calls_before) in kills {
        assert!(calls[calls_before..].iter().all(|call| !committed.contains(&call.word())));
    }
    assert_eq!(calls.len(), 60 + 2 * SLOTS);
    let completed = machine.completed_tasks("out");
    assert_eq!((machine.rows("out").len(), completed.iter().collect::<BTreeSet<_>>().len()), (60, 60));

    let totals = &machine.report("out")["totals"];
    assert_eq!(totals["starts"], 3);
    assert_eq!(totals["input_tokens_total"], 60 * PROMPT_TOKENS);
    assert_eq!(totals["output_tokens_total"], 60 * COMPLETION_TOKENS);
    assert_eq!(totals["at_least"], true);
    assert!(totals["lost_attempts"].as_u64().unwrap() >= 2 * SLOTS as u64);
    machine.ok("verify out");
}

#[test]
fn ctrl_c_says_how_to_resume_and_loses_no_lease() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 30);
    endpoint.hold_after(10);
    let run = machine.start(RUN);
    wait_until("calls in flight", || endpoint.held() == SLOTS);
    run.signal("INT");
    run.wait().exits(130).says("the same command resumes");
    assert_eq!(machine.completed_tasks("out").len(), 10);
    assert_eq!(machine.report("out")["result_state"], "AWAITING_LOCAL_RUN");
    machine.run("verify out").exits(1).says("not finished");

    endpoint.release();
    machine.ok(&format!("{RUN} --workers 3"));
    assert_eq!(machine.completed_tasks("out").len(), 30);
    let totals = &machine.report("out")["totals"];
    assert_eq!(totals["lost_attempts"], 0);
    assert_eq!(totals["waste"]["attempts"], SLOTS);
}

#[test]
fn a_finished_run_is_printed_again_with_no_call() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 5);
    let first = machine.ok(RUN);
    let bundle = machine.files("out");
    machine.edit("study.toml", "slots = 4", "slots = 8 # Neither this nor the slots make it another study.");
    assert_eq!(machine.ok(RUN).stdout, first.stdout);
    assert_eq!(endpoint.calls().len(), 5);
    assert_eq!(machine.files("out"), bundle);
}

#[test]
fn a_folder_in_use_or_with_another_study_is_refused_unchanged() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, SLOTS + 2);
    endpoint.hold_after(2);
    let run = machine.start(RUN);
    wait_until("calls in flight", || endpoint.held() == SLOTS && machine.completed_tasks("out").len() == 2);
    let (bundle, study) = (machine.files("out"), machine.read("study.toml"));
    machine.run(RUN).exits(2).says("in use");
    run.kill();

    let changes = [
        ("name = \"echo\"", "name = \"other\"", "another study, \"echo\""),
        ("seed = 7", "seed = 8", "other settings"),
        ("kind = \"openai\"", "kind = \"fixture\"", "on the openai runtime"),
        ("slots = 4", "send_sampling = false", "settings.sampling"),
    ];
    for (old, new, why) in changes {
        machine.edit("study.toml", old, new);
        machine.run(RUN).exits(2).says(why).says("It is unchanged");
        machine.write("study.toml", &study);
    }
    machine.write("tasks.jsonl", echo_tasks(SLOTS + 3));
    machine.run(RUN).exits(2).says("other tasks");
    assert_eq!(machine.files("out"), bundle);
    assert_eq!(endpoint.calls().len(), SLOTS + 2);
}
