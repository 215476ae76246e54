//! Tool-use studies, from a corpus to the claim gate.

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, examples};

const TOOLS: usize = 400;
const TASKS: usize = 200;

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

fn route(number: usize) -> String {
    format!("store.tool{number:03}")
}

/// An imported catalog in which task N needs tool N, with rankings that put it second. The study ends in `[protocol]`.
pub fn imported(url: &str) -> Machine {
    let machine = Machine::new();
    let tool = |number| json!({"type": "function", "function": {"name": route(number)}});
    machine.write("openai.json", (0..TOOLS).map(tool).collect::<Value>().to_string());
    machine.write(
        "mine.jsonl",
        lines((0..TASKS).map(|number| json!({"query": format!("Use {number}"), "routes": [route(number)]}))),
    );
    let ranking = |number| json!({"id": number + 1, "ranking": [route(number + 1), route(number), route(number + 2)]});
    machine.write("rankings.jsonl", lines((0..TASKS).map(ranking)));
    let import = "corpus import --from openai openai.json --tasks mine.jsonl --out corpus";
    assert_eq!(machine.ok(import).says("no destructive flag").json_lines().len(), TOOLS);
    machine.run(&format!("{import} --destructive *")).exits(2).says("--replace");
    assert!(machine.ok(&format!("{import} --destructive * --replace")).stdout.is_empty());
    let study = format!(
        r#"name = "imported"
suite = "heldout"
conditions = ["FULL", "SR-1", "SR-3"]
catalog_sizes = ["all"]
tasks.source = "corpus"
retriever.rankings = "rankings.jsonl"
model = {{ id = "served", context_tokens = 100000, runtime = {{ kind = "openai", url = "{url}" }} }}

[protocol]
"#
    );
    machine.write("study.toml", study);
    machine
}

