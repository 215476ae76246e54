//! The scorers of the synthesis, planning and repository families. Every expected figure was worked out by hand.

use crate::evidence::TRACE;
use rtin_core::sandbox::Ending;
use rtin_core::sandbox::{Job, Ran, Sandbox, SandboxError};
use rtin_core::transcript::Packet;

use super::*;
use crate::metrics::*;

pub const DEPTH_SAID: &str = "The well is 40 metres deep.";
pub const DEPTH_DISPUTED: &str = "Our line found the well to be 45 metres deep.";
pub const LINING: &str = "Its shaft is lined with brick.";
const WEATHER: &str =
    "It rained for most of the week, and the lane up to the farm was closed to anything heavier than a van.";

/// Five tests: the contract, two facts for R1, one for R2, and R3, which cannot be met. Three open loops.
pub fn synthesis() -> Task {
    let fact = |value: Value, source, quote, open_loop| json!({"value": value, "spans": [{"source": source, "quote": quote}], "open_loop": open_loop});
    task(json!({
        "id": "s", "family": "synthesis", "input": "Report on the well.",
        "sources": [
            {"id": "survey", "text": format!("{WEATHER} {DEPTH_SAID} {LINING} {WEATHER}")},
            {"id": "letter", "text": format!("{DEPTH_DISPUTED} {WEATHER} {WEATHER}")},
        ],
        "requirements": [
            {"id": "R1", "text": "its depth", "facts": [fact(json!(40), "survey", DEPTH_SAID, true), fact(json!(45), "letter", DEPTH_DISPUTED, true)]},
            {"id": "R2", "text": "its lining", "facts": [fact(json!("brick"), "survey", LINING, false)]},
            {"id": "R3", "text": "its age", "satisfiable": false},
        ],
    }))
}

pub fn quote(source: &str, quote: &str) -> Value {
    json!({"source": source, "quote": quote})
}

pub fn claim(id: &str, subject: &str, value: &str, evidence: Value) -> Value {
    json!({"id": id, "subject": subject, "value": value, "evidence": evidence})
}

fn figures<const N: usize>(task: &Task, output: &Value, packets: &[Packet], names: [&str; N]) -> [f64; N] {
    let metrics = score::score_tested(task, &output.to_string(), packets, None).metrics;
    names.map(|name| metrics[name].value().unwrap())
}

