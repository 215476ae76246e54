//! Scorers. Each reads only the task and the stored output.

mod choice;
mod number;
mod plain;
mod structured;

use std::collections::BTreeMap;

use rtin_core::metric::{Metric, Metrics};
use serde_json::Value;

pub use self::number::parse_number;
pub use self::plain::check_target;
use super::brief::Brief;
use super::metrics::{FALSE_COMPLETION, FALSE_INCOMPLETION};
use super::task::{Family, Task};

#[derive(Clone, Debug, Default)]
pub struct Score {
    pub answer: Option<String>,
    pub metrics: Metrics,
    pub details: BTreeMap<String, Value>,
}

impl Score {
    fn set(&mut self, name: &str, value: Metric) {
        self.metrics.insert(name.to_owned(), value);
    }
}

/// One spelling for texts that look the same: accents composed, and no-break spaces as spaces.
fn as_seen(text: &str) -> String {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text).replace(['\u{a0}', '\u{202f}'], " ")
}

pub fn score(task: &Task, output: &str) -> Score {
    match task.family {
        Family::Plain => plain::score(task, output),
        Family::Artifact | Family::Closure => structured::score(task, output),
    }
}

/// The scores of a row with no reply: the worst for all that the task asked for, and no declaration either way.
pub fn unanswered(task: &Task) -> Metrics {
    let mut metrics = score(task, "").metrics;
    metrics.retain(|name, _| ![FALSE_COMPLETION, FALSE_INCOMPLETION].contains(&name.as_str()));
    metrics
}

/// What a reply votes for, judged only by what the model was shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ballot {
    /// The answer, in a form that is equal for equal answers.
    pub choice: Value,
    pub passes_shown_checks: bool,
}

/// `None` when no answer can be read from the reply.
pub fn ballot(brief: &Brief, reply: &str) -> Option<Ballot> {
    if brief.is_structured() { structured::ballot(brief, reply) } else { plain::ballot(brief.r#match, reply) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::tsp::reply::json_object;
    use crate::tsp::task::Match;

    const PIECES: &str = "Final answer:|final|Answer|**|\n|\r\n| |İ|²|½|–|\u{a0}|\\boxed{|\\frac|{|}|\"|(|)|^|.|,|/|=|-| or |e|A|B|0|1|9999";

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_last_marked_answer_decides_whatever_came_before(
            pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..24)
        ) {
            let noise = pieces.concat();
            let marked = |answer: &str| format!("{noise}\nFinal answer: {answer}");
            for (kind, answer) in [(Match::Exact, "x"), (Match::Numeric, "7"), (Match::Choice, "C")] {
                prop_assert_ne!(plain::ballot(kind, &noise), plain::ballot(kind, answer));
                prop_assert_eq!(plain::ballot(kind, &marked(answer)), plain::ballot(kind, answer));
            }
            prop_assert_eq!(json_object(&noise, |object| object.contains_key("a")), None);
            prop_assert!(json_object(&marked(r#"{"a": 1}"#), |object| object.contains_key("a")).is_some(), "no object");
        }
    }
}
