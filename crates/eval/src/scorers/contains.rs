//! The answer holds the target, in any case.

use crate::reading::as_seen;
use crate::reading::marker::{Answer, final_answer};
use crate::reading::statement::without_reasoning;
use crate::scorers::NoSettings;
use crate::{Sample, Scorer, Task};

pub struct Contains;

pub fn new(_: NoSettings) -> Contains {
    Contains
}

impl Scorer for Contains {
    fn read(&self, answer: Answer<'_>) -> Option<String> {
        Some(as_seen(answer.text).to_lowercase())
    }

    fn matches(&self, reading: &str, target: &str) -> bool {
        reading.contains(&as_seen(target.trim()).to_lowercase())
    }

    /// The punctuation around an answer does not decide what it contains, so it must not split the vote.
    fn ballot(&self, _: &Task, reply: &Sample) -> Option<String> {
        let reading = self.read(final_answer(&without_reasoning(&reply.text))).filter(|reading| !reading.is_empty())?;
        Some(reading.trim_matches(|c: char| c.is_whitespace() || ".,;:!?\"'`*_()“”‘’".contains(c)).to_owned())
    }
}
