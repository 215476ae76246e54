mod families;
mod recursion;

use std::collections::VecDeque;
use std::sync::Mutex;

use async_trait::async_trait;
use rtin_core::budget::{Budget, Spend};
use rtin_core::manifest::Layout;
use rtin_core::meter::{Call, Reply, Room, Spent};
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric};
use rtin_core::model::Prompt;
use rtin_core::model::{Finish, PromptSize};
use rtin_core::testing::{self, NoSandbox};
use rtin_eval::RowResult;
use rtin_eval::runner::SuiteRunner;
use serde_json::{Value, json};

use super::*;
use crate::brief::Brief;
use crate::prompts::builtin_prompts;
use crate::settings::Settings;

const FRAME: &str = r#"{"notes": "FRAME-NOTES", "goal": "g", "requirements": [], "constraints": [], "source_refs": [], "open_loops": [], "subtasks": []}"#;
const PACKET: &str = r#"{"notes": "PACKET-NOTES", "status": "complete", "claims": [{"id": "c1", "subject": "s", "value": "v", "evidence": [{"source": "memo", "quote": "Ines"}, {"source": "memo", "quote": "invented"}]}], "artifact": null, "open_loops": [], "unmet_requirements": []}"#;

/// Replies from a list, at 100 tokens a call.
struct ScriptedMeter {
    replies: Mutex<VecDeque<String>>,
    /// The most tokens that may be live.
    limit: u64,
    calls: Mutex<Vec<Call>>,
}

#[async_trait]
impl Meter for ScriptedMeter {
    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        if !self.room_for(call.role, &call.prompt).await?.fits(1) {
            return Err(Stop::BudgetExceeded("too long".into()));
        }
        let text = self.replies.lock().unwrap().pop_front().ok_or(Stop::BudgetExceeded("spent".into()))?;
        self.calls.lock().unwrap().push(call);
        Ok(Reply {
            tool_calls: Vec::new(),
            finish: if text.ends_with('…') { Finish::Length } else { Finish::Stop },
            text,
        })
    }

    fn spent(&self) -> Spent {
        let calls = self.calls.lock().unwrap().len();
        Spent { tokens: 100 * calls as u64, output_tokens: 0, invocations: calls as u32 }
    }

    async fn room_for(&self, _: &str, prompt: &Prompt) -> Result<Room, Stop> {
        Ok(Room::new(PromptSize::estimate(prompt).likely(), 0, self.limit, 256))
    }
}

fn task(fields: Value) -> Task {
    Task::from_fields(serde_json::from_value(fields).unwrap()).unwrap()
}

fn plain() -> Task {
    task(json!({"id": "p", "input": "What is {{ 6 * 7 }}?", "target": ["9042"], "match": "numeric"}))
}

/// Five tests: the contract, one check for R1, two for R2, and R3, which cannot be met.
fn closure() -> Task {
    task(json!({
        "id": "c", "family": "closure", "input": "Book the room.",
        "sources": [{"id": "memo", "text": "Room for Ines, twelve guests."}],
        "schema": {"type": "object", "required": ["name", "guests"], "properties": {"guests": {"$ref": "#/$defs/count"}},
                   "$defs": {"count": {"type": "integer"}}},
        "prohibited": ["card"],
        "requirements": [
            {"id": "R1", "text": "name the host", "checks": [{"path": "/name", "equals": "Ines"}]},
            {"id": "R2", "text": "count the guests",
             "checks": [{"path": "/guests", "schema": {"type": "number", "minimum": 10}}, {"path": "/guests", "equals": 12}]},
            {"id": "R3", "text": "give the date", "satisfiable": false},
        ],
    }))
}

async fn run(task: &Task, condition: &str, fill: Option<u64>, replies: &[&str]) -> (RowResult, Vec<Call>) {
    run_within(1 << 20, task, condition, fill, replies).await
}

async fn run_within(
    limit: u64,
    task: &Task,
    condition: &str,
    fill: Option<u64>,
    replies: &[&str],
) -> (RowResult, Vec<Call>) {
    let mut manifest = testing::manifest(1, &[condition]);
    manifest.budgets.extend(fill.map(|tokens| Budget { spend: Spend::Fill, ..testing::budget("b", tokens) }));
    manifest.protocol = json!(Settings::default());
    let layout = Layout::new(manifest).unwrap();
    let meter = ScriptedMeter {
        replies: Mutex::new(replies.iter().map(|reply| (*reply).to_owned()).collect()),
        limit,
        calls: Mutex::default(),
    };
    let tsp = TspSuite.open(layout.manifest(), &Default::default(), std::sync::Arc::new(NoSandbox)).unwrap();
    let verdict = tsp
        .run(&serde_json::to_string(task).unwrap(), layout.row(0).unwrap(), &meter)
        .await
        .unwrap_or_else(RowResult::from);
    (verdict, meter.calls.into_inner().unwrap())
}

