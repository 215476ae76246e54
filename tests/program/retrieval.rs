//! The retriever on its real embedding model. The first run downloads it.

use std::sync::Arc;

use rtin_core::embedder::{Embedder, similarity};
use rtin_runtime::embedded::SentenceEmbedder;
use rtin_runtime::hub::Progress;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::machine::Machine;

/// What `tests/reference/embeddings.py` prints.
#[derive(Deserialize)]
struct Reference {
    model: String,
    texts: Vec<String>,
    vectors: Vec<Vec<f32>>,
}

#[tokio::test]
async fn vectors_equal_those_of_sentence_transformers_fresh_or_kept() {
    let Reference { model, texts, vectors } =
        serde_json::from_str(include_str!("../reference/embeddings.json")).unwrap();
    let (machine, silent): (_, Progress) = (Machine::new(), Arc::new(|_, _, _| {}));
    let folder = rtin_runtime::fetch_embedder(&model, None, silent.clone()).await.unwrap();
    let embedder = SentenceEmbedder::load(&model, &folder, machine.path("kept"), silent).unwrap();
    let fresh = embedder.embed(&texts).unwrap();
    assert!(vectors.iter().zip(&fresh.vectors).all(|(expected, found)| similarity(expected, found) > 0.9999));
    assert_eq!((machine.files("kept").len(), embedder.embed(&texts).unwrap()), (1, fresh));
}

#[test]
fn a_query_finds_its_route_and_the_producer_of_its_input_in_any_language() {
    let machine = Machine::new();
    let tools = machine.ok("corpus show builtin:dev --tools").json_lines();
    let of_fleet = tools.iter().filter(|tool| tool["world"] == "fleet");
    machine.write("corpus/tools.jsonl", of_fleet.map(|tool| format!("{tool}\n")).collect::<String>());
    let queries = [
        "Where is the lorry with the plate KX19 TRA right now?",
        "번호판이 12가3456인 트럭의 현재 위치를 알려 줘",
        "ナンバープレートが品川100のトラックの現在位置を教えて",
    ];
    let steps = json!([{"route": "fleet.trucks.find_by_plate", "output": {"truck_id": "TRK-1"}}, {"route": "fleet.telematics.locate"}]);
    let task = |query: &str| format!("{}\n", json!({"query": query, "steps": steps}));
    machine.write("corpus/tasks.jsonl", queries.map(task).concat());

    let table = machine.ok("retrieval corpus --json").json();
    let found = |retriever: &str| {
        let is_wanted = |row: &&Value| row["retriever"] == retriever && row["k"] == 10;
        table["rows"].as_array().unwrap().iter().find(is_wanted).unwrap()["found_routes"].as_u64().unwrap()
    };
    assert!(found("hybrid") == 6 && found("bm25") <= 2, "{table}");

    let study =
        "name = 's'\nsuite = 'heldout'\nconditions = ['FULL', 'C4+SR-5-STATE-AWARE']\ntasks.source = 'corpus'\n";
    machine.write("study.toml", format!("{study}model = {{ id = 'm', runtime.kind = 'fixture' }}"));
    let ended = machine.ok("run study.toml --out out");
    ended.prints("6 candidate sets, made before the run: sentence-transformers/").prints("1,000 example requests");
    let receipt: Value = serde_json::from_str(&machine.read("out/receipt.json")).unwrap();
    assert_eq!(machine.ok("corpus freeze study.toml").json()["blobs"], receipt["raw_artifact_refs"]["blobs"]);

    machine.write(
        "corpus/tasks.jsonl",
        [queries[0], "¿Dónde está ahora mismo el camión con matrícula KX19 TRA?"].map(task).concat(),
    );
    machine.ok("corpus validate corpus --wording-only");
    machine.run("corpus validate corpus").exits(1).says("2: its meaning is nearly that of 1");
}

#[test]
fn no_task_may_copy_the_wording_of_a_task_for_tuning_or_choosing() {
    let machine = Machine::new();
    machine.write("corpus/tools.jsonl", r#"{"route": "t", "effect": "read"}"#);
    let study = "name = 's'\nsuite = 'heldout'\nconditions = ['FULL']\nmodel.id = 'm'\ntasks.source = 'corpus'\n";
    machine.write("study.toml", study);
    for split in ["dev-tuning", "dev-choosing"] {
        let tasks = machine.ok(&format!("corpus show builtin:{split}")).json_lines();
        machine.write("corpus/tasks.jsonl", json!({"query": tasks[0]["query"], "routes": ["t"]}).to_string());
        machine.run("corpus freeze study.toml").exits(2).says("wording is shared").says(split);
    }
}