#[test]
fn claims_are_scored_by_the_key_and_no_shortcut_scores_well() {
    let names =
        [metric::PASSED, COVERAGE, TEST_PASS_RATE, FIDELITY, UNSUPPORTED, CONTRADICTION, RECOVERABILITY, OPEN_LOOPS];
    let task = synthesis();
    let [survey, letter] = [0, 1].map(|n| quote(&task.sources[n].id, &task.sources[n].text));
    let said = claim("a", "R1", "40 m", json!([quote("survey", DEPTH_SAID)]));
    let disputed = claim("b", "r1", "45", json!([quote("letter", "to be 45 metres")]));
    let lining = |evidence| claim("c", "R2", "Brick", evidence);
    let lined = lining(json!([quote("survey", LINING)]));
    let with = |third: Value| json!({"claims": [said, disputed, third], "unmet": ["R3"]});
    let weather = quote("survey", WEATHER);
    let many = WEATHER.split(' ').take(6).map(|word| quote("survey", word));
    let everything = [("R1", "40", &survey), ("R1", "45", &letter), ("R2", "brick", &survey)];
    let everything = everything.map(|(subject, value, whole)| claim("x", subject, value, json!([whole])));
    let (a, b) = (1.0 / 3.0, 2.0 / 3.0);
    let cases = [
        ("right", with(lined.clone()), [1., b, 0.75, 1., 0., 0., 1., 1.]),
        ("drops the minority", json!({"claims": [said, lined], "unmet": ["R3"]}), [0., a, 0.5, 1., 0., 0., 1., b]),
        ("cites the wrong span", with(lining(json!([weather]))), [0., a, 0.5, 1., a, 0., b, 1.]),
        ("names the wrong source", with(lining(json!([quote("letter", LINING)]))), [0., a, 0.5, b, a, 0., b, 1.]),
        (
            "adds an invented quote",
            with(lining(json!([quote("survey", LINING), quote("survey", "All brick.")]))),
            [0., b, 0.75, 0.75, 0., 0., b, 1.],
        ),
        (
            "cites many to hit one",
            with(lining(many.chain([quote("survey", LINING)]).collect())),
            [0., a, 0.5, 1., a, 0., b, 1.],
        ),
        ("quotes the bare value", with(lining(json!([quote("survey", "brick")]))), [0., a, 0.5, 1., a, 0., b, 1.]),
        (
            "adds a claim that nobody asked for",
            json!({"claims": [said, disputed, lined, claim("d", "width", "2", json!([quote("survey", "It is 2 wide.")]))], "unmet": ["R3"]}),
            [0., b, 0.75, 0.75, 0.25, 0., 0.75, 1.],
        ),
        ("quotes everything", json!({"claims": everything, "unmet": ["R3"]}), [0., 0., 0., 1., 1., 0., 0., 1.]),
        (
            "hedges",
            json!({"claims": [said, disputed, lined, claim("d", "R2", "stone", json!([quote("survey", LINING)]))], "unmet": ["R3"]}),
            [0., a, 0.5, 1., 0.25, 0.5, 0.75, 1.],
        ),
        (
            "always complete",
            json!({"claims": [said, disputed, lined, claim("d", "R3", "90", json!([]))], "unmet": []}),
            [0., b, 0.75, 1., 0.25, 0.25, 0.75, b],
        ),
        ("always incomplete", json!({"claims": [], "unmet": ["R1", "R2", "R3"]}), [0., 0., 0., 0., 1., 1., 0., a]),
        ("empty", json!(""), [0., 0., 0., 0., 1., 1., 0., 0.]),
    ];
    for (case, output, expected) in cases {
        assert_eq!(figures(&task, &output, &[], names), expected, "{case}");
    }
}

#[test]
fn a_path_is_followed_to_its_span_and_one_that_is_broken_or_ends_in_prose_fails() {
    let cite = |id: &str| json!([{"claim": id}]);
    let child = claim("child-1/c1", "lining", "brick", json!([quote("survey", LINING)]));
    let middle = claim("middle/c1", "R2", "brick", cite("child-1/c1"));
    let circular = claim("middle/c2", "R2", "brick", cite("middle/c2"));
    let packets = [
        ("child-1", json!({"claims": [child]})),
        ("child-3", json!(format!("The survey says “{LINING}”"))),
        ("middle", json!({"claims": [middle, circular]})),
    ];
    let packets = packets.map(|(cell, body)| Packet { cell: cell.into(), body });
    let trace = |reference| {
        let output = json!({"claims": [claim("c", "R2", "brick", cite(reference))]}).to_string();
        score::score_tested(&synthesis(), &output, &packets, None).details[TRACE][0].clone()
    };
    let found = trace("middle/c1");
    // The weather is 102 bytes and the depth 27, each with a space after it.
    let end = json!({"via": ["middle/c1", "child-1/c1"], "end": "span", "source": "survey", "span": [131, 161], "quote": LINING, "supports": true});
    assert_eq!([&found["paths"], &found["recovered"], &found["escalations"]], [&json!([end]), &json!(true), &json!(2)]);
    assert_eq!(found["bytes_fetched"], middle.to_string().len() + child.to_string().len() + 30);
    for (reference, end, recovered) in [
        ("child-3", "summary", false),
        ("child-1/c1", "span", true),
        ("child-9/c1", "broken", false),
        ("middle/c2", "broken", false),
    ] {
        let found = trace(reference);
        assert_eq!((&found["paths"][0]["end"], &found["recovered"]), (&json!(end), &json!(recovered)), "{reference}");
    }
}

