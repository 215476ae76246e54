//! Text as the retriever reads it: terms for BM25, and words to look up by meaning.

use std::collections::BTreeSet;

use icu_normalizer::ComposingNormalizerBorrowed;
use rust_stemmers::{Algorithm, Stemmer};

const RUN_LENGTH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Script {
    Han,
    Hiragana,
    Katakana,
    Hangul,
    /// Any that puts spaces between its words.
    Spaced,
    Digit,
    None,
}

fn script(character: char) -> Script {
    match character {
        '\u{4e00}'..='\u{9fff}' | '\u{3400}'..='\u{4dbf}' | '々' => Script::Han,
        '\u{3041}'..='\u{3096}' => Script::Hiragana,
        '\u{30a1}'..='\u{30fa}' | 'ー' => Script::Katakana,
        '\u{ac00}'..='\u{d7a3}' => Script::Hangul,
        _ if character.is_alphabetic() => Script::Spaced,
        _ if character.is_numeric() => Script::Digit,
        _ => Script::None,
    }
}

pub fn normalised(text: &str) -> String {
    ComposingNormalizerBorrowed::new_nfkc().normalize(text).into_owned()
}

fn characters(text: &str) -> Vec<char> {
    normalised(text).chars().collect()
}

/// Runs of one script, in lower case. `camelCase` is two.
fn runs(text: &[char]) -> Vec<(Script, String)> {
    let runs = text.chunk_by(|a, b| script(*a) == script(*b) && !(a.is_lowercase() && b.is_uppercase()));
    runs.map(|run| (script(run[0]), String::from_iter(run).to_lowercase())).collect()
}

/// Plain BM25's terms. Korean glues particles to its words and Japanese has no spaces, so their terms are pairs of
/// characters, and a Han character also stands alone.
pub fn stems(text: &str) -> Vec<String> {
    let (stemmer, text, mut terms) = (Stemmer::create(Algorithm::English), characters(text), Vec::new());
    for (script, word) in runs(&text) {
        let letters: Vec<char> = word.chars().collect();
        let pieces = |length: usize| letters.windows(length.min(letters.len())).map(String::from_iter);
        match script {
            Script::Spaced => terms.push(stemmer.stem(&word).into_owned()),
            Script::Han if letters.len() > 1 => terms.extend(pieces(1).chain(pieces(2))),
            Script::Han | Script::Hiragana | Script::Katakana | Script::Hangul => terms.extend(pieces(2)),
            Script::Digit | Script::None => {}
        }
    }
    // Names such as S3 and IPv6 mean nothing in pieces.
    let is_name = |word: &&[char]| {
        word.len() <= 6 && word.first().is_some_and(char::is_ascii_alphabetic) && word.iter().any(char::is_ascii_digit)
    };
    let names =
        text.split(|c| !c.is_ascii_alphanumeric()).filter(is_name).map(|name| String::from_iter(name).to_lowercase());
    terms.extend(names);
    terms
}

/// Terms that meet across endings and compounds in any language, with no stemmer: each word's runs of four characters,
/// counting a space at either end. Korean and Japanese have runs of two, and a Han character also stands alone.
pub fn character_runs(text: &str) -> Vec<String> {
    // A Japanese word may mix its three scripts.
    let family = |character: char| match script(character) {
        Script::Hiragana | Script::Katakana => Script::Han,
        other => other,
    };
    let (text, mut runs) = (characters(text), Vec::new());
    for word in text.chunk_by(|a, b| family(*a) == family(*b) && !(a.is_lowercase() && b.is_uppercase())) {
        let (letters, length): (Vec<char>, _) = match family(word[0]) {
            Script::Spaced => (format!(" {} ", String::from_iter(word).to_lowercase()).chars().collect(), RUN_LENGTH),
            Script::Hangul => ([&[' '], word].concat(), 2),
            Script::Han | Script::Hiragana | Script::Katakana => (word.to_vec(), 2),
            Script::Digit | Script::None => continue,
        };
        runs.extend(letters.windows(length).map(String::from_iter));
        runs.extend(word.iter().filter(|letter| script(**letter) == Script::Han).map(char::to_string));
    }
    runs
}

pub fn is_in_identifier(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-./@#".contains(character)
}

/// Leaves out numbers and e-mail addresses too.
pub fn without_identifiers(query: &str) -> String {
    let mut text = characters(query);
    for piece in text.chunk_by_mut(|a, b| is_in_identifier(*a) && is_in_identifier(*b)) {
        if piece.iter().any(|character| character.is_ascii_digit() || *character == '@') {
            piece.fill(' ');
        }
    }
    String::from_iter(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The words of a text that carry meaning: no identifiers, and no particles that stand apart.
pub fn content_words(text: &str) -> BTreeSet<String> {
    let runs = runs(&characters(&without_identifiers(text)));
    let word = |(at, (script, word)): (usize, &(Script, String))| match script {
        // The next kana is most often the word's own ending.
        Script::Han => {
            let ending = runs
                .get(at + 1)
                .filter(|(script, _)| *script == Script::Hiragana)
                .and_then(|(_, kana)| kana.chars().next());
            Some(word.chars().chain(ending).collect())
        }
        Script::Hangul => Some(word.clone()),
        Script::Katakana => Some(word.clone()).filter(|word| word.chars().count() > 1),
        Script::Spaced => Some(word.clone()).filter(|word| word.chars().count() > 2),
        Script::Hiragana | Script::Digit | Script::None => None,
    };
    runs.iter().enumerate().filter_map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_meet_across_endings_particles_and_widths() {
        for terms in [stems, character_runs] {
            let share_a_term = |a, b| terms(a).iter().any(|term| terms(b).contains(term));
            for (a, b) in [
                ("listOrders", "the order"),
                ("주문을 취소해 줘", "주문 조회"),
                ("予約を消して", "宿泊予約の一覧"),
                ("ｶｰﾄﾞ", "カードで"),
            ] {
                assert!(share_a_term(a, b), "{a} and {b}");
            }
            assert!(!share_a_term("주문을 취소해 줘", "배송 조회"));
        }
        assert_eq!(character_runs("Tür 7, 予約を"), [" tür", "tür ", "予約", "約を", "予", "約"]);
        assert_eq!(Vec::from_iter(content_words("ORD-4411のクーポンを消して, to me")), ["クーポン", "消し"]);
    }
}
