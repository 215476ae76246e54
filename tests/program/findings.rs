//! From a registered question to a published finding.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, echo};
use crate::support::machine::Machine;
use crate::support::studies::{echo_study, examples};

/// On 20 held-out tasks, C1 is right and C0 is wrong.
fn decisive_study() -> (Machine, Endpoint) {
    let endpoint = Endpoint::start(|call| match call.body["messages"].to_string().to_lowercase().contains("plan") {
        true => echo(call),
        false => completion("Final answer: C0 says no"),
    });
    let machine = echo_study(&endpoint.url, 20);
    machine.edit("study.toml", "[\"C0\"]", "[\"C0\", \"C1\"]\nhypothesis = [{ condition = \"C1\" }]");
    machine.edit("study.toml", "[tasks]", "[tasks]\nsplit = \"heldout\"");
    (machine, endpoint)
}

fn states(machine: &Machine) -> Vec<Value> {
    machine.ok("runs --local --json").json().as_array().unwrap().iter().map(|own| own["result_state"].clone()).collect()
}

fn receipt(machine: &Machine, bundle: &str) -> Value {
    serde_json::from_str(&machine.read(&format!("{bundle}/receipt.json"))).unwrap()
}

fn change_a_prompt(machine: &Machine) {
    machine.ok("init written --prompts");
    machine.write("prompts/task.md", machine.read("written/prompts/task.md") + "\nBe careful.\n");
    machine.edit("study.toml", "seed = 7", "seed = 7\nprompts = \"prompts\"");
}

#[test]
fn a_study_goes_from_hypothesis_to_reproduced() {
    let (machine, endpoint) = decisive_study();
    machine.ok("register study.toml").prints("HYPOTHESIS");
    machine.run("review study.toml --reviewer me --note fine").exits(2).says("not frozen");
    machine.ok("register study.toml --freeze").prints("SPECIFIED");
    machine.ok("review study.toml --reviewer me --note fine");
    assert_eq!(states(&machine), ["SOURCE_REVIEWED"]);

    machine.ok("run study.toml --out one").prints("VERIFIED_MECHANISM").prints("registered");
    assert_eq!(receipt(&machine, "one")["reviews"][0]["reviewer"], "me");
    machine.run("reproduce one").exits(2).says("--config");
    machine.ok("reproduce one --config study.toml").prints("Reproduced: both");
    assert_eq!(endpoint.calls().len(), 80);
    machine.ok("verify one-reproduced").prints("REPRODUCED");
    assert_eq!(
        receipt(&machine, "one")["configuration_digest"],
        receipt(&machine, "one-reproduced")["configuration_digest"]
    );
    assert_eq!(states(&machine), ["VERIFIED_MECHANISM", "REPRODUCED"]);

    let indifferent = Endpoint::start(echo);
    machine.edit("study.toml", &endpoint.url, &indifferent.url);
    machine.run("reproduce one --config study.toml --out other").exits(1).prints("Not reproduced");
    machine.run("reproduce one --config study.toml --out one").exits(2).says("no repeat of this one");
}

#[test]
fn other_prompts_on_the_same_held_out_tasks_trip_check_6_until_disclosed() {
    let (machine, _endpoint) = decisive_study();
    machine.ok("run study.toml --fixture");
    machine.ok("run study.toml --out first");
    let first = receipt(&machine, "first")["run_id"].as_str().unwrap().to_owned();
    std::fs::remove_dir_all(machine.path("first")).unwrap();
    change_a_prompt(&machine);
    machine.run("run study.toml --out tuned").exits(1).says("will be INVALID").prints("check 6").prints(&first);
    machine.edit("study.toml", "seed = 7", "seed = 7\ndisclosures = [\"Check 6: the prompt was tuned.\"]");
    machine.ok("run study.toml --out disclosed").prints("Check 6 rests on").prints("3 earlier runs");
    assert_eq!(states(&machine), ["IMPLEMENTED", "VERIFIED_MECHANISM", "INVALID", "VERIFIED_MECHANISM"]);
}

#[test]
fn a_coordinator_remembers_earlier_runs_too() {
    let (mut machine, _endpoint) = decisive_study();
    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data worker --config study.toml");
    machine.ok("submit study.toml --out first");
    change_a_prompt(&machine);
    machine.run("submit study.toml --out tuned").exits(1).prints("check 6");
    machine.ok("runs").prints("INVALID").prints("VERIFIED_MECHANISM");
}

