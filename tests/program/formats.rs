//! Bundles that releases wrote. They stay for good, and must open whole.

use std::path::Path;

use serde_json::Value;

use crate::support::machine::{Machine, files_below};

pub fn machine_with(version: &str) -> Machine {
    let machine = Machine::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/formats").join(version);
    files_below(&fixture).into_iter().for_each(|(name, bytes)| machine.write(&name, bytes));
    machine
}

/// A later release may add fields.
fn assert_kept(written: &Value, read: &Value) {
    match (written, read) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, read.get(name).unwrap()))
        }
        (Value::Array(written), Value::Array(read)) if written.len() == read.len() => {
            written.iter().zip(read).for_each(|(written, read)| assert_kept(written, read));
        }
        _ => assert_eq!(written, read),
    }
}

#[test]
fn a_finished_version_1_bundle_verifies_and_exports_the_same_rows() {
    let machine = machine_with("v1");
    machine.ok("verify finished --trust finished/signer.pub");
    assert_eq!(machine.report("finished")["result_state"], "IMPLEMENTED");
    let written: Vec<Value> =
        machine.read("rows.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_kept(&written.into(), &machine.ok("export finished --transcripts").json_lines().into());
}

#[test]
fn version_1_bundles_with_packets_patches_and_tools_verify_and_show() {
    let machine = machine_with("v1");
    machine.ok("verify recursion --trust recursion/signer.pub");
    machine.ok("show recursion dev-synthesis-02/C5-forced").prints("child-2:").prints("supports it");
    machine.ok("show recursion dev-repository-01/C4").prints("+LOAN_DAYS = 21").prints("R1 passed");
    machine.ok("verify tool-use --trust tool-use/signer.pub");
    assert_eq!(machine.report("tool-use")["tool_use"]["gates"][0]["met"], false);
}

#[test]
fn a_killed_version_1_run_resumes() {
    let machine = machine_with("v1");
    let before = machine.completed_tasks("killed").len();
    assert!(before > 0 && before < 4);
    machine.edit("study.toml", "delay_ms = 300", "");
    machine.ok("run study.toml --out killed").says("Resuming run");
    machine.ok("verify killed").prints("4 planned, 0 error, 0 missing");
}

#[test]
fn a_version_1_bundle_keeps_its_review_rescoring_and_rating() {
    let machine = machine_with("v1");
    machine.ok("verify amended --trust amended/signer.pub");
    assert_eq!(machine.report("amended")["ratings"]["ratings"], 1);
    machine.ok("report amended").prints("scored again");
}

#[test]
fn a_version_1_coordinators_folder_keeps_its_retried_run() {
    let mut machine = machine_with("v1");
    let _coordinator = machine.start_coordinator("");
    machine.ok("runs").prints("4/4");
    machine.ok("fetch --out out");
    machine.ok("report out").prints("4 rows without a result ran again");
}

#[test]
fn version_2_bundles_keep_their_looks_banks_and_reused_replies() {
    let machine = machine_with("v2");
    machine.ok("verify stopped --trust stopped/signer.pub");
    let report = machine.report("stopped");
    assert_eq!((&report["rows"]["completed"], &report["rows"]["skipped"]), (&80.into(), &160.into()));
    let written: Vec<Value> =
        machine.read("rows.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let read = machine.ok("export stopped --transcripts").json_lines();
    assert_kept(&written.into(), &read[..2].into());

    machine.ok("verify reused --trust reused/signer.pub");
    assert_eq!(machine.report("reused")["totals"]["reused"]["calls"], 160);
    machine.ok("report reused").prints("scored again");
}
