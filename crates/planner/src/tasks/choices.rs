//! Turns the targets of multiple-choice tasks into letters. Files give a letter, an option's text or its number, and
//! only the whole file can tell which.

use rtin_core::text::excerpt;
use rtin_eval::question::letter;
use rtin_eval::reading::letter::{lone_letter, option_with_text};
use serde_json::Value;

use crate::json_lines::Object;

#[derive(Clone, Copy, PartialEq)]
enum Convention {
    Letter,
    Text,
    FromZero,
    FromOne,
    /// Some tasks give a letter, and others the text.
    Mixed,
}

fn texts(task: &Object, field: &str) -> Vec<String> {
    let items = task.get(field).and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn has_lettered_target(task: &Object) -> bool {
    task.contains_key("choices") && task.get("match").is_some_and(|kind| kind == "choice" || kind == "answer")
}

impl Convention {
    fn letter(self, target: &str, choices: &[String]) -> Option<char> {
        let number = || target.trim_end_matches(".0").parse::<usize>().ok();
        let found = match self {
            Self::Letter => lone_letter(target),
            Self::Text => option_with_text(target, choices),
            Self::FromZero => number().map(letter),
            Self::FromOne => number()?.checked_sub(1).map(letter),
            Self::Mixed => Self::Letter.letter(target, choices).or_else(|| Self::Text.letter(target, choices)),
        };
        found.filter(|found| (0..choices.len()).any(|position| letter(position) == *found))
    }

    fn letters(self, task: &Object) -> Option<Vec<char>> {
        let choices = texts(task, "choices");
        texts(task, "target").iter().map(|target| self.letter(target, &choices)).collect()
    }
}

/// The error has the position of the task at fault.
pub fn settle_targets(tasks: &mut [&mut Object]) -> Result<(), (usize, String)> {
    let read = |convention: Convention| tasks.iter().map(|task| convention.letters(task)).collect::<Option<Vec<_>>>();
    let mut readings = Vec::from_iter(read(Convention::Letter));
    if readings.is_empty() {
        readings.extend([Convention::Text, Convention::FromZero, Convention::FromOne].into_iter().filter_map(read));
        readings.dedup();
    }
    if readings.len() > 1 {
        return Err((
            0,
            "the targets could be options' texts, or their numbers from 0 or from 1; write them as letters".into(),
        ));
    }
    let Some(letters) = readings.pop().or_else(|| read(Convention::Mixed)) else {
        let fits = |task: &Object| {
            [Convention::Mixed, Convention::FromZero].iter().any(|convention| convention.letters(task).is_some())
        };
        let position = tasks.iter().position(|task| !fits(task)).unwrap_or(0);
        let target = excerpt(&texts(tasks[position], "target").join(", "), 60);
        return Err((
            position,
            format!("the target \"{target}\" is not one option's letter or text, or the file mixes these with numbers"),
        ));
    };
    for (task, letters) in tasks.iter_mut().zip(letters) {
        task.insert("target".into(), letters.into_iter().map(String::from).collect());
        task.insert("match".into(), "choice".into());
    }
    Ok(())
}
