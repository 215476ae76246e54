//! Prompts, models, sampling, budgets and solvers as conditions.

use serde_json::{Value, json};

use crate::support::endpoint::{Call, Endpoint, Reply, completion, cut_off, echo, echo_if};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, ordinary_study, write_tasks};

const A_AND_B: &str = "[[hypothesis]]\ncondition = \"b\"\n[conditions.a]\n[conditions.b]\n";

/// Right on four tasks in ten, or on all of them if the call is `favoured`.
fn better_when(favoured: fn(&Call) -> bool) -> Endpoint {
    Endpoint::start(move |call| echo_if(call, favoured(call) || call.task() % 10 < 4))
}

fn hypothesis(machine: &Machine) -> Value {
    machine.ok("run study.toml --out out --json").json()["hypotheses"][0].clone()
}

fn sent(endpoint: &Endpoint) -> Vec<Value> {
    endpoint.calls().iter().map(|call| call.body["messages"].clone()).collect()
}

#[test]
fn two_prompts_on_a_csv_file_get_a_verdict() {
    let endpoint = better_when(|call| call.prompt().ends_with('!'));
    let machine = ordinary_study(&endpoint.url, 0, &format!("{A_AND_B}prompt = \"{{{{ input }}}}!\""));
    let lines: String = (0..60).map(|n| format!("Repeat word{n}.,word{n}\r\n")).collect();
    machine.write("tasks.csv", format!("\u{feff}input,target\r\n{lines}"));
    machine.edit("study.toml", "tasks.jsonl", "tasks.csv");
    machine.ok("run study.toml --out out").prints("VERIFIED_MECHANISM").prints("differ in the prompt.");
    assert_eq!(machine.report("out")["hypotheses"][0]["varies"], json!(["prompt"]));
    machine.ok("verify out").prints("every figure recomputed");

    machine.edit("study.toml", "[conditions.a]\n", "");
    append_to_study(&machine, "[conditions.a]");
    machine.edit("study.toml", "condition = \"b\"", "condition = \"b\"\nbaseline = \"a\"");
    machine.run("run study.toml --out out").exits(2).says("holds another study");
}

#[test]
fn chat_sends_the_prompt_as_written_and_nothing_else() {
    let endpoint = Endpoint::start(echo);
    ordinary_study(&endpoint.url, 1, "").ok("run study.toml --out out");
    assert_eq!(sent(&endpoint), [json!([{"role": "user", "content": "Repeat word0."}])]);

    let endpoint = Endpoint::start(echo);
    let tables =
        "[conditions.a]\nsystem = \"On {{ Topic }}.\"\nprompt = \" {{ question }}\\n\"\nfewshot = 1\nstop = \"END\"";
    let machine = ordinary_study(&endpoint.url, 0, tables);
    let task = |question: &str, answer: &str| json!({"question": question, "answer": answer, "Topic": "{{ 6 * 7 }}"});
    write_tasks(&machine, [task("Repeat word0.", "word0")]);
    machine.write("shots.jsonl", format!("{}\n{}", task("repeat  WORD0", "word0"), task("Repeat up.", "up")));
    let keys = "[tasks]\nexamples = \"shots.jsonl\"\ncolumns = { input = \"question\", target = \"answer\" }";
    machine.edit("study.toml", "[tasks]", keys);
    machine.ok("run study.toml --out out");
    let turns =
        [("system", "On {{ 6 * 7 }}."), ("user", " Repeat up.\n"), ("assistant", "up"), ("user", " Repeat word0.\n")];
    assert_eq!(sent(&endpoint), [json!(turns.map(|(role, content)| json!({"role": role, "content": content})))]);
    assert_eq!(endpoint.calls()[0].body["stop"], json!(["END"]));
}

#[test]
fn a_file_with_no_input_is_shown_through_its_own_columns() {
    let endpoint = Endpoint::start(echo);
    let machine = ordinary_study(&endpoint.url, 0, "[conditions.a]\nprompt = \"{{ verb }} {{ noun }} please.\"");
    machine.write("tasks.csv", "verb,noun,target\nRepeat,word1,word1 please\nRepeat,word2,word2 please\n");
    machine.edit("study.toml", "tasks.jsonl", "tasks.csv");
    let report = machine.ok("run study.toml --out out --json").json();
    assert_eq!((&report["clusters"], &report["conditions"][0]["metrics"]["passed"]["mean"]), (&json!(2), &json!(1.0)));
}

