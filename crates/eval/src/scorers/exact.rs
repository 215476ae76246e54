//! The answer is the target, letter for letter.

use crate::Scorer;
use crate::reading::as_seen;
use crate::reading::marker::Answer;
use crate::scorers::NoSettings;

pub struct Exact;

pub fn new(_: NoSettings) -> Exact {
    Exact
}

impl Scorer for Exact {
    fn read(&self, answer: Answer<'_>) -> Option<String> {
        Some(as_seen(answer.text))
    }

    fn matches(&self, reading: &str, target: &str) -> bool {
        reading == as_seen(target.trim())
    }
}
