//! The option that a statement names, by its letter or by its words.

use super::phrase::plain;
use super::statement::{Marker, Statement};
use super::{Reading, gives_up, sentences};
use crate::question::letter;

const WRAPPERS: [&str; 11] = ["\\textbf", "\\text", "\\mathbf", "\\mathrm", "\\(", "\\)", "{", "}", "$", "*", "`"];

patterns! {
    /// A letter at the start, before a mark or a word that shows it to be no article or pronoun.
    LEADING = r"(?x) ^ [\s:\x22'\[]* (?i:(?:therefore|thus|clearly|likely|most\ likely|probably),?\ )? (?i:(?:option|choice|letter)\ )? (?:
        \( (?<bracketed>[A-Za-z]) \)
      | (?<label>[A-Za-z]) (?: \) | [.:\]\x22']* \s* $ | [.:] \s )
      | (?<capital>[A-Z]) (?: [,;/] | \s+ (?: [-–—(] | (?:or|and|is|because|since|as)\b ) | \n )
      | (?<other>[B-HJ-Z]) \s )";
    /// Another letter that is offered beside the first.
    SECOND = r"(?x) ^ [\s.,;]* (?: (?:and|or|/|&|\(or) \s* (?:(?:maybe|perhaps|possibly|option)\s+)* )? \(? (?<next>[A-Z]) (?: \) | [.,]?\s*$ | [.,] | \s+(?:and|or)\b )
        | \b or \s+ (?:(?:maybe|perhaps|possibly|option)\s+)* \(? (?<later>[A-Z]) (?: \) | \.?\s*$ )";
    /// A letter within a sentence.
    NAMED = r"\(([A-Z])\)|(?i:option|choice) ([A-Z])\b|(?:^|\s)([A-Z])(?:\)| is (?:the |correct|right|best)| or\b)|\b(?:is|be|or|so|choose|pick|with|it['’]s) ([A-Z])[.,]?(?:$| or\b)";
    REJECTION = r"(?i)\b(?:not|wrong|incorrect|false|ruled? out|eliminat\w+|cannot|unlikely|neither|nor|mistake)\b|n['’]t\b";
    APPROVAL = r"(?i)\bis (?:the )?(?:correct|right|best|answer)\b";
}

pub fn lone_letter(text: &str) -> Option<char> {
    let mut characters = text.trim_matches(|character: char| !character.is_alphanumeric()).chars();
    let letter = characters.next().filter(char::is_ascii_alphabetic)?;
    characters.next().is_none().then_some(letter.to_ascii_uppercase())
}

fn captured_letter(found: &regex::Captures<'_>) -> Option<char> {
    lone_letter(found.iter().skip(1).flatten().next()?.as_str())
}

/// The letter of the one option that has these words.
pub fn option_with_text(text: &str, choices: &[String]) -> Option<char> {
    let positions =
        |is_same: &dyn Fn(&String) -> bool| Vec::from_iter((0..choices.len()).filter(|n| is_same(&choices[*n])));
    let (wanted, exact) = (plain(text), positions(&|choice| choice.trim() == text.trim()));
    match if exact.is_empty() { positions(&|choice| plain(choice) == wanted) } else { exact }[..] {
        [only] => Some(letter(only)),
        _ => None,
    }
}

fn leading_option(text: &str, choices: &[String]) -> Reading<char> {
    let by_text =
        |text: &str| option_with_text(text, choices).or_else(|| option_with_text(sentences(text).first()?, choices));
    let is_listed = |option: &char| choices.is_empty() || *option <= letter(choices.len() - 1);
    let leading = LEADING.captures(text).and_then(|found| Some((captured_letter(&found).filter(is_listed)?, found)));
    let Some((option, found)) = leading else { return by_text(text).map_or(Reading::Nothing, Reading::One) };
    let letter_end = found.iter().skip(1).flatten().next().map_or(0, |letter| letter.end());
    let rest = text[letter_end..].trim_start_matches([')', '.', ':', ' ']);
    if rest.contains(char::is_alphanumeric)
        && let Some(whole) = option_with_text(text, choices)
    {
        return Reading::One(whole);
    }
    // An option's own words may hold letters, as in "D) Both (A) and (B)".
    match by_text(rest) {
        Some(same) if same == option => return Reading::One(option),
        Some(_) if lone_letter(rest).is_none() && !choices.iter().any(|choice| choice.len() <= 1) => {
            return Reading::Unclear;
        }
        _ => {}
    }
    let second = sentences(rest).first().and_then(|sentence| captured_letter(&SECOND.captures(sentence)?));
    if second.is_some_and(|second| second != option && is_listed(&second)) {
        Reading::Unclear
    } else {
        Reading::One(option)
    }
}