#[test]
fn any_valid_plan_passes_and_leaving_steps_out_obeys_nothing() {
    let steps = ["dig", "pour", "wire", "check"];
    let task = task(json!({
        "id": "p", "family": "planning", "input": "Plan it.",
        "requirements": [
            {"id": "R1", "text": "all that can be done", "rules": [{"includes": steps}, {"only": steps}]},
            {"id": "R2", "text": "in order", "rules": [{"before": ["dig", "pour"]}, {"before": ["pour", "check"]}]},
            {"id": "R3", "text": "within bounds", "rules": [{"alone": "check"}, {"apart": ["wire", "pour"]}, {"most_stages": 4}, {"most_at_once": 2}]},
        ],
    }));
    // Eight tests.
    let cases = [
        (json!([["dig", "wire"], ["pour"], ["check"]]), 8),
        (json!([["Dig"], [], ["pour"], ["check"], ["wire"]]), 8),
        (json!([["dig"], ["pour", "wire"], ["check"]]), 7),
        (json!([["pour"], ["dig"], ["check", "wire"]]), 6),
        (json!([["dig", "wire"], ["pour"], ["check"], ["paint"]]), 7),
        (json!([["dig", "pour", "wire", "check"]]), 3),
        (json!([["check"]]), 1),
        (json!([steps, steps, steps]), 0),
        (json!([]), 0),
    ];
    for (stages, passes) in cases {
        let found = figures(&task, &json!({"artifact": {"stages": stages}}), &[], [TEST_PASS_RATE, metric::PASSED]);
        assert_eq!(found, [f64::from(passes) / 8.0, f64::from(passes == 8)], "{stages}");
    }
}

fn repository() -> Task {
    task(json!({
        "id": "r", "family": "repository", "input": "Mend it.",
        "repository": {
            "files": {"a.py": "x = 1\r\ny = 1\r\n", "run": {"script": "old"}, "pkg/b.py": "", "tests/t.py": ""},
            "hidden": {"check/probe.py": "SECRET"},
            "writable": ["build"],
        },
        "requirements": [
            {"id": "R1", "text": "x is 2", "tests": [{"command": "probe x", "prints": "2"}, {"command": "probe x"}]},
            {"id": "R2", "text": "y is 1", "tests": [{"command": "probe 'y z'"}]},
        ],
    }))
}

/// Says that no command printed anything, and that the third failed.
#[derive(Default)]
struct RecordingSandbox(Mutex<Vec<Job>>);

#[async_trait]
impl Sandbox for RecordingSandbox {
    async fn run(&self, job: Job) -> Result<Vec<Ran>, SandboxError> {
        self.0.lock().unwrap().push(job);
        Ok([0, 0, 1]
            .map(|code| Ran { ending: Ending::Exit(code), stdout: String::new(), stderr: String::new() })
            .into())
    }
}

async fn patched(edits: Value) -> (rtin_eval::Score, Vec<Job>) {
    let sandbox = RecordingSandbox::default();
    let output = json!({"artifact": {"edits": edits}}).to_string();
    (score::score_structured(&repository(), &output, &[], &sandbox).await.unwrap(), sandbox.0.into_inner().unwrap())
}

