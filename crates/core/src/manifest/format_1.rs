//! Manifests of format 1, read into today's types. The types here are frozen.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Hypothesis, Lineup, ModelSpec, Page, Statistics, SuiteId, TaskEntry, TaskGroup};
use crate::Digest;
use crate::budget::Budget;
use crate::metric::MetricSpec;

#[derive(Deserialize)]
struct Manifest {
    format: u32,
    name: String,
    study_digest: Digest,
    suite: SuiteId,
    protocol: Value,
    #[serde(with = "super::decimal_string")]
    seed: u64,
    models: Vec<ModelSpec>,
    conditions: Vec<Condition>,
    lineups: Vec<Lineup>,
    budgets: Vec<Budget>,
    catalog_sizes: Vec<u32>,
    repeats: u32,
    max_attempts: u32,
    blobs: BTreeMap<String, Digest>,
    metrics: Vec<MetricSpec>,
    hypotheses: Vec<Hypothesis>,
    statistics: Statistics,
    disclosures: Vec<String>,
    corpus: Corpus,
    #[serde(default)]
    baselines: Vec<String>,
    #[serde(default)]
    breakdowns: Vec<String>,
    /// A suite's data stood among the other keys.
    #[serde(flatten)]
    suite_data: Map<String, Value>,
}

#[derive(Deserialize)]
struct Condition {
    label: String,
    id: String,
    max_calls: u32,
}

#[derive(Deserialize)]
struct Corpus {
    source: String,
    split: Option<String>,
    digest: Digest,
    groups: Vec<TaskGroup>,
    pages: Vec<Page>,
    tasks: Vec<TaskEntry>,
}

pub fn read(bytes: &[u8]) -> serde_json::Result<super::Manifest> {
    let stored: Manifest = serde_json::from_slice(bytes)?;
    let mut conditions = Vec::new();
    for Condition { label, id, max_calls } in stored.conditions {
        conditions.push(super::Condition { label, id, max_calls, ..Default::default() });
    }
    let Corpus { source, split, digest, groups, pages, tasks } = stored.corpus;
    let corpus = super::Corpus {
        source,
        split,
        has_dev_tasks: false,
        sketch: Default::default(),
        bare_sketch: Default::default(),
        fixed_reply_pass_rate: None,
        digest,
        groups,
        pages,
        tasks,
    };
    Ok(super::Manifest {
        format: stored.format,
        name: stored.name,
        study_digest: stored.study_digest,
        suite: stored.suite,
        protocol: stored.protocol,
        seed: stored.seed,
        models: stored.models,
        conditions,
        lineups: stored.lineups,
        budgets: stored.budgets,
        catalog_sizes: stored.catalog_sizes,
        repeats: stored.repeats,
        max_attempts: stored.max_attempts,
        blobs: stored.blobs,
        metrics: stored.metrics,
        hypotheses: stored.hypotheses,
        statistics: stored.statistics,
        disclosures: stored.disclosures,
        corpus,
        suite_data: stored.suite_data,
        baselines: stored.baselines,
        breakdowns: stored.breakdowns,
        choices: Default::default(),
        thresholds: None,
        scorer: Map::new(),
        labels: BTreeMap::new(),
        cost: Default::default(),
        stopping: None,
        reused: None,
    })
}
