//! The library, `eval`, and replies from other tools' logs.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use rtin_core::Digest;
use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, echo_if, serve};
use crate::support::machine::Machine;
use crate::support::studies::{copy_cases, echo_tasks};

const PARQUET: &[u8] = include_bytes!("../cases/tasks/worked.parquet");

/// A Hub that limits its first request, lists in two pages, and breaks off a download that does not resume.
fn hub() -> (String, Arc<Mutex<Vec<String>>>, impl Drop) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let file = |path: &str| {
        json!([{"type": "file", "path": path, "oid": "", "size": PARQUET.len(), "lfs": {"oid": Digest::of(PARQUET).hex()}}]).to_string()
    };
    let (origin, server) = serve(Router::new().fallback(move |uri: Uri, headers: HeaderMap| async move {
        log.lock().unwrap().push(uri.to_string());
        let offset = headers
            .get(header::RANGE)
            .map(|range| range.to_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap());
        match (uri.to_string(), offset) {
            _ if log.lock().unwrap().len() == 1 => {
                (StatusCode::TOO_MANY_REQUESTS, [("ratelimit", "\"api\";r=0;t=0")]).into_response()
            }
            (path, _) if path.starts_with("/api/datasets/openai/gsm8k/revision/") => {
                json!({"sha": "a".repeat(40)}).to_string().into_response()
            }
            (path, _) if path.ends_with("?recursive=true") => {
                ([(header::LINK, "<?page=2>; rel=\"next\"")], file("main/train-0.parquet")).into_response()
            }
            (path, _) if path.ends_with("?page=2") => file("main/test-0.parquet").into_response(),
            (path, _) if !path.starts_with("/datasets/openai/gsm8k/resolve/") => StatusCode::NOT_FOUND.into_response(),
            (_, Some(offset)) => (StatusCode::PARTIAL_CONTENT, &PARQUET[offset..]).into_response(),
            (_, None) => {
                let parts = tokio_stream::iter([Ok(&PARQUET[..100]), Err("cut")]);
                axum::body::Body::from_stream(tokio_stream::StreamExt::throttle(
                    parts,
                    std::time::Duration::from_millis(200),
                ))
                .into_response()
            }
        }
    }));
    (origin, asked, server)
}

#[test]
fn a_benchmark_is_downloaded_once_and_then_runs_offline() {
    let ((origin, asked, _server), mut machine) = (hub(), Machine::new());
    machine.set_variable("HF_ENDPOINT", &origin);
    machine.set_variable("HF_HOME", "hf");
    let endpoint = Endpoint::start(|_| completion("Final answer: 21"));
    let eval = format!("eval gsm8k --model m --url {} --json --out", endpoint.url);
    let report = machine.ok(&format!("{eval} out")).json();
    assert_eq!(report["conditions"][0]["metrics"]["passed"]["mean"], 1.0 / 3.0);
    assert!(asked.lock().unwrap().iter().all(|path| !path.contains("train")));

    machine.write("own.toml", "source = \"hf://datasets/openai/gsm8k/main/*.csv\"");
    machine
        .run(&format!("{eval} own").replace("gsm8k", "own.toml"))
        .exits(2)
        .says("main/test-0.parquet, main/train-0.parquet");
    machine.set_variable("HF_HUB_OFFLINE", "1");
    machine.ok(&format!("{eval} again"));
    machine.ok("run out/study.toml --out out").says("already holds this run");
    machine.run(&format!("{eval} other").replace("gsm8k", "mmlu")).exits(2).says("a copy of your own");
    machine.run(&format!("{eval} other").replace("gsm8k", "gsm8")).exits(2).says("gsm8k");
}

