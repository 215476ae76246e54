//! The words by which a question can mean one input of a tool.

use super::grammar::Ask;
use super::words::{Concept, WORDS};
use crate::corpus::Tool;
use crate::wording::{fold, has_word, mentions, name_words};

#[derive(Clone, Copy, PartialEq)]
enum End {
    Start,
    Finish,
}

pub struct Subject {
    concepts: Vec<&'static Concept>,
    /// Folded.
    terms: Vec<String>,
    /// Which end of a period it is, if it is one.
    end: Option<End>,
    pub is_number: bool,
    /// Whether it takes the place of a value that is on record.
    pub is_replacement: bool,
}

fn concepts_of(word: &str) -> Vec<&'static Concept> {
    WORDS.concepts.values().filter(|concept| concept.inputs.folded.iter().any(|input| input == word)).collect()
}

/// The concepts of the whole name, or else of its last word that has any: a `sale_price` is a price.
fn concepts_of_name(words: &[String]) -> Vec<&'static Concept> {
    let mut candidates = vec![words.join(" ")];
    candidates.extend(words.iter().rev().cloned());
    candidates.iter().map(|name| concepts_of(name)).find(|found| !found.is_empty()).unwrap_or_default()
}

impl Subject {
    /// `own_words` are the task's own additions.
    pub fn of(tool: &Tool, input: &str, own_words: &[String]) -> Self {
        let (schema, words) = (tool.input(input), name_words(input));
        let text = |keyword: &str| fold(schema[keyword].as_str().unwrap_or(""));
        let (description, is_number) = (text("description"), ["number", "integer"].contains(&text("type").as_str()));

        let mut terms = vec![words.join(" ")];
        terms.extend(own_words.iter().map(|word| fold(word)));
        let mut concepts = match &words[..] {
            // A `ticket_id` is asked for by "Which ticket?".
            [.., thing, last] if last == "id" => {
                terms.push(thing.clone());
                concepts_of("id")
            }
            _ => concepts_of_name(&words),
        };
        if concepts.is_empty() {
            terms.extend(words.last().cloned());
        }
        // The schema's own hints, as in "Time to add, in minutes".
        let unit = description.rsplit_once(", in ").or(description.rsplit_once(", as ")).map(|(_, unit)| unit);
        let kind = if is_number { "number" } else { "" };
        for hint in [unit.unwrap_or(""), &fold(tool.unit(input).unwrap_or("")), &text("format"), kind] {
            concepts.extend(concepts_of(hint));
        }
        terms.extend(concepts.iter().flat_map(|concept| concept.words.folded.iter().cloned()));
        terms.extend(schema["enum"].as_array().into_iter().flatten().filter_map(|value| value.as_str().map(fold)));

        let is_marked = |end: &Concept| end.inputs.has(&words.join(" ")) || words.iter().any(|w| end.inputs.has(w));
        let end = match (is_marked(&WORDS.start), is_marked(&WORDS.end)) {
            (true, false) => Some(End::Start),
            (false, true) => Some(End::Finish),
            _ => None,
        };
        let is_replacement = has_word(&description, "new") || name_words(&tool.route).iter().any(|word| word == "set");
        Self { concepts, terms, end, is_number, is_replacement }
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        let mut text = fold(text);
        let found: Vec<_> = self.terms.iter().filter(|term| mentions(&text, term)).collect();
        // The "address" of "e-mail address" is no street address.
        for longer in WORDS.concepts.values().flat_map(|concept| &concept.words.folded) {
            if found.iter().any(|term| longer.contains(*term)) && !self.terms.contains(longer) {
                text = text.replace(longer, " ");
            }
        }
        found.iter().any(|term| mentions(&text, term))
    }

    /// By a word that means it only when it stands alone, as "number" does a telephone number.
    pub fn is_loosely_named_in(&self, phrase: &str) -> bool {
        self.concepts.iter().any(|concept| concept.loose.is_mentioned_in(phrase))
    }

    pub fn answers(&self, question_word: &str) -> bool {
        let is_how_long = self.end == Some(End::Finish) && WORDS.end.asks.has(question_word);
        is_how_long || self.concepts.iter().any(|concept| concept.asks.has(question_word))
    }

    /// As a price is in "How much does it cost?", when a weight is wanted.
    pub fn is_another_measure_in(&self, ask: &Ask) -> bool {
        let fits_any_number = ask
            .question_word
            .is_none_or(|word| !self.concepts.iter().any(|concept| concept.is_measure && concept.asks.has(word)));
        let mut measures = WORDS.concepts.values().filter(|concept| concept.is_measure);
        self.is_number && fits_any_number && measures.any(|concept| concept.words.is_mentioned_in(&ask.sentence))
    }

    /// False if the sentence is about the other end of a period, or does not say which when the other is given.
    pub fn is_right_end(&self, sentence: &str, given: &[Subject]) -> bool {
        let (own, other) = match self.end {
            Some(End::Start) => (&WORDS.start, &WORDS.end),
            Some(End::Finish) => (&WORDS.end, &WORDS.start),
            None => return true,
        };
        let other_is_given = given.iter().any(|input| input.end.is_some() && input.end != self.end);
        own.words.is_mentioned_in(sentence)
            || own.asks.is_in(sentence)
            || !(other_is_given || other.words.is_mentioned_in(sentence))
    }
}
