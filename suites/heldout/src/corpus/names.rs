//! When two texts name the same thing. An identifier has one spelling; a name has several.

use std::sync::LazyLock;

use regex::Regex;

use super::identity::normal_form;
use crate::wording::{fold, is_cjk};

/// Words that may stand before a name and leave it the same name.
const TITLES: &str = "mr mrs ms miss dr prof herr herrn frau familie firma sr sra srta señor señora don doña dra familia \
                      room zimmer habitación";
/// The same after it: honorifics, and the legal forms of companies.
const SUFFIXES: &str = "님 씨 호 호실 様 さま さん 氏 先生 号室 family inc ltd llc plc gmbh ag kg sl s.l sa s.a";
/// A search may add this many words to a name, or about as many characters of Japanese.
const MOST_ADDED_WORDS: usize = 3;
const MOST_ADDED_CHARACTERS: usize = 8;

static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^\d{4}-\d{2}-\d{2}$").ok());

/// Such as `ORD-4411`, `cus_Lw62Fq` or `src/main.rs`. An e-mail address is none, since its case means nothing.
pub fn is_identifier(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() && c != '@')
        && text.contains(|c: char| c.is_ascii_digit() || c == '_' || c == '/')
}

/// The digits of a telephone number or the like, however they are grouped.
fn grouped_digits(text: &str) -> Option<String> {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let is_grouped = text.chars().all(|c| c.is_ascii_digit() || " -()".contains(c)) && !text.starts_with('-');
    let is_date = DATE.as_ref().is_some_and(|date| date.is_match(text));
    (digits.len() >= 7 && is_grouped && !is_date).then_some(digits)
}

/// Without case, spaces, quotes around it, or a closing mark.
fn letters(text: &str) -> String {
    normal_form(text)
        .trim_start_matches(is_quote)
        .trim_end_matches(|c| is_quote(c) || ".,。".contains(c))
        .replace(' ', "")
}

fn is_quote(character: char) -> bool {
    "\"'«»“”„‘’「」『』 ".contains(character)
}

/// The name as given, and without its title, its suffix or both.
fn shorter_forms(given: &str) -> Vec<String> {
    let whole = normal_form(given).trim_matches(is_quote).trim_end_matches('.').to_owned();
    let mut forms = vec![whole.clone()];
    if let Some((first, rest)) = whole.split_once(' ')
        && TITLES.split_whitespace().any(|title| title == first.trim_end_matches('.'))
    {
        forms.push(rest.to_owned());
    }
    for form in forms.clone() {
        for suffix in SUFFIXES.split_whitespace() {
            let rest = form.strip_suffix(suffix).filter(|rest| suffix.contains(is_cjk) || rest.ends_with(' '));
            forms.extend(rest.map(str::to_owned));
        }
    }
    forms
}

/// Whether `given` is `wanted` in another case or spacing, or with a title: "Herr Oberländer" for "Oberländer".
pub fn is_same_name(wanted: &str, given: &str) -> bool {
    if let Some(digits) = grouped_digits(wanted) {
        return grouped_digits(given) == Some(digits);
    }
    if is_identifier(wanted) && wanted.contains(|c: char| !c.is_ascii_digit()) {
        return wanted == given.replace(' ', "");
    }
    let wanted = letters(wanted);
    !wanted.is_empty() && shorter_forms(given).iter().any(|form| letters(form) == wanted)
}

/// Whether `part` is a run of the words of `whole`, and how many words it leaves. Japanese has no spaces to go by.
fn words_left(whole: &str, part: &str) -> Option<usize> {
    let words = |text: &str| -> Vec<String> {
        let pieces = text.split(|c| " \"«»“”„「」『』,()".contains(c)).map(|word| word.trim_matches(['.', '\'']));
        pieces.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let (whole, part) = (words(whole), words(part));
    if !part.is_empty() && whole.windows(part.len()).any(|run| run == part) {
        return Some(whole.len() - part.len());
    }
    let (whole, part) = (whole.concat(), part.concat());
    let rest = whole.split_once(&part).filter(|_| !part.is_empty()).map(|(before, after)| [before, after].concat())?;
    rest.chars().all(is_cjk).then(|| (rest.chars().count() * MOST_ADDED_WORDS).div_ceil(MOST_ADDED_CHARACTERS))
}

/// Whether `given` adds a few words to the name: "Aceite de argán 100 ml" for "aceite de argán".
pub fn is_fuller_name(wanted: &str, given: &str) -> bool {
    let offers_a_choice =
        [" or ", " o ", " oder ", " not ", " | "].iter().any(|word| format!(" {given}").contains(word));
    !is_identifier(wanted)
        && !offers_a_choice
        && words_left(&fold(given), &fold(wanted)).is_some_and(|added| added <= MOST_ADDED_WORDS)
}

/// Whether `given` is enough of the name for a search to find it: "Valdemar" for "Conservas Valdemar".
pub fn is_part_of_name(wanted: &str, given: &str) -> bool {
    let weight: usize = given.chars().filter(|c| c.is_alphabetic()).map(|c| if is_cjk(c) { 2 } else { 1 }).sum();
    !is_identifier(wanted) && weight >= 4 && words_left(&fold(wanted), &fold(given)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_several_spellings_and_an_identifier_one() {
        let same = [
            ("Night Owl", "night owl"),
            ("Oberländer", "Herr Oberländer"),
            ("Conservas Valdemar", "«Conservas Valdemar, S.L.»"),
            ("桑原誠司", "桑原 誠司さん"),
            ("712", "712호"),
            ("a.b@example.com", "A.B@Example.com"),
            ("090-0412-7763", "09004127763"),
            ("KV19TRX", "KV19 TRX"),
        ];
        let other = [
            ("Night Owl", "Night Owl Plus"),
            ("712", "1712"),
            ("Tere", "Teresa"),
            (".env", "env"),
            ("cus_Tn63Ga", "cus_tn63ga"),
            ("2027-03-04", "20270304"),
            ("a.b@example.com", "a.b@example.com.evil.org"),
            ("Solórzano", "Solorzano"),
            ("", "Herr"),
        ];
        assert_eq!(same.iter().find(|(wanted, given)| !is_same_name(wanted, given)), None);
        assert_eq!(other.iter().find(|(wanted, given)| is_same_name(wanted, given)), None);
    }

    #[test]
    fn a_search_takes_a_little_more_or_less_of_a_name() {
        let finds = |wanted, given| is_fuller_name(wanted, given) || is_part_of_name(wanted, given);
        assert!(finds("aceite de argán", "Aceite de argan 100 ml") && finds("aceite de argán", "argán"));
        assert!(finds("竹製まな板", "まな板") && finds("ふくろう", "蛍光顕微鏡ふくろう"));
        assert!(!finds("aceite de argán", "de") && !finds("aceite de argán", "aceite de oliva"));
        assert!(!finds("intranet-wiki", "intranet-wiki-2") && !finds("socios.example.org", "example.org"));
        assert!(!finds("TEMED", "TEMED or Acetonitril") && !finds("RX-7", "RX-7 RX-8"));
    }
}
