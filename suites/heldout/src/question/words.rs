//! The vocabulary of `words.toml`, which says what each list is for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::corpus::identity::normal_form;
use crate::wording::{fold, is_cjk, mentions, places};

/// A test reads the file, so the default is never used.
pub static WORDS: LazyLock<Words> = LazyLock::new(|| toml::from_str(include_str!("words.toml")).unwrap_or_default());

/// Written as one text, with commas between its entries.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct List {
    /// With accents, which tell "qué" from "que".
    exact: Vec<String>,
    pub folded: Vec<String>,
}

impl From<String> for List {
    fn from(written: String) -> Self {
        let entries = || written.split(',').filter(|entry| !entry.trim().is_empty());
        Self { exact: entries().map(normal_form).collect(), folded: entries().map(fold).collect() }
    }
}

impl List {
    pub fn has(&self, word: &str) -> bool {
        self.exact.iter().any(|entry| entry == word)
    }

    /// Where each entry stands in the text as a whole word.
    pub fn found_in<'a>(&'a self, text: &str) -> Vec<(Range<usize>, &'a str)> {
        let mut found = Vec::new();
        for entry in &self.exact {
            found.extend(places(text, entry).map(|place| (place, entry.as_str())));
        }
        found
    }

    pub fn is_in(&self, text: &str) -> bool {
        !self.found_in(text).is_empty()
    }

    /// As [`Self::is_in`], but in any form of the word.
    pub fn is_mentioned_in(&self, text: &str) -> bool {
        let text = fold(text);
        self.folded.iter().any(|term| mentions(&text, term))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    pub which: List,
    pub how_many: List,
    pub what: List,
    pub also_conjunctions: List,
    pub requests: List,
    pub no_questions: List,
    pub offers: List,
    pub joiners: List,
    pub purposes: List,
    pub prepositions: List,
    pub verbs: List,
    pub fillers: List,
    pub particles: List,
    pub vague: List,
    pub old: List,
    pub new: List,
}

/// A kind of thing that an input can be.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Concept {
    pub inputs: List,
    pub words: List,
    pub loose: List,
    pub asks: List,
    pub is_measure: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    pub grammar: Grammar,
    pub start: Concept,
    pub end: Concept,
    pub concepts: BTreeMap<String, Concept>,
}

impl Words {
    /// Whether the phrase names no thing, as "the new value" does not.
    pub fn is_generic(&self, phrase: &str) -> bool {
        let mut found = self.grammar.fillers.found_in(phrase);
        found.extend(self.grammar.particles.found_in(phrase));
        let is_covered = |at: usize| found.iter().any(|(place, _)| place.contains(&at));
        // A record's identifier or a number only says whose thing is meant.
        let mut start = 0;
        for word in phrase.split(' ') {
            let has_digit = word.contains(|c: char| c.is_ascii_digit());
            let mut letters = word.char_indices().filter(|(_, c)| c.is_alphabetic() || *c == '%');
            if letters.any(|(at, c)| !is_covered(start + at) && (is_cjk(c) || !has_digit)) {
                return false;
            }
            start += word.len() + 1;
        }
        true
    }

    pub fn asks_for_a_kind(&self, question_word: &str) -> bool {
        self.concepts.values().any(|concept| concept.asks.has(question_word))
    }

    pub fn asks_for_the_old_value(&self, phrase: &str) -> bool {
        self.grammar.old.is_mentioned_in(phrase) && !self.grammar.new.is_mentioned_in(phrase)
    }
}
