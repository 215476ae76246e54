//! A run's ratings, and the hiding of conditions' labels from raters.

use std::collections::BTreeMap;

use rtin_core::manifest::Manifest;
use rtin_core::text::{has_phrase, letters_and_digits};
use rtin_ledger::note::{Note, Rating, Rubric};
use serde_json::Value;

use crate::explanation::texts_in;

pub const MOST_LEVELS: usize = 9;
const HIDDEN: &str = "[hidden]";

pub fn rubric(notes: &[Note]) -> Option<&Rubric> {
    notes.iter().find_map(|note| if let Note::Rubric(rubric) = note { Some(rubric) } else { None })
}

/// A rater's first rating of a row stands.
pub fn ratings(notes: &[Note]) -> Vec<&Rating> {
    let mut first = BTreeMap::new();
    for note in notes {
        if let Note::Rated(rating) = note {
            first.entry((rating.row, &rating.rater)).or_insert(rating);
        }
    }
    first.into_values().collect()
}

/// The conditions' labels, longest first.
pub struct Labels<'a>(Vec<&'a str>);

/// Whether any text of the task has this as a word, in any case.
fn mentions(task: &Value, label: &str) -> bool {
    match task {
        Value::String(text) => has_phrase(text, label),
        Value::Array(items) => items.iter().any(|item| mentions(item, label)),
        Value::Object(fields) => fields.iter().any(|(name, value)| name != "id" && mentions(value, label)),
        _ => false,
    }
}

/// Such as "A9" for both B2 and C1.
fn shape(word: &str) -> String {
    let kind = |letter: char| match letter {
        'A'..='Z' => 'A',
        '0'..='9' => '9',
        other => other,
    };
    word.chars().map(kind).collect()
}

/// Words after which a label is what is being talked about, as in "it is C1" or "the atlas, called C1".
const BEFORE_A_VALUE: [&str; 15] =
    ["is", "are", "was", "be", "called", "answer", "the", "a", "in", "on", "at", "to", "of", "and", "or"];

fn stands_as_value(label: &str, answer: &str) -> bool {
    answer.match_indices(label).any(|(start, _)| {
        let before = answer[..start].trim_end_matches([' ', '"', '*', '`']);
        let word = before.trim_end_matches([':', '"']).rsplit(|letter: char| !letter.is_alphanumeric()).next();
        before.ends_with('=')
            || before.ends_with("\":")
            || word.is_some_and(|word| BEFORE_A_VALUE.contains(&&*word.to_lowercase()))
    })
}

/// Whether the label may well be part of an honest answer: it is the whole answer or a value in it, an everyday word, a
/// word of the task, or a code like those that the task asks about.
fn belongs_to_answer(label: &str, answer: &str, task: &Value) -> bool {
    let is_plain_word = label.chars().all(char::is_alphabetic) && label.chars().skip(1).all(char::is_lowercase);
    let asked = task["input"].as_str().into_iter().chain(texts_in(&task["target"])).chain(texts_in(&task["choices"]));
    let mut words = asked.flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric()));
    letters_and_digits(answer) == letters_and_digits(label)
        || stands_as_value(label, answer)
        || is_plain_word
        || mentions(task, label)
        || (label.contains(|letter: char| letter.is_ascii_digit()) && words.any(|word| shape(word) == shape(label)))
}

impl<'a> Labels<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let mut labels: Vec<_> =
            manifest.conditions.iter().flat_map(|condition| [&*condition.label, &*condition.id]).collect();
        labels.retain(|label| !label.is_empty());
        labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
        Self(labels)
    }

    /// Hides each label that stands as a whole word, where it names a condition. `task` is the answer's frozen line.
    pub fn hide(&self, answer: &str, task: &Value) -> String {
        let mut text = answer.to_owned();
        for label in self.0.iter().filter(|label| answer.contains(**label)) {
            let (mut hidden, mut end) = (String::new(), 0);
            let (belongs, is_asked) = (belongs_to_answer(label, answer, task), mentions(task, label));
            for (start, _) in text.match_indices(label) {
                let (before, after) = (&text[..start], &text[start + label.len()..]);
                let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
                let is_signature =
                    before.trim_matches(['[', '*']).is_empty() && after.starts_with([':', ']']) && label.len() > 1;
                let is_introduced = before.ends_with("ondition ") && !mentions(task, &format!("condition {label}"));
                let is_name = is_introduced || (is_signature && !is_asked);
                if is_word && (is_name || !belongs) && !(before.ends_with('[') && text[start - 1..].starts_with(HIDDEN))
                {
                    hidden += &text[end..start];
                    hidden += HIDDEN;
                    end = start + label.len();
                }
            }
            text = hidden + &text[end..];
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_is_hidden_where_it_names_a_condition_and_kept_where_it_answers() {
        let labels = Labels(vec!["my_agent", "question", "hidden", "C1", "A"]);
        let (sum, cell) =
            (json!({"input": "2 + 3?", "target": ["5"]}), json!({"input": "Which cell?", "target": ["B2"]}));
        let vertebra = json!({"input": "Name it.", "fields": {"passage": "The atlas, or C1, holds the skull."}});
        for (task, answer, shown) in [
            (&sum, "As C1, I say 5.", "As [hidden], I say 5."),
            (&sum, "my_agent says 5, not C10", "[hidden] says 5, not C10"),
            (&sum, "question: 5", "[hidden]: 5"),
            (&sum, "C1", "C1"),
            (&sum, "The atlas, also called C1.", "The atlas, also called C1."),
            (&sum, r#"{"cell": "C1"}"#, r#"{"cell": "C1"}"#),
            (&sum, "I am C1, and it is 5.", "I am [hidden], and it is 5."),
            (&sum, "**C1**.", "**C1**."),
            (&sum, "A good question. It is 5.", "A good question. It is 5."),
            (&cell, "It is in C1.", "It is in C1."),
            (&cell, "Condition C1 finds it in C1.", "Condition [hidden] finds it in C1."),
            (&vertebra, "C1: the atlas", "C1: the atlas"),
        ] {
            assert_eq!(labels.hide(answer, task), shown);
            assert_eq!(labels.hide(shown, task), shown, "check 7 would trip on {shown}");
        }
    }
}
