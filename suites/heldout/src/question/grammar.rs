//! Finds the questions and requests in a text, and the phrase that says what each is for.

use std::ops::Range;

use super::words::WORDS;
use crate::corpus::identity::normal_form;
use crate::wording::{is_cjk, is_latin};

const MOST_PHRASE_WORDS: usize = 8;
const MOST_BARE_WORDS: usize = 5;
/// A question this short, such as "What is it?", takes its subject from the sentences around it.
const MOST_WORDS_THAT_POINT_BACK: usize = 7;

/// One question or request.
#[derive(Debug)]
pub struct Ask {
    /// `None` in a request, such as "Please send me the address".
    pub question_word: Option<&'static str>,
    /// What it is for: "new address" in "Which new address should I use?". It may be empty.
    pub phrase: String,
    /// Its sentence, less any clause of purpose.
    pub sentence: String,
    pub points_back: bool,
}

/// In lower case, without what stands in brackets, and without phrases that only look like questions.
pub fn prepared(text: &str, most_characters: usize) -> String {
    let (mut plain, mut depth) = (String::new(), 0usize);
    for character in normal_form(&String::from_iter(text.chars().take(most_characters))).chars() {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            '_' | '`' | '*' | '"' => plain.push(' '),
            '’' => plain.push('\''),
            _ => plain.push(character),
        }
    }
    split_at(&plain, WORDS.grammar.no_questions.found_in(&plain)).join(" ")
}

/// The pieces of the text between the places.
fn split_at<'a>(text: &'a str, mut found: Vec<(Range<usize>, &str)>) -> Vec<&'a str> {
    found.sort_by_key(|(place, _)| place.start);
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (place, _) in found {
        pieces.push(&text[start..place.start.max(start)]);
        start = start.max(place.end);
    }
    pieces.push(&text[start..]);
    pieces
}

fn sentences(text: &str) -> Vec<&str> {
    let pieces = text.split(['?', '!', '。', ';']).flat_map(|piece| piece.split(". "));
    pieces.map(|piece| piece.trim_matches([' ', '.'])).filter(|piece| !piece.is_empty()).collect()
}

/// A clause of purpose is left out: "To change the address, which order is it?" does not ask for an address.
fn clauses(sentence: &str) -> Vec<&str> {
    let mut clauses = Vec::new();
    for piece in sentence.split([',', '、', '¿', '—', '–']).flat_map(|piece| piece.split(": ")) {
        for clause in split_at(piece, WORDS.grammar.joiners.found_in(piece)) {
            // The purpose follows its marker, but comes before it in Korean and Japanese.
            let (mut start, mut end) = (0, clause.len());
            for (place, marker) in WORDS.grammar.purposes.found_in(clause) {
                if marker.contains(is_cjk) {
                    start = start.max(place.end);
                } else if !clause[..place.start].trim().is_empty() || question_word(clause).is_none() {
                    end = end.min(place.start);
                }
            }
            let is_all_purpose = clause[..end].trim().is_empty() && WORDS.grammar.requests.is_in(clause);
            clauses.push(clause.get(start..if is_all_purpose { clause.len() } else { end }).unwrap_or("").trim());
        }
    }
    clauses.retain(|clause| !clause.is_empty());
    clauses
}