#[test]
fn compare_pairs_shared_tasks_and_names_what_differs() {
    let (machine, endpoint) = decisive_study();
    machine.ok("run study.toml --out a");
    let better = Endpoint::start(echo);
    machine.edit("study.toml", &endpoint.url, &better.url);
    machine.edit("study.toml", "\"served\"", "\"better\"");
    machine.edit("tasks.jsonl", "Repeat word3.", "Please. Repeat word3.");
    machine.ok("run study.toml --out b");
    let compared = machine.ok("compare a b --json").json();
    assert!(
        compared["differences"]
            .as_array()
            .unwrap()
            .contains(&json!({"field": "pin.model_id", "a": "served", "b": "better"}))
    );
    let first = &compared["comparisons"][0];
    assert_eq!([&first["condition"], &first["n"], &first["estimate"]], [&json!("C0"), &json!(19), &json!(1.0)]);
    machine.write("tasks.jsonl", "{\"input\": \"Repeat word99.\", \"target\": \"x\"}\n");
    machine.ok("run study.toml --out c");
    machine.run("compare a c").exits(2).says("no task with the same id and content");
}

#[test]
fn rescoring_either_suite_changes_no_pass_and_cites_the_old_receipt() {
    let machine = Machine::new();
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/formats/v1");
    for name in ["finished", "recursion", "tool-use"] {
        let (rows, original) = (machine.rows(&format!("{}/{name}", fixtures.display())), fixtures.join(name));
        let rescored = machine.ok(&format!("rescore {} --out {name} --json", original.display())).json();
        let old: Value = serde_json::from_slice(&std::fs::read(original.join("receipt.json")).unwrap()).unwrap();
        assert_eq!(
            (&rescored["passes_changed"], &receipt(&machine, name)["previous_receipt"]),
            (&json!(0), &old["receipt_digest"])
        );
        machine.ok(&format!("verify {name}")).prints("every figure recomputed").prints("IMPLEMENTED");
        let passes = |rows: &[Value]| rows.iter().map(|row| row["passed"].clone()).collect::<Vec<_>>();
        assert_eq!(passes(&machine.rows(name)), passes(&rows));
    }
}

#[test]
fn publish_writes_a_verifiable_folder_and_refuses_one_with_anything_missing() {
    let machine = examples();
    machine.ok("run fixture.toml --out out");
    machine.ok("publish out --to site");
    machine.ok("verify site --trust out/signer.pub");
    assert_eq!(machine.read("site/rows.jsonl").lines().count(), machine.rows("out").len());
    assert!(machine.read("site/report.html").contains("<title>Fixture run"));
    machine.run("publish out --to site").exits(2).says("not an empty folder");
    for format in ["markdown", "latex", "inspect"] {
        machine.ok(&format!("export out --format {format}")).prints("model performance");
    }
    machine.ok("compare out site").prints("no figure here is model performance");

    std::fs::remove_file(machine.path("out/receipt.dsse.json")).unwrap();
    machine.run("publish out --to other").exits(1).says("nothing was published").says("receipt.dsse.json");
    machine.run("rescore out").exits(1).says("receipt.dsse.json");
    assert!(!machine.path("other").exists());

    let (mut machine, _endpoint) = decisive_study();
    let _coordinator = machine.start_coordinator("");
    let run = machine.ok("submit study.toml").stdout;
    machine.ok(&format!("cancel {}", run.trim()));
    machine.run("watch");
    machine.ok("fetch --out out");
    machine.run("publish out --to site").exits(1).says("40 of 40 rows are missing");
}

#[test]
fn a_stopped_run_counts_as_earlier_and_a_later_one_does_not_spoil_a_reproduction() {
    let (machine, endpoint) = decisive_study();
    machine.ok("register study.toml");
    machine.ok("run study.toml --out first");
    change_a_prompt(&machine);
    machine.edit("study.toml", "\"C1\" }", "\"C1\", margin = 0.1 }");
    machine.run("run study.toml --out tuned").exits(1).prints("hypotheses are not those that were registered");
    machine.ok("reproduce first --config study.toml").prints("Reproduced: both");

    machine.edit("tasks.jsonl", "Repeat word3.", "Please. Repeat word3.");
    endpoint.hold_after(8);
    let stopped = machine.start("run study.toml --out stopped");
    crate::support::wait_until("held calls", || endpoint.held() == crate::support::studies::SLOTS);
    stopped.signal("INT");
    stopped.wait().exits(130);
    endpoint.release();
    machine.edit("prompts/task.md", "careful", "bold");
    machine.run("run study.toml --out after").exits(1).prints("check 6");
}
