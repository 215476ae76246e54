//! The answer is a Python literal that equals the target.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::text::excerpt;

use super::{NoSettings, ScoringTools};
use crate::reading::Reading;
use crate::reading::literal::Literal;
use crate::reading::statement::{Reply, Statement};
use crate::{Sample, Score, Scorer, Task};

pub struct SameLiteral;

pub fn new(_: NoSettings) -> SameLiteral {
    SameLiteral
}

/// It may stand in code marks, or end an assertion.
fn literal_in(statement: Statement<'_>) -> Reading<Literal> {
    for text in [statement.text, statement.paragraph] {
        let bare = text.trim().trim_end_matches('.').trim_matches(['`', '*']).trim_start_matches("python").trim();
        let asserted = bare.strip_prefix("assert ").and_then(|rest| rest.split_once(") == ")).map(|(_, value)| value);
        if let Some(literal) = [text, asserted.unwrap_or(bare)].into_iter().find_map(Literal::parse) {
            return Reading::One(literal);
        }
    }
    Reading::Nothing
}

fn score_by(_: &Task, reply: &Reply, target: &str) -> Score {
    // A string may itself hold what looks like a marker.
    let whole = Literal::parse(&reply.text).map(|literal| (literal, reply.text.trim()));
    let (literal, text) = whole.or_else(|| reply.answer(false, literal_in)).unzip();
    Score::new(literal.is_some() && literal == Literal::parse(target), text)
}

#[async_trait]
impl Scorer for SameLiteral {
    fn check_target(&self, target: &str) -> Result<(), String> {
        Literal::parse(target).map(drop).ok_or_else(|| format!("{} is no Python literal", excerpt(target, 60)))
    }

    fn ballot(&self, _: &Task, reply: &Sample) -> Option<String> {
        Reply::of(reply).answer(false, literal_in).map(|(literal, _)| format!("{literal:?}"))
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        Ok(Score::by_any_target(task, reply, score_by))
    }
}
