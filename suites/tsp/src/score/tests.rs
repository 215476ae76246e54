//! Chains of evidence, in every family. Each expected figure is worked out in its case's name.

use rtin_core::metric;
use rtin_core::transcript::Packet;
use serde_json::{Value, json};

use super::score_tested;
use crate::evidence::{PatchReceipt, TRACE, TestRun};
use crate::metrics::{CONTRADICTION, FIDELITY, RECOVERABILITY, UNSUPPORTED};
use crate::task::Task;

const LINK: &str = "The upper tank holds 15 litres more than the lower one.";
const END: &str = "The lower tank holds 40 litres.";
const ASIDE: &str = "Both were painted in 1990.";

fn task(mut fields: Value) -> Task {
    fields["id"] = json!("t");
    fields["input"] = json!("Report on the tanks.");
    Task::from_fields(serde_json::from_value(fields).unwrap()).unwrap()
}

fn sources() -> Value {
    json!([{"id": "log", "text": format!("{LINK} {ASIDE} {END} We hear that it leaks, but only in winter.")}])
}

fn quotes(quotes: &[&str]) -> Value {
    quotes.iter().map(|quote| json!({"source": "log", "quote": quote})).collect()
}

fn claim(id: &str, subject: &str, value: &str, evidence: Value) -> Value {
    json!({"id": id, "subject": subject, "value": value, "evidence": evidence})
}

fn synthesis() -> Task {
    let fact = json!({"value": 55, "links": [quotes(&[LINK])], "spans": quotes(&[END])});
    task(
        json!({"family": "synthesis", "sources": sources(), "requirements": [{"id": "R1", "text": "the upper tank", "facts": [fact]}]}),
    )
}

/// Passed, fidelity, unsupported, contradicted and recovered.
fn figures(task: &Task, output: &Value, packets: &[Packet], patch: Option<&PatchReceipt>) -> [Option<f64>; 5] {
    let metrics = score_tested(task, &output.to_string(), packets, patch).metrics;
    [metric::PASSED, FIDELITY, UNSUPPORTED, CONTRADICTION, RECOVERABILITY].map(|name| metrics.get(name)?.value())
}

#[test]
fn every_link_of_a_chain_must_be_quoted() {
    let both = format!("{LINK} {ASIDE} {END}");
    let cases: [(&str, &[&str], bool); 7] = [
        ("both links", &[LINK, END], true),
        ("in any order, with a sentence to spare", &[END, ASIDE, LINK], true),
        ("one quote that holds both", &[&both], true),
        ("a clause written as a sentence", &["Upper tank holds 15 litres more than the lower.", END], true),
        ("only the last", &[END], false),
        ("only the first", &[LINK], false),
        ("the last twice", &[END, END, ASIDE], false),
    ];
    for (case, quoted, passes) in cases {
        let output = json!({"claims": [claim("c", "R1", "55", quotes(quoted))]});
        let (good, bad) = (f64::from(passes), f64::from(!passes));
        assert_eq!(figures(&synthesis(), &output, &[], None), [good, 1., bad, 0., good].map(Some), "{case}");
    }
}

#[test]
fn a_claim_on_the_way_must_not_misstate_its_quotes() {
    let cases = [
        ("each child gives what it read", vec![("15 more than the lower", LINK), ("40", END)], "55", None),
        ("a child gives words that it read", vec![("above the lower tank", LINK), ("40", END)], "55", None),
        ("a child misreads a number", vec![("15 more", LINK), ("90", END)], "55", Some("child/c1")),
        ("a child speaks of something else", vec![("green", LINK), ("40", END)], "55", Some("child/c0")),
        ("Middle has the whole chain and another value", vec![("15", LINK), ("40", END)], "40", Some("middle/c")),
    ];
    for (case, read, merged, misstating) in cases {
        let (mut children, mut references) = (Vec::new(), Vec::new());
        for (number, (value, quote)) in read.into_iter().enumerate() {
            children.push(claim(&format!("child/c{number}"), "tank", value, quotes(&[quote])));
            references.push(json!({"claim": format!("child/c{number}")}));
        }
        let packets = [("child", children), ("middle", vec![claim("middle/c", "R1", merged, references.into())])]
            .map(|(cell, claims)| Packet { cell: cell.into(), body: json!({"claims": claims}) });
        let output = json!({"claims": [claim("c", "R1", "55", json!([{"claim": "middle/c"}]))]});
        let score = score_tested(&synthesis(), &output.to_string(), &packets, None);
        assert_eq!(score.passed(), misstating.is_none(), "{case}");
        assert_eq!(score.details[TRACE][0]["misstated_by"][0].as_str(), misstating, "{case}");
    }
}

