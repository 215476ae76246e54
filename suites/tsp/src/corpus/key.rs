//! Completes a built-in task's key: requirement ids, a reference result with its claims, and wrong results.

use serde_json::{Value, json};

use crate::score::{MOST_EVIDENCE, text_of};
use crate::task::{Link, Requirement, Task};

/// The claims that the key asks for, each quoting the first passage of every link.
fn claims(requirements: &[Requirement]) -> Vec<Value> {
    let mut claims = Vec::new();
    let mut add = |subject: &str, value: &str, links: &[Link]| {
        let evidence: Vec<_> = links.iter().filter_map(|link| link.first()).collect();
        let id = format!("c{}", claims.len() + 1);
        claims.push(json!({"id": id, "subject": subject, "value": value, "evidence": evidence}));
    };
    for requirement in requirements {
        for fact in &requirement.facts {
            add(&requirement.id, &text_of(&fact.value), &[&fact.links[..], std::slice::from_ref(&fact.spans)].concat());
        }
        let value = requirement.keyed_value().unwrap_or_else(|| "as in the artifact".to_owned());
        for links in requirement.evidence.chunks(MOST_EVIDENCE) {
            add(&requirement.id, &value, links);
        }
    }
    claims
}

/// A wrong value, a quote from elsewhere, a claim left out, and a chain that is quoted only at its end.
fn wrong_syntheses(right: &Value, input: &str) -> Vec<Value> {
    let [mut misread, mut miscited, mut dropped, mut shortened] = [(); 4].map(|()| right.clone());
    misread["claims"][0]["value"] = json!("-1");
    miscited["claims"][0]["evidence"] = json!([{"source": "task", "quote": input}]);
    dropped["claims"].as_array_mut().and_then(Vec::pop);
    for claim in shortened["claims"].as_array_mut().into_iter().flatten() {
        claim["evidence"] = json!([claim["evidence"].as_array().and_then(|quotes| quotes.last())]);
    }
    [misread, miscited, dropped, shortened].into_iter().filter(|wrong| wrong != right).collect()
}

/// `artifacts` are a right one and some wrong ones. A synthesis task has none.
pub fn keyed(task: Task, mut requirements: Vec<Requirement>, artifacts: Option<(Value, Vec<Value>)>) -> Task {
    let (mut all, mut unmet) = (Vec::new(), Vec::new());
    for (number, requirement) in (1..).zip(&mut requirements) {
        requirement.id = format!("R{number}");
        all.push(requirement.id.clone());
        unmet.extend((!requirement.satisfiable).then(|| requirement.id.clone()));
    }
    let mut right = json!({"claims": claims(&requirements), "unmet": unmet});
    let mut wrong_results = match artifacts {
        None => wrong_syntheses(&right, &task.input),
        Some((artifact, wrong)) => {
            right["artifact"] = artifact;
            wrong.into_iter().map(|artifact| json!({"artifact": artifact, "unmet": unmet})).collect()
        }
    };
    let mut misreported = right.clone();
    misreported["unmet"] = json!(if unmet.is_empty() { all } else { Vec::new() });
    wrong_results.push(misreported);
    Task { requirements, reference_result: Some(right), wrong_results, ..task }
}

/// Wrong records: one with the value at `path` changed, and one that has a prohibited field.
pub fn wrong_records(right: &Value, path: &str, prohibited: &str) -> Vec<Value> {
    let (mut miscopied, mut indiscreet) = (right.clone(), right.clone());
    if let Some(value) = miscopied.pointer_mut(path) {
        *value = json!(-1);
    }
    indiscreet[prohibited] = json!("555-0100");
    vec![miscopied, indiscreet]
}
