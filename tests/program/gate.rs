//! `--gate`, and the summary that goes with it.

use crate::support::endpoint::{Endpoint, echo_if, refusal};
use crate::support::machine::Machine;
use crate::support::studies::{SLOTS, ordinary_study};

const CHANGE: &str = r#"
[conditions.old]
[conditions.new]
prompt = "Please. {{ input }}"
[[hypothesis]]
condition = "new"
margin = -0.02
"#;

/// Both prompts fail every tenth task, and the new one also fails so many tasks in ten more.
fn change(harm: usize) -> (Machine, Endpoint) {
    let endpoint = Endpoint::start(move |call| {
        echo_if(call, call.task() % 10 > if call.prompt().starts_with("Please") { harm } else { 0 })
    });
    (ordinary_study(&endpoint.url, 300, CHANGE), endpoint)
}

#[test]
fn a_harmless_change_passes_each_time() {
    let (mut machine, _endpoint) = change(0);
    let passed = machine.ok("run study.toml --out one --gate").says("The gate passes");
    passed.prints("Yes: “new” is at most 2 points worse than “old”, for the same tokens.");
    machine.ok("run study.toml --out two --gate");
    machine.ok("report one --gate --json").json();
    machine.ok("export one --format markdown").prints(": the gate passes\n").prints("| served | new | - | 90.0% |");
    machine.ok("export one --format junit").prints(r#"tests="2" failures="0""#);

    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data worker --config study.toml");
    machine.ok("submit study.toml --gate").says("The gate passes");
}

#[test]
fn a_harmful_change_fails_the_gate_and_is_still_a_result_without_it() {
    let (mut machine, _endpoint) = change(3);
    machine.run("run study.toml --out out --gate").exits(1).says("the gate fails").says("Refuted");
    machine.ok("run study.toml --out out").prints("No: “new” is more than 2 points worse than “old”");
    for flags in ["--no-html", "--json", "--html"] {
        machine.run(&format!("report out --gate {flags}")).exits(1).says("Hypothesis 1");
    }
    machine.ok("export out --format markdown").prints(": the gate fails\n");
    machine.ok("export out --format junit").prints(r#"tests="2" failures="1""#);

    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data worker --config study.toml");
    machine.run("submit study.toml --gate").exits(1).says("Refuted");
}

#[test]
fn every_hypothesis_must_hold() {
    let (machine, _endpoint) = change(0);
    machine.edit("study.toml", "margin = -0.02", "margin = -0.05\n[[hypothesis]]\ncondition = \"new\"");
    machine.run("run study.toml --gate").exits(1).prints("VERIFIED").says("Hypothesis 2").says("Undecided");
}

#[test]
fn a_run_that_shows_nothing_never_passes() {
    let (machine, endpoint) = change(0);
    machine.run("run study.toml --fixture --gate").exits(1).says("fixture replies");

    endpoint.hold_after(580);
    let stopped = machine.start("run study.toml --out part");
    crate::support::wait_until("held calls", || endpoint.held() == SLOTS);
    stopped.signal("INT");
    stopped.wait().exits(130);
    endpoint.release();
    machine.run("report part --gate").exits(1).says("not finished").prints("There is no answer yet");

    machine.ok("run study.toml --out part --gate");
    machine.edit("part/receipt.json", "\"name\": \"echo\"", "\"name\": \"other\"");
    machine.run("report part --gate").exits(1).says("receipt");

    let calls = endpoint.calls().len();
    machine.edit("study.toml", "[[hypothesis]]\ncondition = \"new\"\nmargin = -0.02", "");
    machine.run("run study.toml --out plain --gate").exits(2).says("no hypothesis");
    assert_eq!(endpoint.calls().len(), calls);
    machine.ok("run study.toml --out plain");
    machine.run("report plain --gate").exits(1).says("no hypothesis");
}

#[test]
fn rows_that_a_stop_skipped_do_not_thin_out_the_errors() {
    let endpoint = Endpoint::start(|call| match call.task() % 7 {
        3 => refusal(400, "bad request"),
        _ => echo_if(call, call.prompt().starts_with("Please")),
    });
    let machine = ordinary_study(&endpoint.url, 900, &format!("{}\n[stopping]", CHANGE.replace("-0.02", "0.0")));
    machine.run("run study.toml --out out --gate").exits(1).says("not needed").says("ended in error");
    machine.run("report out --gate").exits(1).says("ended in error");
}

#[test]
fn a_run_with_many_errors_fails_in_every_form() {
    let endpoint = Endpoint::start(|call| match call.task() % 10 {
        3 => refusal(400, "bad request"),
        number => echo_if(call, number > 0 && call.prompt().starts_with("Please")),
    });
    let machine = ordinary_study(&endpoint.url, 60, CHANGE);
    machine.run("run study.toml --out out --gate").exits(1);
    machine.run("report out --gate").exits(1).says("ended in error");
    machine.ok("export out --format junit").prints("<failure message=\"12 of 120 rows ended in error");
}
