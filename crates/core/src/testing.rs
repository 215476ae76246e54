//! Small manifests and records for the tests of this workspace. Not a stable interface.

use std::collections::BTreeMap;

use crate::Digest;
use crate::budget::{Budget, DEFAULT_TOLERANCE, Spend};
use crate::manifest::*;
use crate::metric::{self, Metric, MetricGroup, MetricSpec, Scale};
use crate::pin::{Assurance, Pin};
use crate::row::{Outcome, ROW_FORMAT, RowRecord};
use crate::sandbox::{Job, Ran, Sandbox, SandboxError};

pub const MODEL: &str = "model";
/// The content of the one task page that [`manifest`] names. It also serves as a transcript of one call.
pub const PAGE: &[u8] =
    br#"{"calls": [{"step": "direct", "completion": {"usage": {"input_tokens": 9, "output_tokens": 1}}}]}"#;

pub fn manifest(tasks: usize, conditions: &[&str]) -> Manifest {
    let labels: Vec<String> = conditions.iter().map(|label| (*label).to_owned()).collect();
    let passed = MetricSpec::new(metric::PASSED, MetricGroup::Verdict, Scale::GoodRate, "");
    let unanswered = [(metric::PASSED.to_owned(), Metric::Count(0))].into();
    Manifest {
        format: MANIFEST_FORMAT,
        name: "test".into(),
        study_digest: Digest::ZERO,
        suite: SuiteId { id: ORDINARY.into(), version: "1".into() },
        protocol: serde_json::Value::Null,
        seed: 1,
        models: vec![ModelSpec::named(MODEL)],
        conditions: labels
            .iter()
            .map(|id| Condition { label: id.clone(), id: id.clone(), max_calls: 8, ..Condition::default() })
            .collect(),
        lineups: vec![Lineup { model: MODEL.into(), roles: BTreeMap::new(), conditions: labels, reference: false }],
        budgets: Vec::new(),
        catalog_sizes: Vec::new(),
        repeats: 1,
        max_attempts: 3,
        blobs: BTreeMap::new(),
        metrics: [passed].into_iter().chain(metric::meter_metrics()).collect(),
        hypotheses: Vec::new(),
        statistics: Statistics { iterations: 2000, seed: 1, widened: true },
        disclosures: Vec::new(),
        suite_data: Default::default(),
        baselines: Vec::new(),
        breakdowns: Vec::new(),
        thresholds: None,
        scorer: Default::default(),
        labels: Default::default(),
        cost: Default::default(),
        stopping: None,
        reused: None,
        choices: Choices::new(),
        corpus: Corpus {
            source: "test".into(),
            split: None,
            has_dev_tasks: false,
            sketch: Default::default(),
            bare_sketch: Default::default(),
            fixed_reply_pass_rate: None,
            digest: Digest::of(PAGE),
            groups: vec![TaskGroup { stratum: "all".into(), labels: BTreeMap::new(), unanswered }],
            pages: vec![Page { digest: Digest::of(PAGE), first_task: 0 }],
            tasks: (0..tasks)
                .map(|n| TaskEntry { id: format!("t{n}"), group: 0, cluster: None, prefix: None })
                .collect(),
        },
    }
}

pub fn budget(name: &str, total_tokens: u64) -> Budget {
    Budget {
        name: name.into(),
        total_tokens: Some(total_tokens),
        output_tokens: None,
        model_invocations: None,
        peak_memory_bytes: None,
        spend: Spend::Cap,
        fill_temperature: 0.7,
        tolerance: DEFAULT_TOLERANCE,
    }
}

pub fn pin() -> Pin {
    Pin::named(MODEL, "openai", Assurance::Declared)
}

/// A completed, passing attempt whose transcript is the chunk [`PAGE`].
pub fn record(run_id: &str, configuration_digest: Digest, row: Row<'_>, lease: u64, attempt: u32) -> RowRecord {
    let counts = [(metric::PASSED, 1), (metric::INVOCATIONS, 1), (metric::TOTAL_TOKENS, 100)];
    RowRecord {
        format: ROW_FORMAT,
        run_id: run_id.into(),
        configuration_digest,
        index: row.index,
        row: row.key(),
        lease,
        attempt,
        pins: [(MODEL.to_owned(), pin().digest())].into(),
        started_at: jiff::Timestamp::UNIX_EPOCH,
        finished_at: None,
        outcome: Outcome::Completed,
        reason: None,
        retry: None,
        refused: false,
        brief: Some(Digest::of(&row.task.id)),
        answer: None,
        metrics: counts.map(|(name, count)| (name.to_owned(), Metric::Count(count))).into(),
        transcript: vec![Digest::of(PAGE)],
        details: BTreeMap::new(),
        trace_id: None,
        served_as: BTreeMap::new(),
        suite_version: None,
    }
}

/// The real sandbox is tested through the program.
pub struct NoSandbox;

#[async_trait::async_trait]
impl Sandbox for NoSandbox {
    async fn run(&self, _: Job) -> Result<Vec<Ran>, SandboxError> {
        Err(SandboxError::Unavailable("there is none".into()))
    }
}