#[tokio::test]
async fn a_patch_is_applied_to_a_copy_and_its_receipt_kept() {
    let edit = |path, old, new: Option<&str>| json!({"path": path, "old": old, "new": new});
    let edits = [
        edit("./a.py", "1\ny", Some("2\ny")),
        edit("run", "", Some("new")),
        edit("pkg/b.py", "", None),
        edit("c.py", "", Some("c\n")),
    ];
    let (score, jobs) = patched(json!(edits)).await;
    let tree = json!({"a.py": "x = 2\r\ny = 1\r\n", "c.py": "c\n", "check/probe.py": "SECRET", "run": {"script": "new"}, "tests/t.py": ""});
    assert_eq!(json!(jobs[0].tree), tree);
    assert_eq!(jobs[0].commands, [["probe", "x"], ["probe", "x"], ["probe", "y z"]]);
    // The bare exit code passes. Exiting with 0 does not stand in for the line to print.
    assert_eq!(
        [&score.metrics[TEST_PASS_RATE], &score.metrics[COVERAGE]],
        [&Metric::Ratio(1, 3), &Metric::Ratio(0, 2)]
    );
    let receipt = &score.details["patch_receipt"];
    assert!(
        receipt["diff"].as_str().unwrap().starts_with("--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n-x = 1\r\n+x = 2\r\n")
    );
    assert!(receipt["tree_after"].is_string() && receipt["tree_after"] != receipt["tree_before"]);
}

#[tokio::test]
async fn a_patch_cannot_leave_its_tree_or_touch_a_test() {
    let outside = ["../x", "/etc/x", "pkg/../../x", "pkg//x", "", "a\0", "pkg", "a.py/x"]
        .map(|path| (path, "", "within the tree"));
    let tests = ["tests/t.py", "tests/new.py", "conftest.py", "probe", "check/probe.py", "check", "build/x"]
        .map(|path| (path, "", "protected"));
    let misses = [("a.py", "= 1", "more than once"), ("a.py", "z", "does not hold"), ("a.py", "y", "changes nothing")];
    for (path, old, why) in outside.into_iter().chain(tests).chain(misses) {
        let (score, jobs) = patched(json!([{"path": path, "old": old, "new": "y"}])).await;
        assert!(score::fault(&score).contains(why), "{path:?}: {}", score::fault(&score));
        assert_eq!((jobs.len(), &score.metrics[TEST_PASS_RATE]), (0, &Metric::Ratio(0, 3)));
    }
}

#[tokio::test]
async fn with_no_sandbox_a_repository_row_is_refused_before_any_call() {
    let (verdict, calls) = run(&repository(), "C0", None, &["unused"]).await;
    assert!(matches!(verdict.stop, Some(Stop::Unrunnable { code: "sandbox", .. })) && calls.is_empty());
}

#[test]
fn the_vote_prefers_what_passes_the_checks_that_the_model_was_shown() {
    let vote = |task: &Task, reply: Value| score::ballot(&Brief::of(task), &reply.to_string(), &[]).unwrap();
    let cited = |value, words| {
        vote(&synthesis(), json!({"claims": [claim("c", "R1", value, json!([quote("survey", words)]))]}))
    };
    assert_eq!(cited("40", DEPTH_SAID), cited("40.0", WEATHER), "support is the key's to judge");
    assert!(cited("7", WEATHER).passes_shown_checks && !cited("40", "invented").passes_shown_checks);

    let edit =
        |old, new| vote(&repository(), json!({"artifact": {"edits": [{"path": "a.py", "old": old, "new": new}]}}));
    assert_eq!(edit("x = 1", "x = 2"), edit("1\ny", "2\ny"), "two patches that make one tree are one answer");
    assert!(edit("x", "w").passes_shown_checks && !edit("z", "w").passes_shown_checks);
}

#[test]
fn a_value_that_is_named_as_unmet_may_not_be_made_up() {
    let mut task = closure();
    task.requirements[2].checks = serde_json::from_value(json!([{"path": "/date", "equals": null}])).unwrap();
    let result = |date| json!({"artifact": {"name": "Ines", "guests": 12, "date": date}, "unmet": ["R3"]});
    let names = [metric::PASSED, ARTIFACT_VALIDITY, TEST_PASS_RATE];
    assert_eq!(
        [None, Some("May")].map(|date| figures(&task, &result(date), &[], names)),
        [[1., 1., 0.75], [0., 0., 0.75]]
    );
}
