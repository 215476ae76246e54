//! The reply's final answer is the target, read as an option, a number, mathematics or words, by the target's form.

use async_trait::async_trait;
use rtin_core::meter::Stop;

use super::{NoSettings, ScoringTools, choice, math, numeric};
use crate::reading::number::parse_number;
use crate::reading::patterns;
use crate::reading::phrase::{adds_only, phrases_in, plain};
use crate::reading::statement::Reply;
use crate::{Sample, Score, Scorer, Task};

pub struct FinalAnswer;

pub fn new(_: NoSettings) -> FinalAnswer {
    FinalAnswer
}

patterns! {
    OPTION = r"^(?:\([A-Z]\)|[A-J])$";
    /// Dates, versions and names such as "B-52" are words.
    MATHEMATICS = r"\\[a-z{]{2}|[0-9a-z)]\^|[√π]|^[(\[{][-0-9., /]+,[-0-9., /]+[)\]}]$|^[-0-9a-z ().]*[0-9][a-z]? ?[+*] ?[-0-9a-z ().+*]*[0-9a-z)]$|^-?[0-9]+[a-z]$";
}

enum Form {
    Option,
    Number,
    Mathematics,
    Words,
}

fn form_of(task: &Task, target: &str) -> Form {
    match target.trim() {
        target if !task.choices.is_empty() || OPTION.is_match(target) => Form::Option,
        target if parse_number(target).is_some() => Form::Number,
        target if MATHEMATICS.is_match(target) => Form::Mathematics,
        _ => Form::Words,
    }
}

fn score_by(task: &Task, reply: &Reply, target: &str) -> Score {
    match form_of(task, target) {
        Form::Option => choice::score_by(task, reply, target),
        Form::Number => {
            // An answer such as `2^3` is worked out.
            let as_number = numeric::score_by(task, reply, target);
            if as_number.answer.is_some() { as_number } else { math::passing_score(reply, target).unwrap_or(as_number) }
        }
        Form::Mathematics => math::score_by(task, reply, target),
        Form::Words => match reply.answer(true, phrases_in) {
            Some((phrases, text)) => Score::new(
                phrases.contains(&plain(target)) || phrases.iter().any(|phrase| adds_only(phrase, &task.input, target)),
                Some(text),
            ),
            None => Score::new(false, None),
        },
    }
}

#[async_trait]
impl Scorer for FinalAnswer {
    fn ballot(&self, task: &Task, reply: &Sample) -> Option<String> {
        match form_of(task, task.target.first()?) {
            Form::Option => choice::Choice.ballot(task, reply),
            Form::Number => numeric::Numeric.ballot(task, reply),
            Form::Mathematics => math::Math.ballot(task, reply),
            Form::Words => Reply::of(reply).answer(true, phrases_in)?.0.into_iter().next(),
        }
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        Ok(Score::by_any_target(task, reply, score_by))
    }
}
