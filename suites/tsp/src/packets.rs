//! Frames and packets as later cells see them, and the merge of children's packets.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rtin_core::text::spaced_json;
use rtin_core::transcript::Packet;
use serde_json::{Value, json};

use super::brief::{Brief, Form};
use super::quotes;
use super::score::{canonical, quantity, text_of};
use rtin_eval::objects::Object;

pub const MERGE: &str = "merge";

pub fn raw_reference(cell: &str) -> String {
    format!("raw:{cell}")
}

pub fn claims_of(body: &Value) -> &[Value] {
    body["claims"].as_array().map_or(&[], Vec::as_slice)
}

/// Notes stay behind in the raw output. Each claim's id gains its cell's name, and each quote its byte offsets in the
/// source, or null where the source does not hold it.
pub fn handed_on(mut object: Object, cell: &str, brief: &Brief) -> Packet {
    object.shift_remove("notes");
    let mut ids = HashSet::new();
    let claims = object.get_mut("claims").and_then(Value::as_array_mut).into_iter().flatten();
    for (position, claim) in (1..).zip(claims.filter_map(Value::as_object_mut)) {
        let mut id = format!("{cell}/{}", claim.get("id").map(text_of).unwrap_or_default());
        while !ids.insert(id.clone()) {
            id += &format!("~{position}");
        }
        claim.insert("id".into(), id.into());
        let evidence = claim.get_mut("evidence").and_then(Value::as_array_mut).into_iter().flatten();
        for citation in evidence.filter(|evidence| evidence.get("quote").is_some()) {
            let text = citation["source"].as_str().and_then(|id| brief.source_text(id));
            let place =
                text.zip(citation["quote"].as_str()).and_then(|(text, quote)| quotes::locate(text, quote).next());
            citation["span"] = json!(place.map(|place| [place.start, place.end]));
        }
    }
    object.insert("raw".into(), raw_reference(cell).into());
    Packet { cell: cell.to_owned(), body: object.into() }
}

/// The ids that a later cell may give as evidence.
pub fn citable(packets: &[Packet]) -> Vec<&str> {
    packets.iter().flat_map(|packet| claims_of(&packet.body)).filter_map(|claim| claim["id"].as_str()).collect()
}

/// The result that a Resolution Packet amounts to, for a condition with no End.
pub fn as_result(packet: &Value, form: Form) -> String {
    let unmet = &packet["unmet_requirements"];
    match form {
        Form::Plain => format!("Final answer: {}", text_of(&packet["artifact"])),
        Form::Claims => spaced_json(&json!({"claims": packet["claims"], "unmet": unmet})),
        _ => spaced_json(&json!({"claims": packet["claims"], "artifact": packet["artifact"], "unmet": unmet})),
    }
}

pub struct Merge {
    /// What Middle is shown.
    pub shown: String,
    /// Subjects that two or more children assert.
    pub shared: usize,
    /// Those of them to which the children give different values, each with its claims' ids.
    pub conflicts: Vec<Value>,
}

/// Whether every child gives the same values. "40 metres" is "40" where a child gives the bare number.
fn agree(claims: &[(&str, &Value)]) -> bool {
    let given: Vec<_> = claims.iter().map(|(_, claim)| canonical(&text_of(&claim["value"]))).collect();
    let mut values_by_child = BTreeMap::<&str, BTreeSet<String>>::new();
    for ((cell, _), value) in claims.iter().zip(&given) {
        values_by_child
            .entry(cell)
            .or_default()
            .insert(quantity(value).filter(|bare| given.contains(bare)).unwrap_or(value.clone()));
    }
    values_by_child.values().collect::<BTreeSet<_>>().len() == 1
}

pub fn merge(children: &[Packet]) -> Merge {
    let mut subjects = BTreeMap::<String, Vec<(&str, &Value)>>::new();
    for Packet { cell, body } in children {
        for claim in claims_of(body) {
            subjects.entry(text_of(&claim["subject"]).trim().to_lowercase()).or_default().push((cell, claim));
        }
    }
    subjects.retain(|_, claims| claims.iter().any(|(cell, _)| *cell != claims[0].0));
    let conflict = |(subject, claims): (&String, &Vec<(&str, &Value)>)| json!({"subject": subject, "claims": claims.iter().map(|(_, claim)| &claim["id"]).collect::<Vec<_>>()});
    let conflicts: Vec<_> = subjects.iter().filter(|(_, claims)| !agree(claims)).map(conflict).collect();
    let line = |Packet { cell, body }: &Packet| match body {
        Value::Null => format!("{cell}: failed, so its part is unread"),
        Value::String(summary) => format!("{cell}: {summary}"),
        packet => format!("{cell}: {}", spaced_json(packet)),
    };
    let disputes = (!conflicts.is_empty()).then(|| format!("Conflicts: {}", spaced_json(&json!(conflicts))));
    let shown = children.iter().map(line).chain(disputes).collect::<Vec<_>>().join("\n");
    Merge { shown, shared: subjects.len(), conflicts }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_agree_on_a_number_with_or_without_its_unit_and_not_on_two_dates() {
        let agree_on =
            |values: [&str; 2]| agree(&[("a", &json!({"value": values[0]})), ("b", &json!({"value": values[1]}))]);
        assert!(agree_on(["1,200", "1200 metres"]) && !agree_on(["12 March", "12 April"]));
    }
}
