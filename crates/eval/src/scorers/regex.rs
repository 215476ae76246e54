//! The target is a regular expression, which the answer matches.

use regex::Regex;

use crate::Scorer;
use crate::reading::as_seen;
use crate::reading::marker::Answer;
use crate::scorers::NoSettings;

pub struct Pattern;

pub fn new(_: NoSettings) -> Pattern {
    Pattern
}

impl Scorer for Pattern {
    fn check_target(&self, target: &str) -> Result<(), String> {
        Regex::new(target).map(drop).map_err(|error| error.to_string())
    }

    fn read(&self, answer: Answer<'_>) -> Option<String> {
        Some(as_seen(answer.text))
    }

    fn matches(&self, reading: &str, target: &str) -> bool {
        Regex::new(&as_seen(target)).is_ok_and(|pattern| pattern.is_match(reading))
    }
}
