//! Studies and tasks to run.

use serde_json::{Value, json};

use super::machine::{Machine, Process};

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

/// A study of whether `condition` beats C0. The file ends within its `[[hypothesis]]`.
pub fn comparison(url: &str, tasks: usize, condition: &str) -> Machine {
    let machine = echo_study(url, tasks);
    machine.edit("study.toml", r#"["C0"]"#, &format!(r#"["C0", "{condition}"]"#));
    append_to_study(&machine, &format!("[[hypothesis]]\ncondition = \"{condition}\""));
    machine
}

/// A worker that calls `url`, and is otherwise set up as `study.toml` is.
pub fn start_worker_on(machine: &Machine, name: &str, url: &str) -> Process {
    let study = machine.read("study.toml");
    let stated = study.lines().find(|line| line.starts_with("url = ")).unwrap();
    machine.write(&format!("{name}.toml"), study.replace(stated, &format!("url = \"{url}\"")));
    machine.start(&format!("worker --data {name} --name {name} --config {name}.toml"))
}

pub fn write_tasks(machine: &Machine, tasks: impl IntoIterator<Item = Value>) {
    machine.write("tasks.jsonl", tasks.into_iter().map(|task| format!("{task}\n")).collect::<String>());
}

/// Changes each task of `tasks.jsonl`, given its position.
pub fn edit_tasks(machine: &Machine, change: impl Fn(usize, &mut Value)) {
    let text = machine.read("tasks.jsonl");
    let mut tasks: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (position, task) in tasks.iter_mut().enumerate() {
        change(position, task);
    }
    write_tasks(machine, tasks);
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

/// A study with no suite, on the echo tasks. `tables` follow its `[model.runtime]`.
pub fn ordinary_study(url: &str, tasks: usize, tables: &str) -> Machine {
    let machine = echo_study(url, tasks);
    machine.edit("study.toml", "suite = \"tsp\"\n", "");
    machine.edit("study.toml", "conditions = [\"C0\"]\n", "");
    append_to_study(&machine, tables);
    machine
}

/// Puts the files of `tests/cases` in the machine's folder.
pub fn copy_cases(machine: &Machine) {
    for (name, bytes) in
        super::machine::files_below(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases"))
    {
        machine.write(&name, bytes);
    }
}

/// A study with no model, whose one condition has these replies to `tasks.jsonl`. The file ends within that condition.
pub fn recorded_study(tasks: impl IntoIterator<Item = Value>, replies: impl IntoIterator<Item = Value>) -> Machine {
    let machine = Machine::new();
    write_tasks(&machine, tasks);
    machine.write("replies.jsonl", replies.into_iter().map(|reply| format!("{reply}\n")).collect::<String>());
    machine.write("study.toml", "name = \"recorded\"\n[tasks]\nsource = \"tasks.jsonl\"\n[conditions.a]\nsolver = \"recorded\"\nreplies = \"replies.jsonl\"\n");
    machine
}
