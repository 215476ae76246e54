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
