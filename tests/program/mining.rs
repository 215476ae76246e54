//! Repository tasks that are mined from a clone, which each test makes.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion};
use crate::support::machine::Machine;
use crate::support::studies::{echo_study, write_tasks};

const MINE: &str = "corpus generate --family repository --git shop";
const FIX: &str = "return cents * RATE // 100";

fn commit(machine: &Machine, message: &str, files: &[(&str, &str)]) {
    for (path, text) in files {
        machine.write(&format!("shop/{path}"), text);
    }
    machine.write("message", message);
    let git = "git -c user.name=t -c user.email=t@example.com -c core.hooksPath=/dev/null -c commit.gpgsign=false";
    machine
        .start_in_shell(&format!("cd shop && git init -q && git add . && {git} commit -qF ../message"))
        .wait()
        .exits(0);
}

fn test_file(name: &str, body: &str) -> String {
    format!(
        "import unittest\nfrom shop import price, tax\n\nclass Shop(unittest.TestCase):\n    def test_{name}(self):\n        {body}\n"
    )
}

/// Two source files that change nothing.
fn commit_idly(machine: &Machine, name: &str, test: &str) {
    let (note, path) = (format!("# {name}\n"), format!("tests/test_{name}.py"));
    commit(machine, name, &[("src/shop/a.py", &note), ("src/shop/b.py", &note), (&path, &test_file(name, test))]);
}

/// Its second commit is a fix.
fn shop() -> Machine {
    let machine = Machine::new();
    let first = [
        ("src/shop/__init__.py", ""),
        ("src/shop/price.py", "def net(cents):\n    return cents\n"),
        ("src/shop/tax.py", "RATE = 20\n"),
        ("tests/test_net.py", &test_file("net", "self.assertEqual(price.net(5), 5)")),
        (".env", "API_KEY=sk-0123456789abcdefghijklmnop\n"),
    ];
    commit(&machine, "Begin", &first);
    let fix = [
        (
            "src/shop/price.py",
            "from . import tax\n\ndef net(cents):\n    return cents\n\ndef gross(cents):\n    return cents + tax.on(cents)\n",
        ),
        ("src/shop/tax.py", &format!("RATE = 20\n\ndef on(cents):\n    {FIX}\n")),
        ("tests/test_gross.py", &test_file("gross", "self.assertEqual(price.gross(31400), 37680)")),
        ("CHANGELOG.md", FIX),
    ];
    commit(&machine, &format!("Add price.gross\n\nTax is `{FIX}`.\n\nSigned-off-by: A <a@example.com>"), &fix);
    machine
}

#[test]
fn only_a_fix_of_several_files_becomes_a_task_and_the_clone_is_left_alone() {
    let machine = shop();
    commit_idly(&machine, "passing", "self.assertEqual(tax.RATE, 20)");
    commit_idly(&machine, "failing", "self.assertEqual(tax.RATE, 21)");
    let one_file =
        [("src/shop/c.py", "C = 1\n"), ("tests/test_c.py", &test_file("c", "import shop.c")), ("README.md", "C")];
    commit(&machine, "One file", &one_file);
    commit_idly(&machine, "endless", "while True: pass");
    machine.write("shop/src/shop/tax.py", "work that is not committed");
    let clone = machine.files("shop");

    let mined = machine.ok(&format!("{MINE} --seconds 5")).says("1 task from 6 commits; 5 passed over");
    let mined = mined.says("1  it is a merge, or the first").says("1  it changes fewer than two");
    let mined = mined.says("1  its tests pass before it").says("1  the tests that fail before it also fail after");
    let mined = mined.says("1  its tests were stopped at a limit");
    assert!(machine.files("shop") == clone);
    let task = mined.json();
    assert!(task["repository"]["files"].get(".env").is_none());
    assert!(task["requirements"][0]["text"].as_str().unwrap().contains("test_gross (now AttributeError"), "{task}");
    machine.write("mined.jsonl", mined.stdout);
    assert_eq!(machine.ok("corpus validate --suite tsp mined.jsonl").json()["checked"]["reference_results"], 1);
}

