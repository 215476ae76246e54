//! What planning needs to know of a task of any suite.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::metric::Metrics;
use rtin_core::study::Split;
use rtin_eval::reading::normal_form;
use serde::Serialize;
use serde_json::Value;

/// What the manifest says of a task besides its id and stratum.
pub struct Listing {
    pub labels: BTreeMap<String, String>,
    pub unanswered: Metrics,
    pub cluster: Option<String>,
    /// The same for tasks whose prompts begin alike.
    pub prefix: Option<Digest>,
}

/// The same for two spellings of a text.
pub(crate) fn comparable(text: &str) -> String {
    normal_form(text).trim_end_matches(['.', '?', '!', ' ']).to_owned()
}

/// A task of any suite.
pub trait Listed: Serialize {
    fn id(&self) -> &str;

    /// Its stratum, and its part of that stratum if there are parts. Resampling happens within a cell.
    fn cell(&self) -> (&str, &str);

    fn listing(&self) -> Listing;

    /// The texts that a model is shown. The first is the question.
    fn shown(&self) -> Vec<&str>;

    /// The answers that would pass, where they are text.
    fn targets(&self) -> &[String] {
        &[]
    }

    /// One of its other columns, which a template may show.
    fn field(&self, _name: &str) -> Option<&Value> {
        None
    }

    /// What the task itself says of its split.
    fn split(&self) -> Option<Split> {
        None
    }

    /// The same for two copies of a task, whatever their ids, case, spacing and numbering.
    fn content(&self) -> Digest {
        if let [question] = self.shown()[..]
            && let Some(unnumbered) = without_number(question)
        {
            // The number may be part of the question, and then the answers differ.
            return Digest::of_parts([normal_form(unnumbered)].iter().chain(self.targets()));
        }
        Digest::of_parts(self.shown().into_iter().map(comparable))
    }
}

/// The question after a list's number, such as `12. `, if it has one.
fn without_number(question: &str) -> Option<&str> {
    let rest = question.trim_start().strip_prefix(|c: char| c.is_ascii_digit())?;
    rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')'])?.strip_prefix(' ')
}
