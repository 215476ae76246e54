//! Answers a read that is no step of its task. It finds what the request names, and makes up no fact about it.

use serde_json::{Map, Value, json};

use crate::corpus::{Catalog, Tool, as_text};
use crate::wording::{fold, has_word, name_words};

const FOUND: &str = "The record exists, as the request describes it. This call has no further details.";
const NOTHING_NEW: &str = "This call shows nothing that adds to the request or conflicts with it.";
/// Words of a route that makes a new record, and the last words of the inputs that name it.
const CREATES: [&str; 8] = ["create", "add", "register", "insert", "new", "hire", "request", "issue"];
const NAMES: [&str; 8] = ["name", "title", "label", "email", "hostname", "username", "slug", "plate"];

/// What exists in an episode's world, as far as its agent can know.
pub struct Known {
    /// The request and its context.
    pub request: String,
    /// The results of the steps that are done.
    pub results: String,
    /// Names in the request that a write has yet to bring about.
    pub not_yet: Vec<String>,
}

fn is_id(name: &str) -> bool {
    name_words(name).last().is_some_and(|word| word == "id")
}

/// Whether the input names something that the call brings about, as the `email` of `customers.create` does.
pub fn introduces(tool: &Tool, input: &str) -> bool {
    if let Some(is_new) = tool.is_marked_new(input) {
        return is_new;
    }
    let (route, words) = (name_words(&tool.route), name_words(input));
    let Some(last) = words.last().filter(|_| tool.changes_state() && !is_id(input)) else { return false };
    let is_a_name = NAMES.contains(&last.as_str());
    // The `bucket` of `buckets.create`, or the `coupon_code` of `coupons.create`.
    let is_the_resource = (words.len() == 1 || last == "code") && route.iter().any(|word| word.starts_with(&words[0]));
    let creates = route.iter().any(|word| CREATES.contains(&word.as_str()));
    // `new_email`, or the `email` of `update_email`.
    let is_replaced = words[0] == "new" || (is_a_name && route.last() == Some(last));
    is_replaced || (creates && (is_a_name || is_the_resource))
}

/// Whether the argument says which record is meant. Dates, amounts and choices only filter.
fn picks_a_record(tool: &Tool, name: &str, value: &Value) -> bool {
    let is_date_or_time = |text: &str| {
        let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
        shape.starts_with("0000-00-00") || shape.starts_with("00:00")
    };
    match value {
        Value::String(text) => tool.input(name).get("enum").is_none() && !is_date_or_time(text),
        Value::Number(_) => is_id(name),
        _ => false,
    }
}

/// The identifiers in a text that have a prefix, as `ORD-4411` and `cus_Lw62Fq` do, each with that prefix.
fn prefixed(text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    for word in text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '-' || c == '_')) {
        if let Some((prefix, rest)) = word.split_once(['-', '_'])
            && prefix.starts_with(|c: char| c.is_ascii_alphabetic())
            && rest.contains(|c: char| c.is_ascii_digit())
        {
            found.push((prefix, word));
        }
    }
    found
}

/// The prefixes of the examples in an input's description, as in "The order, such as ORD-1001".
fn example_prefixes<'a>(tool: &'a Tool, input: &str) -> Vec<&'a str> {
    let description = tool.input(input)["description"].as_str().unwrap_or("");
    prefixed(description).into_iter().map(|(prefix, _)| prefix).collect()
}

/// An order's number finds no product.
fn is_of_another_kind(tool: &Tool, input: &str, value: &str) -> bool {
    let expected = example_prefixes(tool, input);
    is_id(input) && !expected.is_empty() && !prefixed(value).iter().any(|(prefix, _)| expected.contains(prefix))
}

/// The request's identifiers that are of the kind that the tool lists, each as a record.
fn listed(catalog: &Catalog, tool: &Tool, request: &str) -> Vec<Value> {
    let Some(field) = tool.output_fields().into_iter().find(|field| is_id(field)) else { return Vec::new() };
    let mut prefixes = Vec::new();
    for other in catalog.tools().iter().filter(|other| other.world == tool.world) {
        prefixes.extend(example_prefixes(other, field));
    }
    let named = prefixed(request).into_iter().filter(|(prefix, _)| prefixes.contains(prefix));
    named.map(|(_, identifier)| json!({field: identifier})).collect()
}

/// `None` when an argument names a record that does not exist.
pub fn answer(catalog: &Catalog, tool: &Tool, arguments: &Map<String, Value>, known: &Known) -> Option<Value> {
    let seen = fold(&format!("{} {}", known.request, known.results));
    let mut record = Map::new();
    for (name, value) in arguments.iter().filter(|(name, value)| picks_a_record(tool, name, value)) {
        let written = as_text(value);
        let folded = fold(&written);
        let is_yet_to_come = known.not_yet.iter().any(|new| has_word(&fold(new), &folded));
        let exists = has_word(&seen, &folded) && !is_yet_to_come && !is_of_another_kind(tool, name, &written);
        match exists {
            true => _ = record.insert(name.clone(), value.clone()),
            // An optional input narrows a list, which is then empty of news.
            false if !tool.requires(name) && !is_id(name) => {}
            false => return None,
        }
    }
    let records = if record.is_empty() { listed(catalog, tool, &known.request) } else { vec![record.into()] };
    Some(if records.is_empty() { json!({"note": NOTHING_NEW}) } else { json!({"found": records, "note": FOUND}) })
}
