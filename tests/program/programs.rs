//! Conditions that are a study's own programs. `tests/consumers` runs some on the `openai` package.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::endpoint::{COMPLETION_TOKENS, Endpoint, PROMPT_TOKENS, completion, echo, refusal};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, echo_study};

const RUN: &str = "run study.toml --out out";
const PRELUDE: &str = r#"
import json, os, socket, sys, time, urllib.error, urllib.request
task = json.load(open("rtin-task.json"))
def post(path, body, key=os.environ["OPENAI_API_KEY"]):
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), {"Authorization": "Bearer " + key})
    return json.load(urllib.request.urlopen(request))
def ask(**more):
    return post("/chat/completions", {"model": "another", "messages": task["messages"], **more})["choices"][0]["message"]["content"]
def status_of(call):
    try:
        call()
    except urllib.error.HTTPError as error:
        return error.code
"#;

pub fn write_agent(machine: &Machine, code: &str) {
    machine.write("agent/main.py", format!("{PRELUDE}{code}\n"));
}

/// The study ends within `[programs.mine]`.
pub fn with_program(url: &str, tasks: usize, code: &str) -> Machine {
    let machine = echo_study(url, tasks);
    machine.edit("study.toml", r#"["C0"]"#, r#"["C0", "mine"]"#);
    append_to_study(&machine, "[programs.mine]\ncommand = [\"python3\", \"agent/main.py\"]\nfiles = [\"agent\"]");
    write_agent(&machine, code);
    machine
}

fn own_rows(machine: &Machine) -> Vec<Value> {
    let rows = machine.ok("export out --transcripts").json_lines();
    rows.into_iter().filter(|row| row["condition"] == "mine").collect()
}

#[test]
fn a_program_is_metered_signed_and_compared_like_c0_and_cannot_change_the_model() {
    let endpoint = Endpoint::start(echo);
    let code =
        "assert sys.stdin.read() == task['text']\nask(max_tokens=9999, temperature=0.5)\nprint(ask(stop=['never']))";
    let machine = with_program(&endpoint.url, 6, code);
    machine.ok(RUN);
    machine.ok("verify out");
    for row in own_rows(&machine) {
        assert_eq!((&row["passed"], &row["model_invocations"]), (&json!(true), &json!(2)));
        assert_eq!(row["total_tokens"], 2 * (PROMPT_TOKENS + COMPLETION_TOKENS));
        assert_eq!(row["details"]["program"]["ignored_models"], json!(["another"]));
    }
    let calls = endpoint.calls();
    assert_eq!(calls.len(), 6 * 3);
    assert!(calls.iter().all(|call| call.body["model"] == "served" && call.body["max_tokens"] == 16));
    assert_eq!(calls.iter().filter(|call| call.body["temperature"] == 0.5).count(), 6);
    assert_eq!(calls.iter().filter(|call| call.body["stop"] == json!(["never"])).count(), 6);

    let report = machine.report("out");
    let tokens = report["comparisons"].as_array().unwrap().iter().find(|own| own["metric"] == "passed").unwrap();
    assert_eq!((&tokens["condition"], &tokens["estimate"]), (&json!("mine"), &json!(0.0)));
    assert!(report["invalid_conditions_checked"].as_array().unwrap().iter().all(|check| check["status"] != "tripped"));
    machine.ok("trace out word0/mine").prints("call-2");
    machine.ok("report out").prints("mine is the study's own program");
    assert!(machine.read("out/report.html").contains("mine: agent/main.py"));
}

#[test]
fn it_cannot_pass_the_budget_even_with_calls_at_once() {
    let endpoint = Endpoint::start(echo);
    let code = r#"
from concurrent.futures import ThreadPoolExecutor
assert task["budget"]["calls"] in (3, 64)
statuses = list(ThreadPoolExecutor(8).map(status_of, [ask] * 8))
assert statuses.count(402) == 5, statuses
if "word0" in task["input"]:
    ask()
print("word1")"#;
    let machine = with_program(&endpoint.url, 2, code);
    append_to_study(&machine, "[[budget]]\nname = \"three\"\nmodel_invocations = 3");
    machine.ok(RUN);
    let rows = own_rows(&machine);
    assert_eq!([0, 1].map(|n| rows[n]["outcome"].clone()), ["budget_exceeded", "completed"]);
    assert_eq!((endpoint.calls().len(), &rows[1]["passed"]), (2 * (1 + 3), &json!(true)));
    let seeds: std::collections::HashSet<_> = endpoint.calls().iter().map(|call| call.body["seed"].clone()).collect();
    assert_eq!(seeds.len(), 8);
}

#[test]
fn calls_run_together_with_their_memory_summed_unless_a_limit_makes_them_take_turns() {
    let code = "from concurrent.futures import ThreadPoolExecutor\nprint(list(ThreadPoolExecutor(3).map(lambda _: ask(), range(3)))[0])";
    let peak = |budget: &str, together: usize| {
        let endpoint = Endpoint::start(echo);
        let machine = with_program(&endpoint.url, 1, code);
        machine.edit("study.toml", "\"C0\", ", "");
        append_to_study(&machine, budget);
        endpoint.hold_after(0);
        let run = machine.start(RUN);
        crate::support::wait_until("the calls", || endpoint.held() == together);
        endpoint.release();
        run.wait().exits(0);
        let row = own_rows(&machine).remove(0);
        assert_eq!((&row["passed"], &row["model_invocations"]), (&json!(true), &json!(3)));
        row["peak_live_tokens"].as_u64().unwrap()
    };
    assert_eq!(peak("", 3), 3 * 210);
    assert_eq!(
        peak("[model.memory]\nweights = 1\nkv_per_token = 1\n[[budget]]\nname = \"small\"\npeak_memory = 400", 1),
        210
    );
}

#[test]
fn it_reaches_nothing_but_its_own_endpoint_and_is_not_given_the_key() {
    let (endpoint, other) = (Endpoint::start(|_| completion("no")), TcpListener::bind("127.0.0.1:0").unwrap());
    let code = r#"
def is_refused(act):
    try:
        act()
    except PermissionError:
        return True
port = int(os.environ["OTHER"])
assert status_of(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/")) == 401
assert status_of(lambda: post("/chat/completions", {}, key="guess")) == 401
assert status_of(lambda: post("/embeddings", {})) == 404
assert is_refused(lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port)))
assert is_refused(lambda: socket.socket().listen())
assert is_refused(lambda: socket.socket(type=socket.SOCK_DGRAM))
assert is_refused(lambda: socket.socket(socket.AF_UNIX))
assert is_refused(lambda: open(os.environ["TASKS"]))
assert "hidden" + "-key" not in str([task, os.environ]) and "WORKER_SECRET" not in os.environ
assert os.listdir("agent") == ["main.py"]
print(ask())"#;
    let mut machine = with_program(&endpoint.url, 1, code);
    machine.set_variable("WORKER_SECRET", "1");
    machine.write("agent/.env", "SECRET=1");
    machine.edit("tasks.jsonl", r#""target":"word0""#, r#""target":"hidden-key""#);
    let (port, tasks) = (other.local_addr().unwrap().port(), machine.path("tasks.jsonl"));
    append_to_study(&machine, &format!("environment = {{ OTHER = \"{port}\", TASKS = {tasks:?} }}"));
    machine.ok(RUN);
    assert_eq!(own_rows(&machine)[0]["answer"], "no");
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
}

#[test]
fn a_program_that_cannot_start_costs_no_call() {
    let endpoint = Endpoint::start(echo);
    let machine = with_program(&endpoint.url, 1, "import not_installed");
    machine.run(RUN).exits(2).says("No module named 'not_installed'");
    write_agent(&machine, "status_of(lambda: ask(presence_penalty=0.5))");
    machine.run(RUN).exits(2).says("`presence_penalty` is not supported");
    assert!(endpoint.calls().is_empty() && !machine.path("out").exists());
}

#[test]
fn a_failure_after_a_call_is_its_own_result_and_is_charged_to_it() {
    let endpoint =
        Endpoint::start(|call| if call.body["top_p"] == 0.5 { refusal(400, "bad request") } else { echo(call) });
    let code = r#"
if "word4" in task["input"]: raise ValueError("too early")
print(ask())
if "word1" in task["input"]: raise ValueError(f"my mistake: {[ask() for _ in range(3)]}")
if "word2" in task["input"]: print("waiting", file=sys.stderr), time.sleep(600)
if "word3" in task["input"]: ask(top_p=0.5)"#;
    let machine = with_program(&endpoint.url, 5, code);
    append_to_study(&machine, "limits = { seconds = 10 }");
    machine
        .run(RUN)
        .exits(1)
        .prints("mine failed (exit code 1). ValueError: too early")
        .prints("after a call in 2 rows");
    let ending = |row: &Value| json!([row["outcome"], row["passed"], row["model_invocations"]]);
    let rows = own_rows(&machine);
    assert_eq!(
        rows[..3].iter().map(ending).collect::<Value>(),
        json!([["completed", true, 1], ["completed", false, 4], ["completed", false, 1]])
    );
    assert_eq!([3, 4].map(|n| rows[n]["outcome"].clone()), ["error", "error"]);
    machine.ok("show out word0/mine").prints("What was scored");
    machine.ok("show out word1/mine").prints("Traceback").prints("ValueError: my mistake");
    machine.ok("show out word2/mine").prints("limit on time").prints("waiting");
    machine.ok("report out").prints("unmatched, 2.00x");
}

#[test]
fn a_reply_that_it_passes_on_ranks_as_it_would_for_c0() {
    let endpoint = Endpoint::start(|call| {
        let is_first_sample = call.body["temperature"] == 0.0;
        let (status, mut reply) = completion(if is_first_sample { "Final answer: wor" } else { "Final answer: word0" });
        reply["choices"][0]["finish_reason"] = if is_first_sample { "length" } else { "stop" }.into();
        (status, reply)
    });
    let machine = with_program(&endpoint.url, 1, "print(ask())");
    append_to_study(&machine, "[[budget]]\nname = \"two\"\nmodel_invocations = 2\nspend = \"fill\"");
    machine.ok(RUN);
    assert!(machine.rows("out").iter().all(|row| row["passed"] == true && row["cut_off_rate"] == 0.5));
}

#[test]
fn fill_starts_it_again_and_its_files_bind_the_run() {
    let endpoint = Endpoint::start(echo);
    let code = "print(ask(temperature=0) and ask(temperature=0) if 'word0' in task['input'] else 'word1')";
    let machine = with_program(&endpoint.url, 2, code);
    append_to_study(&machine, "[[budget]]\nname = \"five\"\nmodel_invocations = 5\nspend = \"fill\"");
    machine.ok(RUN).prints("It passed 1 row without calling");
    let rows = own_rows(&machine);
    assert_eq!([0, 1].map(|n| rows[n]["samples"].clone()), [2, 1]);
    let calls = rows[0]["transcript"]["calls"].as_array().unwrap().iter();
    assert_eq!(calls.map(|call| call["request"]["temperature"].clone()).collect::<Vec<_>>(), [0.0, 0.0, 0.7, 0.7]);

    machine.write("agent/__pycache__/main.pyc", "cache");
    machine.ok(RUN).says("already holds this run");
    write_agent(&machine, "print(ask())");
    machine.run(RUN).exits(2);
}

#[test]
fn only_a_worker_whose_operator_allows_programs_gets_their_rows() {
    let endpoint = Endpoint::start(echo);
    let mut machine = with_program(&endpoint.url, 3, "print(ask())");
    let _coordinator = machine.start_coordinator("");
    let _strict = machine.start("worker --data a --name strict --config study.toml");
    machine.ok("submit study.toml");
    machine.wait_for_status("strict is passed over: it was started without --allow-programs");
    assert!(endpoint.calls().is_empty());
    let _open = machine.start("worker --data b --name open --config study.toml --allow-programs");
    machine.ok("watch");
    machine.ok("fetch --out out");
    assert!(machine.rows("out").iter().all(|row| row["worker"] == "open" && row["passed"] == true));
}

#[test]
fn in_the_held_out_suite_it_calls_the_executor() {
    let endpoint = Endpoint::start(|call| match call.body["top_p"] == 0.5 {
        true => refusal(400, "This model's maximum context length is 16 tokens"),
        false => completion(r#"{"decline": "No."}"#),
    });
    let code = r#"
def call(name, **arguments):
    return post("/tools/call", {"name": name, "arguments": arguments})
assert "tickets_close" in [tool["function"]["name"] for tool in task["tools"]] and "steps" not in str(task)
if "42" in task["text"]:
    assert status_of(lambda: ask(top_p=0.5)) == 400
    print("It does not fit.")
elif ask() and "Close" in task["text"]:
    assert "error" in call("tickets_close", id="x")["result"]
    assert call("tickets_close", id=41) == {"result": {"state": "closed"}, "ended": False, "tools": None}
    print("Closed.")
else:
    assert call("decline", reason="No tool sings.")["ended"]
    assert "error" in call("tickets_close", id=41)["result"]"#;
    let machine = with_program(&endpoint.url, 0, code);
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
    machine.write(
        "own/tools.jsonl",
        json!({"route": "tickets.close", "effect": "write", "parameters": parameters}).to_string(),
    );
    let step = json!({"route": "tickets.close", "args": {"id": 41}, "output": {"state": "closed"}});
    let tasks = [json!({"query": "Close ticket 41", "steps": [step]}), json!({"query": "Sing", "routes": []})];
    let other = tasks[0].to_string().replace("41", "42").replace("Close ticket", "We are done with case");
    machine.write("own/tasks.jsonl", format!("{}\n{}\n{other}\n", tasks[0], tasks[1]));
    for (old, new) in [("\"tsp\"", "\"heldout\""), ("\"C0\"", "\"FULL\""), ("tasks.jsonl", "own")] {
        machine.edit("study.toml", old, new);
    }
    machine.ok(RUN);
    machine.ok("verify out");
    let names = ["passed", "tool_calls", "policy_blocks", "overflow_rate", "required_route_recall", "schema_tokens"];
    let scores = |row: &Value| names.iter().map(|name| row[name].clone()).collect::<Value>();
    assert_eq!(
        own_rows(&machine).iter().map(scores).collect::<Value>(),
        json!([[true, 2, 1, 0, 1.0, null], [true, 0, 0, 0, null, null], [false, 0, 0, 1, 0.0, null]])
    );
}

#[test]
fn a_wrong_table_is_refused_with_its_key() {
    let machine = with_program("http://127.0.0.1:1", 1, "");
    let study = machine.read("study.toml");
    let cases = [
        ("[\"agent\"]", "[\"agent\", \"./tasks.jsonl\"]", "holds the answers"),
        ("[\"agent\"]", "[\"../agent\"]", "`programs.mine.files[0]`"),
        ("[\"agent\"]", "[\"agnet\"]", "does not exist"),
        ("\"python3\", \"agent/main.py\"", "\"python3 agent/main.py\"", "each argument apart"),
        ("\"python3\", \"agent/main.py\"", "\"./agent/main.py\"", "executable"),
        ("files =", "limits = { seconds = 0 }\nfiles =", "`programs.mine.limits.seconds`"),
        ("files =", "environment = { OPENAI_BASE_URL = \"x\" }\nfiles =", "the worker sets it"),
        ("files =", "tools = \"FULL\"\nfiles =", "only the heldout suite"),
        (", \"mine\"", "", "add its name to `conditions`"),
        ("\"C0\"", "\"program\"", "unknown condition"),
    ];
    for (old, new, message) in cases {
        machine.write("study.toml", study.replacen(old, new, 1));
        machine.run("plan study.toml").exits(2).says(message);
    }
}