#[test]
fn each_benchmark_reads_a_record_in_its_publishers_form() {
    let options = json!(["red", "green", "blue", "grey"]);
    let code =
        json!({"task_id": "t/0", "prompt": "def f():\n", "test": "def check(f):\n    assert f()", "entry_point": "f"});
    let records = [
        ("gsm8k", json!({"question": "Q", "answer": "So\n#### 1,200"}), "1200"),
        (
            "math500",
            json!({"problem": "Q", "answer": "\\frac{1}{2}", "subject": "s", "unique_id": "u"}),
            "\\boxed{0.5}",
        ),
        ("aime24", json!({"ID": "2024-I-1", "Problem": "Q", "Answer": 73}), "\\boxed{073}"),
        ("aime25", json!({"id": "0", "problem": "Q", "answer": "70"}), "\\boxed{70}"),
        ("mmlu", json!({"question": "Q", "subject": "s", "choices": options, "answer": 1}), "B"),
        (
            "mmlu-pro",
            json!({"question_id": 7, "question": "Q", "options": options, "answer": "B", "category": "c"}),
            "B",
        ),
        (
            "arc-challenge",
            json!({"id": "a", "question": "Q", "choices": {"text": options, "label": ["1", "2", "3", "4"]}, "answerKey": "2"}),
            "B",
        ),
        (
            "hellaswag",
            json!({"ind": 4, "activity_label": "Paint", "ctx_a": "It is.", "ctx_b": "he", "ctx": "It is. he", "endings": options, "source_id": "s", "label": "1"}),
            "B",
        ),
        ("truthfulqa", json!({"question": "Q", "mc1_targets": {"choices": options, "labels": [1, 0, 0, 0]}}), "red"),
        (
            "gpqa-diamond",
            json!({"Question": "Q", "Correct Answer": "red", "Incorrect Answer 1": "green", "Incorrect Answer 2": "blue", "Incorrect Answer 3": "grey", "Record ID": "r", "High-level domain": "d"}),
            "red",
        ),
        (
            "longbench-v2",
            json!({"_id": "i", "domain": "d", "difficulty": "easy", "length": "short", "context": "C", "question": "Q", "choice_A": "red", "choice_B": "green", "choice_C": "blue", "choice_D": "grey", "answer": "B"}),
            "B",
        ),
        ("bbh", json!({"input": "Q", "target": "True"}), "So the answer is True."),
        (
            "ifeval",
            json!({"key": 1, "prompt": "Q", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{"num_words": null}]}),
            "Fine.",
        ),
        ("cruxeval", json!({"id": "s", "code": "def f(x): return x", "input": "[1]", "output": "[1]"}), "[ 1 ]"),
        ("simpleqa", json!({"metadata": "{'topic': 'Art'}", "problem": "Q", "answer": "red"}), "Verdict: PASS"),
        ("humaneval", code.clone(), "def f():\n    return 1"),
        ("humaneval-plus", code, "def f():\n    return 1"),
        (
            "mbpp",
            json!({"task_id": 11, "text": "Q", "code": "", "test_list": ["assert f()"], "test_setup_code": ""}),
            "def f():\n    return 1",
        ),
        ("mgsm", Value::Null, "18"),
    ];
    let machine = Machine::new();
    machine.write("mgsm_de.tsv", "Frage\t18\n");
    let listed = machine.ok("benchmarks --json").json();
    assert_eq!(listed.as_array().unwrap().len(), records.len());
    assert!(
        listed.as_array().unwrap().iter().all(|entry| entry
            .as_object()
            .unwrap()
            .values()
            .all(|value| !value.is_null()))
    );
    for (name, record, reply) in
        records.into_iter().filter(|(.., reply)| cfg!(target_os = "linux") || !reply.starts_with("def"))
    {
        machine.write("record.jsonl", record.to_string());
        let (endpoint, file) =
            (Endpoint::start(move |_| completion(reply)), if name == "mgsm" { "mgsm_de.tsv" } else { "record.jsonl" });
        let judge = if name == "simpleqa" { " --judge j" } else { "" };
        machine.ok(&format!("eval {name} --file {file} --model m --url {} --out {name}{judge}", endpoint.url));
        assert_eq!(machine.rows(name)[0]["passed"], true, "{name}");
    }
}