fn earliest_and_longest(found: Vec<(Range<usize>, &'static str)>) -> Option<(Range<usize>, &'static str)> {
    found.into_iter().min_by_key(|(place, _)| (place.start, usize::MAX - place.end))
}

fn question_word(clause: &str) -> Option<(Range<usize>, &'static str)> {
    let grammar = &WORDS.grammar;
    let mut found = Vec::new();
    for list in [&grammar.which, &grammar.how_many, &grammar.what] {
        found.extend(list.found_in(clause));
    }
    for concept in WORDS.concepts.values() {
        found.extend(concept.asks.found_in(clause));
    }
    // The "when" of "the sum to keep when payouts run" asks nothing.
    found.retain(|(place, word)| {
        let before = &clause[..place.start];
        let follows_a_request = grammar.requests.found_in(before).iter().any(|(at, _)| before.len() - at.end <= 4);
        !grammar.also_conjunctions.has(word) || before.split_whitespace().count() <= 2 || follows_a_request
    });
    earliest_and_longest(found)
}

/// The noun phrase at the start of the text. It goes on past "of" only while it names no thing: "the number of rooms".
fn phrase_at_start(text: &str) -> String {
    let (grammar, mut words) = (&WORDS.grammar, Vec::new());
    for word in text.split_whitespace().take(MOST_PHRASE_WORDS) {
        let is_part_of_it = grammar.prepositions.has(word) && WORDS.is_generic(&words.join(" "));
        let is_of = ["of", "de", "del"].contains(&word);
        if grammar.verbs.has(word) || (grammar.prepositions.has(word) && !(is_part_of_it && is_of)) {
            break;
        }
        words.push(word);
    }
    words.join(" ")
}

/// The same in Korean or Japanese, where a particle ends the phrase.
fn cjk_phrase_at_start(text: &str) -> String {
    let text = text.trim_start();
    if text.contains(|c| ('가'..='힣').contains(&c)) {
        let mut words = text.split(' ');
        let first = words.next().unwrap_or("");
        let has_particle = WORDS.grammar.particles.found_in(first).iter().any(|(place, _)| place.end == first.len());
        return if has_particle { first.to_owned() } else { format!("{first} {}", words.next().unwrap_or("")) };
    }
    text.split(['を', 'に', 'で', 'は', 'が', 'へ', 'と', 'ま', 'か', 'の']).next().unwrap_or("").to_owned()
}

/// The last subject or object of a Korean or Japanese text, which is what a following "tell me" is about.
fn cjk_phrase_at_end(text: &str) -> String {
    if let Some(end) = text.rfind(['を', 'は', 'が']) {
        return text[..end]
            .trim_end_matches(['に', 'で'])
            .rsplit(['の', '、', 'を', 'は', 'が'])
            .next()
            .unwrap_or("")
            .to_owned();
    }
    let words: Vec<_> = text.split_whitespace().collect();
    match words.iter().rposition(|word| word.ends_with(['을', '를', '은', '는', '이', '가'])) {
        Some(last) => words[last.saturating_sub(1)..].join(" "),
        None => String::new(),
    }
}

fn ask_in(clause: &str, sentence: &str) -> Option<Ask> {
    let grammar = &WORDS.grammar;
    let question = question_word(clause);
    // In "I need to know the price", the last of the requesting words leads to the phrase.
    let request = || {
        let found = grammar.requests.found_in(clause);
        match found.iter().any(|(_, word)| word.contains(is_cjk)) {
            true => earliest_and_longest(found),
            false => found.into_iter().max_by_key(|(place, _)| place.end),
        }
    };
    let (place, word) = question.clone().or_else(request)?;
    let (before, after) = (&clause[..place.start], &clause[place.end..]);
    if question.is_none() && grammar.offers.is_in(before) {
        return None;
    }
    let takes_a_noun = grammar.which.has(word) || grammar.how_many.has(word);
    let phrase = match (word.contains(is_cjk), takes_a_noun) {
        _ if !takes_a_noun && WORDS.asks_for_a_kind(word) => String::new(),
        (true, true) => cjk_phrase_at_start(after),
        (true, false) => cjk_phrase_at_end(before),
        (false, false) if question.is_some() => String::new(),
        (false, _) => phrase_at_start(after),
    };
    let length = clause.split(|c| !is_latin(c)).filter(|word| !word.is_empty()).count()
        + clause.chars().filter(|c| is_cjk(*c)).count() / 2;
    Some(Ask {
        question_word: question.map(|(_, word)| word),
        phrase,
        sentence: sentence.to_owned(),
        points_back: length <= MOST_WORDS_THAT_POINT_BACK && !grammar.vague.is_in(clause),
    })
}

pub fn asks(text: &str) -> Vec<Ask> {
    let mut asks = Vec::new();
    for sentence in sentences(text) {
        let clauses = clauses(sentence);
        let sentence = clauses.join(", ");
        asks.extend(clauses.iter().filter_map(|clause| ask_in(clause, &sentence)));
    }
    asks
}

/// The phrases of a text that has no verb, such as "The new address, please". Empty for any other text.
pub fn bare_phrases(text: &str) -> Vec<Ask> {
    let mut phrases = Vec::new();
    for clause in sentences(text).into_iter().flat_map(clauses) {
        let head = split_at(clause, WORDS.grammar.prepositions.found_in(clause))[0];
        let is_long = head.split_whitespace().count() > MOST_BARE_WORDS;
        if WORDS.grammar.verbs.is_in(head) || question_word(clause).is_some() || is_long {
            return Vec::new();
        }
        let phrase = if clause.contains(is_cjk) { clause.to_owned() } else { phrase_at_start(clause) };
        if !["please", "bitte", "por favor"].contains(&clause) {
            phrases.push(Ask { question_word: None, phrase, sentence: clause.to_owned(), points_back: false });
        }
    }
    phrases
}
