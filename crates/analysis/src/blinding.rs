//! A run's ratings, and the hiding of conditions' labels from raters.

use std::collections::BTreeMap;

use rtin_core::manifest::Manifest;
use rtin_ledger::note::{Note, Rating, Rubric};

pub const MOST_LEVELS: usize = 9;
const HIDDEN: &str = "[hidden]";

pub fn rubric(notes: &[Note]) -> Option<&Rubric> {
    notes.iter().find_map(|note| if let Note::Rubric(rubric) = note { Some(rubric) } else { None })
}

/// A rater's first rating of a row stands.
pub fn ratings(notes: &[Note]) -> Vec<&Rating> {
    let mut first = BTreeMap::new();
    for note in notes {
        if let Note::Rated(rating) = note {
            first.entry((rating.row, &rating.rater)).or_insert(rating);
        }
    }
    first.into_values().collect()
}

/// The conditions' labels, longest first.
pub struct Labels<'a>(Vec<&'a str>);

impl<'a> Labels<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let mut labels: Vec<_> =
            manifest.conditions.iter().flat_map(|condition| [&*condition.label, &*condition.id]).collect();
        labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
        Self(labels)
    }

    /// Only whole words count.
    pub fn hide(&self, text: &str) -> String {
        let (mut hidden, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let after = |label: &&str| {
                rest.strip_prefix(label).filter(|after| !label.is_empty() && !after.starts_with(char::is_alphanumeric))
            };
            match self.0.iter().find_map(after).filter(|_| !hidden.ends_with(char::is_alphanumeric)) {
                Some(after) => (hidden, rest) = (hidden + HIDDEN, after),
                None => {
                    hidden.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        hidden
    }

    pub fn occur_in(&self, text: &str) -> bool {
        text.split(HIDDEN).any(|part| self.hide(part) != part)
    }
}