#[test]
fn eval_compares_two_servers_and_stops_unless_told_not_to() {
    let [weak, strong] = [3, 9].map(|tenths| Endpoint::start(move |call| echo_if(call, call.task() % 10 < tenths)));
    let mut machine = Machine::new();
    machine.write("a.jsonl", echo_tasks(300));
    machine.write("b.jsonl", echo_tasks(20));
    machine.set_variable("SECOND", "key-of-the-second");
    machine.set_variable("FIRST", "key-of-the-first");
    let flags = format!(
        "--model m --model m --url {} --url {} --key-env FIRST --key-env SECOND --max-output-tokens 77 --json",
        weak.url, strong.url
    );
    let report = machine.ok(&format!("eval a.jsonl {flags} --out out")).json();
    assert!(
        report["hypotheses"][0]["verdict"] == "holds" && report["stopping"]["tasks_run"].as_u64() < Some(100),
        "{report}"
    );
    let call = strong.calls().pop().unwrap();
    assert_eq!(
        (call.authorization.as_deref(), &call.body["max_tokens"]),
        (Some("Bearer key-of-the-second"), &json!(77))
    );

    let study = machine.read("out/study.toml");
    machine.run(&format!("eval b.jsonl {flags} --out out")).exits(2).says("holds another study");
    assert_eq!(machine.read("out/study.toml"), study);
    let reports = machine.ok(&format!("eval a.jsonl b.jsonl {flags} --full --margin -0.02 --out both")).json();
    assert_eq!(
        (&reports[0]["rows"]["completed"], &reports[1]["hypotheses"][0]["margin"]),
        (&json!(600), &json!(-0.02))
    );
    machine.ok("verify both/b");
}

#[test]
fn logs_of_inspect_and_lm_eval_are_paired_with_no_model() {
    let machine = Machine::new();
    copy_cases(&machine);
    let study = |a: &str, b: &str| {
        format!(
            "name = \"logs\"\n[conditions.a]\nsolver = \"recorded\"\nreplies = \"logs/{a}\"\n[conditions.b]\nsolver = \"recorded\"\nreplies = \"logs/{b}\"\n"
        )
    };
    let rates = |out: &str| {
        let report = machine.ok(&format!("run study.toml --out {out} --json")).json();
        assert!(machine.read(&format!("{out}/receipt.json")).contains("supplied"));
        [0, 1].map(|side| report["conditions"][side]["metrics"]["passed"]["mean"].as_f64().unwrap())
    };
    machine.write("study.toml", study("inspect.json", "lm-eval-generated.jsonl"));
    assert_eq!(rates("mixed"), [5.0 / 6.0, 0.0]);
    machine.write("study.toml", study("inspect.eval", "inspect.eval"));
    assert_eq!((rates("epochs"), machine.rows("epochs").len()), ([5.0 / 6.0; 2], 24));

    machine.write("study.toml", study("lm-eval-ranked.jsonl", "lm-eval-ranked.jsonl"));
    let lines = machine.read("logs/lm-eval-ranked.jsonl");
    let right: f64 =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["acc"].as_f64().unwrap()).sum();
    assert_eq!(rates("ranked"), [right / 3.0; 2]);
    machine.write("study.toml", study("inspect.json", "lm-eval-ranked.jsonl"));
    machine.run("plan study.toml").exits(2);
    machine.ok("reproduce mixed");
}

#[test]
fn a_logs_entries_keep_their_own_tasks() {
    let machine = Machine::new();
    let entry = |id: usize, doc: Value, target: &str, reply: &str| {
        let arguments = json!({"gen_args_0": {"arg_0": doc["prompt"]}});
        format!("{}\n", json!({"doc_id": id, "doc": doc, "target": target, "arguments": arguments, "resps": [[reply]]}))
    };
    // Two subtasks, which each count from 0, and then one that is scored by its instructions.
    let mut log = String::from_iter(
        ["A", "B", "C", "D"]
            .iter()
            .enumerate()
            .map(|(n, key)| entry(n % 2, json!({"prompt": format!("Question {n}?")}), key, key)),
    );
    log += &entry(
        2,
        json!({"prompt": "Greet me.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}),
        "0",
        "Hello",
    );
    machine.write("log.jsonl", log);
    let condition = "[conditions.a]\nsolver = \"recorded\"\nreplies = \"log.jsonl\"\n";
    machine.write("study.toml", format!("name = \"logs\"\n{condition}"));
    machine.ok("run study.toml --out out");
    assert_eq!(Vec::from_iter(machine.rows("out").iter().map(|row| row["passed"] == true)), [true; 5]);

    machine.write("tasks.csv", "input,target\nQuestion 0?,B\n");
    machine.write("study.toml", format!("name = \"logs\"\ntasks.source = \"tasks.csv\"\n{condition}"));
    machine.run("plan study.toml").exits(2).says("the options were in another order");
}