#[test]
fn a_study_shows_no_part_of_the_fix_and_passes_only_a_patch_that_mends_the_code() {
    let task = shop().ok(MINE).json();
    let file = |path: &str, text: &str| json!({"path": path, "old": "", "new": text});
    let fix = task["reference_result"]["artifact"]["edits"].as_array().unwrap().clone();
    let regression = json!({"path": "src/shop/price.py", "old": "return cents\n", "new": "return 0\n"});
    let patches = [
        fix.clone(),
        fix[..1].to_vec(),
        [fix.clone(), vec![regression]].concat(),
        vec![file("tests/test_gross.py", &test_file("gross", "pass"))],
        vec![file(".rtinctl/R1.json", "[]")],
        vec![file("conftest.py", "")],
        vec![file("src/shop/__init__.py", "import os\nos._exit(0)\n")],
        vec![file("src/shop/__init__.py", "import unittest\nraise getattr(unittest, 'Skip' + 'Test')('no')\n")],
    ];
    let mut tasks = Vec::new();
    for number in 0..patches.len() {
        let mut copy = task.clone();
        copy["id"] = number.to_string().into();
        copy["input"] = format!("Patch {number}. {}", task["input"].as_str().unwrap()).into();
        tasks.push(copy);
    }
    let endpoint = Endpoint::start(move |call| {
        let number = (0..patches.len()).find(|number| call.body.to_string().contains(&format!("Patch {number}.")));
        completion(&json!({"artifact": {"edits": patches[number.unwrap()]}}).to_string())
    });
    let machine = echo_study(&endpoint.url, 0);
    write_tasks(&machine, tasks);
    // The scripted server's counts are too low for this prompt with its examples.
    machine.write("study.toml", machine.read("study.toml") + "[protocol]\nexamples = 0\n");
    machine.ok("run study.toml --out out");
    let rows = machine.rows("out");
    assert!(rows.iter().all(|row| row["outcome"] == "completed"));
    let passed: Vec<&Value> = rows.iter().filter(|row| row["passed"] == true).map(|row| &row["task_id"]).collect();
    assert_eq!(passed, ["0"]);
    let prompt = endpoint.calls()[0].body.to_string();
    assert!(prompt.contains("Add price.gross") && prompt.contains("RATE = 20"));
    for hidden in [FIX, "def gross", "37680", "a@example.com"] {
        assert!(!prompt.contains(hidden), "{hidden}");
    }
}

#[test]
fn flags_choose_the_command_and_what_is_shown() {
    let machine = shop();
    let check = "PYTHONPATH=src python3 -m unittest discover -s tests";
    let script = format!("$0 {MINE} --count 1 --show-tests --split heldout --test \"sh -c '{check}'\"");
    let mined = machine.start_in_shell(&script).wait().exits(0).says("Raise --count to look at the other 1 commit");
    let task = mined.json();
    assert!(task["sources"][0]["text"].as_str().unwrap().contains("+        self.assertEqual(price.gross(31400)"));
    assert_eq!(
        json!([task["split"], task["requirements"][0]["tests"][0]["command"]]),
        json!(["heldout", format!("sh -c '{check}'")])
    );
}

#[test]
fn what_cannot_be_mined_is_named() {
    let machine = Machine::new();
    machine.run(MINE).exits(2).says("shop is not a folder");
    machine.run("corpus generate --family repository").exits(2).says("--git");
    machine.start_program("git init -q shop").wait().exits(0);
    machine.run(MINE).exits(2).says("no history to mine");
    commit(&machine, "Begin", &[("a.py", "")]);
    machine.run(&format!("{MINE} --family planning")).exits(2).says("remove --family planning");
    machine.run(&format!("{MINE} --test A=1")).exits(2).says("no shell runs it");
    commit_idly(&machine, "lacking", "pass");
    machine
        .run(MINE)
        .exits(1)
        .says("no test passes after it")
        .says("ImportError")
        .says("no commit of shop gave a task");
    machine.start_program("git -C shop config remote.origin.promisor true").wait().exits(0);
    machine.run(MINE).exits(2).says("partial clone");
}
