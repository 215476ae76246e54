//! A win counts at the same cost or less.

use super::{assert_near, run, set, set_in};
use crate::support::endpoint::{Call, Endpoint, completion, echo, echo_if, with_field};
use crate::support::studies::{append_to_study, comparison, edit_tasks};

fn is_direct(call: &Call) -> bool {
    call.prompt().ends_with("\nGive the result.")
}

/// C0 passes half the tasks, and any other condition nine in ten.
fn phases_help() -> Endpoint {
    Endpoint::start(|call| echo_if(call, call.task() % 10 < if is_direct(call) { 5 } else { 9 }))
}

#[test]
fn a_dearer_win_is_not_verified_unless_quality_alone_is_claimed() {
    let endpoint = phases_help();
    let machine = comparison(&endpoint.url, 60, "C3");
    machine.ok("plan study.toml").says("at a higher cost at best").says("spend = \"fill\"");
    let report = run(&machine, "dearer").is("INCONCLUSIVE", "holds_at_higher_cost", "dearer").says("5.00 times");
    assert_near(&report.hypothesis()["cost_ratio"], 5.0);
    assert_eq!(report.hypothesis()["view"], "compute");
    append_to_study(&machine, "view = 'none'");
    run(&machine, "quality").gets_verified().says("5.00 times");
}

#[test]
fn a_cheaper_win_holds_a_dearer_loss_refutes_and_a_cheaper_loss_decides_nothing() {
    let study = |c1_wins: bool, c1_tokens: u64| {
        let endpoint = Endpoint::start(move |call| {
            let reply = echo_if(call, call.task() % 2 == 0 || call.plans() == c1_wins);
            with_field(reply, &["usage", "prompt_tokens"], if call.plans() { c1_tokens } else { 200 })
        });
        run(&comparison(&endpoint.url, 60, "C1"), "out")
    };
    study(true, 95).gets_verified().says("0.50 times");
    study(false, 410).is("FAILED", "refuted", "short_of_margin");
    study(false, 95).gets_withheld("lost_while_cheaper");
}

#[test]
fn a_filled_baseline_is_judged_on_its_curve() {
    let endpoint = Endpoint::start(|call| match is_direct(call) {
        true => echo_if(call, call.chance() < 0.5),
        false => echo_if(call, call.task() % 10 < 9),
    });
    let machine = comparison(&endpoint.url, 100, "C2-no-middle");
    append_to_study(&machine, "[[budget]]\nname = 'two'\nmodel_invocations = 2\nspend = 'fill'");
    let report = run(&machine, "out").gets_verified();
    assert_near(&report.hypothesis()["cost_ratio"], 1.0);
    assert_near(&report.hypothesis()["matched"]["baseline_cost"], 420.0);
}

#[test]
fn right_samples_in_different_words_do_not_lose_the_vote() {
    let endpoint = Endpoint::start(|call| match is_direct(call) {
        true if call.body["temperature"] == 0.0 => echo_if(call, call.task() % 2 == 0),
        true => completion(&format!("Final answer: {} is reading {}", call.word(), call.number)),
        false => echo_if(call, call.task() % 10 < 9),
    });
    let machine = comparison(&endpoint.url, 60, "C2");
    edit_tasks(&machine, |_, task| task["match"] = "contains".into());
    append_to_study(&machine, "[[budget]]\nname = 'nine'\nmodel_invocations = 9\nspend = 'fill'");
    run(&machine, "out").gets_withheld("split_vote").says("`match`");
}

#[test]
fn samples_vote_on_the_number_that_the_scorer_reads() {
    let endpoint = Endpoint::start(|call| match call.body["temperature"] == 0.0 && is_direct(call) {
        true => completion("Final answer: -1"),
        false => completion(&format!("Final answer: {}.{} apples", call.task(), "0".repeat(1 + call.number % 9))),
    });
    let machine = comparison(&endpoint.url, 10, "C2");
    edit_tasks(&machine, |number, task| (task["match"], task["target"]) = ("numeric".into(), number.into()));
    append_to_study(&machine, "[[budget]]\nname = 'nine'\nmodel_invocations = 9\nspend = 'fill'");
    assert_eq!(run(&machine, "out").mean("C0", "passed"), 1.0);
}

#[test]
fn tokens_of_two_models_never_match() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.task() % 2 == 0 || call.body["model"] == "large"));
    let machine = comparison(&endpoint.url, 40, "big");
    machine.edit("study.toml", "\"C0\"", "\"C2\"");
    set(&machine, "disclosures = ['Check 2: the condition big has a larger model.']");
    let models = format!(
        "[models.large]\nid = 'large'\nruntime = {{ kind = 'openai', url = '{}' }}\n\
         [ablations.big]\ncondition = 'C2'\nroles = {{ beginning = 'large', middle = 'large', end = 'large' }}",
        endpoint.url
    );
    append_to_study(&machine, &models);
    machine.ok("plan study.toml").says("two different models");
    assert!(run(&machine, "out").gets_withheld("different_models").hypothesis()["cost_ratio"].is_null());
}

#[test]
fn one_set_of_weights_counts_once() {
    let endpoint = Endpoint::start(echo);
    let machine = comparison(&endpoint.url, 6, "warm-end");
    machine.edit("study.toml", "\"C0\"", "\"C2\"");
    set(&machine, "disclosures = ['Check 2: the last phase is sampled at another temperature.']");
    let memory = "memory = { weights = '16 GiB', overhead = '1 GiB', kv_per_token = '128 KiB' }";
    set_in(&machine, "model", memory);
    let rest = format!(
        "[models.warm]\nid = 'served'\ntemperature = 0.7\nmax_output_tokens = 16\n{memory}\n\
         runtime = {{ kind = 'openai', url = '{}', slots = 4 }}\n[ablations.warm-end]\ncondition = 'C2'\nroles.end = 'warm'\n\
         [[budget]]\nname = 'card'\npeak_memory = '24 GiB'",
        endpoint.url
    );
    append_to_study(&machine, &rest);
    let report = run(&machine, "out");
    assert_eq!(report.mean("warm-end", "passed"), 1.0);
    assert_eq!(report.mean("warm-end", "peak_needed_bytes"), report.mean("C2", "peak_needed_bytes"));
}

#[test]
fn tasks_that_did_not_fit_do_not_make_the_winner_look_cheap() {
    let endpoint = Endpoint::start(|call| match (call.plans(), call.task() < 6) {
        (true, true) => crate::support::endpoint::refusal(400, "This model's maximum context length is 4096 tokens."),
        (true, false) => with_field(echo(call), &["usage", "prompt_tokens"], 515),
        (false, is_long) => {
            with_field(echo_if(call, false), &["usage", "prompt_tokens"], if is_long { 3500 } else { 200 })
        }
    });
    let report = run(&comparison(&endpoint.url, 60, "C1"), "out").is("INCONCLUSIVE", "holds_at_higher_cost", "dearer");
    assert_near(&report.hypothesis()["cost_ratio"], 2.5);
}
