//! The TSP suite as a whole: its corpus, its shipped studies, recursion and ablations.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, echo_study, examples};

const FRAME: &str =
    r#"{"goal": "g", "requirements": [], "constraints": [], "source_refs": [], "open_loops": [], "subtasks": []}"#;
const PACKET: &str =
    r#"{"status": "partial", "claims": [], "artifact": null, "open_loops": [], "unmet_requirements": []}"#;

fn last_turn(call: &Call) -> &str {
    call.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

/// The least that a frame or packet may be. `None` for another step.
fn handoff_for(turn: &str) -> Option<&'static str> {
    [("Write a Task Frame", FRAME), ("Write a Resolution Packet", PACKET)]
        .into_iter()
        .find(|(ask, _)| turn.contains(ask))
        .map(|own| own.1)
}

/// With a prompt size that the meter will believe.
fn counted(call: &Call, text: &str) -> Reply {
    let (status, mut reply) = completion(text);
    reply["usage"]["prompt_tokens"] = (call.body["messages"].to_string().len() / 4).into();
    (status, reply)
}

fn lines(tasks: &[Value]) -> String {
    tasks.iter().map(|task| format!("{task}\n")).collect()
}

fn study(endpoint: &Endpoint, conditions: &[&str], tasks: &[Value]) -> Machine {
    let machine = echo_study(&endpoint.url, 0);
    machine.edit("study.toml", r#"["C0"]"#, &json!(conditions).to_string());
    machine.write("tasks.jsonl", lines(tasks));
    machine
}

#[test]
fn every_built_in_reference_result_passes_and_every_wrong_one_fails() {
    for name in ["dev", "heldout", "challenge"] {
        let found = Machine::new().ok(&format!("corpus validate --suite tsp builtin:{name}")).json();
        assert_eq!(found["checked"]["reference_results"], found["tasks"]);
    }
    let machine = Machine::new();
    let mut task = machine.ok("corpus generate --family planning --count 1").json();
    (task["reference_result"], task["wrong_results"][0]) =
        (task["wrong_results"][0].clone(), task["reference_result"].clone());
    machine.write("swapped.jsonl", lines(&[task]));
    machine
        .run("corpus validate --suite tsp swapped.jsonl")
        .exits(1)
        .says("reference_result fails")
        .says("wrong_results[0] passes");
}

#[test]
fn every_shipped_study_finishes_on_the_fixture() {
    let machine = examples();
    let studies = machine.files("tsp");
    assert_eq!(
        ["tsp/suite-", "tsp/q"].map(|start| studies.keys().filter(|name| name.starts_with(start)).count()),
        [9, 7]
    );
    // One record that has the columns of both benchmarks.
    let record = json!({
        "_id": "a", "question_id": 1, "domain": "d", "category": "c", "context": "C", "question": "Q", "answer": "B",
        "options": ["w", "x"], "choice_A": "w", "choice_B": "x", "choice_C": "y", "choice_D": "z",
    });
    machine.write("record.jsonl", lines(&[record]));
    for name in studies.keys() {
        if machine.read(name).contains("benchmark:") {
            machine.edit(name, "[tasks]", "[tasks]\nfile = '../record.jsonl'");
        }
        if !machine.read(name).contains("limit = ") {
            machine.edit(name, "[tasks]", "[tasks]\nlimit = 5");
        }
        let report = machine.ok(&format!("run {name} --fixture --json")).json();
        assert_eq!((&report["result_state"], &report["rows"]["error"]), (&json!("IMPLEMENTED"), &json!(0)), "{name}");
    }
    machine.ok("verify runs/suite-9-roles-fixture");
    machine.ok("report runs/q1-phases-fixture").prints("against C1").prints("points by family");
}

/// Each key is swapped for another. If any part of one reached a prompt or a schema, the requests would differ.
#[test]
fn no_hidden_key_reaches_the_server() {
    let tasks = Machine::new().ok("corpus show --suite tsp builtin:dev").json_lines();
    let ids = ["dev-repository-02", "dev-synthesis-02", "dev-planning-04", "dev-artifact-01", "dev-closure-03-unmet"];
    let mut tasks: Vec<_> = tasks
        .into_iter()
        .enumerate()
        .filter(|(n, task)| *n == 0 || ids.iter().any(|id| task["id"] == *id))
        .map(|own| own.1)
        .collect();
    assert_eq!(tasks.len(), 6);
    let requests = |tasks: &[Value]| {
        let endpoint = Endpoint::start(|call| counted(call, handoff_for(last_turn(call)).unwrap_or("none")));
        let machine = study(&endpoint, &["C0", "C1", "C2", "C3", "C4", "C5", "C5-summary", "C5-forced"], tasks);
        append_to_study(&machine, "[protocol.trigger]\npressure = 0.0\ndecomposability = 0.0\nfocus_gain = 0.0");
        machine.ok("run study.toml --out out");
        // Probes for a server that cuts prompts depend on the order of the replies.
        let calls = endpoint.calls().into_iter().filter(|call| !last_turn(call).starts_with("filler "));
        let mut bodies: Vec<_> = calls.map(|call| call.body.to_string()).collect();
        bodies.sort_unstable();
        bodies
    };
    let before = requests(&tasks);
    for task in &mut tasks {
        let family = task["family"].as_str().unwrap().to_owned();
        let (kind, key) = match family.as_str() {
            "plain" => ("", json!(["1"])),
            "synthesis" => ("facts", json!([{"value": "other", "spans": [{"source": "task", "quote": "Report"}]}])),
            "planning" => ("rules", json!([{"includes": ["other"]}])),
            "repository" => ("tests", json!([{"command": "true", "prints": "other"}])),
            _ => ("checks", json!([{"path": "/other", "equals": 1}])),
        };
        let fields = task.as_object_mut().unwrap();
        fields.retain(|name, _| !["reference_result", "wrong_results", "tier"].contains(&name.as_str()));
        fields.get_mut("target").into_iter().for_each(|target| *target = key.clone());
        fields
            .get_mut("repository")
            .into_iter()
            .for_each(|repository| repository["hidden"] = json!({"other": "other"}));
        for requirement in fields.get_mut("requirements").and_then(Value::as_array_mut).into_iter().flatten() {
            *requirement = json!({"id": requirement["id"], "text": requirement["text"], kind: key});
        }
    }
    let after = requests(&tasks);
    assert!(before.len() > 6 * 23 && after.len() == before.len(), "{} calls, then {}", before.len(), after.len());
    before.iter().zip(&after).for_each(|(before, after)| assert_eq!(before, after));
}

#[test]
fn the_meter_s_totals_are_what_the_server_saw_with_failed_children_and_repairs() {
    let served = Arc::new(Mutex::new([0; 3]));
    let log = Arc::clone(&served);
    let endpoint = Endpoint::start(move |call| {
        let (turn, is_repair) = (last_turn(call), last_turn(call).contains("not valid"));
        let reads_the_second_part =
            call.body.to_string().contains("Source b: second") && !call.body.to_string().contains("Source a: first");
        let text = match handoff_for(turn) {
            _ if reads_the_second_part => "never a packet",
            Some(FRAME) => "not yet a frame",
            None if is_repair => FRAME,
            other => other.unwrap_or("Final answer: x"),
        };
        let (status, mut reply) = completion(text);
        let usage = [call.body.to_string().len() as u64 / 5, call.number as u64 % 7 + 1, 1];
        reply["usage"] = json!({"prompt_tokens": usage[0], "completion_tokens": usage[1]});
        log.lock().unwrap().iter_mut().zip(usage).for_each(|(sum, more)| *sum += more);
        (status, reply)
    });
    let sources = json!([{"id": "a", "text": "first"}, {"id": "b", "text": "second"}]);
    let task = |id: usize| json!({"id": id, "input": "Say x.", "target": "x", "sources": sources});
    let machine = study(&endpoint, &["C3", "C4", "C5-forced"], &[task(1), task(2), task(3)]);
    machine.ok("run study.toml --out out");
    let rows = machine.rows("out");
    let total = |name| rows.iter().map(|row| row[name].as_u64().unwrap_or(0)).sum::<u64>();
    assert_eq!(["input_tokens_total", "output_tokens_total", "model_invocations"].map(total), *served.lock().unwrap());
    // Each task has five calls under C3, four under C4 and seven under C5-forced.
    assert_eq!(["model_invocations", "repairs", "failed_children", "child_cells"].map(total), [48, 9, 3, 6]);
}

#[test]
fn under_a_limit_that_the_sources_do_not_fit_only_recursion_finishes() {
    let machine = examples();
    machine.write("long.jsonl", machine.ok("corpus generate --count 1 --tier hard --tokens 16000").stdout);
    machine.edit("fixture.toml", "quickstart-tasks.jsonl", "long.jsonl");
    machine.edit("fixture.toml", r#""C1", "C2", "C3", "C4"]"#, r#""C4", "C5", "C5-summary"]"#);
    machine.edit("fixture.toml", "max_output_tokens", "context_tokens = 32768\nmax_output_tokens");
    machine.edit(
        "fixture.toml",
        "total_tokens = 8000\nspend = \"fill\"\npeak_memory = \"2 GiB\"",
        "peak_memory = \"1.5 GiB\"",
    );
    let plan = machine.ok("plan fixture.toml --json").json();
    let misfits: Vec<_> =
        plan["arms"].as_array().unwrap().iter().map(|arm| arm["over_budget"].as_array().unwrap().len()).collect();
    assert_eq!(misfits, [5, 5, 0, 0]);
    machine.ok("run fixture.toml --out out");
    for row in machine.rows("out") {
        let is_recursive = row["condition"].as_str().unwrap().starts_with("C5");
        assert_eq!(row["outcome"], if is_recursive { "completed" } else { "budget_exceeded" }, "{row}");
        assert!(row["peak_needed_bytes"].as_u64().unwrap() <= 3 << 29);
    }
}

/// Six tasks, of which the last three are long enough for the trigger. A split mends 2, 3 and 4, and spoils 5.
fn recursion_study(split: &str) -> (Machine, Endpoint) {
    let endpoint = Endpoint::start(|call| {
        let turn = last_turn(call);
        let number: usize = call.word().parse().unwrap();
        let is_right =
            [[1, 5].contains(&number), (1..=4).contains(&number)][usize::from(turn.contains("read in parts"))];
        counted(call, handoff_for(turn).unwrap_or(if is_right { "x" } else { "y" }))
    });
    let task = |number: usize| {
        let text = "Nothing happened. ".repeat([20, 40, 60, 250, 300, 350][number]);
        let sources = json!([{"id": "a", "text": text}, {"id": "b", "text": text}]);
        json!({"id": format!("t{number}"), "input": format!("Repeat {number}."), "target": "x", "sources": sources, "split": split})
    };
    let machine = study(&endpoint, &["C4", "C5", "C5-forced"], &(0..6).map(task).collect::<Vec<_>>());
    machine.ok("run study.toml --out out");
    (machine, endpoint)
}

#[test]
fn splits_are_judged_against_c4_and_the_trigger_is_tuned_on_dev_tasks_alone() {
    let (machine, _endpoint) = recursion_study("dev");
    let rows = machine.rows("out");
    let column =
        |name| json!(rows.iter().filter(|row| row["condition"] == "C5").map(|row| &row[name]).collect::<Vec<_>>());
    assert_eq!(column("split_decision"), json!([0, 0, 0, 1, 1, 1]));
    assert_eq!(column("actual_quality_delta"), json!([0.0, 0.0, 0.0, 1.0, 1.0, -1.0]));
    assert_eq!(column("split_precision"), json!([null, null, null, 1.0, 1.0, 0.0]));
    assert_eq!(column("split_recall"), json!([null, null, 0.0, 1.0, 1.0, null]));
    let tokens = |row: usize| rows[row]["total_tokens"].as_f64().unwrap();
    assert_eq!(column("actual_cost_delta")[3], tokens(10) - tokens(9));
    machine.ok("report out").prints("points by recursion_pressure").prints("66.7% (n=3)");
    machine.ok("verify out");
    machine.ok("show out t3/C5").prints("child-2, sample 0").prints("recursion_pressure");
    assert_eq!(machine.ok("show out 10 --json").json()["condition"], "C5");
    machine.run("show out t3").exits(2).says("t3/C5-forced");

    // The best thresholds take 2, 3 and 4, and cannot leave out 5, which is only longer.
    append_to_study(&machine, &machine.ok("tune out").prints("helped on 3").stdout);
    machine.ok("run study.toml --out tuned");
    let decisions: Vec<_> =
        machine.rows("tuned").iter().skip(1).step_by(3).map(|row| row["split_decision"].clone()).collect();
    assert_eq!(json!(decisions), json!([0, 0, 1, 1, 1, 1]));

    recursion_study("heldout").0.run("tune out").exits(2).says("dev tasks alone");
}

#[test]
fn roles_go_to_their_models_and_the_reference_stays_out_of_matched_views() {
    let endpoint = Endpoint::start(|call| completion(handoff_for(last_turn(call)).unwrap_or("x")));
    let machine = study(&endpoint, &["C4", "large-end", "C6"], &[json!({"input": "Say x.", "target": "x"})]);
    machine.edit(
        "study.toml",
        "max_output_tokens",
        "memory = { weights = 1000000, kv_per_token = 10 }\nmax_output_tokens",
    );
    let tables = format!(
        "[models.large]\nid = 'big'\nmemory = {{ weights = 5000000, kv_per_token = 50 }}\nruntime = {{ kind = 'openai', url = '{}' }}\n\
         [ablations]\nlarge-end = {{ condition = 'C4', roles = {{ end = 'large' }} }}\n[reference]\nmodel = 'large'\ncondition = 'C2'",
        endpoint.url
    );
    append_to_study(&machine, &tables);
    machine.ok("plan study.toml").says("will be INVALID").prints("4 rows");
    machine.edit("study.toml", "[tasks]", "disclosures = ['Check 2: End is larger.']\n[tasks]");
    machine.ok("run study.toml --out out");
    let mut calls = BTreeMap::<String, usize>::new();
    endpoint
        .calls()
        .iter()
        .for_each(|call| *calls.entry(call.body["model"].as_str().unwrap().to_owned()).or_default() += 1);
    assert_eq!(json!(calls), json!({"big": 1 + 1 + 3, "served": 3 + 2}));
    // Every call has 210 tokens.
    let memory: Vec<_> =
        machine.rows("out").iter().map(|row| json!([row["condition"], row["peak_needed_bytes"]])).collect();
    assert_eq!(
        json!(memory),
        json!([["C4", 1_002_100], ["large-end", 6_010_500], ["C6-C0", 5_010_500], ["C6-C2", 5_010_500]])
    );
    let views = machine.report("out")["views"].clone();
    let statuses =
        |n: usize| json!([views[n]["condition"], views[n]["compute"]["status"], views[n]["memory"]["status"]]);
    assert_eq!(
        [statuses(0), statuses(1)],
        [json!(["large-end", "unmatched", "unmatched"]), json!(["C6-C2", "unmeasured", "unmeasured"])]
    );

    machine.edit("study.toml", "end = 'large'", "child = 'large'");
    machine.run("plan study.toml").exits(2).says("C4 has no such role");
}
