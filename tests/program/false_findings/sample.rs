//! The sample is what it claims to be.

use serde_json::json;

use super::{Report, assert_near, run, set_in};
use crate::support::endpoint::{Endpoint, echo, echo_if, refusal};
use crate::support::studies::{comparison, edit_tasks, write_tasks};

#[test]
fn copies_of_a_task_are_one_cluster() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.task() < if call.plans() { 5 } else { 3 }));
    let machine = comparison(&endpoint.url, 0, "C1");
    let copy = |number: usize| {
        let (word, spaces) = (format!("word{}", number % 6), " ".repeat(number % 4));
        json!({"id": number, "input": format!("Repeat {word}.{spaces}"), "target": word, "cluster": number.to_string()})
    };
    write_tasks(&machine, (0..120).map(copy));
    machine.ok("plan study.toml").says("copies of a task count as one");
    assert_eq!(run(&machine, "out").gets_withheld("includes_margin").0["clusters"], 6);
    edit_tasks(&machine, |number, task| {
        task["input"] = format!("{number}. {}", task["input"].as_str().unwrap()).into()
    });
    assert_eq!(run(&machine, "numbered").0["clusters"], 6);
}

#[test]
fn a_limit_estimates_the_whole_file() {
    // C1 loses in the stratum of 900, and wins in each of the four of 25.
    let endpoint = Endpoint::start(|call| echo_if(call, call.plans() == (call.task() >= 900)));
    let machine = comparison(&endpoint.url, 1000, "C1");
    edit_tasks(&machine, |number, task| task["stratum"] = (number.max(899) / 25).to_string().into());
    set_in(&machine, "tasks", "limit = 100");
    let estimate = run(&machine, "out").is("FAILED", "refuted", "short_of_margin").comparison()["estimate"].as_f64();
    assert!(estimate.is_some_and(|estimate| (estimate + 0.8).abs() <= 0.041), "{estimate:?}");
}

#[test]
fn an_unfinished_run_gives_rates_of_the_rows_so_far() {
    let endpoint = Endpoint::start(|call| if call.number < 50 { echo(call) } else { refusal(401, "bad key") });
    let machine = comparison(&endpoint.url, 100, "C1");
    machine.run("run study.toml --out out").exits(1);
    let report = Report(machine.report("out")).says("50 of 200 rows so far");
    assert_eq!([report.mean("C0", "passed"), report.mean("C1", "passed")], [1.0, 1.0]);
    assert_near(&report.comparison()["estimate"], 0.0);
    assert!(machine.rows("out").iter().all(|row| (row["outcome"] == "missing") == row["passed"].is_null()));
}
