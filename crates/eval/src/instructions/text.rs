//! What the instructions count in a text.

use whatlang::Lang;

use crate::reading::patterns;

/// ISO 639-1 codes, each before its ISO 639-3 one.
const LANGUAGES: &str = "en eng es spa pt por ar ara hi hin fr fra ru rus de deu ja jpn it ita bn ben uk ukr th tha ur urd \
                         ta tam te tel bg bul ko kor pl pol he heb fa pes vi vie ne nep kn kan mr mar gu guj pa pan ml mal \
                         fi fin zh cmn nl nld tr tur id ind sv swe";
/// The detector lacks Swahili, which these short words give away.
const SWAHILI: [&str; 15] =
    ["na", "ya", "wa", "kwa", "ni", "za", "katika", "cha", "kuwa", "hii", "yako", "kama", "sana", "lakini", "wako"];

patterns! {
    WORD = r"\w+";
    SENTENCE_END = r#"(\w*)[.!?]+["'”’)\]*]*\s+"#;
    ABBREVIATION = r"^(?:[A-HJ-Za-z]|Mrs?|Ms|Dr|St|Jr|Sr|Prof|Inc|Ltd|Co|vs)$";
    TOKEN = r"[\w]+(?:[-./]\w+)*";
}

pub fn words(text: &str) -> usize {
    WORD.find_iter(text).count()
}

pub fn sentences(text: &str) -> usize {
    let text = text.trim();
    let mut count = usize::from(!text.is_empty());
    for end in SENTENCE_END.captures_iter(text) {
        let goes_on = text[end.get_match().end()..].starts_with(char::is_lowercase);
        let is_number = end[1].starts_with(|c: char| c.is_ascii_digit()) && end[0].contains('.') && goes_on;
        let is_abbreviation = ABBREVIATION.is_match(&end[1]) && end[0][end[1].len()..].starts_with('.');
        count += usize::from(!is_abbreviation && !is_number && !end[0].contains("..."));
    }
    count
}

pub fn is_all_capitals(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

pub fn capital_words(text: &str) -> usize {
    TOKEN.find_iter(text).filter(|word| is_all_capitals(word.as_str())).count()
}

pub fn knows_language(code: &str) -> bool {
    code == "sw" || language(code).is_some()
}

fn language(code: &str) -> Option<Lang> {
    let codes: Vec<_> = LANGUAGES.split_whitespace().collect();
    Lang::from_code(codes.chunks(2).find(|pair| pair[0] == code)?[1])
}

/// A text with no letters is in any language.
pub fn is_in_language(text: &str, code: &str) -> bool {
    let text = text.to_lowercase();
    let swahili_words = WORD.find_iter(&text).filter(|word| SWAHILI.contains(&word.as_str())).count();
    if swahili_words >= 3 && 12 * swahili_words >= words(&text) {
        return code == "sw";
    }
    let detector =
        whatlang::Detector::with_allowlist(LANGUAGES.split_whitespace().filter_map(Lang::from_code).collect());
    detector.detect_lang(&text).is_none_or(|found| Some(found) == language(code))
}
