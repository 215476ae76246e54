//! The answer names one option, whose letter is the target.

use rtin_core::text::excerpt;

use crate::Scorer;
use crate::reading::letter::{letter_of, lone_letter};
use crate::reading::marker::Answer;
use crate::scorers::NoSettings;

pub struct Choice;

pub fn new(_: NoSettings) -> Choice {
    Choice
}

impl Scorer for Choice {
    fn check_target(&self, target: &str) -> Result<(), String> {
        lone_letter(target)
            .map(drop)
            .ok_or_else(|| format!("\"{}\" is not one letter, as `choice` needs", excerpt(target, 60)))
    }

    fn read(&self, answer: Answer<'_>) -> Option<String> {
        letter_of(answer).map(String::from)
    }

    fn matches(&self, reading: &str, target: &str) -> bool {
        lone_letter(target).is_some_and(|letter| reading.starts_with(letter))
    }
}
