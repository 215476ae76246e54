//! A run's result, for people and for programs. It is derived from the ledger each time, finished or not.

mod answer;
mod curves;
mod resources;
pub mod tables;
mod terminal;

use rtin_core::Digest;
use rtin_core::metric::MetricSpec;
use rtin_ledger::event::Ending;
use rtin_ledger::run::Depth;
use serde::Serialize;

use crate::findings::Findings;
use crate::receipt::{ANALYSIS_VERSION, Check, ModelRecord, ResultState};
use crate::suite::SuiteAnalysis;
use crate::{AnalysisError, Bundle, Receipt};

#[derive(Clone, Serialize)]
pub struct Report {
    pub run_id: String,
    pub name: String,
    pub result_state: ResultState,
    pub result_reason: String,
    pub ending: Option<Ending>,
    pub models: Vec<ModelRecord>,
    #[serde(flatten)]
    pub findings: Findings,
    pub invalid_conditions_checked: Vec<Check>,
    pub known_limitations: Vec<String>,
    pub earlier_runs: Option<Vec<rtin_ledger::note::EarlierRun>>,
    /// `None` until the bundle has a receipt.
    pub receipt_digest: Option<Digest>,
    #[serde(skip)]
    metrics: Vec<MetricSpec>,
    #[serde(skip)]
    suite: &'static dyn SuiteAnalysis,
}

impl Report {
    pub fn of(bundle: &Bundle) -> Result<Self, AnalysisError> {
        let receipt_digest = bundle.receipt_digest()?;
        let analysis = bundle.analyse(Depth::Transcripts)?;
        Ok(Self::of_receipt(bundle, &analysis.table.state().manifest().metrics, analysis.receipt()?, receipt_digest))
    }

    /// Spares a reading of the ledger, where the stored receipt was just made or verified. `metrics` are the manifest's.
    pub fn of_checked(bundle: &Bundle, metrics: &[MetricSpec]) -> Result<Self, AnalysisError> {
        match bundle.stored_receipt().ok().filter(|stored| stored.analysis_version == ANALYSIS_VERSION) {
            Some(stored) => Ok(Self::of_receipt(bundle, metrics, stored, bundle.receipt_digest()?)),
            None => Self::of(bundle),
        }
    }

    pub(crate) fn of_receipt(
        bundle: &Bundle,
        metrics: &[MetricSpec],
        derived: Receipt,
        receipt_digest: Option<Digest>,
    ) -> Self {
        Self {
            earlier_runs: derived.earlier_runs,
            run_id: derived.run_id,
            name: derived.name,
            result_state: derived.result_state,
            result_reason: derived.result_reason,
            ending: derived.ending,
            models: derived.model_and_runtime,
            findings: derived.metric_records,
            invalid_conditions_checked: derived.invalid_conditions_checked,
            known_limitations: derived.known_limitations,
            receipt_digest,
            metrics: metrics.to_vec(),
            suite: bundle.suites.of(&derived.suite_id),
        }
    }
}
