//! Each scorer, on supplied replies.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, completion, echo_if};
use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, ordinary_study, recorded_study};

/// One task, with a row for each reply.
fn with_replies(task: Value, replies: &[&str], scorer: &str) -> Machine {
    let machine = recorded_study([task], replies.iter().map(|reply| json!({"id": 1, "reply": reply})));
    append_to_study(&machine, &format!("[scorer]\n{scorer}"));
    machine
}

fn column(machine: &Machine, name: &str) -> Value {
    machine.ok("run study.toml --out out");
    machine
        .rows("out")
        .iter()
        .map(|row| row[name].as_bool().map_or(row[name].clone(), |flag| u8::from(flag).into()))
        .collect()
}

#[test]
fn every_case_gets_its_verdict() {
    let cases: Vec<Value> =
        include_str!("../cases/scoring.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (mut tasks, mut replies) = (Vec::new(), Vec::new());
    for (id, case) in cases.iter().enumerate() {
        let kind = Some(&case["match"]).filter(|kind| *kind != "default");
        tasks.push(json!({"id": id, "input": case["input"], "target": case["target"], "choices": case["choices"], "match": kind}));
        replies.push(json!({"id": id, "reply": case["reply"], "finish": case["finish"]}));
    }
    let machine = recorded_study(tasks, replies);
    machine.ok("run study.toml --out out");
    let rows = machine.rows("out");
    let wrong: Vec<_> = cases
        .iter()
        .zip(&rows)
        .filter(|(case, row)| case["right"] != (row["passed"] == true))
        .map(|(case, _)| case.to_string())
        .collect();
    assert_eq!((rows.len(), wrong.join("\n")), (cases.len(), String::new()));
}

#[cfg(target_os = "linux")]
#[test]
fn code_passes_only_when_its_tests_ran() {
    let task = json!({"input": "def double(n):\n    \"\"\"Twice n.\"\"\"\n", "test": "def check(f):\n    assert f(2) == 4\n    assert f(5) == 10", "entry_point": "double"});
    let replies = [
        "```python\ndef double(n):\n    return 2 * n\n```\nUse it so:\n```python\nprint(double(input()))\n```",
        "    return n + n\n\nprint(double(",
        "def double(n):\n    return n * n",
        "import sys\nsys.exit(0)",
        "import os\ndef double(n):\n    os._exit(0)",
        "def double(n):\n    while True:\n        pass",
    ];
    assert_eq!(
        column(&with_replies(task, &replies, "kind = \"code\"\nseconds = 3"), "passed"),
        json!([1, 1, 0, 0, 0, 0])
    );
    let forms = [
        "assert callable(double)\nclass TestDouble:\n    def test_five(self):\n        assert double(5) == 10",
        "def test_a():\n    assert double(2) == 4\ndef test_b():\n    assert double(5) == 10\nif False:\n    test_b()",
        "if __name__ == \"__main__\":\n    assert double(5) == 10",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(double(5), 10)\nunittest.main()",
    ];
    for test in forms {
        let machine =
            with_replies(json!({"input": "Write double.", "test": test}), &[replies[0], replies[2]], "kind = \"code\"");
        assert_eq!(column(&machine, "passed"), json!([1, 0]), "{test}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_gives_the_verdict_and_its_crash_is_no_failure() {
    let machine = with_replies(
        json!({"input": "An even number?"}),
        &["4", "5", "four"],
        "kind = \"command\"\ncommand = [\"python3\", \"check.py\"]",
    );
    machine.write("check.py", "import json, sys\nsys.exit(int(json.load(sys.stdin)['answer']) % 2)\n");
    assert_eq!(column(&machine, "passed"), json!([1, 0, null]));
}

#[test]
fn f1_scores_words_and_instructions_score_strictly_and_loosely() {
    let machine = with_replies(
        json!({"input": "Who?", "target": "the old miller"}),
        &["Old miller.", "a young miller", "nobody"],
        "kind = \"f1\"",
    );
    assert_eq!(column(&machine, "f1"), json!([1.0, 0.5, 0.0]));

    let task = json!({"input": "Quote it.", "instruction_id_list": ["startend:quotation", "punctuation:no_comma"], "kwargs": [{}, {}]});
    let machine = with_replies(task, &["\"Yes\"", "Sure:\n\"Yes\"", "Well, no"], "kind = \"instructions\"");
    assert_eq!(column(&machine, "passed"), json!([1, 0, 0]));
    assert_eq!(column(&machine, "passed_loosely"), json!([1, 1, 0]));
}

#[test]
fn math_ends_on_any_input() {
    let replies = [
        "\\boxed{9^{9^{9^{9}}}}".to_owned(),
        "\\boxed{(10^{9})!}".to_owned(),
        format!("\\boxed{{{}1}}", "\\sqrt{(".repeat(50_000)),
        "\\boxed{\\sqrt{8}}".to_owned(),
    ];
    let machine = with_replies(
        json!({"input": "?", "target": "2\\sqrt{2}"}),
        &replies.each_ref().map(String::as_str),
        "kind = \"math\"",
    );
    assert_eq!(column(&machine, "passed"), json!([0, 0, 0, 1]));
}

fn judged_by(url: &str) -> String {
    format!(
        "kind = \"judge\"\nmodel = \"grader\"\n[models.grader]\nid = \"grader\"\nruntime = {{ kind = \"openai\", url = \"{url}\" }}"
    )
}

#[test]
fn a_judge_is_blind_and_has_its_own_meter_and_an_unread_verdict_is_unknown() {
    let judge = Endpoint::start(|call| {
        completion(if call.prompt().contains("muddle") { "Hard to say." } else { "Verdict: PASS" })
    });
    let model = Endpoint::start(|call| completion(if call.task() == 0 { "muddle" } else { "fine" }));
    let machine = ordinary_study(
        &model.url,
        2,
        &format!("[conditions.secret]\nsystem = \"Be secret.\"\n[scorer]\n{}", judged_by(&judge.url)),
    );
    assert_eq!(column(&machine, "passed"), json!([null, 1]));
    assert_eq!(
        (column(&machine, "total_tokens"), column(&machine, "judge_tokens")),
        (json!([210, 210]), json!([210, 210]))
    );
    assert!(judge.calls().iter().all(|call| !call.body.to_string().contains("secret")));
    machine.ok("verify out");
}

#[test]
fn a_judge_that_always_picks_the_first_reply_gives_no_win() {
    let judge = Endpoint::start(|_| completion("Verdict: A"));
    let machine = with_replies(
        json!({"input": "Greet.", "target": "Hello"}),
        &["Hi"],
        &format!("compare = true\n{}", judged_by(&judge.url)),
    );
    assert_eq!((column(&machine, "passed"), column(&machine, "preference")), (json!([0]), json!([0.5])));
}

#[test]
fn labels_correct_a_lenient_judge() {
    // Half of the replies are right, and the judge passes four in five.
    let (judge, model) = (
        Endpoint::start(|call| completion(if call.task() % 10 < 8 { "Verdict: PASS" } else { "Verdict: FAIL" })),
        Endpoint::start(|call| echo_if(call, call.task() % 10 < 5)),
    );
    let machine =
        ordinary_study(&model.url, 300, &format!("[scorer]\nlabels = \"labels.csv\"\n{}", judged_by(&judge.url)));
    let labels: String =
        (0..60).map(|task| format!("word{task},{}\r\n", if task % 10 < 5 { "TRUE" } else { "FALSE" })).collect();
    machine.write("labels.csv", format!("\u{feff}id,label\r\n{labels}"));
    let report = machine.ok("run study.toml --out out --json").json();
    let (passed, agreement) = (&report["conditions"][0]["metrics"]["passed"], &report["judge_agreement"][0]);
    let figure = |value: &Value| (value.as_f64().unwrap() * 100.0).round();
    assert_eq!([&passed["mean"], &agreement["uncorrected"], &agreement["agreement"]].map(figure), [50.0, 80.0, 70.0]);
    assert!((8.0..15.0).contains(&(figure(&passed["ci_high"]) - 50.0)), "{passed}");
    machine.ok("verify out").prints("every figure recomputed");
}

#[test]
fn rescore_takes_another_scorer_and_calls_no_solver() {
    let model = Endpoint::start(|call| completion(&format!("The answer is **{}**.", call.word())));
    let machine = ordinary_study(&model.url, 3, "[scorer]\nkind = \"exact\"");
    assert_eq!(column(&machine, "passed"), json!([0, 0, 0]));
    let calls = model.calls().len();
    assert_eq!(machine.ok("rescore out --scorer answer --json").json()["passes_changed"], 3);
    machine.run("rescore out --scorer numeric").exits(2).says("cannot score task");

    let judge = Endpoint::start(|call| completion(if call.task() == 1 { "Verdict: PASS" } else { "Verdict: FAIL" }));
    machine.write("judge.toml", format!("[scorer]\n{}", judged_by(&judge.url)));
    machine.ok("rescore out --scorer judge.toml");
    assert_eq!((column(&machine, "passed"), model.calls().len()), (json!([0, 1, 0]), calls));
    machine.ok("verify out").prints("every figure recomputed");
}
