//! Studies and tasks to run.

use serde_json::json;

use super::machine::Machine;

pub const SLOTS: usize = 4;

pub fn echo_tasks(count: usize) -> String {
    let task = |word: String| json!({"id": word, "input": format!("Repeat {word}."), "target": word});
    (0..count).map(|number| format!("{}\n", task(format!("word{number}")))).collect()
}

/// A machine whose `study.toml` makes one call for each task. The file ends within `[model.runtime]`.
pub fn echo_study(url: &str, tasks: usize) -> Machine {
    let machine = Machine::new();
    machine.write("tasks.jsonl", echo_tasks(tasks));
    let study = format!(
        r#"name = "echo"
suite = "tsp"
seed = 7
conditions = ["C0"]

[tasks]
source = "tasks.jsonl"

[model]
id = "served"
max_output_tokens = 16

[model.runtime]
kind = "openai"
url = "{url}"
slots = {SLOTS}
"#
    );
    machine.write("study.toml", study);
    machine
}

pub fn append_to_study(machine: &Machine, lines: &str) {
    machine.write("study.toml", machine.read("study.toml") + lines + "\n");
}

/// A machine with the studies that `init` writes.
pub fn examples() -> Machine {
    let machine = Machine::new();
    machine.ok("init");
    machine
}
