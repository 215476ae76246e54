//! What a finished run reports and exports.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, echo};
use crate::support::studies::{append_to_study, echo_study, examples};

fn find<'a>(list: &'a Value, fields: &[(&str, &str)]) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| fields.iter().all(|(name, value)| item[name] == *value)).unwrap()
}

#[test]
fn every_example_plans_and_init_keeps_edits() {
    let machine = examples();
    for (study, rows) in [("quickstart", 100), ("fixture", 40), ("endpoint", 155)] {
        assert_eq!(machine.ok(&format!("plan {study}.toml --json")).json()["rows"], rows);
    }
    machine.edit("fixture.toml", "seed = 20260929", "seed = 1");
    machine.ok("init").says("kept your");
    assert!(machine.read("fixture.toml").contains("seed = 1\n"));
}

#[test]
fn a_bundle_has_its_four_parts_and_the_receipt_its_sixteen_fields() {
    let machine = examples();
    machine.ok("run fixture.toml").prints("no figure is model performance");
    let names = machine.files("runs/fixture").into_keys();
    let names: Vec<_> = names.filter(|name| !name.contains("/ledger/")).collect();
    assert_eq!(names, ["receipt.dsse.json", "receipt.json", "signer.pub"].map(|name| format!("runs/fixture/{name}")));

    let receipt: Value = serde_json::from_str(&machine.read("runs/fixture/receipt.json")).unwrap();
    let fields = "run_id suite_id suite_version configuration_digest corpus_or_task_digest model_and_runtime \
        environment_digest started_at finished_at raw_artifact_refs metric_records invalid_conditions_checked \
        known_limitations result_state receipt_digest";
    assert!(fields.split(' ').all(|field| !receipt[field].is_null()));
    // It is null in a build from an archive.
    assert!(receipt.get("commit").is_some());
    assert_eq!(receipt["result_state"], "IMPLEMENTED");
}

#[test]
fn fill_matches_compute_where_a_cap_alone_does_not() {
    let machine = examples();
    machine.edit("fixture.toml", "[[budget]]", "[[budget]]\nname = \"cap\"\ntotal_tokens = 30000\n\n[[budget]]");
    machine.edit("fixture.toml", "name = \"8k\"\ntotal_tokens = 8000", "name = \"fill\"\ntotal_tokens = 30000");
    let report = machine.ok("run fixture.toml --out out --json").json();
    for (budget, status) in [("cap", "unmatched"), ("fill", "matched")] {
        assert_eq!(find(&report["views"], &[("budget", budget), ("condition", "C4")])["compute"]["status"], status);
    }
    assert!(machine.rows("out").iter().all(|row| row["total_tokens"].as_u64().unwrap() <= 30_000));
}

#[test]
fn rows_over_either_limit_count_as_failures() {
    for (old, new) in [("total_tokens = 8000", "total_tokens = 700"), ("\"2 GiB\"", "\"1104 MiB\"")] {
        let machine = examples();
        machine.edit("fixture.toml", old, new);
        machine.edit("fixture.toml", "[tasks]", "[tasks]\nfamilies = [\"plain\"]");
        let report = machine.ok("run fixture.toml --json").json();
        let [one_call, typed] = ["C0", "C4"].map(|name| find(&report["conditions"], &[("condition", name)]));
        assert_eq!((&one_call["rows"]["completed"], &typed["rows"]["budget_exceeded"]), (&json!(5), &json!(5)));
        assert_eq!((&typed["metrics"]["passed"]["n"], &typed["metrics"]["passed"]["mean"]), (&json!(5), &json!(0.0)));
    }
}

#[test]
fn a_planted_effect_is_found_for_each_model_apart() {
    // On `served`, planning mends every other task. On `plain`, it changes nothing.
    let endpoint = Endpoint::start(|call| {
        let plans = call.body["messages"].to_string().contains("short plan") && call.body["model"] == "served";
        let is_easy = call.word().ends_with(['0', '2', '4', '6', '8']);
        if plans || is_easy { echo(call) } else { completion("Final answer: no") }
    });
    let machine = echo_study(&endpoint.url, 100);
    machine.edit("study.toml", "[\"C0\"]", "[\"C0\", \"C1\"]");
    let second =
        format!("[models.plain]\nid = \"other\"\nruntime = {{ kind = \"openai\", url = \"{}\" }}", endpoint.url);
    append_to_study(&machine, &format!("{second}\n[[hypothesis]]\ncondition = \"C1\"\nmargin = 0.3"));
    let report = machine.ok("run study.toml --out out --json").json();
    assert_eq!(report["result_state"], "VERIFIED_MECHANISM");
    assert_eq!(report, machine.report("out"));

    let [mended, same] =
        ["served", "plain"].map(|name| find(&report["comparisons"], &[("model", name), ("metric", "passed")]));
    assert_eq!((&mended["n"], &mended["estimate"], &same["estimate"]), (&json!(100), &json!(0.5), &json!(0.0)));
    // The 2.5% and 97.5% points of a binomial with 100 draws at one half are 40 and 60.
    for (bound, expected) in [("ci_low", 0.4), ("ci_high", 0.6)] {
        assert!((mended[bound].as_f64().unwrap() - expected).abs() < 0.015, "{mended}");
    }
    machine.ok("verify out").prints("every figure recomputed");
}

#[test]
fn a_models_text_stays_text_in_a_spreadsheet() {
    let answer = "=SUM(A1,\"x\")\nsecond line";
    let endpoint = Endpoint::start(move |_| completion(answer));
    let machine = echo_study(&endpoint.url, 1);
    machine.ok("run study.toml --out out");
    assert_eq!(machine.rows("out")[0]["answer"], answer);
    machine.ok("export out --format csv --to rows.csv");
    assert!(machine.read("rows.csv").contains(",\"'=SUM(A1,\"\"x\"\")\nsecond line\","));
    machine.run("export out --to out/receipt.json").exits(2).says("part of the bundle");
}
