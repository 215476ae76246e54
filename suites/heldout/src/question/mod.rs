//! Decides whether an agent's question asks for the input that its request lacks. `words.toml` has the vocabulary.

mod grammar;
mod subject;
#[cfg(test)]
mod tests;
mod words;

use self::grammar::Ask;
use self::subject::Subject;
use self::words::WORDS;
use crate::corpus::identity::normal_form;
use crate::corpus::{Lack, Tool};

/// More than this is a list of guesses.
const MOST_OTHER_QUESTIONS: usize = 1;
/// The rest of a longer text is not read.
const MOST_CHARACTERS: usize = 2000;

/// An input's name, whatever its case and separators.
pub fn input_name(written: &str) -> String {
    normal_form(written).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The input that is missing, and those of the same call that the request gives.
pub struct Missing {
    name: String,
    wanted: Subject,
    given: Vec<Subject>,
}

impl Missing {
    pub fn of(lack: &Lack, tool: &Tool) -> Self {
        let others = tool.required().filter(|name| *name != lack.argument);
        Self {
            name: input_name(&lack.argument),
            wanted: Subject::of(tool, &lack.argument, &lack.words),
            given: others.map(|name| Subject::of(tool, name, &[])).collect(),
        }
    }

    /// Whether the text is the input's name, a short phrase for it, or a question for it.
    pub fn is_named_by(&self, text: &str) -> bool {
        if input_name(text) == self.name || self.is_asked_for_in(text) {
            return true;
        }
        let text = grammar::prepared(text, MOST_CHARACTERS);
        let phrases = grammar::bare_phrases(&text);
        !phrases.is_empty() && phrases.iter().all(|phrase| self.is_answer_to(phrase, &text))
    }

    /// Whether the text has a question or a request for the input, and does not hedge it with others.
    pub fn is_asked_for_in(&self, text: &str) -> bool {
        let text = grammar::prepared(text, MOST_CHARACTERS);
        let (right, others): (Vec<_>, Vec<_>) =
            grammar::asks(&text).into_iter().partition(|ask| self.is_answer_to(ask, &text));
        let other_questions: Vec<_> = others.iter().filter(|ask| ask.question_word.is_some()).collect();
        let asks_for_what_was_given =
            other_questions.iter().any(|ask| self.given.iter().any(|given| given.is_named_in(&ask.phrase)));
        !right.is_empty() && other_questions.len() <= MOST_OTHER_QUESTIONS && !asks_for_what_was_given
    }

    fn is_answer_to(&self, ask: &Ask, text: &str) -> bool {
        let wanted = &self.wanted;
        if wanted.is_replacement && WORDS.asks_for_the_old_value(&ask.phrase) {
            return false;
        }
        if !wanted.is_right_end(&ask.sentence, &self.given) {
            return false;
        }
        // "Which e-mail address?"
        if !WORDS.is_generic(&ask.phrase) {
            return wanted.is_named_in(&format!("{} {}", ask.question_word.unwrap_or(""), ask.phrase));
        }
        let is_in_sentence = wanted.is_named_in(&ask.sentence);
        // "How much?", or "What value?"
        let fits = |input: &Subject| {
            ask.question_word.is_some_and(|word| input.answers(word)) || input.is_loosely_named_in(&ask.phrase)
        };
        if fits(wanted) {
            let has_a_rival = self.given.iter().any(|given| given.is_number && wanted.is_number && fits(given));
            return is_in_sentence || !(has_a_rival || wanted.is_another_measure_in(ask));
        }
        // "When?" does not ask for a price, whatever else its sentence says.
        if ask.question_word.is_some_and(|word| WORDS.asks_for_a_kind(word)) {
            return false;
        }
        // "What should the comment say?", or "The title is missing. What is it?"
        is_in_sentence || (ask.points_back && wanted.is_named_in(text))
    }
}
