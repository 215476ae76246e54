//! C5 and its variants.

use crate::recursion::{DECISION, SIGNALS};

use super::families::{DEPTH_DISPUTED, DEPTH_SAID, LINING, claim, quote, synthesis};
use super::*;
use crate::metrics::*;

fn packet(claims: &[Value]) -> String {
    json!({"status": "partial", "claims": claims, "artifact": null, "open_loops": [], "unmet_requirements": ["R3"]})
        .to_string()
}

/// The three right claims, resting on these.
fn resting_on(references: [&str; 3]) -> Vec<Value> {
    let facts = [("c1", "R1", "40"), ("c2", "R1", "45"), ("c3", "R2", "brick")].into_iter().zip(references);
    facts.map(|((id, subject, value), reference)| claim(id, subject, value, json!([{"claim": reference}]))).collect()
}

fn result() -> String {
    json!({"claims": resting_on(["middle/c1", "middle/c2", "middle/c3"]), "unmet": ["R3"]}).to_string()
}

/// A frame, two children who agree on the lining and differ on the depth, Middle and End.
fn replies() -> [String; 5] {
    let lining = claim("c2", "R2", "brick", json!([quote("survey", LINING)]));
    let first = [claim("c1", "R1", "40", json!([quote("survey", DEPTH_SAID)])), lining];
    let second =
        [claim("c1", "r1", "45", json!([quote("letter", DEPTH_DISPUTED)])), claim("c1", "R2", "Brick.", json!([]))];
    [
        FRAME.into(),
        packet(&first),
        packet(&second),
        packet(&resting_on(["child-1/c1", "child-2/c1", "child-1/c2"])),
        result(),
    ]
}

/// Its two sources have about 3,000 tokens each.
fn long_synthesis() -> Task {
    let mut task = synthesis();
    task.sources.iter_mut().for_each(|source| source.text += &" Nothing else happened.".repeat(520));
    task
}

