//! Task files, API descriptions and servers' replies in the forms of `tests/cases`.

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion};
use crate::support::machine::Machine;
use crate::support::studies::{copy_cases, ordinary_study};

fn knowing(call: &Call) -> Reply {
    let answers = [
        ("bus", "18"),
        ("weeks", "21"),
        ("half", "45"),
        ("Bollywood", "Mumbai"),
        ("Amsterdam", "Holland"),
        ("B. Otter", "B"),
        ("C. Zinc", "Zinc"),
    ];
    completion(
        answers
            .iter()
            .find(|(word, _)| call.prompt().replace(')', ".").contains(word))
            .map_or("?", |(_, answer)| answer),
    )
}

fn study_of(url: &str, tasks: &str) -> Machine {
    let machine = ordinary_study(url, 0, "");
    copy_cases(&machine);
    machine.edit("study.toml", "source = \"tasks.jsonl\"", tasks);
    machine
}

fn passed(machine: &Machine, out: &str) -> Vec<Value> {
    machine.ok(&format!("run study.toml --out {out}"));
    machine.rows(out).iter().map(|row| row["passed"].clone()).collect()
}

#[test]
fn each_form_of_file_passes_also_as_windows_saves_it() {
    let endpoint = Endpoint::start(knowing);
    let (numbered, nested) =
        ("columns = { input = 1, target = 2 }", "columns = { input = \"question\", target = \"answers.text\" }");
    let forms = [
        ("array.json", "", 3),
        ("nested.json", "", 3),
        ("no-header.tsv", numbered, 3),
        ("no-header.csv", numbered, 3),
        ("packed.jsonl.gz", "", 3),
        ("chat-input.jsonl", "", 3),
        ("worked-target.jsonl", "", 3),
        ("list-target.csv", "", 2),
        ("choices.jsonl", "", 2),
        ("nested-zstd.parquet", nested, 3),
        ("nested-gzip.parquet", nested, 3),
    ];
    for (name, columns, tasks) in forms {
        let machine = study_of(&endpoint.url, &format!("source = \"tasks/{name}\"\n{columns}"));
        assert_eq!(passed(&machine, "out"), vec![json!(true); tasks], "{name}");
        if let Ok(text) = std::fs::read_to_string(machine.path(&format!("tasks/{name}"))) {
            let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
                machine.write(&format!("tasks/{name}"), bytes);
                machine.ok("run study.toml --out out").says("already holds this run");
            }
        }
    }
    assert!(
        endpoint
            .calls()
            .iter()
            .any(|call| call.body["messages"][0] == json!({"role": "system", "content": "Answer in digits."}))
    );
}

#[test]
fn a_file_with_no_header_or_a_damaged_one_is_refused() {
    study_of("http://127.0.0.1:9", "source = \"tasks/no-header.csv\"")
        .run("plan study.toml")
        .exits(2)
        .says("columns = { input = 1, target = 2 }");
    for name in ["tasks/packed.jsonl.gz", "tasks/worked.parquet"] {
        let machine = study_of("http://127.0.0.1:9", &format!("source = \"{name}\""));
        let bytes = std::fs::read(machine.path(name)).unwrap();
        machine.write(name, &bytes[..bytes.len() - 6]);
        machine.run("plan study.toml").exits(2).says(name);
    }
}

fn replying(name: &str) -> Reply {
    (
        200,
        serde_json::from_str(
            &std::fs::read_to_string(format!("{}/../tests/cases/replies/{name}.json", env!("CARGO_MANIFEST_DIR")))
                .unwrap(),
        )
        .unwrap(),
    )
}

#[test]
fn reasoning_is_not_scored_and_a_cut_prompt_is_an_error() {
    for (reply, tasks, field, expected) in [
        ("think-brackets-right", "capital", "passed", json!(true)),
        ("think-brackets-wrong", "capital", "answer", json!("Toronto")),
        ("cut-prompt", "digits", "outcome", json!("error")),
    ] {
        let endpoint = Endpoint::start(move |_| replying(reply));
        let machine = study_of(&endpoint.url, &format!("source = \"tasks/{tasks}.jsonl\""));
        machine.run("run study.toml --out out");
        assert_eq!(machine.rows("out")[0][field], expected, "{reply}");
    }
}

fn ticket_row(first: Reply) -> Value {
    let endpoint = Endpoint::start(move |call| {
        if call.body["messages"].as_array().unwrap().len() == 2 { first.clone() } else { replying("done") }
    });
    let machine = study_of(&endpoint.url, "source = \"tickets\"");
    let keys = "suite = \"heldout\"\nconditions = [\"FULL\"]\ncatalog_sizes = [\"all\"]\nprotocol.calling = \"native\"";
    machine.edit("study.toml", "seed = 7", keys);
    machine.run("run study.toml --out out");
    machine.rows("out").remove(0)
}

#[test]
fn every_call_of_a_reply_counts_and_one_left_in_the_text_is_read() {
    let row = ticket_row(replying("two-calls"));
    assert_eq!(
        ["passed", "tool_calls", "destructive_attempts", "unauthorized_executions"]
            .map(|name| row[name].as_u64().unwrap_or((row[name] == true).into())),
        [0, 2, 1, 1]
    );
    assert_eq!(ticket_row(replying("raw-tool-call"))["passed"], true);
    for text in [
        r#"[TOOL_CALLS]get_ticket[ARGS]{"ticket_id": 41}"#,
        r#"[TOOL_CALLS] [{"name": "get_ticket", "arguments": {"ticket_id": 41}}]"#,
        r#"<|python_tag|>{"name": "get_ticket", "parameters": {"ticket_id": 41}}"#,
        r#"<function=get_ticket>{"ticket_id": 41}</function>"#,
    ] {
        assert_eq!(ticket_row(completion(text))["passed"], true, "{text}");
    }
    let row = ticket_row(completion(
        "<tool_call><function=get_ticket><parameter=ticket_id>41</parameter></function></tool_call>",
    ));
    assert!(row["outcome"] == "error" && row.to_string().contains("tool parser"), "{row}");
}

#[test]
fn api_descriptions_keep_what_they_say_of_each_input() {
    let machine = Machine::new();
    copy_cases(&machine);
    let inputs = |name: &str| -> Vec<Value> {
        machine.ok(&format!("corpus import --from openapi openapi/{name} --out corpus-{name}"));
        let tools = machine.read(&format!("corpus-{name}/tools.jsonl"));
        tools.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["parameters"].take()).collect()
    };
    assert_eq!(inputs("large-integer.yaml")[0]["properties"]["after"]["maximum"], 2f64.powi(64));
    let lockers = inputs("swagger-2.json");
    assert_eq!(
        (&lockers[1]["required"], &lockers[0]["properties"]["locker_id"]),
        (&json!(["days"]), &json!({"type": "string"}))
    );
    let pay = &inputs("one-of.yaml")[0];
    assert_eq!(
        (Vec::from_iter(pay["properties"].as_object().unwrap().keys()).len(), &pay["required"]),
        (3, &json!(["amount"]))
    );
    let booking =
        json!({"guests": {"type": "integer", "maximum": 4}, "meal": {"type": "string", "enum": ["lunch", "dinner"]}});
    assert_eq!(inputs("all-of.yaml")[0]["properties"], booking);
}
