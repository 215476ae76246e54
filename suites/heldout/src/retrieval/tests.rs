//! The hybrid retriever on a small library, with an embedding model that tells nothing apart.

use rtin_core::embedder::{EmbedderPin, Embeddings};
use serde_json::{Value, json};

use super::*;
use crate::cards::Cards;
use crate::corpus::builtin::{self, Split};
use crate::corpus::lint;

struct Indifferent(EmbedderPin);

impl Embedder for Indifferent {
    fn pin(&self) -> &EmbedderPin {
        &self.0
    }

    fn embed(&self, texts: &[String]) -> Result<Embeddings, EmbedError> {
        assert!(texts.iter().all(|text| !text.trim().is_empty()));
        Ok(Embeddings { vectors: vec![vec![1.0, 0.0]; texts.len()], tokens: None })
    }
}

fn tool(route: &str, effect: &str, (input, example): (&str, &str), output: &str, requests: &[&str]) -> Value {
    let inputs = json!({input: {"type": "string", "description": format!("It, such as {example}")}});
    json!({
        "route": route,
        "effect": effect,
        "parameters": {"type": "object", "properties": inputs, "required": [input]},
        "output": {"properties": {output: {}}},
        "example_requests": requests,
    })
}

/// The routes that rank best, in alphabetical order.
fn best(count: usize, query: &str, held: &[&str]) -> Vec<String> {
    let (loan, member) = (("loan_id", "LN-1"), ("member_id", "MEM-1"));
    let mut tools = vec![
        tool("books.find", "read", ("title", "Emma"), "book_id", &["책 찾아 줘", " "]),
        tool("books.withdraw", "destructive", ("book_id", "BK-1"), "status", &["책 폐기해 줘"]),
        tool("loans.close", "write", loan, "status", &["반납 처리해 줘", "Das Buch ist zurückgegeben"]),
        tool("loans.list", "read", member, "loan_id", &["빌린 목록 보여 줘"]),
        tool("loans.open", "write", member, "loan_id", &["빌려 줘"]),
        tool("loans.renew", "write", loan, "due", &["기한 연장해 줘", "Bitte die Leihfrist verlängern"]),
        tool("members.find", "read", ("email", "a@example.org"), "member_id", &["회원 찾아 줘"]),
    ];
    // A match counts by how far it stands out from the other tools.
    tools.extend((0..200).map(|number| json!({"route": format!("shelves.{number}")})));
    let catalog = Catalog::new(serde_json::from_value(tools.into()).unwrap()).unwrap();
    let embedder = Indifferent(EmbedderPin { model_id: "m".into(), commit: None, weights: None, served: None });
    let retriever = Retriever::new(&catalog, vec![query.to_owned()], Some(&embedder)).unwrap();
    let held = held.iter().map(|field| (*field).to_owned()).collect();
    let mut ranking = retriever.rank(0, &held, &Vec::from_iter(0..catalog.tools().len()), count);
    ranking.sort_unstable();
    ranking.into_iter().map(|position| catalog.tools()[position].route.clone()).collect()
}

#[test]
fn example_requests_lead_to_a_tool_in_their_language() {
    assert_eq!(best(1, "LN-7 연장이 필요해요", &[]), ["loans.renew"]);
    assert_eq!(best(1, "Fristverlängerung für LN-7", &[]), ["loans.renew"]);
    assert_eq!(best(1, "LN-7 반납했어요", &[]), ["loans.close"]);
}

#[test]
fn lookups_are_added_back_to_what_the_query_gives() {
    assert_eq!(best(2, "MEM-3 연장해 주세요", &[]), ["loans.list", "loans.renew"]);
    assert_eq!(best(3, "jo@example.org 연장해 주세요", &[]), ["loans.list", "loans.renew", "members.find"]);
}

#[test]
fn a_lookup_whose_result_is_held_gives_way() {
    let query = "jo@example.org 연장해 주세요";
    assert_eq!(best(2, query, &["member_id"]), ["loans.list", "loans.renew"]);
    assert_eq!(best(1, query, &["member_id", "loan_id"]), ["loans.renew"]);
}

#[test]
fn a_query_without_words_still_gets_a_full_ranking() {
    for query in ["LN-7", "?", "@", "-_-"] {
        assert_eq!(best(10, query, &[]).len(), 10);
    }
}

#[test]
fn every_built_in_tool_has_ten_example_requests_that_no_agent_is_shown() {
    let catalog = builtin::catalog().unwrap();
    for (tool, card) in catalog.tools().iter().zip(Cards::of(&catalog).all) {
        let shown = format!("{} {}", card.signature, card.definition);
        assert_eq!(tool.example_requests.len(), 10, "{}", tool.route);
        // An English request may happen to repeat a part of the description.
        assert!(tool.example_requests.iter().all(|request| request.is_ascii() || !shown.contains(request)), "{shown}");
    }
}

#[test]
fn the_tasks_for_tuning_and_choosing_pass_the_lint_and_repeat_no_other() {
    let catalog = builtin::catalog().unwrap();
    let [dev, tuning, choosing, heldout] = Split::ALL.map(|split| builtin::tasks(split, &catalog).unwrap());
    assert_eq!((tuning.len(), choosing.len()), (300, 300));
    let both = [tuning, choosing].concat();
    assert!(both.iter().all(|task| task.id.starts_with("dev-")));
    let found = [
        lint::unpassable(&catalog, &both),
        lint::departures(&catalog, &both),
        lint::near_duplicates(&[heldout, dev, both].concat(), None).unwrap(),
    ];
    assert_eq!(found.concat(), []);
}
