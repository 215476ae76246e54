//! The `openai` runtime, against a server that behaves and misbehaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::http::StatusCode;
use serde_json::json;

use crate::support::endpoint::{Endpoint, completion, echo, refusal, serve};
use crate::support::studies::{SLOTS, append_to_study, echo_study};

const RUN: &str = "run study.toml --out out";

#[test]
fn calls_carry_the_key_and_pinned_sampling_over_pooled_connections() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 100);
    append_to_study(&machine, "api_key_env = \"SERVED_KEY\"");
    machine.run(RUN).exits(2).says("SERVED_KEY is not set");
    machine.set_variable("SERVED_KEY", "sk-private");
    machine.ok(RUN).prints("declared, not verified");

    let calls = endpoint.calls();
    assert_eq!(calls.len(), 100);
    for call in &calls {
        assert_eq!(call.authorization.as_deref(), Some("Bearer sk-private"));
        let sent = ["model", "max_tokens", "temperature"].map(|key| call.body[key].clone());
        assert_eq!(sent, [json!("served"), json!(16), json!(0.0)]);
    }
    assert!(calls.iter().map(|call| call.peer).collect::<BTreeSet<_>>().len() <= 4 * SLOTS);
    let stored = machine.ok("export out --transcripts").stdout + &machine.read("out/receipt.json");
    assert!(!stored.contains("sk-private") && !stored.contains(&endpoint.url));
}

#[test]
fn a_wrong_key_stops_the_run_early_and_costs_no_row() {
    let endpoint = Endpoint::start(|call| match call.authorization.as_deref() {
        Some("Bearer sk-right") => echo(call),
        _ => refusal(401, "Incorrect API key provided: sk-wrong"),
    });
    let mut machine = echo_study(&endpoint.url, 50);
    append_to_study(&machine, "api_key_env = \"SERVED_KEY\"");
    machine.set_variable("SERVED_KEY", "sk-wrong");
    let stopped = machine.run(RUN).exits(1).says("HTTP 401").says("api_key_env");
    assert!(!stopped.stderr.contains("sk-wrong"));
    assert!(endpoint.calls().len() <= 2 * SLOTS);

    machine.set_variable("SERVED_KEY", "sk-right");
    machine.ok(RUN);
    assert_eq!(machine.completed_tasks("out").len(), 50);
}

#[test]
fn each_kind_of_bad_reply_has_its_own_outcome() {
    let endpoint = Endpoint::start(|call| match call.word().as_str() {
        "word0" => refusal(400, "This model's maximum context length is 64 tokens."),
        "word1" => refusal(500, "out of memory"),
        "word2" => refusal(400, "the prompt was flagged"),
        "word3" => (200, json!({"choices": [{"message": {"content": "word3"}, "finish_reason": "stop"}]})),
        "word4" => completion("<think>Final answer: word4</think>Final answer: another"),
        _ if call.number < 6 => refusal(429, "slow down"),
        _ => echo(call),
    });
    let machine = echo_study(&endpoint.url, 6);
    machine.edit("study.toml", "slots = 4", "slots = 8");
    machine.run(RUN).exits(1).prints("2 error");

    let columns = ["outcome", "passed", "attempts", "total_tokens"];
    let found: Vec<_> = machine.rows("out").iter().map(|row| json!(columns.map(|column| &row[column]))).collect();
    let expected = [
        json!(["context_overflow", false, 1, 0]),
        json!(["error", false, 3, null]),
        json!(["error", false, 1, null]),
        json!(["completed", true, 1, null]),
        json!(["completed", false, 1, 210]),
        json!(["completed", true, 1, 210]),
    ];
    assert_eq!(found, expected);
    let passed = &machine.report("out")["conditions"][0]["metrics"]["passed"];
    assert_eq!((&passed["n"], &passed["mean"]), (&json!(6), &json!(2.0 / 6.0)));
}

