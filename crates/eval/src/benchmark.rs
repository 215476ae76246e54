//! A benchmark: where its tasks are, how its records become tasks, and its prompt and scorer. The library is the files
//! in `benchmarks/`, and a user's own file has the same form.

use std::collections::BTreeMap;

use rtin_core::study::OneOrMany;
use serde::Deserialize;
use serde_json::{Map, Value};

macro_rules! library {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("../benchmarks/", $name, ".toml")))),+] };
}

/// Each one's name and text.
pub static LIBRARY: &[(&str, &str)] = library![
    "gsm8k",
    "math500",
    "aime24",
    "aime25",
    "mgsm",
    "mmlu",
    "mmlu-pro",
    "gpqa-diamond",
    "arc-challenge",
    "hellaswag",
    "truthfulqa",
    "bbh",
    "ifeval",
    "humaneval",
    "humaneval-plus",
    "mbpp",
    "cruxeval",
    "simpleqa",
    "longbench-v2",
];

/// `docs/benchmarks.md` describes the keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Benchmark {
    pub description: Option<String>,
    /// How many it has.
    pub tasks: Option<u32>,
    pub licence: Option<String>,
    pub citation: Option<String>,
    pub source: OneOrMany,
    pub examples: Option<OneOrMany>,
    /// A pattern for the names of its files in the publisher's folder.
    pub published: Option<String>,
    /// The columns of a table that has no header.
    #[serde(default)]
    pub header: Vec<String>,
    /// An expression that is true of the records that are scored.
    pub scored: Option<String>,
    /// Whether each task's choices are put in a seeded order.
    #[serde(default)]
    pub shuffle: bool,
    pub max_output_tokens: Option<u32>,
    pub prompt: Option<String>,
    pub likelihood_prompt: Option<String>,
    /// A Jinja expression over the record, for each field of a task. With none, a record is a task.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
    #[serde(default)]
    pub scorer: Map<String, Value>,
}
