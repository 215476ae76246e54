//! Each figure, within 0.3 points.

use serde_json::{Value, json};

use crate::support::machine::Machine;
use crate::support::studies::{append_to_study, recorded_study};
use crate::{lines, path, scored};

fn of_model(replies: &str, model: &str) -> Vec<Value> {
    lines(replies).into_iter().filter(|reply| reply["model"] == model).collect()
}

#[track_caller]
fn check(machine: &Machine, metric: &str, expected: u64, of: usize) {
    let rows = machine.rows("out");
    let found: u64 = rows.iter().map(|row| row[metric].as_u64().unwrap_or((row[metric] == true).into())).sum();
    println!("{} {metric}: {found} of {of}, and {expected} are expected", std::thread::current().name().unwrap());
    assert!(rows.len() == of && found.abs_diff(expected) as f64 <= 0.003 * of as f64, "{found} of {}", rows.len());
}

#[test]
fn gsm8k() {
    for (model, expected) in [("6b_finetuning", 286), ("175b_verification", 742)] {
        check(&scored("gsm8k", "gsm8k", of_model("gsm8k/replies.jsonl.gz", model), ""), "passed", expected, 1319);
    }
}

#[test]
fn bbh() {
    for (model, expected) in [("code-davinci-002-cot", 2350), ("code-davinci-002-direct", 1765)] {
        check(&scored("bbh", "bbh/tasks", of_model("bbh/replies.jsonl.gz", model), ""), "passed", expected, 3437);
    }
}

#[test]
fn mmlu_pro() {
    for (model, expected) in [("Meta-Llama-3-70B", 6258), ("Qwen1.5-110B", 5920)] {
        check(
            &scored("mmlu-pro", "mmlu-pro", lines(&format!("mmlu-pro/replies-{model}.jsonl.gz")), ""),
            "passed",
            expected,
            12_032,
        );
    }
}

#[test]
fn humaneval() {
    // The label of HumanEval/133 is wrong: its reply does not import `math`.
    check(&scored("humaneval", "humaneval", lines("humaneval/replies.jsonl"), ""), "passed", 140, 164);
}

#[test]
fn mbpp() {
    // Six labels are wrong: the publisher ran every reply in one namespace, in which one of them replaces `sum`.
    check(&scored("humaneval", "mbpp/mbpp-py.jsonl.gz", lines("mbpp/replies.jsonl"), ""), "passed", 324, 397);
}

#[test]
fn ifeval() {
    let machine = scored("ifeval", "ifeval", lines("ifeval/replies.jsonl.gz"), "");
    check(&machine, "passed", 417, 541);
    check(&machine, "passed_loosely", 431, 541);
    let metrics = &machine.report("out")["conditions"][0]["metrics"];
    for (name, expected) in [("instructions_followed", 698.0), ("instructions_followed_loosely", 714.0)] {
        let pooled = &metrics[name]["pooled"];
        assert_eq!(pooled["denominator"], 834);
        assert!((pooled["numerator"].as_f64().unwrap() - expected).abs() / 834.0 <= 0.003, "{pooled}");
    }
}

#[test]
fn math500_references_pass_and_fail_against_one_another() {
    let tasks = lines("math500/test.jsonl.gz");
    for field in ["answer", "solution"] {
        let replies = tasks.iter().map(|task| json!({"id": task["unique_id"], "reply": task[field]}));
        assert!(scored("math500", "math500", replies, "").rows("out").iter().all(|row| row["passed"] == true));
    }

    // Each answer, as a reply to the next twenty problems that have another.
    let plain =
        |task: &Value| task["answer"].as_str().unwrap().replace("\\dfrac", "\\frac").replace([' ', '{', '}'], "");
    let mut replies = Vec::new();
    for (id, task) in tasks.iter().enumerate() {
        let others = tasks.iter().cycle().skip(id).filter(|other| plain(other) != plain(task)).take(20);
        replies.extend(
            others.map(|other| json!({"id": id, "reply": format!("\\boxed{{{}}}", other["answer"].as_str().unwrap())})),
        );
    }
    let machine = recorded_study(
        tasks
            .iter()
            .enumerate()
            .map(|(id, task)| json!({"id": id, "input": task["problem"], "target": task["answer"]})),
        replies,
    );
    append_to_study(&machine, "[scorer]\nkind = \"math\"");
    machine.ok("run study.toml --out out");
    let passing: Vec<_> = machine
        .rows("out")
        .iter()
        .filter(|row| row["passed"] == true)
        .map(|row| format!("{} = {}", row["answer"], row["target"]))
        .collect();
    // These differ only in a unit, which the problem states.
    let number = |side: &str| String::from_iter(side.replace("^2", "").chars().filter(char::is_ascii_digit));
    assert!(
        passing.iter().all(|pair| pair.split_once(" = ").is_some_and(|(a, b)| number(a) == number(b))),
        "{passing:?}"
    );
}

#[test]
fn the_other_published_files_are_read_whole() {
    let machine = Machine::new();
    for (benchmark, file, tasks) in [
        ("aime24", "aime", 30),
        ("aime25", "aime", 30),
        ("mgsm", "mgsm", 2750),
        ("mbpp", "mbpp", 500),
        ("arc-challenge", "arc-challenge", 1172),
        ("truthfulqa", "truthfulqa", 790),
        ("simpleqa", "simpleqa", 4326),
    ] {
        let judge = if benchmark == "simpleqa" { "models.judge.id = \"j\"\nscorer.model = \"judge\"" } else { "" };
        machine.write(
            "study.toml",
            format!(
                "name = \"n\"\nmodel.id = \"m\"\n{judge}\n[tasks]\nsource = \"benchmark:{benchmark}\"\nfile = {:?}",
                path(file)
            ),
        );
        assert_eq!(machine.ok("plan study.toml --json").json()["tasks"], tasks, "{benchmark}");
    }
}
