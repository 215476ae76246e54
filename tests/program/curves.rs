//! Banks of samples, matched cost, ladders of budgets, and reuse.

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion, echo, echo_if, with_field};
use crate::support::studies::{append_to_study, echo_tasks, ordinary_study};

/// Right six times in ten, and wrong in one of three ways.
fn noisy(call: &Call) -> Reply {
    if call.chance() < 0.6 {
        echo(call)
    } else {
        completion(&format!("Final answer: other{}", (call.chance() * 3000.0) as u32 % 3))
    }
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_method_that_is_only_a_vote_gains_nothing_against_the_baselines_curve() {
    let endpoint = Endpoint::start(noisy);
    let tables = "[conditions.base]\nsamples = 8\n[conditions.vote]\nsamples = 5\n[[hypothesis]]\ncondition = \"vote\"";
    let machine = ordinary_study(&endpoint.url, 200, tables);
    let report = machine.ok("run study.toml --out out --json").json();
    let (claim, points) = (&report["hypotheses"][0], report["curves"][0]["points"].as_array().unwrap());
    assert_eq!((&claim["verdict"], &claim["matched"]["baseline_samples"]), (&json!("undecided"), &json!(5.0)));
    assert!(figure(&claim["estimate"]).abs() < 0.06 && (figure(&claim["cost_ratio"]) - 1.0).abs() < 1e-9, "{claim}");
    assert_eq!(
        Vec::from_iter(points.iter().map(|point| figure(&point["cost"]).round())),
        Vec::from_iter((1..=8).map(|k| 210.0 * f64::from(k)))
    );
    assert!(figure(&points[4]["passed"]) > figure(&points[0]["passed"]) + 0.1);
    assert!(endpoint.calls().iter().filter(|call| call.task() < 200).all(|call| call.body["temperature"] == 0.7));
    machine.ok("verify out").prints("every figure recomputed");
}

#[test]
fn a_claim_is_judged_at_exactly_its_cost_or_says_how_many_samples_would_do() {
    let endpoint = Endpoint::start(|call| {
        if call.prompt().ends_with('!') {
            with_field(echo(call), &["usage", "prompt_tokens"], 725)
        } else {
            noisy(call)
        }
    });
    let claim_against = |samples: u32| {
        let tables = format!(
            "[conditions.base]\nsamples = {samples}\n[conditions.long]\nprompt = \"{{{{ input }}}}!\"\n[[hypothesis]]\ncondition = \"long\""
        );
        ordinary_study(&endpoint.url, 80, &tables).ok("run study.toml --out out --json").json()["hypotheses"][0].take()
    };
    let claim = claim_against(4);
    assert!(
        claim["verdict"] == "holds" && (figure(&claim["matched"]["baseline_samples"]) - 3.5).abs() < 1e-9,
        "{claim}"
    );
    let claim = claim_against(2);
    assert_eq!((&claim["verdict"], &claim["matched"]["samples_needed"]), (&json!("holds_at_higher_cost"), &json!(4)));
}

#[test]
fn two_sides_that_are_the_same_get_no_verdict() {
    // Samples are mostly wrong in one way, so a vote hurts. At temperature 0 the model does better.
    let endpoint = Endpoint::start(|call| match call.body["temperature"] == 0.0 {
        true => echo_if(call, call.task() % 10 < 7),
        false if call.chance() < 0.3 => echo(call),
        false => completion("Final answer: other"),
    });
    let sides = [
        "[conditions.a]\nsamples = 7\n[conditions.b]\nsamples = 7",
        "[conditions.a]\n[conditions.b]\n[[budget]]\nname = \"two\"\nmodel_invocations = 2\nspend = \"fill\"",
    ];
    for sides in sides {
        let machine = ordinary_study(&endpoint.url, 200, &format!("{sides}\n[[hypothesis]]\ncondition = \"b\""));
        let report = machine.ok("run study.toml --out out --json").json();
        assert_eq!(report["hypotheses"][0]["verdict"], "undecided", "{}", report["hypotheses"]);
        let points = &report["curves"][0]["points"];
        assert!(figure(&points[1]["pass_any"]) >= figure(&points[0]["pass_any"]), "{points}");
    }
}

#[test]
fn a_bank_that_wins_with_one_sample_wins_at_the_baselines_cost() {
    let endpoint = Endpoint::start(|call| match call.prompt().ends_with('!') {
        true => echo(call),
        false => with_field(noisy(call), &["usage", "prompt_tokens"], 305),
    });
    let tables =
        "[conditions.a]\n[conditions.b]\nprompt = \"{{ input }}!\"\nsamples = 4\n[[hypothesis]]\ncondition = \"b\"";
    let machine = ordinary_study(&endpoint.url, 60, tables);
    machine
        .ok("run study.toml --out out")
        .prints("VERIFIED")
        .prints("at 1.50 samples of b")
        .prints("on the curves, 1.00x");
}

#[test]
fn a_samples_cost_is_in_the_studys_unit() {
    let endpoint = Endpoint::start(|call| match call.prompt().contains("<reply>") {
        true => with_field(completion("Rating: 5"), &["usage", "completion_tokens"], 2),
        false => with_field(noisy(call), &["usage", "completion_tokens"], 100),
    });
    let machine = ordinary_study(&endpoint.url, 10, "[conditions.best]\nsamples = 2\nselect = \"judge\"");
    machine.edit("study.toml", "seed = 7", "cost = \"output_tokens\"");
    let points = machine.ok("run study.toml --out out --json").json()["curves"][0]["points"].take();
    assert_eq!([0, 1].map(|k| figure(&points[k]["cost"]).round()), [100.0, 204.0]);
}

#[test]
fn choosing_by_a_judge_is_charged() {
    let endpoint = Endpoint::start(|call| match call.prompt().split_once("<reply>") {
        Some((_, reply)) => completion(if reply.contains("other") { "Rating: 1" } else { "Rating: 9" }),
        None => noisy(call),
    });
    let machine = ordinary_study(&endpoint.url, 20, "[conditions.best]\nsamples = 3\nselect = \"judge\"");
    let last = machine.ok("run study.toml --out out --json").json()["curves"][0]["points"][2].take();
    assert_eq!((figure(&last["cost"]).round(), &last["passed"]), (6.0 * 210.0, &last["pass_any"]));
}

#[test]
fn dollars_match_two_models_and_a_ladder_names_the_best_at_each_cost() {
    let endpoint =
        Endpoint::start(
            |call| if call.body["model"] == "large" { echo_if(call, call.task() % 10 < 7) } else { noisy(call) },
        );
    let model = |id: &str, price: u32| {
        format!(
            "[models.{id}]\nid = \"{id}\"\nruntime = {{ kind = \"openai\", url = \"{}\", price_per_million_tokens = {{ input = {price}, output = {price} }} }}\n",
            endpoint.url
        )
    };
    let tables = "[conditions.many]\nmodel = \"small\"\nsamples = 12\n[conditions.one]\nmodel = \"large\"\n[[hypothesis]]\ncondition = \"one\"\n";
    let machine = ordinary_study(&endpoint.url, 100, &format!("{}{}{tables}", model("small", 1), model("large", 9)));
    machine.edit("study.toml", "seed = 7", "cost = \"usd\"");
    machine.ok("plan study.toml").prints("Dollars: about $");
    let claim = machine.ok("run study.toml --out out --json").json()["hypotheses"][0].take();
    assert!(claim["verdict"] == "refuted" && (figure(&claim["cost_ratio"]) - 1.0).abs() < 1e-9, "{claim}");

    let endpoint =
        Endpoint::start(
            |call| if call.prompt().ends_with('!') { echo_if(call, call.task() % 10 < 7) } else { noisy(call) },
        );
    let tables = "[conditions.varied]\ntemperature = 0.7\n[conditions.steady]\nprompt = \"{{ input }}!\"\n[[budget]]\nname = \"out\"\noutput_tokens = [10, 90]\nspend = \"fill\"";
    let report = ordinary_study(&endpoint.url, 100, tables).ok("run study.toml --out out --json").json();
    let leads = Vec::from_iter(
        report["frontier"]
            .as_array()
            .unwrap()
            .iter()
            .map(|lead| (lead["condition"].as_str().unwrap(), lead["crosses"] == true)),
    );
    assert_eq!(leads, [("steady", false), ("varied", true)], "{}", report["frontier"]);
}

#[test]
fn reuse_pays_only_for_what_is_new_and_counts_as_another_try() {
    let endpoint = Endpoint::start(noisy);
    let paid = || endpoint.calls().iter().filter(|call| call.task() < 100).count();
    let mut machine = ordinary_study(
        &endpoint.url,
        10,
        "[[hypothesis]]\ncondition = \"b\"\n[conditions.a]\nsamples = 3\n[conditions.b]\nsystem = \"Hi.\"",
    );
    machine.ok("run study.toml --out first");
    assert_eq!(paid(), 40);

    machine.write("tasks.jsonl", echo_tasks(12));
    machine.edit("study.toml", "samples = 3", "samples = 5");
    append_to_study(&machine, "[conditions.c]\nsystem = \"Hello.\"");
    machine.set_variable("RTIN_STATE_DIR", "another-state");
    let report = machine.ok("run study.toml --out second --reuse first --json").json();
    assert_eq!((paid(), &report["hypotheses"][0]["try"]), (12 * 7, &json!(2)));
    assert_eq!(report["totals"]["reused"]["tokens"], 40 * 210);
    std::fs::remove_dir_all(machine.path("first")).unwrap();
    machine.ok("verify second").prints("every figure recomputed");
    let rows = machine.rows("second");
    assert_eq!(rows.iter().filter_map(|row| row["reused_calls"].as_u64()).sum::<u64>(), 40);

    machine.ok("run study.toml --out fresh");
    let scores = |rows: Vec<Value>| {
        Vec::from_iter(rows.into_iter().map(|row| (row["passed"].clone(), row["total_tokens"].clone())))
    };
    assert_eq!(scores(machine.rows("fresh")), scores(rows));

    let before = paid();
    machine.edit("study.toml", "Hello.", "Good day.");
    machine.ok("run study.toml --out third --reuse second");
    assert_eq!(paid() - before, 12);

    machine.write("study.toml", machine.read("study.toml").replace("[conditions.", "[conditions.renamed-"));
    machine.write("study.toml", machine.read("study.toml").replace("condition = \"", "condition = \"renamed-"));
    machine.run("run study.toml --out fourth --reuse second").exits(2).says("keep those of");
}
