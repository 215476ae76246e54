//! A task as people write it, for the JSON Schema. The reader is in `fields.rs`.
#![allow(dead_code, reason = "only its shape is used")]

use schemars::JsonSchema;

#[derive(JsonSchema)]
#[serde(untagged)]
enum Scalar {
    Text(String),
    Number(f64),
    Flag(bool),
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Target {
    One(Scalar),
    Any(Vec<Scalar>),
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Input {
    Text(Scalar),
    Messages(Vec<serde_json::Map<String, serde_json::Value>>),
}

/// One line of a task file. Other fields are kept for templates and scorers.
#[derive(JsonSchema)]
pub struct WrittenTask {
    /// Its position, if it has none.
    id: Option<Scalar>,
    /// Text, or a list of chat messages that ends with the user's.
    input: Option<Input>,
    /// Options, which are lettered from A.
    choices: Option<Vec<Scalar>>,
    /// The right answer, or a list of them.
    target: Option<Target>,
    /// The kind of its scorer.
    r#match: Option<String>,
    /// Tasks are sampled, and resampled, within their strata.
    stratum: Option<Scalar>,
    /// Tasks of one cluster count as one.
    cluster: Option<Scalar>,
    /// `dev` or `heldout`.
    split: Option<Scalar>,
}