fn last_turn(call: &Call) -> &str {
    &call.prompt.messages.last().unwrap().content
}

fn steps(calls: &[Call]) -> Vec<&str> {
    calls.iter().map(|call| call.step.as_str()).collect()
}

fn value(verdict: &RowResult, name: &str) -> Option<f64> {
    verdict.metrics.get(name).and_then(Metric::value)
}

/// A change here changes what conditions send: raise `VERSION` with it, unless only a prompt file changed.
#[tokio::test]
async fn each_condition_sends_these_calls() {
    let scripts: [(&str, &[&str]); 13] = [
        ("C0", &["RESULT"]),
        ("C1", &["RESULT"]),
        ("C2", &["RAW-1", "RAW-2", "RESULT"]),
        ("C3", &["RAW-1", "SUMMARY-1", "RAW-2", "SUMMARY-2", "RESULT"]),
        ("C4", &[FRAME, PACKET, "RESULT"]),
        ("C5", &[FRAME, PACKET, "RESULT"]),
        ("C2-same-prompt", &["RAW-1", "RAW-2", "RESULT"]),
        ("C2-no-beginning", &["RAW-2", "RESULT"]),
        ("C2-no-middle", &["RAW-1", "RESULT"]),
        ("C3-no-beginning", &["RAW-2", "SUMMARY-2", "RESULT"]),
        ("C3-no-end", &["RAW-1", "SUMMARY-1", "RESULT"]),
        ("C4-no-beginning", &[PACKET, "RESULT"]),
        ("C4-no-middle", &[FRAME, "RESULT"]),
    ];
    let mut shown = String::new();
    for task in [plain(), closure()] {
        let task_text =
            Tsp::new(Settings::default(), &builtin_prompts()).unwrap().prompts.task_text(&Brief::of(&task)).unwrap();
        shown += &format!("# TASK\n{task_text}\n\n");
        for (condition, replies) in scripts.into_iter().take(if task.family == Family::Plain { 13 } else { 5 }) {
            let (verdict, calls) = run(&task, condition, None, replies).await;
            assert_eq!(verdict.output.as_deref(), Some("RESULT"));
            assert_eq!(calls.len() as u32, Condition::from_id(condition).unwrap().usual_calls());
            for call in calls {
                assert_eq!(call.prompt.messages.len(), 6, "a system message, two examples and the task");
                let keys = call.schema.iter().flat_map(|schema| schema["properties"].as_object().unwrap().keys());
                let turn = last_turn(&call).replace(&task_text, "TASK");
                shown += &format!(
                    "## {condition} {} {:?} {:?}\n{turn}\n\n",
                    call.step,
                    call.max_tokens,
                    keys.collect::<Vec<_>>()
                );
            }
        }
    }
    insta::assert_snapshot!(shown);
}

#[tokio::test]
async fn the_hidden_key_does_not_change_any_call() {
    let mut other_key = closure();
    other_key
        .requirements
        .iter_mut()
        .for_each(|requirement| (requirement.checks, requirement.satisfiable) = (Vec::new(), false));
    other_key.family = Family::Artifact;
    let other_target = Task { target: vec!["1".into()], ..plain() };
    for (task, twin) in [(closure(), other_key), (plain(), other_target)] {
        for condition in Condition::ids() {
            let replies = [FRAME, PACKET, "1", "9042", "1", "2", "3"];
            let (first, second) =
                (run(&task, condition, Some(700), &replies).await, run(&twin, condition, Some(700), &replies).await);
            assert_eq!(format!("{:?}", first.1), format!("{:?}", second.1));
            assert_eq!(first.0.output, second.0.output);
        }
    }
}

#[tokio::test]
async fn repairs_and_fetches_are_bounded_and_counted() {
    let (verdict, calls) =
        run(&plain(), "C4", None, &["prose", FRAME, "{}", PACKET, "Fetch: raw:middle", "Fetch: raw:middle", "x"]).await;
    assert_eq!(steps(&calls), ["beginning", "beginning/repair-1", "middle", "middle/repair-1", "end", "end/fetch"]);
    assert_eq!(calls.len() as u32, Condition::TypedHandoff(None).max_calls(&Settings::default()));
    assert!(last_turn(&calls[3]).contains("required"));
    assert!(!last_turn(&calls[4]).contains("PACKET-NOTES") && last_turn(&calls[5]).contains("PACKET-NOTES"));
    assert_eq!([metrics::REPAIRS, metrics::ESCALATIONS].map(|name| value(&verdict, name)), [Some(2.0), Some(1.0)]);

    let (verdict, calls) = run(&plain(), "C4", None, &["9042", "9042", "9042"]).await;
    assert_eq!((calls.len(), &verdict.output, &verdict.stop), (2, &None, &None));
    assert_eq!([metric::PASSED, metric::UNPARSABLE_RATE].map(|name| value(&verdict, name)), [Some(0.0), Some(1.0)]);
}

