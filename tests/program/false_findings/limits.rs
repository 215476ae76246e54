//! The runner's own limits decide nothing.

use serde_json::json;

use super::{assert_near, run, set_in};
use crate::support::endpoint::{Call, Endpoint, Reply, completion, cut_off, echo, echo_if, with_field};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, comparison, echo_study, edit_tasks};

#[test]
fn a_win_by_cut_off_replies_is_withheld_and_names_the_key() {
    for (cut_side_plans, direction) in [(false, "above"), (true, "above"), (true, "below")] {
        let endpoint = Endpoint::start(move |call| match call.plans() == cut_side_plans && call.task() < 20 {
            true => cut_off(),
            false => echo(call),
        });
        let machine = comparison(&endpoint.url, 100, "C1");
        append_to_study(&machine, &format!("direction = '{direction}'"));
        run(&machine, "out").gets_withheld("cut_off").says("20 more").says("raise `max_output_tokens`");
    }
}

#[test]
fn a_budget_is_part_of_the_question() {
    let endpoint = Endpoint::start(echo);
    let machine = comparison(&endpoint.url, 30, "C2");
    append_to_study(&machine, "[[budget]]\nname = 'two'\nmodel_invocations = 2");
    run(&machine, "out").is("FAILED", "refuted", "short_of_margin");
}

/// Tasks whose prompts have about `tokens(task)` tokens, at four bytes each.
fn long_tasks(url: &str, tokens: impl Fn(usize) -> usize) -> Machine {
    let machine = echo_study(url, 12);
    edit_tasks(&machine, |number, task| {
        task["sources"] = json!([{"id": "notes", "text": "the cat ".repeat(tokens(number) / 2)}]);
    });
    machine
}

fn counting(call: &Call, reply: Reply, most: usize) -> Reply {
    with_field(reply, &["usage", "prompt_tokens"], (call.body["messages"].to_string().len() / 4).min(most))
}

#[test]
fn a_reply_to_a_long_prompt_is_kept() {
    let endpoint = Endpoint::start(|call| counting(call, echo(call), 131_072));
    let machine = long_tasks(&endpoint.url, |_| 16_000);
    assert_eq!(run(&machine, "unstated").mean("C0", "passed"), 1.0);
}

#[test]
fn a_server_that_cuts_prompts_gives_no_result() {
    let endpoint = Endpoint::start(|call| counting(call, completion("Final answer: I saw no word"), 4096));
    let machine = long_tasks(&endpoint.url, |number| 5000 + 150 * number);
    set_in(&machine, "model", "context_tokens = 8192");
    machine.run("run study.toml --out out").exits(1).prints("4096");
    assert!(machine.completed_tasks("out").is_empty());
}

#[test]
fn a_resumed_run_stops_when_the_server_names_another_model() {
    let serving = |name: &'static str| {
        Endpoint::start(move |call| match call.number {
            30.. if name == "mock" => crate::support::endpoint::refusal(401, "bad key"),
            _ => with_field(echo_if(call, call.plans()), &["model"], name),
        })
    };
    let (first, other) = (serving("mock"), serving("other-70b"));
    let machine = comparison(&first.url, 50, "C1");
    machine.run("run study.toml --out out").exits(1);
    machine.edit("study.toml", &first.url, &other.url);
    machine.run("run study.toml --out out").exits(1).says("other-70b").says("began on mock");
    assert_eq!(machine.completed_tasks("out").len(), 30);

    let again = Endpoint::start(|call| {
        with_field(with_field(echo_if(call, call.plans()), &["model"], "mock"), &["system_fingerprint"], "fp_1")
    });
    machine.edit("study.toml", &other.url, &again.url);
    let report = run(&machine, "out").gets_verified();
    assert_near(&report.comparison()["estimate"], 1.0);
    assert!(report.0["models"][0]["served_as"].to_string().contains("fp_1"), "{}", report.0["models"]);
}
