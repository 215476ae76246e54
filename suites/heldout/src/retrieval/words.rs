//! Text as the retriever reads it: terms for BM25, words to look up by meaning, and the prefixes of identifiers.

use std::collections::BTreeSet;

use icu_normalizer::ComposingNormalizerBorrowed;
use rust_stemmers::{Algorithm, Stemmer};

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

fn characters(text: &str) -> Vec<char> {
    ComposingNormalizerBorrowed::new_nfkc().normalize(text).chars().collect()
}

/// Runs of one script, in lower case. `camelCase` is two.
fn runs(text: &[char]) -> Vec<(Script, String)> {
    let runs = text.chunk_by(|a, b| script(*a) == script(*b) && !(a.is_lowercase() && b.is_uppercase()));
    runs.map(|run| (script(run[0]), String::from_iter(run).to_lowercase())).collect()
}

/// Each term with the word that it came from. Korean glues particles to its words and Japanese has no spaces, so
/// their terms are pairs of characters, and a Han character also stands alone.
pub fn terms(text: &str) -> Vec<(String, String)> {
    let (stemmer, text, mut terms) = (Stemmer::create(Algorithm::English), characters(text), Vec::new());
    for (script, word) in runs(&text) {
        let letters: Vec<char> = word.chars().collect();
        let pieces = |length: usize| {
            letters.windows(length.min(letters.len())).map(|piece| (String::from_iter(piece), String::from_iter(piece)))
        };
        match script {
            Script::Spaced => terms.push((stemmer.stem(&word).into_owned(), word)),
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
    terms.extend(names.map(|name| (name.clone(), name)));
    terms
}

fn is_in_identifier(character: &char) -> bool {
    character.is_ascii_alphanumeric() || "_-./@#".contains(*character)
}

/// The words of a query that carry meaning: no identifiers, and no particles that stand apart.
pub fn content_words(query: &str) -> BTreeSet<String> {
    let mut text = characters(query);
    let pieces = text.chunk_by_mut(|a, b| is_in_identifier(a) && is_in_identifier(b));
    pieces.filter(|piece| piece.iter().any(char::is_ascii_digit)).for_each(|identifier| identifier.fill(' '));
    let runs = runs(&text);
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

/// `ord-` for `ORD-4411`, and `cus_` for `cus_Lw62Fq`.
pub fn identifier_prefixes(text: &str) -> BTreeSet<String> {
    let text = String::from_iter(characters(text));
    let prefix = |word: &str| {
        let (letters, rest) = word.split_at(word.find(['-', '_'])?);
        let is_prefix = (2..=6).contains(&letters.len()) && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
        (is_prefix && rest.contains(|c: char| c.is_ascii_digit())).then(|| word[..=letters.len()].to_lowercase())
    };
    text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '-' || c == '_')).filter_map(prefix).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_meet_across_endings_particles_and_widths() {
        let share_a_term = |a, b| terms(a).iter().any(|(term, _)| terms(b).iter().any(|(other, _)| other == term));
        for (a, b) in [
            ("listOrders", "the order"),
            ("주문을 취소해 줘", "주문 조회"),
            ("予約を消して", "宿泊予約の一覧"),
            ("ｶｰﾄﾞ", "カードで"),
        ] {
            assert!(share_a_term(a, b), "{a} and {b}");
        }
        assert!(!share_a_term("주문을 취소해 줘", "배송 조회"));
        assert_eq!(
            Vec::from_iter(identifier_prefixes("ORD-4411を cus_Lw62Fq, check-in, 2027-03-01")),
            ["cus_", "ord-"]
        );
        assert_eq!(Vec::from_iter(content_words("ORD-4411のクーポンを消して, to me")), ["クーポン", "消し"]);
    }
}
