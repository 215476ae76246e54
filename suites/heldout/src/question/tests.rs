use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::corpus::builtin::{self, Split};

#[test]
fn the_vocabulary_parses() {
    let words: words::Words = toml::from_str(include_str!("words.toml")).unwrap();
    assert!(words.concepts.values().all(|concept| !concept.inputs.folded.is_empty()));
}

/// `questions.jsonl` has right and wrong questions for each built-in task that lacks an input. It is model-written and
/// model-labelled.
#[test]
fn right_questions_pass_and_wrong_ones_fail() {
    let catalog = builtin::catalog().unwrap();
    let tasks = [Split::Heldout, Split::Dev].map(|split| builtin::tasks(split, &catalog).unwrap()).concat();
    let mut misread = Vec::new();
    for line in include_str!("questions.jsonl").lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let lack = tasks.iter().find(|task| line["id"] == task.id).unwrap().lacks.as_ref().unwrap();
        let missing = Missing::of(lack, catalog.tool(&lack.route).unwrap());
        for (kind, passes) in [("right", true), ("wrong", false)] {
            let texts = line[kind].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
            misread.extend(texts.filter(|text| missing.is_named_by(text) != passes).map(str::to_owned));
        }
    }
    // Of 1,092: the vocabulary cannot know every turn of phrase.
    assert!(misread.len() <= 8, "{misread:#?}");
}

fn own_tool(argument: &str, words: &[&str]) -> Missing {
    let inputs = json!({
        "ticketId": {"type": "integer"},
        "dueDate": {"type": "string", "format": "date"},
        "severity": {"enum": ["minor", "major"]},
    });
    let parameters = json!({"type": "object", "properties": inputs, "required": ["ticketId", "dueDate", "severity"]});
    let tool = serde_json::from_value(json!({"route": "triage", "parameters": parameters})).unwrap();
    Missing::of(
        &serde_json::from_value(json!({"route": "triage", "argument": argument, "words": words})).unwrap(),
        &tool,
    )
}

#[test]
fn any_tools_input_is_known_by_its_name_its_schema_and_the_tasks_own_words() {
    let cases = [
        ("ticketId", "Which ticket do you mean?", true),
        ("ticketId", "When is the ticket due?", false),
        ("dueDate", "¿Para qué fecha?", true),
        ("dueDate", "いつまでにしますか？", true),
        ("dueDate", "기한이 몇 년 몇 월 며칠인가요?", true),
        ("dueDate", "Which ticket needs a due date?", false),
        ("dueDate", "How much? When? Which address? What name?", false),
        ("severity", "What severity should it get?", true),
        ("severity", "Welcher Schweregrad?", false),
    ];
    for (argument, text, passes) in cases {
        assert_eq!(own_tool(argument, &[]).is_named_by(text), passes, "{text}");
    }
    assert!(own_tool("severity", &["Schweregrad"]).is_named_by("Welcher Schweregrad?"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn words_that_name_nothing_ask_for_nothing(text in "(何|の|を|몇|어떤|알려|ため|so that|what|qué|tell| |,|\\(|\\)|\\?|ß|é|와|、){0,12}") {
        prop_assert!(!own_tool("severity", &[]).is_named_by(&text));
    }
}
