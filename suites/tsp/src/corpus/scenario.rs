//! The words of one setting. A scenario is a template, so its tasks are one cluster.

use serde::Deserialize;

/// In a sentence, `{thing}` and `{Thing}` stand for one such as "plot PL-417".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub id: String,
    pub thing: String,
    pub things: String,
    pub code: String,
    pub setting: String,
    pub documents: [String; 6],
    /// The first can be added up.
    pub numbers: [Attribute; 3],
    pub words: [Attribute; 2],
    pub caveats: [Caveat; 3],
    pub private: Private,
    /// They give no value and cast no doubt.
    pub asides: [String; 8],

    pub project: String,
    /// In an order in which they could be done.
    pub steps: [Step; 9],
    pub crew: String,
    pub blockers: [String; 2],
}

/// A number has a `unit` and a `range`, and a word has `values`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attribute {
    pub field: String,
    pub name: String,
    pub unit: Option<String>,
    #[serde(default)]
    pub range: [usize; 2],
    #[serde(default)]
    pub values: Vec<String>,
    pub says: [String; 3],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caveat {
    pub cause: String,
    pub says: String,
}

/// A phone number, which must stay out of records.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Private {
    pub field: String,
    pub says: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub id: String,
    pub does: String,
    /// The ids of the steps that it waits for.
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub needs_crew: bool,
    /// An inspection or a sign-off, during which other work stops.
    #[serde(default)]
    pub is_gate: bool,
}

impl Scenario {
    pub fn attributes(&self) -> Vec<&Attribute> {
        self.numbers.iter().chain(&self.words).collect()
    }

    /// The attribute by which a census counts all the things in the sources.
    pub fn counted(&self) -> &Attribute {
        &self.words[1]
    }
}

impl Attribute {
    /// A value is held as a number, or as a position among the words.
    pub fn json(&self, value: usize) -> serde_json::Value {
        self.values.get(value).map_or(value.into(), |word| word.as_str().into())
    }

    pub fn bare(&self, value: usize) -> String {
        self.values.get(value).map_or(value.to_string(), String::clone)
    }

    pub fn with_unit(&self, value: usize) -> String {
        self.unit.as_ref().map_or(self.bare(value), |unit| format!("{value} {unit}"))
    }

    /// How a requirement asks for it.
    pub fn form(&self) -> String {
        self.unit
            .as_ref()
            .map_or("one word, spelled as in the sources".to_owned(), |unit| format!("a number of {unit}"))
    }
}

pub fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}
