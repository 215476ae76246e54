//! The answer is mathematically equal to the target.

use async_trait::async_trait;
use rtin_core::meter::Stop;

use super::{NoSettings, ScoringTools, numeric};
use crate::math::{Object, are_equal};
use crate::reading::number::parse_number;
use crate::reading::statement::{Marker, Reply, Statement};
use crate::reading::{Reading, gives_up, patterns, sentences};
use crate::{Sample, Score, Scorer, Task};

pub struct Math;

pub fn new(_: NoSettings) -> Math {
    Math
}

patterns! {
    FORMULA = r"(?s)\$\$.+?\$\$|(?:^|[^\\])\$.*?[^\\]\$|\\\(.+?\\\)|\\\[.+?\\\]";
    /// What may stand between the formulas of one answer.
    JOINING = r"^[\s,]*(?:and|or)?\s*$";
    DOUBT = r"(?i)\b(?:not|never|either|maybe|perhaps|at (?:least|most)|(?:more|less|greater) than)\b|n['’]t\b";
    REMARK = r"(?i),? (?:because|since|which|where|not)\b";
    LEAD_IN = r"(?i)^.*\b(?:is|are|equals|get|gives)\b:?";
}

/// The last formula of a sentence, with those that are listed before it, or else the words after its verb.
fn formula_in(statement: Statement<'_>) -> Reading<String> {
    let text = statement.text;
    if statement.marker == Marker::Box {
        return Reading::One(text.to_owned());
    }
    let all = if text.starts_with(['$', '\\']) && !text.contains(". ") { vec![text] } else { sentences(text) };
    let sentence = if statement.marker == Marker::None { all.last() } else { all.first() }.unwrap_or(&"");
    let sentence = REMARK.find(sentence).map_or(*sentence, |remark| &sentence[..remark.start()]);
    if DOUBT.is_match(sentence) || gives_up(sentence) {
        return Reading::Unclear;
    }
    let formulas: Vec<_> = FORMULA.find_iter(sentence).collect();
    let Some(last) = formulas.last() else { return Reading::One(LEAD_IN.replace(sentence, "").into_owned()) };
    let mut start = last.start();
    for earlier in formulas.iter().rev().skip(1) {
        if !JOINING.is_match(&sentence[earlier.end()..start]) {
            break;
        }
        start = earlier.start();
    }
    Reading::One(sentence[start..last.end()].to_owned())
}

/// `None` unless the reply passes.
pub fn passing_score(reply: &Reply, target: &str) -> Option<Score> {
    let (formula, text) = reply.answer(true, formula_in)?;
    are_equal(&formula, target).then(|| Score::new(true, Some(text)))
}

pub fn score_by(task: &Task, reply: &Reply, target: &str) -> Score {
    let Some((formula, text)) = reply.answer(true, formula_in) else {
        // Several boxes are a hedge, unless the target lists them all.
        let listed = reply.listed_boxes().filter(|listed| are_equal(listed, target));
        return Score::new(listed.is_some(), listed.as_deref());
    };
    let is_prose = parse_number(target.trim()).is_some()
        && matches!(Object::read(&formula), Object::Text(_))
        && !formula.contains('\\');
    if is_prose { numeric::score_by(task, reply, target) } else { Score::new(are_equal(&formula, target), Some(text)) }
}

#[async_trait]
impl Scorer for Math {
    fn ballot(&self, _: &Task, reply: &Sample) -> Option<String> {
        Reply::of(reply).answer(true, formula_in).map(|(formula, _)| Object::read(&formula).spelling())
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        Ok(Score::by_any_target(task, reply, score_by))
    }
}