#[test]
fn a_condition_that_could_not_be_fair_is_refused_by_plan() {
    let refusals = [
        ("prompt = \"{{ input }} {{ target }}\"", "`target` is the answer key"),
        ("system = \"{% set x = target %}{{ x }}\"", "`conditions.b.system`: `target` is the answer key"),
        ("prompt = \"{{ input }} {{ label }}\"", "`label` is the answer key"),
        ("prompt = \"{{ inptu }}\"", "did you mean `input`?"),
        ("prompt = \"Answer well.\"", "does not show the task"),
        ("prompt = \"Task {{ id }}\"", "does not show the task"),
        ("prompt = \"On {{ topic }}\"", "does not show the task"),
        ("prompt = \"{% if false %}{{ input }}{% endif %}\"", "does not show the task"),
        ("prompt = \"{{ input \"", "`conditions.b.prompt`: syntax error"),
        ("fewshot = 2", "no worked examples"),
        ("solver = \"refin\"", "did you mean `refine`?"),
        ("solver = \"SR-5\"", "add suite = \"heldout\""),
        ("model = \"other\"", "no model \"other\""),
        ("temperature = 3", "from 0 to 2"),
        ("temprature = 1", "did you mean `temperature`?"),
    ];
    for (key, problem) in refusals {
        let machine = ordinary_study("http://127.0.0.1:1/v1", 0, &format!("{A_AND_B}{key}"));
        let task = |n| json!({"input": format!("Add 1 to {n}."), "target": n + 1, "label": n + 1, "topic": n % 2});
        write_tasks(&machine, (0..10).map(task));
        machine.run("plan study.toml").exits(2).says(problem);
    }
    ordinary_study("http://127.0.0.1:1/v1", 10, A_AND_B).ok("plan study.toml").says("nothing but their seeds");
}

#[test]
fn two_temperatures_are_a_contrast() {
    let endpoint = better_when(|call| call.body["temperature"] == 0.5);
    let found = hypothesis(&ordinary_study(&endpoint.url, 60, &format!("{A_AND_B}temperature = 0.5")));
    assert_eq!(
        (&found["verdict"], &found["differences"]),
        (&json!("holds"), &json!(["temperature (0.5 against 0.0)"]))
    );

    let unsent = ordinary_study(&endpoint.url, 60, &format!("send_sampling = false\n{A_AND_B}temperature = 0.5"));
    unsent.run("run study.toml --out out").exits(2).says("would not be sent");
}

#[test]
fn two_models_on_two_workers_are_paired_by_task() {
    let (old, new) = (better_when(|_| false), better_when(|_| true));
    let table = format!("[models.new]\nid = \"newer\"\nruntime = {{ kind = \"openai\", url = \"{}\" }}\n", new.url);
    let mut machine = ordinary_study(&old.url, 60, "");
    machine.write("old.toml", machine.read("study.toml"));
    machine.write("new.toml", &table);
    append_to_study(&machine, &format!("{table}{A_AND_B}model = \"new\""));
    let _coordinator = machine.start_coordinator("");
    let _workers = ["old", "new"].map(|name| machine.start(&format!("worker --data {name} --config {name}.toml")));
    machine.ok("submit study.toml --out out").prints("against a on served").prints("the model (newer against served)");

    let report = machine.report("out");
    let found = &report["hypotheses"][0];
    assert_eq!(json!([found["verdict"], found["view"], found["baseline_model"]]), json!(["holds", "none", "served"]));
    assert_eq!((&report["rows"]["completed"], &report["comparisons"][0]["n"]), (&json!(120), &json!(60)));
    assert_eq!((old.calls().len(), new.calls().len()), (60, 60));
}

/// Needs 40 tokens of room on six tasks in ten.
fn long_winded(call: &Call) -> Reply {
    if call.task() % 10 < 4 || call.body["max_tokens"].as_u64() > Some(40) { echo(call) } else { cut_off() }
}