#[test]
fn a_failure_late_in_a_row_repeats_one_call_and_not_the_row() {
    let endpoint = Endpoint::start(|call| if call.number == 3 { refusal(500, "try again") } else { echo(call) });
    let machine = echo_study(&endpoint.url, 1);
    append_to_study(&machine, "[[budget]]\nname = \"five\"\nmodel_invocations = 5\nspend = \"fill\"");
    machine.ok(RUN).prints("at least");
    let calls = endpoint.calls();
    assert_eq!((calls.len(), &calls[3].body), (6, &calls[4].body));

    let row = &machine.ok("export out --transcripts").json();
    let counts = ["attempts", "samples", "model_invocations", "retried_calls", "total_tokens"].map(|name| &row[name]);
    assert_eq!(json!(counts), json!([1, 5, 5, 1, 5 * 210]));
    assert_eq!(row["transcript"]["calls"][3]["error"], "HTTP 500: try again");
}

#[test]
fn a_gateways_outage_costs_no_row_an_attempt() {
    let endpoint =
        Endpoint::start(|call| if call.number < 3 * SLOTS { refusal(502, "no upstream") } else { echo(call) });
    let machine = echo_study(&endpoint.url, SLOTS);
    machine.ok(RUN);
    assert!(machine.rows("out").iter().all(|row| row["passed"] == true && row["attempts"] == 1));
}

#[test]
fn the_spending_cap_holds_across_starts_until_it_is_raised() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 30);
    // A call costs 10 cents, and reserves 16.
    append_to_study(&machine, "price_per_million_tokens = { input = 0, output = 10000 }\nmax_spend_usd = 1.0");
    for _ in 0..2 {
        machine.run(RUN).exits(1).says("spending cap is reached").says("the same command resumes");
        assert_eq!(endpoint.calls().len(), 9);
        // As in a new container.
        std::fs::remove_dir_all(machine.path("state")).unwrap();
    }
    machine.edit("study.toml", "max_spend_usd = 1.0", "max_spend_usd = 5");
    machine.ok(RUN).prints("$3.0000");
    assert_eq!(endpoint.calls().len(), 30);
}

#[test]
fn a_server_that_fails_every_call_stops_the_run_and_costs_no_row() {
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = Arc::clone(&is_down);
    let endpoint = Endpoint::start(
        move |call| if seen.load(Ordering::Relaxed) { refusal(500, "engine dead") } else { echo(call) },
    );
    let machine = echo_study(&endpoint.url, 200);
    machine.edit("study.toml", "slots = 4", "slots = 16");
    machine.run(RUN).exits(1).says("every call has failed for 15 s").says("engine dead");
    is_down.store(false, Ordering::Relaxed);
    machine.ok(RUN).prints("200 completed");
}

#[test]
fn waiting_on_a_busy_server_is_shown_and_counted_apart() {
    let calls = Arc::new(AtomicUsize::new(0));
    let handler = async move |body: String| match body.contains("word0").then(|| calls.fetch_add(1, Ordering::Relaxed))
    {
        Some(0) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")], "slow down".to_owned()),
        _ => (StatusCode::OK, [("retry-after", "0")], completion("word0").1.to_string()),
    };
    let (origin, _server) = serve(axum::Router::new().route("/v1/chat/completions", axum::routing::post(handler)));
    let mut machine = echo_study(&origin, 1);
    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data w --name w --config study.toml");
    machine.ok("submit study.toml --out out").says("w: its server is busy, with 1 call waiting");
    let row = &machine.rows("out")[0];
    assert!(row["wait_time_ms"].as_f64() >= Some(4000.0) && row["model_invocations"] == 1);
}

#[test]
fn a_call_has_a_deadline_and_a_cold_cache_cannot_be_promised() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 1);
    append_to_study(&machine, "timeout_seconds = 1");
    endpoint.hold_after(0);
    machine.run(RUN).exits(1).says("no reply came within `timeout_seconds`");
    machine.edit("study.toml", "[model.runtime]", "cache = \"cold\"\n[model.runtime]");
    machine.run("run study.toml --out cold").exits(2).says("cannot be held to cache = \"cold\"");
}
