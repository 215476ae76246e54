//! The passages that a claim needs, and whether a quote or an earlier claim bears one out.

use std::ops::Range;

use rtin_eval::reading::number::{numbers_in, parse_number};

use super::{as_seen, text_of};
use crate::quotes::locate;
use crate::task::{Citation, Fact, Requirement, Task};

/// Of a quote that covers less than half its passage. The bare value would show only that it stands somewhere.
const LEAST_QUOTED_WORDS: usize = 4;
/// What a quote may hold beyond the sentences of the keyed passages.
const SLACK_BYTES: usize = 200;
/// A value of no more words is an answer, and a longer one is a remark.
const MOST_WORDS_OF_AN_ANSWER: usize = 3;
const SENTENCE_ENDS: [&str; 4] = [". ", "? ", "! ", "\n"];

pub fn spelling(value: &str) -> String {
    as_seen(value).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}

fn spellings(fact: &Fact) -> Vec<String> {
    [text_of(&fact.value)].into_iter().chain(fact.also.iter().cloned()).collect()
}

/// A number may come with its unit. Two values in one claim match neither.
pub fn states(value: &str, fact: &Fact) -> bool {
    spellings(fact).iter().any(|keyed| match parse_number(keyed) {
        Some(number) => numbers_in(value) == [number],
        None => spelling(keyed) == spelling(value),
    })
}

/// A place in a source, in bytes.
#[derive(Clone, PartialEq)]
pub struct Passage {
    pub source: String,
    pub bytes: Range<usize>,
}

/// What the key asks of one claim's evidence.
pub struct Chain {
    /// The ways to write the right value. Empty if it is not one word or number.
    values: Vec<String>,
    /// Each link must be quoted, from any one of its passages.
    pub links: Vec<Vec<Passage>>,
}

fn passages(task: &Task, spans: &[Citation]) -> Vec<Passage> {
    let mut found = Vec::new();
    for Citation { source, quote } in spans {
        let text = task.source_text(source).unwrap_or("");
        found.extend(locate(text, quote).map(|bytes| Passage { source: source.clone(), bytes }));
    }
    found
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The whole sentences in which these bytes lie.
fn sentences_around(text: &str, bytes: &Range<usize>) -> Range<usize> {
    let last_letter = text.floor_char_boundary(bytes.end.saturating_sub(1));
    let starts = SENTENCE_ENDS.map(|end| text[..bytes.start].rfind(end).map_or(0, |at| at + end.len()));
    let ends = SENTENCE_ENDS.map(|end| text[last_letter..].find(end).map_or(text.len(), |at| last_letter + at + 1));
    starts.into_iter().max().unwrap_or(0)..ends.into_iter().min().unwrap_or(text.len())
}

impl Chain {
    pub fn of_fact(task: &Task, fact: &Fact) -> Self {
        let links = fact.links.iter().chain([&fact.spans]).map(|spans| passages(task, spans));
        Self { values: spellings(fact), links: links.collect() }
    }

    /// `None` if the key names no evidence.
    pub fn of_requirement(task: &Task, requirement: &Requirement) -> Option<Self> {
        let links: Vec<_> = requirement.evidence.iter().map(|spans| passages(task, spans)).collect();
        (!links.is_empty()).then(|| Self { values: requirement.keyed_value().into_iter().collect(), links })
    }

    pub fn any_of(passages: Vec<Passage>) -> Self {
        Self { values: Vec::new(), links: vec![passages] }
    }

    /// How many different quotes may count. More are not read, so quoting every sentence wins nothing.
    pub fn most_quotes(&self) -> usize {
        3 * self.links.len() + 3
    }

    fn is_mentioned_in(&self, text: &str) -> bool {
        self.values.iter().any(|value| match parse_number(value) {
            Some(number) => numbers_in(text).contains(&number),
            None => spelling(text).replace('_', " ").contains(&spelling(value).replace('_', " ")),
        })
    }

    /// The positions of the links that a quote shows. `text` is its source's. It must cover half a passage, or a few
    /// words of it with the value, and add little from outside the passages' sentences.
    pub fn links_shown_by(&self, text: &str, quote: &Passage) -> Vec<usize> {
        let (mut shown, mut sentences) = (Vec::new(), Vec::new());
        for (position, link) in self.links.iter().enumerate() {
            for passage in link.iter().filter(|passage| passage.source == quote.source) {
                let shared = text.get(overlap(&quote.bytes, &passage.bytes)).unwrap_or("");
                let is_enough = 2 * shared.len() >= passage.bytes.len()
                    || (shared.split_whitespace().count() >= LEAST_QUOTED_WORDS && self.is_mentioned_in(shared));
                if is_enough {
                    shown.push(position);
                    sentences.push(sentences_around(text, &passage.bytes));
                }
            }
        }
        let outside = quote.bytes.clone().filter(|byte| !sentences.iter().any(|sentence| sentence.contains(byte)));
        if shown.is_empty() || outside.count() > SLACK_BYTES { Vec::new() } else { shown }
    }

    /// Whether a claim on the way to these quotes says something that they do not. One that quotes the whole chain
    /// must give its value. One that quotes a part, as a child does, must give something that stands in that part.
    pub fn is_misstated(&self, value: &str, quotes: &[&str], is_whole: bool) -> bool {
        if self.values.is_empty() || self.is_mentioned_in(value) {
            return false;
        }
        let quoted = quotes.join(" ");
        let is_answer = value.split_whitespace().count() <= MOST_WORDS_OF_AN_ANSWER;
        if is_whole && (is_answer || self.is_mentioned_in(&quoted)) {
            return true;
        }
        let (numbers, quoted_numbers) = (numbers_in(value), numbers_in(&quoted));
        if numbers.is_empty() {
            let (value, quoted) = (spelling(value), spelling(&quoted));
            let mut long_words = value.split(|letter: char| !letter.is_alphanumeric()).filter(|word| word.len() > 3);
            return !quoted.contains(&value) && !long_words.any(|word| quoted.contains(word));
        }
        // A number that is spelled out, or worked out from several quotes, cannot be checked.
        let can_be_checked = quotes.len() == 1 && !quoted_numbers.is_empty();
        can_be_checked && !numbers.iter().any(|number| quoted_numbers.contains(number))
    }
}