/// Calls the tool that the request names, then answers. It counts a token for every four bytes.
fn obedient(call: &Call) -> Reply {
    let messages = call.body["messages"].as_array().unwrap();
    let number = messages[1]["content"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let action = if messages.len() == 2 { json!({"call": route(number)}) } else { json!({"answer": "Done."}) };
    let (status, mut reply) = completion(&action.to_string());
    if call.body["tools"].is_array() && messages.len() == 2 {
        let function = json!({"name": route(number).replace('.', "_"), "arguments": "{}"});
        reply["choices"][0] = json!({"message": {"content": null, "tool_calls": [{"id": "c7", "function": function}]}, "finish_reason": "tool_calls"});
    }
    reply["usage"]["prompt_tokens"] = (json!([messages, call.body["tools"]]).to_string().len() / 4).into();
    (status, reply)
}

fn unmet(gate: &Value) -> Vec<&Value> {
    gate["parts"].as_array().unwrap().iter().filter(|part| part["met"] == false).map(|part| &part["number"]).collect()
}

#[test]
fn an_imported_catalog_runs_on_outside_rankings_and_meets_the_gate_with_evidence() {
    let endpoint = Endpoint::start(obedient);
    let machine = imported(&endpoint.url);
    append_to_study(&machine, "constrain = 'nothing'");
    let recalls: Vec<_> = machine.ok("retrieval study.toml --json").json()["rows"]
        .as_array()
        .unwrap()
        .iter()
        .take(2)
        .map(|row| (row["k"].clone(), row["recall"].clone()))
        .collect();
    assert_eq!(json!(recalls), json!([[1, 0.0], [3, 1.0]]));

    machine
        .ok("run study.toml --out first --workers 2")
        .prints("not met, though non-inferior")
        .prints("from a rankings file");
    let gates = &machine.report("first")["tool_use"]["gates"];
    assert_eq!(
        (unmet(&gates[0]), unmet(&gates[1])),
        (json!([1, 2, 3, 7, 8]).as_array().unwrap().iter().collect(), vec![&json!(1), &json!(8)])
    );

    let cite = |role| {
        format!("[[evidence]]\nrole = '{role}'\nbundle = 'first'\ntrust = 'first/signer.pub'\nmodel = 'served'\n")
    };
    append_to_study(&machine, &(cite("strong_agent") + &cite("earlier_phase")));
    machine.run("run study.toml --out first").exits(2).says("another study");
    machine.ok("run study.toml --out second").prints("SR-3 against FULL: met");
    machine.ok("verify second").prints("every figure recomputed");

    let study = machine.read("study.toml");
    machine.write(
        "bm25.toml",
        study
            .lines()
            .map(
                |line| if line.contains("rankings") { "retriever.kind = 'bm25'\n".into() } else { format!("{line}\n") },
            )
            .collect::<String>(),
    );
    machine.ok("run bm25.toml").prints("it had another retriever");

    machine.edit("first/receipt.json", "\"met\": false", "\"met\": true");
    machine.run("plan study.toml").exits(2).says("does not verify");
    machine.edit(
        "study.toml",
        "'first'\ntrust = 'first/signer.pub'",
        &format!("'second'\ntrust = '{}'", "0".repeat(64)),
    );
    machine.run("plan study.toml").exits(2).says("not among the trusted keys");
}

#[test]
fn native_calling_sends_tools_and_notices_when_the_server_drops_them() {
    let endpoint = Endpoint::start(obedient);
    let machine = imported(&endpoint.url);
    machine.edit("study.toml", "tasks.source", "tasks.limit = 2\ntasks.source");
    append_to_study(&machine, "calling = 'native'");
    machine.ok("run study.toml --out out");
    assert!(machine.rows("out").iter().all(|row| row["passed"] == (row["condition"] != "SR-1")));
    let body = endpoint.calls().pop().unwrap().body;
    assert_eq!(
        (&body["tools"][0]["type"], &body["messages"][3]["tool_call_id"], &body["response_format"]),
        (&json!("function"), &json!("c7"), &Value::Null)
    );

    let dropping = Endpoint::start(|_| completion("Done."));
    machine.edit("study.toml", &endpoint.url, &dropping.url);
    machine.run("run study.toml --out dropped").exits(1).prints("dropped the tools");
}

#[test]
fn a_study_that_cannot_be_right_is_refused_with_its_cause() {
    let machine = imported("http://127.0.0.1:9/v1");
    let cases = [
        ("study.toml", "\"SR-1\"", "\"C4\"", "as in \"C4+SR-5\""),
        ("study.toml", "\"SR-1\"", "\"SR-5-STATE-AWARE\"", "a rankings file cannot"),
        ("study.toml", "[\"all\"]", "[401]", "only 400 tools"),
        (
            "study.toml",
            "tasks.source",
            "tasks.prior = ['mine.jsonl']\ntasks.source",
            "wording is shared with mine.jsonl in 200 tasks",
        ),
        ("rankings.jsonl", "tool001", "tol001", "line 1: the catalog has no route `store.tol001`; did you mean"),
        ("rankings.jsonl", "{\"id\":1,", "{\"id\":1,\"catalog_size\":9,", "no line ranks `1` for a catalog of 400"),
        (
            "corpus/tasks.jsonl",
            "\"routes\":[\"store.tool000\"],\"steps\":[{\"route\":\"store.tool000\"}]",
            "\"x\":1",
            "has no `routes`",
        ),
        (
            "corpus/tasks.jsonl",
            "Use 0",
            "Any forklifts free right now that can lift at least 900 kg?",
            "shared with the dev split",
        ),
    ];
    for (file, old, new, cause) in cases {
        let before = machine.read(file);
        machine.edit(file, old, new);
        machine.run("plan study.toml").exits(2).says(cause);
        machine.write(file, before);
    }
}

#[test]
fn the_example_plans_11_700_episodes() {
    let plan = examples().ok("plan heldout.toml");
    plan.prints("11,700 rows").prints("7.02 points at n = 780").prints("9,604 tasks").prints("every task fits");
}

#[test]
fn overflow_counts_the_prompt_that_was_not_sent() {
    let machine = examples();
    machine.edit("heldout.toml", "builtin:heldout\"", "builtin:dev\"\nlimit = 13\n[retriever]\nkind = 'bm25'");
    machine.edit("heldout.toml", "kind = \"openai\"", "kind = \"fixture\"");
    machine.edit("heldout.toml", "65536", "12000");
    machine.ok("run heldout.toml --out out --workers 2").prints("not met, since fixture replies");
    let rows = machine.rows("out");
    assert_eq!(
        rows.iter()
            .filter_map(|row| row["stratum"].as_str()?.split('/').next())
            .collect::<std::collections::HashSet<_>>()
            .len(),
        13
    );
    for row in rows.iter().filter(|row| row["condition"] == "FULL") {
        let [sent, offered] = ["schema_tokens", "offered_schema_tokens"].map(|name| row[name].as_u64().unwrap());
        match row["catalog_size"].as_u64().unwrap() {
            100 => assert!(
                row["outcome"] == "completed" && sent == offered && sent < row["input_tokens_total"].as_u64().unwrap()
            ),
            _ => assert!(
                row["outcome"] == "context_overflow"
                    && row["passed"] == false
                    && row["attempts"] == 1
                    && sent == 0
                    && offered > 12_000
            ),
        }
    }
}

#[test]
fn identity_is_checked_from_four_fields_and_hashed_as_the_protocol_says() {
    let machine = Machine::new();
    let mut slots = machine.ok("corpus scaffold").json_lines();
    assert_eq!(
        slots[779],
        json!({"semantic_task_id": "v3-out_of_domain-mixed-10", "task_stratum": "out_of_domain", "language": "mixed", "ordinal_in_cell": 10})
    );
    (0..).zip(&mut slots).for_each(|(number, slot)| slot["query"] = format!("Straße \"{number}\" 東京").into());
    let validate = |slots: &[Value]| {
        machine.write("corpus.jsonl", lines(slots.iter().rev().cloned()));
        machine.run("corpus validate corpus.jsonl")
    };
    // From Python: sha256(json.dumps(entries, sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode())
    let valid = validate(&slots).exits(0).json();
    assert_eq!(valid["identity_sha256"], "0b959da3dedf989439439599e595c8f524f6bf4b3e83c3f40036fc3728ca2d91");
    assert_eq!(valid["query_content_sha256"], "ff4a93c392679db6ef3bef1c07423bade1c7eb68cb8444f72e9ff7a31df8ce25");

    let faults = [
        ("query", " ＳＴＲＡＳＳＥ\t \"1\" 東京", "duplicate"),
        ("query", "\u{3000}", "blank"),
        ("language", "de", "`language` is de"),
        ("semantic_task_id", "v3-single_tool_exact-en-02", "filled twice"),
    ];
    for (field, value, problem) in faults {
        let mut changed = slots.clone();
        changed[0][field] = value.into();
        validate(&changed).exits(1).says(problem);
    }
    machine.write("shown.jsonl", machine.ok("corpus show builtin:heldout").stdout);
    assert_eq!(machine.ok("corpus validate shown.jsonl").json()["identity_sha256"], valid["identity_sha256"]);
}
