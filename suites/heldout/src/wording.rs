//! Finds words in text in English, Spanish, German, Korean and Japanese, whatever their case.

use std::ops::Range;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::corpus::identity::normal_form;

/// A shorter term must be a word of its own: "date" is not in "update".
const LETTERS_OF_A_STEM: usize = 5;
/// The shortest first part of a compound.
const LETTERS_OF_A_WORD: usize = 3;
const PLURAL_ENDINGS: [&str; 6] = ["", "s", "e", "es", "n", "en"];

/// Korean or Japanese, which put particles right after a word.
pub fn is_cjk(character: char) -> bool {
    character.is_alphabetic() && character >= '\u{1100}'
}

pub fn is_latin(character: char) -> bool {
    character.is_alphabetic() && !is_cjk(character)
}

/// In one case and Unicode form, with single spaces and without accents.
pub fn fold(text: &str) -> String {
    let mut letters = DecomposingNormalizerBorrowed::new_nfd().normalize(&normal_form(text)).into_owned();
    letters.retain(|character| !('\u{300}'..='\u{36f}').contains(&character));
    ComposingNormalizerBorrowed::new_nfc().normalize(&letters).into_owned()
}

/// Each place where `word` stands whole: `RX-12` is not in `RX-123`, and is in `RX-12을`.
pub fn places<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_part = |character: Option<char>| character.is_some_and(|c| is_latin(c) || c.is_ascii_digit());
    let found = text.match_indices(word).map(|(start, _)| start..start + word.len());
    found.filter(move |place| {
        let joins_before = is_part(word.chars().next()) && is_part(text[..place.start].chars().next_back());
        let joins_after = is_part(word.chars().next_back()) && is_part(text[place.end..].chars().next());
        !word.is_empty() && !joins_before && !joins_after
    })
}

pub fn has_word(text: &str, word: &str) -> bool {
    places(text, word).next().is_some()
}

/// Writers of Korean and Japanese differ on where spaces go.
fn without_cjk_spaces(text: &str) -> String {
    let mut joined = String::new();
    for word in text.split(' ') {
        if !joined.is_empty() && !joined.ends_with(is_cjk) && !word.starts_with(is_cjk) {
            joined.push(' ');
        }
        joined += word;
    }
    joined
}

/// Whether the text has the term, perhaps inflected or in a compound. Both are [folded](fold).
pub fn mentions(text: &str, term: &str) -> bool {
    if term.contains(is_cjk) {
        return has_word(&without_cjk_spaces(text), &without_cjk_spaces(term));
    }
    for (start, _) in text.match_indices(term) {
        let (before, after) = (&text[..start], &text[start + term.len()..]);
        let is_digit = |character: char| character.is_ascii_digit();
        if (term.starts_with(is_digit) && before.ends_with(is_digit))
            || (term.ends_with(is_digit) && after.starts_with(is_digit))
        {
            continue;
        }
        let letters_before = before.chars().rev().take_while(|c| is_latin(*c)).count();
        let is_a_stem = term.chars().count() >= LETTERS_OF_A_STEM && !(1..LETTERS_OF_A_WORD).contains(&letters_before);
        if is_a_stem || !term.chars().all(is_latin) {
            return true;
        }
        let ending: String = after.chars().take_while(|c| is_latin(*c)).collect();
        let ends_a_compound = term.len() == 4 && letters_before >= LETTERS_OF_A_STEM;
        let is_plural = term.len() > 2 && PLURAL_ENDINGS.contains(&ending.as_str());
        if (letters_before == 0 || ends_a_compound) && (ending.is_empty() || is_plural) {
            return !term.is_empty();
        }
    }
    false
}

/// The words of a route or an input's name: `tickets.closeAll` has "tickets", "close" and "all".
pub fn name_words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lowercase) = (String::new(), false);
    for character in name.chars() {
        if follows_lowercase && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
        follows_lowercase = character.is_lowercase();
    }
    spaced.split_whitespace().map(fold).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_found_in_its_forms_and_not_inside_other_words() {
        let cases = [
            ("Which DATES?", "date", true),
            ("update it", "date", false),
            ("Glassplitter im Apfelmus", "splitter", true),
            ("der Szenenname", "name", true),
            ("la dirección", "direccion", true),
            ("은행나무길27, 402호", "은행나무길 27", true),
            ("은행나무길 270", "은행나무길 27", false),
            ("1402호", "402", false),
            ("anything", "", false),
        ];
        for (text, term, expected) in cases {
            assert_eq!(mentions(&fold(text), &fold(term)), expected, "{term} in {text}");
        }
        assert_eq!(name_words("tickets.closeAll_byID"), ["tickets", "close", "all", "by", "id"]);
    }
}