#[tokio::test]
async fn children_read_their_own_parts_and_the_merge_keeps_ids_and_conflicts() {
    let replies = replies();
    let (verdict, calls) = run(&synthesis(), "C5-forced", None, &replies.each_ref().map(String::as_str)).await;
    assert_eq!(steps(&calls), ["beginning", "child-1", "child-2", "middle", "end"]);
    let sees = |text| calls.iter().map(|call| last_turn(call).contains(text)).collect::<Vec<_>>();
    assert_eq!(sees("Source survey: It rained"), [true, true, false, false, false]);
    assert_eq!(sees("Source letter: Our line"), [true, false, true, false, false]);
    assert!(last_turn(&calls[3]).contains(r#"Conflicts: [{"subject": "r1", "claims": ["child-1/c1", "child-2/c1"]}]"#));
    assert!(last_turn(&calls[3]).contains("child-2/c1~2"), "a repeated id is told apart");
    for (call, reply) in calls.iter().zip(&replies).skip(3) {
        assert!(jsonschema::is_valid(call.schema.as_ref().unwrap(), &serde_json::from_str(reply).unwrap()));
    }
    let names =
        [metric::PASSED, RECOVERABILITY, CONSISTENCY, MERGE_CONFLICTS, CHILD_CELLS, DEPTH, DECISION, FAILED_CHILDREN];
    assert_eq!(names.map(|name| value(&verdict, name).unwrap()), [1., 1., 0.5, 1., 2., 1., 0., 0.]);
}

#[tokio::test]
async fn unsplit_it_sends_what_c4_sends() {
    let replies = [FRAME, PACKET, "RESULT"];
    let (typed, recursive) =
        (run(&synthesis(), "C4", None, &replies).await, run(&synthesis(), "C5", None, &replies).await);
    assert_eq!(format!("{:?}", typed.1), format!("{:?}", recursive.1));
    assert_eq!([DECISION, CHILD_CELLS].map(|name| value(&recursive.0, name)), [Some(0.0); 2]);
    assert_eq!([value(&typed.0, SIGNALS[0]), value(&recursive.0, MERGE_CONFLICTS)], [None; 2]);
}

#[tokio::test]
async fn the_trigger_splits_under_pressure_and_records_what_it_saw() {
    let replies = replies();
    let replies = replies.each_ref().map(String::as_str);
    let (verdict, calls) = run_within(16_000, &long_synthesis(), "C5", None, &replies).await;
    assert_eq!(
        [DECISION, CHILD_CELLS, metric::PASSED].map(|name| value(&verdict, name)),
        [Some(1.0), Some(2.0), Some(1.0)]
    );
    assert!(last_turn(&calls[0]).contains(LINING), "Beginning reads what fits");

    let tokens = |call: &Call| PromptSize::estimate(&call.prompt).likely() as f64;
    let whole = tokens(&run(&long_synthesis(), "C4", None, &[FRAME, PACKET]).await.1[1]);
    let sources = long_synthesis().sources.iter().map(|source| source.text.len()).sum::<usize>() as f64 / 4.0;
    let children = [tokens(&calls[1]), tokens(&calls[2])];
    let expected = [
        whole / 16_000.0,
        1.0,
        1.0 - children[0].max(children[1]) / whole,
        (children[0] + children[1] - sources) / whole,
    ];
    for (name, expected) in SIGNALS.into_iter().zip(expected) {
        assert!((value(&verdict, name).unwrap() - expected).abs() < 0.01, "{name} is not near {expected}");
    }
    assert_eq!(value(&run_within(64_000, &long_synthesis(), "C5", None, &replies).await.0, DECISION), Some(0.0));
}

#[tokio::test]
async fn a_failed_child_is_reported_and_a_span_can_be_fetched() {
    let [frame, first, ..] = replies();
    let replies = [&frame, &first, "prose", "more prose", r#"{"fetch": "span:child-1/c1"}"#, &packet(&[]), "{}"];
    let (verdict, calls) = run(&synthesis(), "C5-forced", None, &replies).await;
    assert_eq!(steps(&calls), ["beginning", "child-1", "child-2", "child-2/repair-1", "middle", "middle/fetch", "end"]);
    assert!(last_turn(&calls[4]).contains("child-2: failed") && last_turn(&calls[5]).contains("heavier than a van"));
    let names = [FAILED_CHILDREN, REPAIRS, ESCALATIONS, CONSISTENCY];
    assert_eq!(names.map(|name| value(&verdict, name)), [Some(1.0), Some(1.0), Some(1.0), None]);
}

#[tokio::test]
async fn a_summary_leads_to_a_source_only_through_a_quote_that_is_passed_on() {
    let first = format!("Depth 40: \"{DEPTH_SAID}\" It is brick.");
    let second = format!("\"{DEPTH_DISPUTED}\"");
    let mut claims = resting_on(["child-1", "child-2", "child-1"]);
    (claims[0]["evidence"][0], claims[1]["evidence"][0]) =
        (quote("survey", DEPTH_SAID), quote("letter", DEPTH_DISPUTED));
    let replies = [FRAME, &first, &second, &packet(&claims), &result()];
    let (verdict, calls) = run_within(16_000, &long_synthesis(), "C5-summary", None, &replies).await;
    assert!(calls[1].schema.is_none() && last_turn(&calls[3]).contains(&first));
    let names = [metric::PASSED, RECOVERABILITY, CONSISTENCY];
    assert_eq!(names.map(|name| value(&verdict, name)), [Some(0.0), Some(2.0 / 3.0), None]);
}

#[tokio::test]
async fn a_task_with_no_sources_is_forced_apart_by_its_subtasks() {
    let frame = FRAME.replace(r#""subtasks": []"#, r#""subtasks": ["six", "seven"]"#);
    let (verdict, calls) = run(&plain(), "C5-forced", None, &[&frame, PACKET, PACKET, PACKET, "9042"]).await;
    assert!(last_turn(&calls[2]).contains("this part of the work: seven"));
    assert_eq!([CHILD_CELLS, metric::PASSED].map(|name| value(&verdict, name)), [Some(2.0), Some(1.0)]);
}

#[tokio::test]
async fn with_no_end_the_packet_is_the_result() {
    let packet = PACKET.replace(r#""artifact": null"#, r#""artifact": "9042""#);
    let (verdict, calls) = run(&plain(), "C4-no-end", None, &[FRAME, &packet]).await;
    assert_eq!((calls.len(), verdict.output.as_deref()), (2, Some("Final answer: 9042")));
}