#[test]
fn two_budgets_are_a_contrast_however_they_are_stated() {
    let endpoint = Endpoint::start(long_winded);
    let budgets = "[[budget]]\nname = \"small\"\ntotal_tokens = 45\n[[budget]]\nname = \"large\"\ntotal_tokens = 500\n";
    let claim = "[[hypothesis]]\nview = \"none\"\ncondition = \"b\"\n";
    let studies = [
        format!("{claim}[conditions.a]\nmax_output_tokens = 20\n[conditions.b]"),
        format!("{budgets}{claim}[conditions.a]\nbudget = \"small\"\n[conditions.b]\nbudget = \"large\""),
        format!("{budgets}{claim}budget = \"large\"\nbaseline_budget = \"small\"\n[conditions.b]"),
    ];
    for tables in studies {
        let machine = ordinary_study(&endpoint.url, 60, &tables);
        machine.edit("study.toml", "max_output_tokens = 16", "max_output_tokens = 100");
        let found = hypothesis(&machine);
        assert_eq!((&found["verdict"], &found["varies"]), (&json!("holds"), &json!(["budget"])), "{found}");
        assert_eq!(machine.rows("out").len(), 120);
    }
}

#[test]
fn a_low_output_limit_on_one_prompt_decides_nothing() {
    let endpoint = Endpoint::start(long_winded);
    let machine =
        ordinary_study(&endpoint.url, 60, &format!("{A_AND_B}prompt = \"{{{{ input }}}}!\"\nmax_output_tokens = 99"));
    assert_eq!(hypothesis(&machine)["reason_code"], "cut_off");
}

#[test]
fn refine_scores_its_revision_and_is_charged_for_three_calls() {
    let endpoint = Endpoint::start(|call| match call.body["messages"].as_array().unwrap().as_slice() {
        [task, _, _, _, _] => completion(task["content"].as_str().unwrap()[7..].trim_end_matches('.')),
        _ => completion("A draft."),
    });
    let machine = ordinary_study(&endpoint.url, 30, &format!("{A_AND_B}solver = \"refine\""));
    machine.ok("plan study.toml").says("b makes 3 calls and a makes 1");
    assert_eq!(hypothesis(&machine)["verdict"], "holds_at_higher_cost");
    let row = &machine.rows("out")[1];
    assert_eq!((&row["model_invocations"], &row["passed"]), (&json!(3), &json!(true)));
}

#[test]
fn any_solver_runs_on_any_task_and_any_two_conditions_can_be_compared() {
    let endpoint = Endpoint::start(echo);
    let tables = "[programs.copy]\ncommand = [\"sed\", \"s/Repeat //; s/[.]//\"]\nfiles = []\n\
                  [[hypothesis]]\ncondition = \"a\"\nbaseline = \"phases\"\n\
                  [conditions.a]\n[conditions.phases]\nsolver = \"C2\"\nprompt = \"Kindly. {{ input }}\"";
    let machine = ordinary_study(&endpoint.url, 6, tables);
    machine.run("plan study.toml").exits(2).says("programs.copy");
    append_to_study(&machine, "[conditions.mine]\nsolver = \"copy\"");
    assert_eq!(hypothesis(&machine)["baseline"], "phases");
    let calls = sent(&endpoint);
    assert_eq!((calls.len(), calls.iter().filter(|call| call.to_string().contains("Kindly.")).count()), (24, 18));

    machine.write("plain.toml", machine.read("study.toml").replace("\"C2\"", "\"chat\""));
    machine.ok("run plain.toml --out plain");
    assert!(machine.rows("plain").iter().all(|row| row["passed"] == true));

    let structured = "name = 's'\nsuite = 'tsp'\nconditions = ['C0', 'refine']\nmodel = { id = 'm', runtime.kind = 'fixture' }\n\
                      tasks = { source = 'builtin:dev', families = ['synthesis'], tiers = ['easy'], limit = 1 }";
    machine.write("structured.toml", structured);
    machine.ok("run structured.toml --out structured");
    machine.ok("show structured 1 --prompts").prints("revision").prints("Requirements:");
}

#[test]
fn rewording_the_baseline_is_another_try_and_on_held_out_tasks_is_tuning() {
    let endpoint = better_when(|_| false);
    let machine = ordinary_study(&endpoint.url, 20, &format!("{A_AND_B}temperature = 1"));
    machine.edit("study.toml", "[tasks]", "[tasks]\nsplit = \"heldout\"");
    assert_eq!(hypothesis(&machine)["try"], 1);
    machine.edit("study.toml", "[conditions.a]", "[conditions.a]\nprompt = \"Now. {{ input }}\"");
    let report = machine.run("run study.toml --out again --json").json();
    assert_eq!((&report["hypotheses"][0]["try"], &report["result_state"]), (&json!(2), &json!("INVALID")));
}
