//! The answer names one option, whose letter is the target.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::text::excerpt;

use super::{NoSettings, ScoringTools};
use crate::reading::letter::{lone_letter, option_in};
use crate::reading::statement::Reply;
use crate::{Sample, Score, Scorer, Task};

pub struct Choice;

pub fn new(_: NoSettings) -> Choice {
    Choice
}

/// The task's choices, or those that its input lists, as in "(A) Paris".
fn choices_of(task: &Task) -> Vec<String> {
    let mut listed = task.choices.clone();
    for line in task.input.lines().filter(|_| task.choices.is_empty()) {
        let rest = line.trim_start().trim_start_matches('(').strip_prefix(crate::question::letter(listed.len()));
        listed.extend(rest.and_then(|rest| rest.strip_prefix([')', '.'])).map(|text| text.trim().to_owned()));
    }
    if listed.len() > 1 { listed } else { Vec::new() }
}

fn option_of<'a>(task: &Task, reply: &'a Reply) -> Option<(char, &'a str)> {
    let choices = choices_of(task);
    reply.answer(false, |statement| option_in(statement, &choices))
}

pub fn score_by(task: &Task, reply: &Reply, target: &str) -> Score {
    let (option, text) = option_of(task, reply).unzip();
    Score::new(option.is_some() && option == lone_letter(target), text)
}

#[async_trait]
impl Scorer for Choice {
    fn check_target(&self, target: &str) -> Result<(), String> {
        lone_letter(target)
            .map(drop)
            .ok_or_else(|| format!("\"{}\" is not one letter, as `choice` needs", excerpt(target, 60)))
    }

    fn ballot(&self, task: &Task, reply: &Sample) -> Option<String> {
        option_of(task, &Reply::of(reply)).map(|(option, _)| option.into())
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        Ok(Score::by_any_target(task, reply, score_by))
    }
}
