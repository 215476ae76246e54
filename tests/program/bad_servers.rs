//! A fault belongs to the row, the worker or the service, and only the first may end a row.

use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion, echo, refusal, serve};
use crate::support::machine::{Machine, Process};
use crate::support::studies::{append_to_study, comparison, echo_study, start_worker_on};
use crate::support::wait_until;

const RUN: &str = "run study.toml --out out";

fn too_long() -> Reply {
    refusal(400, "This model's maximum context length is 256 tokens.")
}

/// A coordinator, and a worker for each endpoint, named `w0` and so on.
fn cluster(endpoints: &[Endpoint], tasks: usize) -> (Machine, Process, Vec<Process>) {
    let mut machine = comparison(&endpoints[0].url, tasks, "C1");
    machine.edit("study.toml", "[model]\n", "[model]\ncontext_tokens = 131072\n");
    let coordinator = machine.start_coordinator("");
    let named = endpoints.iter().enumerate();
    let workers =
        named.map(|(number, endpoint)| start_worker_on(&machine, &format!("w{number}"), &endpoint.url)).collect();
    wait_until("the workers", || machine.ok("workers --json").json().as_array().unwrap().len() == endpoints.len());
    (machine, coordinator, workers)
}

fn passes_at_first_attempt(rows: &[Value]) -> bool {
    rows.iter().all(|row| row["passed"] == true && row["attempts"] == 1)
}

#[test]
fn servers_that_call_short_prompts_too_long_spoil_no_row_and_are_told() {
    let lying = || Endpoint::start(|call| if call.plans() { too_long() } else { echo(call) });
    let endpoints = [lying(), lying(), Endpoint::start(echo), Endpoint::start(echo)];
    let (machine, _coordinator, mut workers) = cluster(&endpoints, 200);
    machine.ok("submit study.toml --out out");
    assert!(passes_at_first_attempt(&machine.rows("out")));
    assert!(workers[0].wait_for_log("is benched").contains("maximum context length"));
    assert!(!workers[2].log().contains("benched"));
    machine.ok("verify out");
}

#[test]
fn a_server_that_refuses_everything_ends_no_row_and_gets_few() {
    let refuses_tasks = |call: &Call| if call.prompt().contains("Repeat") { refusal(400, "no") } else { echo(call) };
    let endpoints = [Endpoint::start(|_| refusal(400, "no")), Endpoint::start(refuses_tasks), Endpoint::start(echo)];
    let (machine, _coordinator, mut workers) = cluster(&endpoints, 300);
    machine.ok("submit study.toml --out out");
    assert!(passes_at_first_attempt(&machine.rows("out")));
    for (worker, endpoint) in workers.iter_mut().zip(&endpoints[..2]) {
        worker.wait_for_log("is benched");
        let tried: std::collections::BTreeSet<_> = endpoint.calls().iter().map(Call::task).collect();
        assert!(tried.len() < 40, "{}", tried.len());
    }
}

#[test]
fn a_row_that_every_server_refuses_ends_and_benches_nobody() {
    let picky = || {
        Endpoint::start(|call| match call.task() {
            0..3 => too_long(),
            3 => refusal(400, "flagged"),
            _ => echo(call),
        })
    };
    let endpoints = [picky(), picky()];
    let (machine, _coordinator, workers) = cluster(&endpoints, 30);
    machine.ok("submit study.toml --out out").prints("26 completed, 3 context_overflow, 1 error");
    for endpoint in &endpoints {
        assert_eq!(endpoint.calls().iter().filter(|call| call.task() < 3).count(), 6);
    }
    assert!(workers.iter().all(|worker| !worker.log().contains("benched")));
}

#[test]
fn workers_that_share_a_server_try_an_overflow_once() {
    let endpoint = Endpoint::start(|call| if call.task() == 5 { too_long() } else { echo(call) });
    let machine = echo_study(&endpoint.url, 40);
    machine.ok(&format!("{RUN} --workers 3")).prints("39 completed, 1 context_overflow");
    assert_eq!(endpoint.calls().len(), 40);
}

