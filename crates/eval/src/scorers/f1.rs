//! The answer's words overlap the target's, as SQuAD measures it.

use async_trait::async_trait;
use rtin_core::meter::Stop;
use rtin_core::metric::{Metric, MetricGroup, MetricSpec, Scale};
use rtin_core::study::StudyError;
use serde::Deserialize;

use super::ScoringTools;
use crate::reading::statement::Reply;
use crate::reading::{Reading, normal_form, patterns};
use crate::{Sample, Score, Scorer, Task};

const F1: &str = "f1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WordOverlap {
    /// The score at which a row passes.
    #[serde(default = "half")]
    threshold: f64,
}

fn half() -> f64 {
    0.5
}

pub fn new(settings: WordOverlap) -> WordOverlap {
    settings
}

/// Without case, punctuation and articles. A number keeps its sign and point. Where words have no spaces between them,
/// each character is one.
fn words(text: &str) -> Vec<String> {
    patterns! {
        PUNCTUATION = r"([0-9]\.[0-9]|(?:^| )-[0-9](?:\.[0-9])?)|[[:punct:]’]";
        WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w.\-&&[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+";
    }
    let text = PUNCTUATION.replace_all(&normal_form(text), "$1").into_owned();
    let words = WORD.find_iter(&text).map(|word| word.as_str().to_owned());
    words.filter(|word| !["a", "an", "the"].contains(&word.as_str()) || word.len() == text.len()).collect()
}

fn f1(answer: &[String], target: &[String]) -> f64 {
    let mut unused = std::collections::HashMap::<_, usize>::new();
    for word in target {
        *unused.entry(word).or_default() += 1;
    }
    let mut shared = 0.0;
    for word in answer {
        if let Some(count @ 1..) = unused.get_mut(word) {
            *count -= 1;
            shared += 1.0;
        }
    }
    2.0 * shared / (answer.len() + target.len()).max(1) as f64
}

#[async_trait]
impl Scorer for WordOverlap {
    fn check_settings(&self) -> Result<(), StudyError> {
        let is_usable = self.threshold > 0.0 && self.threshold <= 1.0;
        is_usable.then_some(()).ok_or_else(|| StudyError::at("scorer.threshold", "must be above 0 and at most 1"))
    }

    fn ballot(&self, _: &Task, reply: &Sample) -> Option<String> {
        Reply::of(reply).answer(true, |statement| Reading::One(words(statement.text))).map(|(words, _)| words.join(" "))
    }

    async fn score(&self, task: &Task, reply: &Sample, _: ScoringTools<'_>) -> Result<Score, Stop> {
        let reply = Reply::of(reply);
        let (answer, text) = reply.answer(true, |statement| Reading::One(words(statement.text))).unzip();
        let answer = answer.unwrap_or_default();
        let best = task.target.iter().map(|target| f1(&answer, &words(target))).fold(0.0, f64::max);
        let mut score = Score::new(best >= self.threshold, text);
        score.set(F1, Metric::Real(best));
        Ok(score)
    }

    fn metrics(&self) -> Vec<MetricSpec> {
        vec![MetricSpec::new(F1, MetricGroup::Primary, Scale::GoodRate, "the task has another scorer")]
    }
}
