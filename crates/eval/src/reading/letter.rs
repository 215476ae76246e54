//! The option that an answer names.

use super::number::last_boxed;
use crate::reading::marker::Answer;

/// After one of these, `A` or `I` cannot be an English word.
const AFTER_A_LETTER: [&str; 6] = ["or", "and", "is", "because", "since", "as"];
const WRAPPERS: [&str; 8] = ["\\textbf", "\\text", "\\mathbf", "\\mathrm", "{", "}", "$", "*"];

pub fn lone_letter(text: &str) -> Option<char> {
    let mut characters = text.trim_matches(|character: char| !character.is_alphanumeric()).chars();
    let letter = characters.next().filter(char::is_ascii_alphabetic)?;
    characters.next().is_none().then_some(letter.to_ascii_uppercase())
}

fn is_label(word: &str) -> bool {
    lone_letter(word).is_some() && word.ends_with([')', '.', ':'])
}

/// The option that the word at this position stands for, unless it is an English word or is denied.
fn option_at(words: &[&str], position: usize) -> Option<char> {
    let (word, next) = (words[position], words.get(position + 1));
    let opens_a_phrase =
        next.is_some_and(|next| next.starts_with(char::is_lowercase) && !AFTER_A_LETTER.contains(next));
    let is_english = match word {
        "A" | "I" => opens_a_phrase,
        _ => word.contains(char::is_lowercase) && words.len() > 1 && !(position == 0 && is_label(word)),
    };
    let is_denied = words[..position].last().is_some_and(|before| before.eq_ignore_ascii_case("not"));
    lone_letter(word).filter(|_| !is_english && !is_denied)
}

/// `None` when the answer names no option, or hedges between several.
pub fn letter_of(answer: Answer<'_>) -> Option<char> {
    let text = last_boxed(answer.text).unwrap_or(answer.text).replace(')', ") ");
    let text = WRAPPERS.iter().fold(text, |text, wrapper| text.replace(wrapper, ""));
    let is_lead_in = |word: &&str| ["option", "choice"].contains(&word.to_lowercase().as_str());
    let words: Vec<&str> = text.split_whitespace().skip_while(is_lead_in).collect();
    let options: Vec<_> = (0..words.len()).filter_map(|at| Some((at, option_at(&words, at)?))).collect();
    let ((first_at, first), others) = options.split_first()?;

    // An option's own text may hold letters, as in "B) Vitamin C" or "D) Both (A) and (B)".
    let is_quoted = *first_at == 0 && (is_label(words[0]) || matches!(words.get(1), Some(&("-" | "–" | "—"))));
    let is_rival = |at: usize| {
        let is_listed = at <= 2 && (at == 1 || matches!(words[1], "and" | "," | "/"));
        let is_discussed = !answer.marked && is_label(words[at]) && !words[at].starts_with('(') && at + 1 < words.len();
        !is_quoted || words[at - 1] == "or" || is_listed || is_discussed
    };
    others.iter().all(|(at, other)| other == first || !is_rival(*at)).then_some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reading::marker::final_answer;

    #[test]
    fn every_letter_is_read_alike() {
        let forms = [
            "#",
            "(#).",
            "# (Paris)",
            "# - Vitamin E",
            "#)Paris",
            "**#)** Vitamin E",
            "Option #: Vitamin E",
            "Option # because it fits",
            "#) Both (E) and (F)",
            "#, not E",
            "I think it is #.",
            r"$\boxed{\textbf{(#)}}$",
        ];
        for (form, letter) in forms.into_iter().flat_map(|form| ['A', 'B', 'I'].map(|letter| (form, letter))) {
            for marker in ["", "Final answer: "] {
                let reply = format!("{marker}{}", form.replace('#', &letter.to_string()));
                assert_eq!(letter_of(final_answer(&reply)), Some(letter), "{reply}");
            }
        }
        assert_eq!(letter_of(final_answer("b) Rome")), Some('B'));
    }

    #[test]
    fn hedges_denials_and_articles_name_nothing() {
        let replies = [
            "A whale is a mammal",
            "Final answer: A or B",
            "Final answer: A. or B.",
            "Final answer: (A), (B)",
            "Final answer: A) Paris or B) Rome",
            "Final answer: not B",
            "A. is wrong. B. is wrong. So C is right.",
        ];
        for reply in replies {
            assert_eq!(letter_of(final_answer(reply)), None, "{reply}");
        }
    }
}
