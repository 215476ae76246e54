//! C5 on one long ordinary document, and the shipped studies on public benchmarks.

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, completion, refusal};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, echo_study, examples, write_tasks};

const QUESTION: &str = "Which colour has the door?";
const FACT: &str = "门是绿色的";
const FRAME: &str =
    r#"{"goal": "g", "requirements": [], "constraints": [], "source_refs": [], "open_loops": [], "subtasks": []}"#;

fn last_turn(call: &Call) -> &str {
    call.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

/// A model that knows the answer only if it is shown the question, its options and the fact. Its tokenizer takes four
/// bytes of ASCII for a token, and `wide` tokens for each other character.
fn reader(context: usize, wide: usize) -> Endpoint {
    Endpoint::start(move |call| {
        let prompt = call.body["messages"].to_string();
        let narrow = prompt.bytes().filter(u8::is_ascii).count();
        let tokens = narrow / 4 + wide * (prompt.chars().count() - narrow);
        if tokens > context {
            return refusal(400, &format!("This model's maximum context length is {context} tokens."));
        }
        let turn = last_turn(call);
        let knows = [QUESTION, "B. green", FACT].iter().all(|needed| turn.contains(needed));
        let claim =
            json!({"id": "c", "subject": "door", "value": "green", "evidence": [{"source": "task", "quote": FACT}]});
        let claims = Vec::from_iter(knows.then_some(claim));
        let packet = json!({"status": "partial", "claims": claims, "artifact": null, "open_loops": [], "unmet_requirements": []});
        let text = match (turn.contains("Write a Task Frame"), turn.contains("Write a Resolution Packet")) {
            (true, _) => FRAME.to_owned(),
            (_, true) => packet.to_string(),
            _ => format!("Final answer: {}", if knows { "B" } else { "A" }),
        };
        let (status, mut reply) = completion(&text);
        reply["usage"]["prompt_tokens"] = tokens.into();
        (status, reply)
    })
}

/// About `bytes` of `filler`, with the fact two fifths of the way through.
fn document(filler: &str, bytes: usize) -> String {
    let times = bytes / filler.len() / 5;
    format!("{}{FACT}{}", filler.repeat(2 * times), filler.repeat(3 * times))
}

/// In LongBench v2's published layout.
fn record(id: &str, context: &str) -> Value {
    json!({
        "_id": id, "domain": "Single-Document QA", "sub_domain": "Literary", "difficulty": "easy", "length": "long",
        "question": QUESTION, "choice_A": "red", "choice_B": "green", "choice_C": "blue", "choice_D": "grey",
        "answer": "B", "context": context,
    })
}

fn multiple_choice(id: &str, input: String) -> Value {
    json!({"id": id, "input": input, "choices": ["red", "green"], "target": "B"})
}

fn study(endpoint: &Endpoint, context: usize, tasks: impl IntoIterator<Item = Value>) -> Machine {
    let machine = echo_study(&endpoint.url, 0);
    machine.edit("study.toml", r#"["C0"]"#, r#"["C5"]"#);
    machine.edit("study.toml", "max_output_tokens = 16", &format!("context_tokens = {context}"));
    write_tasks(&machine, tasks);
    machine
}

/// The spans of the quotes in a row's children's packets.
fn spans_of(machine: &Machine, row: &str) -> Vec<Value> {
    let shown = machine.ok(&format!("show out {row} --json")).json();
    let packets = shown["transcript"]["packets"].as_array().unwrap();
    let children = packets.iter().filter(|packet| packet["cell"].as_str().unwrap().starts_with("child"));
    let claims = children.flat_map(|packet| packet["body"]["claims"].as_array().unwrap());
    claims.map(|claim| claim["evidence"][0]["span"].clone()).collect()
}

#[test]
fn the_shipped_q3_study_answers_from_a_document_of_two_million_tokens() {
    let (machine, endpoint, study) = (examples(), reader(128_000, 1), "tsp/q3-recursion-longbench-v2.toml");
    let long = document("The pump ran all night, and nobody came.\n\n", 8_000_000);
    let records = json!([record("long", &long), record("short", &document("It rained. ", 40_000))]);
    machine.write("tsp/data.json", serde_json::to_string_pretty(&records).unwrap());
    machine.edit(study, "[tasks]", "[tasks]\nfile = 'data.json'");
    machine.edit(study, "http://127.0.0.1:8000/v1", &endpoint.url);
    machine.edit(study, r#", "C5-forced""#, "");
    let arms = machine.ok(&format!("plan {study} --json")).json()["arms"].clone();
    assert_eq!([&arms[0]["over_context"], &arms[1]["over_context"]], [&json!(["long"]), &json!([])]);

    machine.ok(&format!("run {study} --out out"));
    let figures = |row: &Value| json!([row["task_id"], row["condition"], row["passed"], row["child_cells"]]);
    let mut rows: Vec<_> = machine.rows("out").iter().map(figures).collect();
    rows.sort_by_key(Value::to_string);
    let expected =
        json!([["long", "C4", false, 0], ["long", "C5", true, 64], ["short", "C4", true, 0], ["short", "C5", true, 0]]);
    assert_eq!(json!(rows), expected);
    let start = "<document>\n".len() + long.find(FACT).unwrap();
    assert_eq!(spans_of(&machine, "long/C5"), [json!([start, start + FACT.len()])]);
    assert!(endpoint.calls().iter().all(|call| last_turn(call).contains(&format!("{QUESTION}\nA. red"))));
    machine.ok("verify out");
}

#[test]
fn an_unmarked_document_in_any_script_is_divided_with_its_question_at_either_end() {
    let endpoint = reader(16_000, 1);
    let mut inputs = Vec::new();
    for filler in ["The pump ran. ", "水泵整夜运转。", "ปั๊มทำงานทั้งคืน", "عملت المضخة طوال الليل "]
    {
        let text = document(filler, 150_000);
        inputs.extend([format!("{QUESTION} {text}"), format!("{text} {QUESTION}")]);
    }
    let tasks = inputs.iter().enumerate().map(|(n, input)| multiple_choice(&format!("t{n}"), input.clone()));
    let machine = study(&endpoint, 16_000, tasks);
    machine.ok("run study.toml --out out");
    assert!(machine.rows("out").iter().all(|row| row["passed"] == true && row["split_needed"] == 1));
    for (n, input) in inputs.iter().enumerate() {
        let start = input.find(FACT).unwrap();
        assert_eq!(spans_of(&machine, &format!("t{n}/C5")), [json!([start, start + FACT.len()])]);
    }
}

#[test]
fn a_document_in_a_field_is_divided_and_a_repeated_quote_is_placed_in_each_child_s_part() {
    let endpoint = reader(16_000, 1);
    let context = document("The pump ran. ", 60_000).repeat(2);
    let mut task = multiple_choice("t", QUESTION.to_owned());
    task["context"] = context.clone().into();
    let machine = study(&endpoint, 16_000, [task]);
    let prompt = r#"prompt = "{{ context }}\n{{ input }}""#;
    machine.edit(
        "study.toml",
        r#"["C5"]"#,
        &format!("{{ C0 = {{ solver = 'C0', {prompt} }}, C5 = {{ solver = 'C5', {prompt} }} }}"),
    );
    assert_eq!(machine.ok("plan study.toml --json").json()["arms"][0]["over_context"], json!(["t"]));
    machine.ok("run study.toml --out out");
    let places: Vec<_> = context.match_indices(FACT).map(|(start, _)| json!([start, start + FACT.len()])).collect();
    assert_eq!(spans_of(&machine, "t/C5"), places);
}

/// The estimate is a quarter of what this tokenizer counts, so the server refuses the whole task, and then a half.
#[test]
fn a_task_that_the_server_finds_too_long_is_divided_further() {
    let endpoint = reader(16_000, 3);
    let input = format!("<document>\n{}\n</document>\n{QUESTION}", document("水泵整夜运转。", 33_000));
    let machine = study(&endpoint, 16_000, [multiple_choice("t", input)]);
    machine.edit("study.toml", "context_tokens", "max_output_tokens = 256\ncontext_tokens");
    append_to_study(&machine, "[protocol]\npart_tokens = 8000\nrepairs = 0\nescalations = 0");
    machine.ok("run study.toml --out out");
    let row = &machine.rows("out")[0];
    assert_eq!(json!([row["passed"], row["split_needed"], row["child_cells"]]), json!([true, 1, 5]), "{row}");
    machine.ok("verify out");
}

#[test]
fn a_document_past_the_limit_is_named_by_plan_and_its_row_says_what_to_raise() {
    let endpoint = reader(8000, 1);
    let machine = study(&endpoint, 8000, [multiple_choice("t", document("The pump ran. ", 1_000_000) + QUESTION)]);
    machine.ok("plan study.toml").prints("1 task in the context, under C5");
    machine.ok("run study.toml --out out");
    machine.ok("show out t/C5").prints("context_overflow").prints("`protocol.children` = 16");
}
