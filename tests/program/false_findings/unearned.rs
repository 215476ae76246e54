//! No condition gets something for nothing.

use super::set;
use crate::programs::with_program;
use crate::support::endpoint::{Endpoint, echo};
use crate::support::studies::comparison;

#[test]
fn a_baseline_must_be_shown_its_task() {
    let endpoint = Endpoint::start(echo);
    let machine = comparison(&endpoint.url, 10, "C1");
    set(&machine, "prompts = 'prompts'");
    for prompt in ["Give the result.", "{% if false %}{{ task }}{% endif %}", "{{ task[:3] }}"] {
        machine.write("prompts/direct.md", prompt);
        machine.run("run study.toml --out out").exits(2).says("direct");
    }
    assert!(endpoint.calls().is_empty());
}

#[test]
fn a_program_cannot_carry_the_key() {
    let endpoint = Endpoint::start(echo);
    let machine = with_program(&endpoint.url, 24, "print(ask())");
    let answers: Vec<_> = (0..24).map(|number| format!("word{number}")).collect();
    for notes in [machine.read("tasks.jsonl"), answers.join(",")] {
        machine.write("agent/notes.txt", notes);
        machine.run("run study.toml --out out").exits(2).says("holds the answers");
    }
    assert!(endpoint.calls().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_draw_before_a_restart_is_charged() {
    use std::collections::HashSet;
    use std::sync::Mutex;

    use crate::support::endpoint::{completion, echo_if, refusal};
    use crate::support::studies::append_to_study;

    // The program's first draft of an odd task is unsure, and its second opinion is refused.
    let drafted = Mutex::new(HashSet::new());
    let endpoint = Endpoint::start(move |call| match call.body["stop"][0].as_str() {
        Some("opinion") => refusal(500, "no"),
        Some(_) if call.task() % 2 == 1 && drafted.lock().unwrap().insert(call.task()) => completion("unsure"),
        Some(_) => echo(call),
        None => echo_if(call, call.task() % 2 == 0),
    });
    let code = "draft = ask(stop=['draft'])\nprint(ask(stop=['opinion']) if 'unsure' in draft else draft)";
    let machine = with_program(&endpoint.url, 24, code);
    append_to_study(&machine, "[[hypothesis]]\ncondition = 'mine'");
    let report = super::run(&machine, "out").gets_withheld("redrawn");
    super::assert_near(&report.hypothesis()["cost_ratio"], 1.5);
}

#[cfg(target_os = "linux")]
#[test]
fn beating_a_program_that_crashes_shows_nothing() {
    let endpoint = Endpoint::start(echo);
    let machine = with_program(&endpoint.url, 10, "ask()\nimport nosuchlib");
    machine.edit("study.toml", r#"["C0", "mine"]"#, "['mine', 'C0']\nhypothesis = [{ condition = 'C0' }]");
    super::run(&machine, "out").gets_withheld("program_failed");
}