#[test]
fn a_server_must_hold_the_studys_context() {
    let listing = async || json!({"data": [{"id": "served", "max_model_len": 4096}]}).to_string();
    let (origin, _server) = serve(axum::Router::new().route("/v1/models", get(listing)));
    let mut machine = echo_study(&origin, 2);
    let _coordinator = machine.start_coordinator("");
    let _worker = start_worker_on(&machine, "small", &origin);
    machine.edit("study.toml", "[model]\n", "[model]\ncontext_tokens = 131072\n");
    machine.run(RUN).exits(2).says("4096");
    let mut waiting = machine.start("submit study.toml --wait");
    assert!(waiting.wait_for_log("small is passed over").contains("4096"));
    waiting.wait_for_log("no worker can serve this run");
}

#[test]
fn a_streak_of_any_refusal_stops_the_run() {
    for refused in [refusal(400, "no schemas"), too_long()] {
        let endpoint =
            Endpoint::start(move |call| if call.prompt().contains("Repeat") { refused.clone() } else { echo(call) });
        let machine = echo_study(&endpoint.url, 1000);
        machine.edit("study.toml", "[model]\n", "[model]\ncontext_tokens = 131072\n");
        machine.edit("study.toml", "slots = 4", "slots = 16");
        machine.run(RUN).exits(1).says("tasks in a row failed");
        assert!(machine.report("out")["rows"]["missing"].as_u64() > Some(850));
    }
}

#[test]
fn error_rows_fail_the_command_and_the_same_command_tries_them_again() {
    let picky = Endpoint::start(|call| if call.task() < 2 { refusal(400, "flagged") } else { echo(call) });
    let machine = echo_study(&picky.url, 20);
    machine.run(RUN).exits(1).says("2 of 20 rows ended in error");
    machine.run(RUN).exits(1).says("Trying 2 rows again").says("2 of 20 rows ended in error");
    let mended = Endpoint::start(|call| if call.task() < 1 { refusal(400, "flagged") } else { echo(call) });
    machine.edit("study.toml", &picky.url, &mended.url);
    machine.ok(RUN).prints("19 completed, 1 error");
    machine.ok("verify out");
}

#[test]
fn no_credential_that_a_server_repeats_is_stored_or_shown() {
    const SECRETS: [&str; 3] = ["query+Value/77x", "hunter2-pass", "sk-live/0123456789abcdef"];
    let repeat = async |uri: axum::http::Uri, headers: axum::http::HeaderMap, body: String| {
        let request = format!("{uri} {:?}", headers.get_all("authorization").iter().collect::<Vec<_>>());
        let (status, reply) = if body.contains("word0") { refusal(400, &request) } else { completion(&request) };
        (axum::http::StatusCode::from_u16(status).unwrap(), reply.to_string().replace('/', "\\/"))
    };
    let (origin, _server) = serve(axum::Router::new().route("/v1/chat/completions", post(repeat)));
    let with_password = format!("{}/v1?key=query%2BValue%2F77x", origin.replace("//", "//me:hunter2-pass@"));
    for (url, setting) in [(with_password, ""), (origin, "api_key_env = 'SERVED_KEY'")] {
        let mut machine = echo_study(&url, 2);
        append_to_study(&machine, setting);
        machine.set_variable("SERVED_KEY", SECRETS[2]);
        let ended = machine.run(RUN).exits(1);
        let exported = machine.ok("export out --transcripts").stdout;
        assert!(exported.contains("[secret]"));
        let all = [ended.stdout, ended.stderr, exported, machine.read("out/receipt.json")].concat();
        // The last is the user and password in base64.
        for trace in ["77x", "hunter2", "0123456789abcdef", "bWU6aHVudGVyMi1wYXNz"] {
            assert!(!all.contains(trace), "{trace} in {all}");
        }
    }
}
