//! The answer is one number, of the target's value.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::text::excerpt;

use super::{NoSettings, ScoringTools};
use crate::reading::number::{Number, parse_number};
use crate::reading::quantity::number_in;
use crate::reading::statement::Reply;
use crate::{Sample, Score, Scorer, Task};

pub struct Numeric;

pub fn new(_: NoSettings) -> Numeric {
    Numeric
}

fn number_of<'a>(task: &Task, reply: &'a Reply) -> Option<(Number, &'a str)> {
    reply.answer(false, |statement| number_in(statement, &task.input))
}

pub fn score_by(task: &Task, reply: &Reply, target: &str) -> Score {
    let (number, text) = number_of(task, reply).unzip();
    Score::new(number.is_some() && number == parse_number(target.trim()), text)
}

#[async_trait]
impl Scorer for Numeric {
    fn check_target(&self, target: &str) -> Result<(), String> {
        let fix = "write it like 1234.5 or 3/4, or choose another `match`";
        parse_number(target.trim())
            .map(drop)
            .ok_or_else(|| format!("\"{}\" is not one number; {fix}", excerpt(target, 60)))
    }

    fn ballot(&self, task: &Task, reply: &Sample) -> Option<String> {
        number_of(task, &Reply::of(reply)).map(|(number, _)| number.0)
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        Ok(Score::by_any_target(task, reply, score_by))
    }
}