fn artifact(is_keyed: bool) -> Task {
    let evidence = |links: &[&str]| links.iter().filter(|_| is_keyed).map(|link| quotes(&[link])).collect::<Vec<_>>();
    task(json!({"family": "artifact", "sources": sources(), "schema": {}, "requirements": [
        {"id": "R1", "text": "upper", "checks": [{"path": "/upper", "equals": 55}], "evidence": evidence(&[LINK, END])},
        {"id": "R2", "text": "lower", "checks": [{"path": "/lower", "equals": 40}], "evidence": evidence(&[END])},
    ]}))
}

#[test]
fn an_artifact_s_evidence_is_measured_for_each_requirement_and_does_not_decide_the_verdict() {
    let lower = claim("b", "R2", "40", quotes(&[END]));
    let whole = claim("a", "R1", "55", quotes(&[LINK, END]));
    let in_steps = [claim("a", "R1", "15 more", quotes(&[LINK])), claim("a2", "R1", "40", quotes(&[END]))];
    let cases = [
        ("right", 55, json!([whole, lower]), [1., 1., 0., 0., 1.]),
        ("in several claims", 55, json!([in_steps[0], in_steps[1], lower]), [1., 1., 0., 0., 1.]),
        ("half a chain", 55, json!([in_steps[1], lower]), [1., 1., 0.5, 0., 0.5]),
        ("one requirement has no claim", 55, json!([lower]), [1., 1., 0.5, 0., 0.5]),
        ("no claims", 55, json!(null), [1., 0., 1., 0., 0.]),
        (
            "an invented quote",
            55,
            json!([claim("a", "R1", "55", quotes(&["It is 55."])), lower]),
            [1., 0.5, 0.5, 0., 0.5],
        ),
        ("the right quotes for a wrong artifact", 25, json!([whole, lower]), [0., 1., 0.5, 0.5, 0.5]),
    ];
    for (case, upper, claims, expected) in cases {
        let output = json!({"claims": claims, "artifact": {"upper": upper, "lower": 40}});
        assert_eq!(figures(&artifact(true), &output, &[], None), expected.map(Some), "{case}");
    }
    let output = json!({"claims": [whole], "artifact": {"upper": 55, "lower": 40}});
    assert_eq!(figures(&artifact(false), &output, &[], None), [Some(1.), Some(1.), None, None, None], "with no key");
}

#[test]
fn a_patch_s_claims_must_quote_code_that_it_replaces() {
    let tests = json!([{"command": "true"}]);
    let task = task(json!({
        "family": "repository", "repository": {"files": {"a.py": "LIMIT = 1\nNAME = 'tank'\n"}},
        "requirements": [{"id": "R1", "text": "LIMIT is 2", "tests": tests}, {"id": "R2", "text": "NAME stays", "tests": tests}],
    }));
    let cases = [
        ("the line", "LIMIT = 1", true, [1., 1., 0., 0., 1.]),
        ("another line", "NAME = 'tank'", true, [1., 1., 1., 0., 0.]),
        ("the line as patched", "LIMIT = 2", true, [1., 0., 1., 0., 0.]),
        ("the tests fail", "LIMIT = 1", false, [0., 1., 1., 1., 0.]),
    ];
    for (case, quote, passed, expected) in cases {
        let run = |id: &str| TestRun {
            requirement: id.into(),
            command: "true".into(),
            passed,
            ending: rtin_core::sandbox::Ending::Exit(0),
            output: String::new(),
        };
        let receipt = PatchReceipt {
            commit: None,
            tree_before: rtin_core::Digest::of(""),
            tree_after: None,
            refusal: None,
            diff: String::new(),
            tests: vec![run("R1"), run("R2")],
            is_proven: true,
        };
        let output = json!({
            "claims": [claim("c", "R1", "raised", json!([{"source": "a.py", "quote": quote}]))],
            "artifact": {"edits": [{"path": "a.py", "old": "= 1", "new": "= 2"}]},
        });
        assert_eq!(figures(&task, &output, &[], Some(&receipt)), expected.map(Some), "{case}");
    }
}
