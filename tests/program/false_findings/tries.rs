//! Trying again counts.

use super::{Report, assert_near, run, set, set_in};
use crate::support::endpoint::{Endpoint, completion, echo_if};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, comparison, edit_tasks};
use crate::tool_use::imported;

/// A first run finds nothing. Then C1's prompt is reworded, and wins by 40 points.
fn tuned(prepare: impl Fn(&Machine)) -> (Machine, Endpoint) {
    let endpoint =
        Endpoint::start(|call| echo_if(call, call.task() % 10 < if call.prompt().contains("Be bold") { 9 } else { 5 }));
    let machine = comparison(&endpoint.url, 60, "C1");
    prepare(&machine);
    run(&machine, "first").gets_withheld("includes_margin");
    reword(&machine, "plan-then-answer.md");
    (machine, endpoint)
}

fn reword(machine: &Machine, prompt: &str) {
    machine.write(&format!("prompts/{prompt}"), "{{ task }}\n\nBe bold, and give the result.\n");
    set(machine, "prompts = 'prompts'");
}

fn hold_out(machine: &Machine) {
    set_in(machine, "tasks", "split = 'heldout'");
}

#[track_caller]
fn assert_tuned(report: &Report) {
    assert_eq!([&report.0["result_state"], report.check(6)], ["INVALID", "tripped"]);
}

#[test]
fn a_file_with_one_task_less_under_another_name_is_the_same_corpus() {
    let (machine, _endpoint) = tuned(hold_out);
    edit_tasks(&machine, |number, task| task["id"] = number.into());
    machine.write("other.jsonl", machine.read("tasks.jsonl").split_once('\n').unwrap().1);
    machine.edit("study.toml", "tasks.jsonl", "other.jsonl");
    machine.ok("plan study.toml").says("INVALID");
    assert_tuned(&run(&machine, "second"));
}

#[test]
fn a_disclosure_waives_only_the_check_that_it_names() {
    let (machine, _endpoint) = tuned(hold_out);
    set(&machine, "disclosures = ['The GPU was shared with another team.', 'Check 2: two models.']");
    assert_tuned(&run(&machine, "unrelated"));
    machine.edit("study.toml", "Check 2: two models.", "Check 6: the prompt was tuned.");
    assert_eq!(run(&machine, "disclosed").gets_verified().check(6), "disclosed");
}

#[test]
fn another_split_name_neither_overrides_the_study_nor_means_dev() {
    let name_test = |machine: &Machine| edit_tasks(machine, |_, task| task["split"] = "test".into());
    let (machine, _endpoint) = tuned(|machine| {
        hold_out(machine);
        name_test(machine);
    });
    assert_tuned(&run(&machine, "second"));
    let (machine, _endpoint) = tuned(name_test);
    assert_eq!(run(&machine, "second").gets_verified().hypothesis()["try"], 2);
}

#[test]
fn dev_tasks_get_their_plain_verdict_and_are_never_verified() {
    let (machine, _endpoint) = tuned(|machine| set_in(machine, "tasks", "split = 'dev'"));
    let report = run(&machine, "second").is("INCONCLUSIVE", "holds", "beyond_margin").says("dev tasks");
    assert_near(&report.hypothesis()["confidence"], 0.95);
}

#[test]
fn a_prompt_that_the_study_does_not_use_trips_nothing() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.plans()));
    let machine = comparison(&endpoint.url, 20, "C1");
    hold_out(&machine);
    run(&machine, "first");
    reword(&machine, "middle.md");
    assert_eq!(run(&machine, "second").gets_verified().check(6), "passed");
}

#[test]
fn each_new_seed_is_a_try_and_a_reproduction_is_none() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.chance() < 0.5));
    let machine = comparison(&endpoint.url, 20, "C1");
    set_in(&machine, "model", "temperature = 0.7");
    for (number, divisor) in [(1, 1.0), (2, 2.0), (3, 6.0)] {
        machine.edit("study.toml", &format!("seed = {}", 6 + number), &format!("seed = {}", 7 + number));
        let report = run(&machine, &number.to_string());
        assert_eq!(report.hypothesis()["try"], number);
        assert_near(&report.hypothesis()["confidence"], 1.0 - 0.05 / divisor);
    }
    machine.run("reproduce 3 --config study.toml");
    let seeds: Vec<_> = endpoint.calls().iter().map(|call| call.body["seed"].clone()).collect();
    let (before, again) = seeds.split_at(120);
    assert!(again.len() == 40 && again.iter().all(|seed| !before.contains(seed)));
    run(&machine, "4").says("try 4").says("0.05/12");
}

#[test]
fn a_non_inferiority_check_lists_earlier_runs_and_is_not_corrected() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.task() % 10 < 9));
    let machine = comparison(&endpoint.url, 100, "C1");
    append_to_study(&machine, "margin = -0.05");
    run(&machine, "first");
    let report = run(&machine, "second").gets_verified();
    assert_near(&report.hypothesis()["confidence"], 0.95);
    assert_eq!(report.0["earlier_runs"].as_array().unwrap().len(), 1);
}

#[test]
fn k_cannot_be_tuned_on_held_out_tasks() {
    let endpoint = Endpoint::start(|_| completion(r#"{"answer": "Done."}"#));
    let machine = imported(&endpoint.url);
    let study = format!(
        "name = 'k'\nsuite = 'heldout'\nconditions = ['FULL', 'SR-3']\ncatalog_sizes = [100]\nretriever.kind = 'bm25'\n\
         tasks = {{ source = 'builtin:heldout', limit = 13 }}\n\
         model = {{ id = 'served', runtime = {{ kind = 'openai', url = '{}' }} }}",
        endpoint.url
    );
    machine.write("study.toml", study);
    assert_eq!(run(&machine, "3").check(6), "passed");
    machine.edit("study.toml", "SR-3", "SR-5");
    assert_tuned(&run(&machine, "5"));
}

#[test]
fn an_instruction_added_to_every_task_makes_no_new_corpus() {
    let (machine, _endpoint) = tuned(hold_out);
    edit_tasks(&machine, |_, task| task["input"] = format!("{} Be careful.", task["input"].as_str().unwrap()).into());
    assert_tuned(&run(&machine, "second"));
}

#[test]
fn the_tasks_that_the_baseline_failed_by_chance_verify_nothing() {
    let endpoint = Endpoint::start(|call| echo_if(call, call.chance() < 0.5));
    let machine = comparison(&endpoint.url, 100, "C1");
    set_in(&machine, "model", "temperature = 0.7");
    run(&machine, "all");
    let (tasks, rows) = (machine.read("tasks.jsonl"), machine.rows("all"));
    let failed = tasks.lines().zip(rows.chunks(2)).filter(|(_, pair)| pair[0]["passed"] == false);
    machine.write("tasks.jsonl", failed.map(|(task, _)| format!("{task}\n")).collect::<String>());
    machine.ok("plan study.toml").says("change `seed`");
    run(&machine, "hard").gets_withheld("picked_tasks");
}
