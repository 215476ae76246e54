//! Studies, task files and flags as people get them wrong.

use crate::support::endpoint::{Endpoint, echo};
use crate::support::studies::{echo_study, echo_tasks};

const RUN: &str = "run study.toml --out out";

#[test]
fn a_flawed_study_names_its_line_key_and_fix_before_any_call() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 3);
    let study = machine.read("study.toml");
    let flaws = [
        ("seed = 7", "sead = 7", ["line 3", "sead", "`seed`"]),
        ("seed = 7", "repeats = \"2\"", ["line 3", "repeats", "quotes"]),
        ("[\"C0\"]", "[\"C0\", \"c4\"]", ["line 4", "conditions[1]", "C4"]),
        ("[\"C0\"]", "\"C0\"", ["line 4", "conditions", "["]),
        ("max_output_tokens", "max_ouput_tokens", ["line 11", "model.max_ouput_tokens", "`max_output_tokens`"]),
        ("\"openai\"", "\"open-ai\"", ["line 14", "model.runtime.kind", "`openai`"]),
        ("tasks.jsonl", "task.jsonl", ["line 7", "tasks.source", "task.jsonl"]),
        ("seed = 7", "repeats = 2000000", ["repeats", "limit", "rows"]),
    ];
    for (old, new, parts) in flaws {
        machine.edit("study.toml", old, new);
        for command in [RUN, "plan study.toml"] {
            parts.iter().fold(machine.run(command).exits(2).says("study.toml"), |ended, part| ended.says(part));
        }
        machine.write("study.toml", &study);
    }
    assert!(endpoint.calls().is_empty() && !machine.path("out").exists());
}

#[test]
fn a_flawed_task_file_names_its_line() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 0);
    let deep = format!(r#"{{"input": "a", "target": "b", "schema": {}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    let long = format!(r#"{{"input": "{}", "target": "b"}}"#, "a".repeat(33 << 20));
    let flaws =
        [(echo_tasks(1), "word0"), (r#"{"id": "x", "input": "#.into(), "JSON"), (deep, "limit"), (long, "limit")];
    for (line, cause) in flaws {
        machine.write("tasks.jsonl", format!("{}\n{line}", echo_tasks(2)));
        machine.run(RUN).exits(2).says("tasks.jsonl, line 4").says(cause);
    }
    assert!(endpoint.calls().is_empty());
}

#[test]
fn a_spreadsheets_file_is_the_same_corpus_as_a_clean_one() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 0);
    machine.write("tasks.jsonl", "{\"id\": 1, \"input\": \"Repeat 7.\", \"target\": 7}\n");
    machine.ok(RUN);
    machine.write("tasks.csv", "\u{feff}ID;Input;Target\r\n\r\n1;Repeat 7.;7\r\n;;\r\n");
    machine.edit("study.toml", "tasks.jsonl", "tasks.csv");
    machine.ok(RUN).says("already holds this run").prints("100");
}

#[test]
fn wrong_paths_and_addresses_exit_2() {
    let machine = crate::support::machine::Machine::new();
    machine.run("run absent.toml").exits(2).says("absent.toml");
    for command in ["verify", "report", "export"] {
        machine.run(&format!("{command} absent")).exits(2).says("absent");
    }
    machine.run("coordinator --data data --listen 7400").exits(2).says("127.0.0.1:7400");
    machine.run("coordinator --data data --listen 0.0.0.0:0").exits(2).says("loopback");
}
