//! Published pass@k and pass^k, and a published pair under `[stopping]`.

use serde_json::{Value, json};

use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, recorded_study};
use crate::{lines, path, scored};

/// Each expected figure is a number of samples with a percentage.
#[track_caller]
fn check(machine: &Machine, name: &str, expected: &[(usize, f64)]) {
    let report = machine.report("out");
    for (samples, percent) in expected {
        let found = 100.0 * report["curves"][0]["points"][samples - 1][name].as_f64().unwrap();
        assert!((found - percent).abs() < 0.05, "{name} at {samples} is {found}, not {percent}");
    }
}

/// For replies whose text alone does not give the publisher's verdict.
fn by_labels(replies: &str, tasks: usize, samples: usize) -> Machine {
    let reply =
        |reply: Value| json!({"id": reply["id"], "sample": reply["sample"], "reply": reply["label"].to_string()});
    let machine = recorded_study(
        (0..tasks).map(|id| json!({"id": id, "input": format!("Task {id}"), "target": "true"})),
        lines(replies).into_iter().map(reply),
    );
    append_to_study(&machine, &format!("samples = {samples}"));
    machine.ok("run study.toml --out out");
    machine
}

#[test]
fn math_samples() {
    let tasks = lines("math-samples/problems.jsonl")
        .into_iter()
        .map(|task| json!({"id": task["idx"], "input": task["question"], "target": task["answer"]}));
    let machine = recorded_study(tasks, lines("math-samples/replies.jsonl.gz"));
    append_to_study(&machine, "samples = 8\n[scorer]\nkind = \"math\"");
    machine.ok("run study.toml --out out");
    // One label is wrong: `10000` is `10{,}000`.
    check(&machine, "pass_any", &[(1, 88.0), (8, 98.0)]);
}

#[test]
fn cruxeval() {
    let machine = scored("cruxeval", "cruxeval", lines("cruxeval/replies.jsonl.gz"), "samples = 10");
    check(&machine, "pass_any", &[(1, 34.2125), (5, 40.2867), (10, 41.875)]);
}

#[test]
fn last_letters() {
    check(
        &by_labels("last-letters/replies.jsonl.gz", 250, 40),
        "pass_any",
        &[(1, 79.82), (5, 86.5538), (10, 88.7524), (20, 90.9747), (40, 92.8)],
    );
}

#[test]
fn tau_bench() {
    let machine = by_labels("tau-bench/replies.jsonl.gz", 50, 4);
    check(&machine, "pass_all", &[(1, 42.0), (2, 27.3), (3, 22.0), (4, 20.0)]);
    check(&machine, "pass_any", &[(2, 56.67), (3, 66.0), (4, 72.0)]);
}

#[test]
fn the_mmlu_pro_pair_is_decided_early() {
    let machine = Machine::new();
    let condition = |name, model| {
        format!(
            "[conditions.{name}]\nsolver = \"recorded\"\nreplies = {:?}\n",
            path(&format!("mmlu-pro/replies-{model}.jsonl.gz"))
        )
    };
    let (tasks, a, b) = (path("mmlu-pro"), condition("qwen", "Qwen1.5-110B"), condition("llama", "Meta-Llama-3-70B"));
    let claim = "[[hypothesis]]\ncondition = \"llama\"\n[stopping]\nsmallest_effect = 0.02";
    machine.write(
        "study.toml",
        format!("name = \"pair\"\n[tasks]\nsource = \"benchmark:mmlu-pro\"\nfile = {tasks:?}\n{a}{b}{claim}"),
    );
    let report = machine.ok("run study.toml --out out --json").json();
    println!("{}\n{}", report["stopping"], report["hypotheses"][0]);
    assert!(report["hypotheses"][0]["verdict"] == "holds" && report["stopping"]["tasks_run"].as_u64() < Some(12_032));
}
