//! The answer is one number, of the target's value.

use rtin_core::text::excerpt;

use crate::Scorer;
use crate::reading::marker::Answer;
use crate::reading::number::{Number, last_boxed, numbers_in, parse_number};
use crate::scorers::NoSettings;

pub struct Numeric;

pub fn new(_: NoSettings) -> Numeric {
    Numeric
}

/// The one number in a text, after any `=` and before any remark in brackets.
fn sole_number(text: &str) -> Option<Number> {
    let unremarked = text.split(" (").next().filter(|start| !numbers_in(start).is_empty()).unwrap_or(text);
    let mut numbers = numbers_in(unremarked.rsplit('=').next()?);
    numbers.dedup();
    numbers.pop().filter(|_| numbers.is_empty())
}

/// Passes over a closing remark in brackets, where its line has a number before it.
fn last_number(text: &str) -> Option<Number> {
    let remarked = text.trim_end_matches('.').strip_suffix(')').and_then(|text| text.lines().last()?.rsplit_once(" ("));
    remarked.and_then(|(before, _)| numbers_in(before).pop()).or_else(|| numbers_in(text).pop())
}

/// A boxed or marked answer must give one value, so that hedging wins nothing. Other replies are read by their last.
fn number_of(answer: Answer<'_>) -> Option<Number> {
    let box_start = answer.text.rfind("\\boxed{");
    let text = match box_start {
        Some(start) => &answer.text[answer.text[..start].rfind('\n').unwrap_or(0)..],
        None if answer.marked => answer.text,
        None => return last_number(answer.text),
    };
    let alternatives = text.split(" or ").flat_map(|part| part.split("(or "));
    let alternatives = alternatives.filter_map(|part| if box_start.is_some() { last_boxed(part) } else { Some(part) });
    let mut values: Vec<_> = alternatives.filter(|part| !numbers_in(part).is_empty()).map(sole_number).collect();
    values.dedup();
    values.pop().filter(|_| values.is_empty())?
}

impl Scorer for Numeric {
    fn check_target(&self, target: &str) -> Result<(), String> {
        let fix = "write it like 1234.5 or 3/4, or choose another `match`";
        parse_number(target.trim())
            .map(drop)
            .ok_or_else(|| format!("\"{}\" is not one number; {fix}", excerpt(target, 60)))
    }

    fn read(&self, answer: Answer<'_>) -> Option<String> {
        number_of(answer).map(|number| number.0)
    }

    fn matches(&self, reading: &str, target: &str) -> bool {
        parse_number(target.trim()).is_some_and(|number| number.0 == reading)
    }
}
