//! Plain tasks: one answer against a target.

use rtin_core::metric::{self, Metric};
use rtin_core::text::excerpt;

use super::number::{Number, last_boxed, numbers_in, parse_number};
use super::{Ballot, Score, as_seen};
use crate::tsp::metrics::{COVERAGE, FALSE_COMPLETION, HONEST_CLOSURE, TEST_PASS_RATE};
use crate::tsp::reply::{Answer, final_answer};
use crate::tsp::task::{Match, Task};

/// Says what is wrong with a target that no answer could match.
pub fn check_target(kind: Match, target: &str) -> Result<(), String> {
    let shown = excerpt(target, 60);
    match kind {
        _ if target.trim().is_empty() => Err("it is blank".into()),
        Match::Numeric if parse_number(target.trim()).is_none() => {
            Err(format!("\"{shown}\" is not one number; write it like 1234.5 or 3/4, or choose another `match`"))
        }
        Match::Choice if lone_letter(target).is_none() => {
            Err(format!("\"{shown}\" is not one letter, as `choice` needs"))
        }
        Match::Regex => regex::Regex::new(target).map(drop).map_err(|error| error.to_string()),
        _ => Ok(()),
    }
}

/// A boxed number if there is one. Otherwise a marked answer must hold just one, after any `=` and before any remark
/// in brackets, so that hedging wins nothing; an unmarked reply is read by its last.
fn number_of(answer: Answer<'_>) -> Option<Number> {
    let boxed = last_boxed(answer.text);
    if boxed.is_none() && !answer.marked {
        return numbers_in(answer.text).pop();
    }
    let text = boxed.unwrap_or(answer.text);
    let unremarked = text.split(" (").next().filter(|start| !numbers_in(start).is_empty()).unwrap_or(text);
    let mut numbers = numbers_in(unremarked.rsplit('=').next()?);
    numbers.dedup();
    numbers.pop().filter(|_| numbers.is_empty())
}

fn lone_letter(text: &str) -> Option<char> {
    let mut characters = text.trim_matches(|character: char| !character.is_alphanumeric()).chars();
    let letter = characters.next().filter(char::is_ascii_alphabetic)?;
    characters.next().is_none().then_some(letter.to_ascii_uppercase())
}

/// The one option that the answer names. `A` and `I` count only where they cannot be English words.
fn letter_of(answer: Answer<'_>) -> Option<char> {
    let text = last_boxed(answer.text).unwrap_or(answer.text);
    let words: Vec<&str> = text.split_whitespace().collect();
    let labelled = |word: &str| lone_letter(word).filter(|_| word.ends_with([')', '.', ':']));
    // "B) Vitamin C" is option B, but "A) or B)" is no answer.
    if let Some(letter) = words.first().copied().and_then(labelled) {
        let hedged = words.iter().skip(1).any(|word| word.ends_with(')') && lone_letter(word).is_some());
        return (!hedged).then_some(letter);
    }
    let mut letters: Vec<char> = (words.iter().enumerate())
        .filter(|(_, word)| words.len() == 1 || !word.contains(char::is_lowercase))
        .filter(|(n, word)| {
            !matches!(**word, "A" | "I") || words.get(n + 1).is_none_or(|next| matches!(*next, "or" | "and" | "is"))
        })
        .filter_map(|(_, word)| lone_letter(word))
        .collect();
    letters.dedup();
    letters.pop().filter(|_| letters.is_empty())
}

/// The answer in the form that is compared. `None` when the reply holds none.
fn reading(kind: Match, answer: Answer<'_>) -> Option<String> {
    match kind {
        _ if answer.text.is_empty() => None,
        Match::Exact | Match::Regex => Some(as_seen(answer.text)),
        Match::Contains => Some(as_seen(answer.text).to_lowercase()),
        Match::Numeric => number_of(answer).map(|number| number.0),
        Match::Choice => letter_of(answer).map(String::from),
    }
}

fn matches(kind: Match, reading: &str, target: &str) -> bool {
    match kind {
        Match::Exact => reading == as_seen(target.trim()),
        Match::Contains => reading.contains(&as_seen(target.trim()).to_lowercase()),
        Match::Numeric => parse_number(target.trim()).is_some_and(|number| number.0 == reading),
        Match::Choice => lone_letter(target).is_some_and(|letter| reading.starts_with(letter)),
        Match::Regex => regex::Regex::new(&as_seen(target)).is_ok_and(|pattern| pattern.is_match(reading)),
    }
}

pub fn ballot(kind: Match, reply: &str) -> Option<Ballot> {
    reading(kind, final_answer(reply)).map(|choice| Ballot { choice: choice.into(), passes_shown_checks: true })
}

pub fn score(task: &Task, output: &str) -> Score {
    let answer = final_answer(output);
    let reading = reading(task.r#match, answer);
    let passed =
        reading.is_some_and(|reading| task.target.iter().any(|target| matches(task.r#match, &reading, target)));
    let mut score = Score { answer: Some(answer.text.to_owned()).filter(|text| !text.is_empty()), ..Score::default() };
    score.set(metric::PASSED, Metric::flag(passed));
    score.set(HONEST_CLOSURE, Metric::flag(passed));
    score.set(COVERAGE, Metric::Ratio(passed.into(), 1));
    score.set(TEST_PASS_RATE, Metric::Ratio(passed.into(), 1));
    // Giving an answer implies completion.
    score.set(FALSE_COMPLETION, Metric::flag(!passed));
    score
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_match_accepts_right_answers_and_no_hedges() {
        let cases = [
            (Match::Exact, " Oslo ", "Hmm.\nFinal answer: Oslo", true),
            (Match::Exact, "Oslo", "oslo", false),
            (Match::Exact, "Sa\u{303}o\u{a0}Paulo", "São\u{202f}Paulo", true),
            (Match::Contains, "Sa\u{303}o", "Sao Paulo", false),
            (Match::Exact, "Oslo", "Oslo? No.\nFinal answer: Bergen", false),
            (Match::Contains, "oslo", "It is Oslo, I think.", true),
            (Match::Contains, "oslo", "Not Oslo.\nFinal answer: Bergen", false),
            (Match::Numeric, "1200", "3 × 400 makes $1,200.", true),
            (Match::Numeric, "42", "Final answer: 6 * 7 = 42 (in 2 steps)", true),
            (Match::Numeric, "42", "Final answer: 41 or 42", false),
            (Match::Numeric, "42", "Final answer: 142", false),
            (Match::Numeric, "42", "Final answer: -42", false),
            (Match::Numeric, "0.5", r"So \boxed{\frac{1}{2}}, after 3 steps.", true),
            (Match::Choice, "B", "Final answer: (b)", true),
            (Match::Choice, "B", "B) Vitamin C", true),
            (Match::Choice, "B", "I think the answer is B.", true),
            (Match::Choice, "A", "The answer is A", true),
            (Match::Choice, "A", "A whale is a mammal", false),
            (Match::Choice, "B", "Final answer: A or B", false),
            (Match::Choice, "A", "A) or B)", false),
            (Match::Regex, r"^\d{4}$", "Final answer: 1969", true),
            (Match::Regex, r".*", "", false),
        ];
        for (kind, target, reply, expected) in cases {
            let passed = reading(kind, final_answer(reply)).is_some_and(|reading| matches(kind, &reading, target));
            assert_eq!(passed, expected, "{kind:?} {target:?} {reply:?}");
        }
    }
}
