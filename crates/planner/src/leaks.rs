//! Finds the scored tasks, or their answers, in material that a condition is given.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rtin_core::text::letters_and_digits;

use crate::listed::Listed;

/// Evenly spaced tasks are looked for, since the material may be 32 MiB.
const TASKS_TRIED: usize = 256;
const QUESTION_CHARS: std::ops::RangeInclusive<usize> = 8..=400;
/// So many questions do not get into a file by chance.
const TELLING_QUESTIONS: usize = 3;
const TELLING_ANSWERS: usize = 8;
/// Shorter answers stand in any program.
const SHORTEST_ANSWER: usize = 3;

pub const LEAK_ADVICE: &str = "leave them out, or add \"Check 9: …\" to `disclosures`";

static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\\(?:u([0-9a-fA-F]{4})|[\\nrt])").ok());

/// What to look for.
pub struct Keys {
    questions: BTreeSet<String>,
    answers: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Leak {
    #[error("it holds scored tasks, and so may hold their answers")]
    Questions,
    #[error("it holds the answers to most of the scored tasks")]
    Answers,
}

/// Undoes the escapes of JSON and of most programming languages.
fn unescaped(text: &str) -> String {
    let decode = |escape: &Captures<'_>| {
        let code = escape.get(1).and_then(|digits| u32::from_str_radix(digits.as_str(), 16).ok());
        code.and_then(char::from_u32).unwrap_or(' ').to_string()
    };
    ESCAPE.as_ref().map_or(text.into(), |escape| escape.replace_all(text, decode)).into_owned()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

impl Keys {
    pub fn of(tasks: &[impl Listed]) -> Self {
        let (mut questions, mut answers) = (BTreeSet::new(), BTreeSet::new());
        for task in tasks.iter().step_by(tasks.len().div_ceil(TASKS_TRIED).max(1)) {
            let question: Vec<char> = letters_and_digits(task.shown().first().unwrap_or(&"")).chars().collect();
            // Questions often begin with the same instructions, so the end tells them apart.
            if question.len() >= *QUESTION_CHARS.start() {
                questions.insert(question[question.len().saturating_sub(*QUESTION_CHARS.end())..].iter().collect());
            }
            answers.extend(task.targets().first().filter(|answer| answer.len() >= SHORTEST_ANSWER).cloned());
        }
        Self { questions, answers }
    }

    /// `text` is all that one condition is given, since the key could be spread over its files.
    pub fn leak_in(&self, text: &str) -> Option<Leak> {
        let plain = unescaped(text);
        let forms = [letters_and_digits(text), letters_and_digits(&plain)];
        let found = self.questions.iter().filter(|question| forms.iter().any(|form| form.contains(*question))).count();
        if found > 0 && found >= TELLING_QUESTIONS.min(self.questions.len()) {
            return Some(Leak::Questions);
        }
        let known: HashSet<String> = words(&plain).collect();
        let is_held = |answer: &&String| {
            words(answer).all(|word| known.contains(&word)) && forms[1].contains(&letters_and_digits(answer))
        };
        let held = self.answers.iter().filter(is_held).count();
        // A classifier's labels are the answers to many tasks each, and any program may list them.
        let are_labels = 4 * self.answers.len() < self.questions.len();
        (held >= TELLING_ANSWERS && 5 * held >= 4 * self.answers.len() && !are_labels).then_some(Leak::Answers)
    }
}