/// The options that a sentence names by letter or, with none, by their words.
fn options_named(sentence: &str, choices: &[String]) -> Vec<char> {
    let mut named: Vec<char> = NAMED.captures_iter(sentence).filter_map(|found| captured_letter(&found)).collect();
    named.retain(|option| choices.is_empty() || *option <= letter(choices.len() - 1));
    let words = |text: &str| format!(" {} ", plain(text));
    let spoken = words(sentence);
    let is_held = |choice: &str| {
        spoken.ends_with(choice)
            || ["is ", "are ", "or "].iter().any(|next| spoken.contains(&format!("{choice}{next}")))
    };
    let held: Vec<usize> = (0..choices.len()).filter(|n| is_held(&words(&choices[*n]))).collect();
    let is_within_another =
        |n: usize| held.iter().any(|other| *other != n && words(&choices[*other]).contains(&words(&choices[n])));
    // In "Vitamin A", the letter is a part of an option's words.
    named.retain(|option| {
        !held.iter().any(|n| choices[*n].ends_with(&format!(" {option}"))) || sentence.contains(&format!("({option})"))
    });
    if named.is_empty() {
        named.extend(held.iter().filter(|n| !is_within_another(**n)).map(|n| letter(*n)));
    }
    named.sort_unstable();
    named.dedup();
    named
}

/// The option that is called right or, failing that, the only one that the closing sentence speaks for.
fn option_argued_for(text: &str, choices: &[String]) -> Reading<char> {
    let (mut approved, mut spoken_for) = (Vec::new(), Vec::new());
    let all = sentences(text);
    for (position, sentence) in all.iter().enumerate() {
        for clause in
            sentence.split([';', ',']).flat_map(|part| part.split(" but ")).filter(|clause| !REJECTION.is_match(clause))
        {
            if APPROVAL.is_match(clause) {
                approved.extend(options_named(clause, choices));
            } else if position + 1 == all.len() && !gives_up(sentence) {
                spoken_for.extend(options_named(clause, choices));
            }
        }
    }
    let mut options = if approved.is_empty() { spoken_for } else { approved };
    options.dedup();
    match options[..] {
        [] => Reading::Nothing,
        [only] => Reading::One(only),
        _ => Reading::Unclear,
    }
}

pub fn option_in(statement: Statement<'_>, choices: &[String]) -> Reading<char> {
    patterns! {
        REJECTED_AT_ONCE = r"(?i)^\W*(?:option |choice )?[a-z]\W+(?:[^.\n]{0,40} )?(?:is|seems|looks) (?:not|wrong|incorrect|false|tempting)\b";
        LISTED = r"(?m)^\W*[A-Z][.):] ";
    }
    if let Some(option) = option_with_text(statement.text, choices)
        .filter(|_| statement.text.chars().count() > 3 && lone_letter(statement.text).is_none())
    {
        return Reading::One(option);
    }
    let text = WRAPPERS.iter().fold(statement.text.to_owned(), |text, wrapper| text.replace(wrapper, ""));
    let goes_through_options = REJECTED_AT_ONCE.is_match(&text) || LISTED.find_iter(&text).nth(1).is_some();
    match leading_option(&text, choices) {
        Reading::One(_) if goes_through_options && statement.marker == Marker::None => {
            let prose: Vec<_> = text.lines().filter(|line| !LISTED.is_match(line) || APPROVAL.is_match(line)).collect();
            option_argued_for(&prose.join("\n"), choices)
        }
        Reading::Nothing if statement.marker == Marker::Phrase => {
            option_argued_for(sentences(&text).first().unwrap_or(&""), choices)
        }
        Reading::Nothing => option_argued_for(&text, choices),
        reading => reading,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sample;
    use crate::reading::statement::Reply;

    fn letter_of(reply: &str) -> Option<char> {
        Reply::of(&Sample::whole(reply)).answer(false, |statement| option_in(statement, &[])).map(|(letter, _)| letter)
    }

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
                assert_eq!(letter_of(&reply), Some(letter), "{reply}");
            }
        }
        assert_eq!(letter_of("b) Rome"), Some('B'));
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
            "(A) is wrong. (B) is wrong too.",
        ];
        for reply in replies {
            assert_eq!(letter_of(reply), None, "{reply}");
        }
    }
}
