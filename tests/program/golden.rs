//! The digests, seeds, requests and findings of fixed studies. A change to a snapshot changes what users' studies mean:
//! raise the version of the suite or of the analysis with it.

use std::collections::BTreeMap;
use std::fmt::Write;

use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_ledger::FolderStore;
use rtin_ledger::run::{Depth, replay};
use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion, echo_if};
use crate::support::machine::Machine;
use crate::support::studies::comparison;

fn manifest_of(machine: &Machine) -> Manifest {
    let store = std::sync::Arc::new(FolderStore::at(machine.path("out/ledger")));
    replay(store, Depth::Fold, |_, _| {}).unwrap().state.manifest().clone()
}

/// For each condition: its first seed, and one digest of all its requests, answers and passes.
fn describe_rows(machine: &Machine, text: &mut String) {
    let mut by_condition = BTreeMap::<String, Vec<Value>>::new();
    for row in machine.ok("export out --transcripts").json_lines() {
        let calls = row["transcript"]["calls"].as_array().unwrap();
        let requests: Vec<_> = calls.iter().map(|call| json!([call["step"], call["request"]])).collect();
        let record = json!([requests, row["row"], row["outcome"], row["answer"], row["passed"], row["total_tokens"]]);
        by_condition.entry(row["condition"].as_str().unwrap().to_owned()).or_default().push(record);
    }
    for (condition, rows) in by_condition {
        let (seed, digest) = (&rows[0][0][0][1]["seed"], Digest::of(json!(rows).to_string()).short());
        writeln!(text, "{condition}: {} rows, first seed {seed}, {digest}", rows.len()).unwrap();
    }
}

/// Leaves out the figures that depend on the machine.
fn describe_receipt(machine: &Machine, text: &mut String) {
    let receipt: Value = serde_json::from_str(&machine.read("out/receipt.json")).unwrap();
    let found = &receipt["metric_records"];
    let is_steady = |name: &str| !["time_ms", "host_bytes", "concurrent_calls"].iter().any(|end| name.ends_with(end));
    let mut figures = Vec::new();
    for arm in found["conditions"].as_array().unwrap() {
        let metrics = arm["metrics"].as_object().unwrap().iter().filter(|(name, _)| is_steady(name));
        figures.extend(metrics.map(|metric| json!(metric)));
    }
    for comparison in found["comparisons"].as_array().unwrap() {
        if is_steady(comparison["metric"].as_str().unwrap()) {
            figures.push(json!(["condition", "baseline", "estimate", "ci_low", "ci_high"].map(|key| &comparison[key])));
        }
    }
    for views in found["views"].as_array().unwrap() {
        figures.push(json!([
            views["compute"]["status"],
            views["compute"]["condition_mean"],
            views["memory"]["status"]
        ]));
    }
    for breakdown in found["breakdowns"].as_array().into_iter().flatten() {
        figures.push(json!(["by", "value", "estimate", "ci_low"].map(|key| &breakdown[key])));
    }
    figures.push(found["tool_use"]["gates"].clone());
    writeln!(text, "{} figures, {}", figures.len(), Digest::of(json!(figures).to_string()).short()).unwrap();
    writeln!(text, "{} {}", receipt["result_state"], receipt["result_reason"]).unwrap();
    for claim in found["hypotheses"].as_array().unwrap() {
        writeln!(text, "{}", json!(["verdict", "cost_ratio", "ci_low", "ci_high"].map(|key| &claim[key]))).unwrap();
    }
    let checks = receipt["invalid_conditions_checked"].as_array().unwrap();
    writeln!(text, "{}", checks.iter().map(|check| check["status"].clone()).collect::<Value>()).unwrap();
    for limitation in receipt["known_limitations"].as_array().unwrap() {
        writeln!(text, "- {limitation}").unwrap();
    }
}

fn describe(machine: &Machine) -> String {
    machine.ok("run study.toml --out out");
    let manifest = manifest_of(machine);
    let mut text = format!("study {}\ntasks {}\n", manifest.study_digest, manifest.corpus.digest);
    for (name, digest) in &manifest.blobs {
        writeln!(text, "{name} {digest}").unwrap();
    }
    describe_rows(machine, &mut text);
    describe_receipt(machine, &mut text);
    text
}

fn scripted(study: &str) -> String {
    let machine = Machine::new();
    machine.write("study.toml", study);
    describe(&machine)
}

#[test]
fn a_voting_baseline_against_three_phases() {
    fn reply(call: &Call) -> Reply {
        if call.prompt().contains("the result") { echo_if(call, call.chance() < 0.6) } else { completion("Notes.") }
    }
    let endpoint = Endpoint::start(reply);
    let machine = comparison(&endpoint.url, 40, "C2");
    machine.edit(
        "study.toml",
        "[tasks]",
        "[[budget]]\nname = \"six\"\nmodel_invocations = 6\nspend = \"fill\"\n[tasks]",
    );
    machine.edit("study.toml", "[model]", "limit = 30\n[model]");
    insta::assert_snapshot!(describe(&machine));
}

#[test]
fn every_tsp_condition() {
    let study = r#"
name = "golden"
suite = "tsp"
seed = 3
repeats = 2
conditions = ["C0", "C1", "C2", "C3", "C4", "C5", "C5-summary", "C5-forced", "C2-same-prompt", "C3-no-end", "mixed", "C6"]
baselines = ["C0", "C4"]
disclosures = ["Check 2: one role has another model."]
ablations.mixed = { condition = "C4", roles = { end = "strong" } }
reference = { model = "strong", condition = "C4" }
tasks = { source = "builtin:dev", families = ["plain", "artifact", "synthesis", "planning"], tiers = ["easy"], limit = 6 }
model = { id = "weak", temperature = 0.3, top_p = 0.9, runtime.kind = "fixture" }
models.strong = { id = "strong", runtime.kind = "fixture" }
"#;
    insta::assert_snapshot!(scripted(study));
}

#[test]
fn tool_use_conditions() {
    let study = r#"
name = "golden"
suite = "heldout"
seed = 3
conditions = ["FULL", "SR-5", "SR-PROGRESSIVE", "ORACLE", "C4+SR-5"]
catalog_sizes = [30, 60]
retriever.kind = "bm25"
tasks = { source = "builtin:dev", limit = 8 }
model = { id = "scripted", runtime.kind = "fixture" }
"#;
    insta::assert_snapshot!(scripted(study));
}