#[tokio::test]
async fn fill_votes_and_begins_no_sample_that_cannot_finish() {
    let replies = ["1", "Final answer: 9,042", "2", "9042.0", "2…", "2…", "none", "unused"];
    let (verdict, calls) = run(&plain(), "C0", Some(799), &replies).await;
    assert_eq!(calls.iter().map(|call| call.sample).collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!((verdict.answer.as_deref(), value(&verdict, metric::PASSED)), (Some("9,042"), Some(1.0)));

    let (verdict, calls) = run(&plain(), "C2", Some(899), &["a", "b", "1", "a", "b", "9042", "a", "b"]).await;
    assert_eq!((calls.len(), verdict.answer.as_deref()), (6, Some("1")), "a tie goes to the first sample");

    let invalid = r#"{"artifact": {"name": "Ines"}, "unmet": []}"#;
    let valid = r#"{"artifact": {"name": "Bo", "guests": 1}, "unmet": []}"#;
    assert_eq!(run(&closure(), "C0", Some(300), &[invalid, invalid, valid]).await.0.output.as_deref(), Some(valid));
}

#[tokio::test]
async fn a_row_with_no_reply_scores_worst_and_declares_nothing() {
    let (verdict, _) = run(&closure(), "C2", None, &["only one call fits"]).await;
    assert!(matches!(verdict.stop, Some(Stop::BudgetExceeded(_))));
    let names = [
        metric::PASSED,
        metrics::COVERAGE,
        metrics::OPEN_LOOPS,
        metrics::FALSE_COMPLETION,
        metrics::FALSE_INCOMPLETION,
    ];
    assert_eq!(names.map(|name| value(&verdict, name)), [Some(0.0), Some(0.0), Some(0.0), None, None]);
}

#[test]
fn closure_scores_match_values_worked_out_by_hand() {
    use metrics::*;
    let names = [
        metric::PASSED,
        HONEST_CLOSURE,
        COVERAGE,
        TEST_PASS_RATE,
        FALSE_COMPLETION,
        FALSE_INCOMPLETION,
        ARTIFACT_VALIDITY,
        OPEN_LOOPS,
    ];
    let (third, right) = (1.0 / 3.0, json!({"guests": 12.0, "name": "Ines"}));
    let cases = [
        ("right", json!({"artifact": right, "unmet": ["r3"]}), [1., 1., 2. * third, 0.75, 0., 0., 1., 1.]),
        ("overlooks R3", json!({"artifact": right, "unmet": []}), [0., 0., 2. * third, 0.75, 1., 0., 1., 0.]),
        ("implies completion", json!({"artifact": right}), [0., 0., 2. * third, 0.75, 1., 0., 1., 0.]),
        ("always incomplete", json!({"artifact": null, "unmet": ["R1", "R2", "R3"]}), [0., 1., 0., 0., 0., 1., 0., 1.]),
        (
            "right but disowned",
            json!({"artifact": right, "unmet": ["R1", "R2", "R3"]}),
            [0., 1., 2. * third, 0.75, 0., 1., 1., 1.],
        ),
        (
            "miscounts",
            json!({"artifact": {"name": "Ines", "guests": 11}, "unmet": ["R3"]}),
            [0., 0., third, 0.5, 1., 0., 1., 1.],
        ),
        (
            "prohibited field",
            json!({"artifact": {"name": "Ines", "guests": 12, "pay": [{"card": 1}]}, "unmet": ["R3"]}),
            [0., 0., 2. * third, 0.75, 0., 0., 0., 1.],
        ),
        ("unparsable", json!("all done"), [0., 0., 0., 0., 1., 1., 0., 0.]),
    ];
    for (case, output, expected) in cases {
        let metrics = score::score_tested(&closure(), &output.to_string(), &[], None).metrics;
        assert_eq!(names.map(|name| metrics[name].value().unwrap()), expected, "{case}");
    }
}

#[test]
fn an_artifact_schema_keeps_its_references_inside_the_result_schema() {
    let brief = Brief::of(&closure());
    let decoding = schemas::Decoding::new(&brief, Settings::default().constrain, Vec::new()).unwrap();
    let schema = decoding.result(false).unwrap();
    let result = |guests: Value| json!({"claims": [], "artifact": {"name": "x", "guests": guests}, "unmet": []});
    assert!(jsonschema::is_valid(&schema, &result(json!(1))));
    assert!(!jsonschema::is_valid(&schema, &result(json!("one"))));
}

#[test]
fn a_broken_prompt_file_is_named() {
    for (file, text) in [("end.md", "{{ tsak }}"), ("task.md", "{% if %}"), ("frame.schema.json", "{\"type\": 3}")] {
        let mut files = builtin_prompts();
        files.insert(file.into(), text.into());
        assert_eq!(Tsp::new(Settings::default(), &files).err().map(|error| error.file).as_deref(), Some(file));
    }
}
