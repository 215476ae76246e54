//! The retriever on an embedding model behind `/v1/embeddings`.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::endpoint::serve;
use crate::support::machine::Machine;

const KEY: &str = "key-of-the-embedding-server";
const TOOLS: usize = 40;

#[derive(Default)]
struct State {
    texts_embedded: usize,
    /// Another number stands for another model under the same name.
    model: usize,
    /// Given first, one for each request.
    faults: Vec<(StatusCode, Value)>,
    counts_tokens: bool,
}

/// A model that knows only how long a text's last word is. No query shares a term with its tool.
fn vector(text: &str, model: usize) -> Vec<f32> {
    let mut vector = vec![0.0; 2 * TOOLS];
    vector[(text.split_whitespace().last().unwrap_or("").len() + model) % (2 * TOOLS)] = 3.0;
    vector
}

fn answer(state: &mut State, headers: &HeaderMap, body: &str) -> (StatusCode, Value) {
    let (request, sent_key): (Value, _) = (serde_json::from_str(body).unwrap(), headers.get("authorization"));
    if sent_key.is_none_or(|sent| *sent != format!("Bearer {KEY}")) {
        let sent = sent_key.map(|sent| sent.to_str().unwrap());
        return (StatusCode::UNAUTHORIZED, json!({"error": {"message": format!("{sent:?} is wrong")}}));
    }
    if request["model"] != "large" {
        return (StatusCode::NOT_FOUND, json!({"error": {"message": "no such model"}}));
    }
    if let Some(fault) = state.faults.pop() {
        return fault;
    }
    let texts = request["input"].as_array().unwrap();
    state.texts_embedded += texts.len();
    let entry = |(index, text): (usize, &Value)| json!({"index": index, "embedding": vector(text.as_str().unwrap(), state.model)});
    let usage = state.counts_tokens.then(|| json!({"prompt_tokens": 2 * texts.len()}));
    (StatusCode::OK, json!({"data": texts.iter().enumerate().rev().map(entry).collect::<Value>(), "usage": usage}))
}

fn study_on_a_server() -> (Machine, Arc<Mutex<State>>, Runtime) {
    let state = Arc::new(Mutex::new(State::default()));
    let shared = state.clone();
    let handler = move |headers: HeaderMap, body: String| {
        let (status, reply) = answer(&mut shared.lock().unwrap(), &headers, &body);
        async move { (status, reply.to_string()) }
    };
    let (origin, server) = serve(Router::new().route("/v1/embeddings", post(handler)));

    let mut machine = Machine::new();
    machine.set_variable("EMBEDDING_KEY", KEY);
    let tool = |n: usize| json!({"route": format!("t{n}"), "effect": "read", "description": "x".repeat(n + 5)});
    let task = |n: usize| json!({"query": "y".repeat(n + 5), "routes": [format!("t{n}")]});
    machine.write("corpus/tools.jsonl", (0..TOOLS).map(|n| format!("{}\n", tool(n))).collect::<String>());
    machine.write("corpus/tasks.jsonl", [7, 22, 39].map(|n| format!("{}\n", task(n))).concat());
    let study = format!(
        "name = 's'\nsuite = 'heldout'\nconditions = ['FULL', 'SR-3']\ntasks.source = 'corpus'\n\
         model = {{ id = 'm', runtime.kind = 'fixture' }}\n\
         [retriever]\nurl = '{origin}/v1'\nmodel = 'large'\napi_key_env = 'EMBEDDING_KEY'\n"
    );
    machine.write("study.toml", study);
    (machine, state, server)
}

#[test]
fn a_served_model_ranks_the_tools_and_its_vectors_are_kept_until_it_changes() {
    let (machine, state, _server) = study_on_a_server();
    let texts_to_rank = || {
        let table = machine.ok("retrieval study.toml --json").json();
        assert_eq!((&table["rows"][0]["retriever"], &table["rows"][0]["mrr"]), (&json!("hybrid"), &json!(1.0)));
        std::mem::take(&mut state.lock().unwrap().texts_embedded)
    };
    state.lock().unwrap().faults.push((StatusCode::SERVICE_UNAVAILABLE, json!({"error": "loading"})));
    assert!(texts_to_rank() > TOOLS);
    assert!(texts_to_rank() <= 5);
    state.lock().unwrap().model = 1;
    machine.edit("corpus/tasks.jsonl", &"y".repeat(12), &"z".repeat(12));
    assert!(texts_to_rank() > TOOLS);
}

