//! Honest studies keep their verdicts, and non-inferiority needs a baseline worth matching.

use super::run;
use crate::support::endpoint::{Endpoint, completion, cut_off, echo_if};
use crate::support::studies::{append_to_study, comparison, edit_tasks};

#[test]
fn ninety_percent_beats_fifty_on_200_tasks() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.chance() < if call.plans() { 0.9 } else { 0.5 }));
    run(&comparison(&endpoint.url, 200, "C1"), "out").gets_verified().says("1.00 times");
}

#[test]
fn two_conditions_at_88_percent_are_within_5_points() {
    // Each side alone fails one task in a hundred.
    let endpoint = Endpoint::start(|call| echo_if(call, (call.task() + usize::from(call.plans())) % 100 < 88));
    let machine = comparison(&endpoint.url, 200, "C1");
    append_to_study(&machine, "margin = -0.05");
    run(&machine, "out").gets_verified();
}

#[test]
fn five_points_on_5000_tasks_survive_equal_cut_offs() {
    let endpoint = Endpoint::start(|call| match call.task() % 20 == usize::from(call.plans()) {
        true => cut_off(),
        false => echo_if(call, call.task() / 20 % 19 < if call.plans() { 13 } else { 12 }),
    });
    run(&comparison(&endpoint.url, 5000, "C1"), "out").gets_verified();
}

#[test]
fn a_useless_model_is_not_non_inferior() {
    let always_wrong = Endpoint::start(|call| echo_if(call, false));
    let machine = comparison(&always_wrong.url, 200, "C1");
    append_to_study(&machine, "margin = -0.05");
    run(&machine, "wrong").gets_withheld("useless_baseline").says("doing nothing");

    let always_a = Endpoint::start(|_| completion("Final answer: A"));
    machine.edit("study.toml", &always_wrong.url, &always_a.url);
    edit_tasks(&machine, |number, task| {
        (task["match"], task["target"]) = ("choice".into(), ["A", "B", "C", "D"][number % 4].into());
    });
    run(&machine, "guessing").gets_withheld("useless_baseline").says("25.0%");
}