#[test]
fn a_run_pins_the_endpoint_without_its_key_and_an_uncounted_cost_is_null() {
    let (machine, state, _server) = study_on_a_server();
    machine.edit("study.toml", "/v1'", "/v1/embeddings'\nrevision = 'march'");
    machine.ok("run study.toml --out out").prints("did not count the tokens").prints("weights are not verified");
    machine.ok("verify out");
    assert!(machine.files("out").values().all(|bytes| !String::from_utf8_lossy(bytes).contains(KEY)));
    let cost = &machine.ok("corpus freeze study.toml").json()["retrieval"];
    let (pin, served) = (&cost["embedder"], &cost["embedder"]["served"]);
    assert_eq!(json!([pin["model_id"], served["revision"], served["dimensions"]]), json!(["large", "march", 80]));
    assert!(pin["weights"].is_null() && cost["catalog_tokens"].is_null(), "{cost}");

    state.lock().unwrap().counts_tokens = true;
    machine.edit("study.toml", "march", "april");
    // Each tool has a definition, a description and one word.
    assert_eq!(machine.ok("corpus freeze study.toml").json()["retrieval"]["catalog_tokens"], 2 * 3 * TOOLS);
}

#[test]
fn each_mistake_is_named() {
    let (mut machine, state, _server) = study_on_a_server();
    let study = machine.read("study.toml");
    let mistakes = [
        ("model = 'large'", "", 2, "add `model`"),
        ("model = 'large'", "model = 'large'\npath = 'corpus'", 2, "not both"),
        ("model = 'large'", "model = 'large'\nkind = 'bm25'", 2, "only the hybrid retriever"),
        ("url = 'http://", "url = '", 2, "base URL"),
        ("url = 'http://", "url = 'http://[", 2, "retriever.url"),
        ("url = ", "# ", 2, "it goes with `url`"),
        ("EMBEDDING_KEY", "UNSET_KEY", 2, "the variable UNSET_KEY is not set"),
        ("EMBEDDING_KEY", "not-a-name", 2, "not the key itself"),
        ("'large'", "'small'", 1, "no such model; check `url` and `model`"),
    ];
    for (old, new, code, message) in mistakes {
        machine.write("study.toml", study.replace(old, new));
        machine.run("retrieval study.toml").exits(code).says(message);
    }
    machine.write("study.toml", study);

    state.lock().unwrap().faults.push((StatusCode::OK, json!({"data": [{"embedding": [1, 0]}]})));
    machine.run("retrieval study.toml").exits(1).says("80 dimensions, where the first had 2");

    machine.set_variable("EMBEDDING_KEY", "a-key-that-is-refused");
    let refused = machine.run("retrieval study.toml").exits(1).says("HTTP 401").says("api_key_env");
    assert!(!refused.stderr.contains("a-key-that-is-refused"), "{}", refused.stderr);
}

#[test]
fn example_requests_are_frozen_and_one_that_copies_a_task_is_counted() {
    let (machine, _, _server) = study_on_a_server();
    let before = machine.ok("corpus freeze study.toml").json();
    let requests = json!({"route": "u", "example_requests": ["Is it open?", "Which shelf holds the atlases?"]});
    machine.write("corpus/tools.jsonl", format!("{}{requests}\n", machine.read("corpus/tools.jsonl")));
    machine.edit("corpus/tasks.jsonl", &"y".repeat(12), "which shelf holds the atlases? ");
    let after = machine.ok("corpus freeze study.toml").json();
    assert!(before["retrieval"]["example_requests"].is_null());
    assert_eq!(after["retrieval"]["example_requests"], json!({"count": 2, "tasks_worded_alike": 1}));

    machine.edit("corpus/tools.jsonl", "Is it open?", "Is it shut?");
    assert_ne!(machine.ok("corpus freeze study.toml").json()["blobs"], after["blobs"]);
}
