//! A run's result, for people and for programs. It is derived from the ledger each time, finished or not.

mod answer;
pub mod figures;
mod resources;
pub mod tables;
mod terminal;
mod tool_use;

use rtin_core::Digest;
use rtin_core::metric::{MetricGroup, MetricSpec};
use rtin_ledger::event::Ending;
use rtin_ledger::run::Depth;
use serde::Serialize;

pub use self::terminal::plain_table;
use crate::findings::Findings;
use crate::receipt::{ANALYSIS_VERSION, Check, ModelRecord, ResultState, stored_digest};
use crate::table::Table;
use crate::{AnalysisError, Bundle, Receipt};

#[derive(Clone, Debug, Serialize)]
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
    /// The metrics that run from 0 to 1, in the suite's order.
    #[serde(skip)]
    rate_metrics: Vec<String>,
    #[serde(skip)]
    primary_metrics: Vec<String>,
}

impl Report {
    pub fn of(bundle: &Bundle) -> Result<Self, AnalysisError> {
        let receipt_digest = stored_digest(bundle)?;
        let table = Table::of(bundle.store(), Depth::Transcripts)?;
        Ok(Self::of_receipt(&table.state().manifest().metrics, Receipt::derive(&table)?, receipt_digest))
    }

    /// Spares a reading of the ledger, where the stored receipt was just made or verified. `metrics` are the manifest's.
    pub fn of_checked(bundle: &Bundle, metrics: &[MetricSpec]) -> Result<Self, AnalysisError> {
        match Receipt::stored(bundle).ok().filter(|stored| stored.analysis_version == ANALYSIS_VERSION) {
            Some(stored) => Ok(Self::of_receipt(metrics, stored, stored_digest(bundle)?)),
            None => Self::of(bundle),
        }
    }

    pub(crate) fn of_receipt(metrics: &[MetricSpec], derived: Receipt, receipt_digest: Option<Digest>) -> Self {
        let specs = || metrics.iter();
        let rates = specs().filter(|spec| spec.scale.is_rate());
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
            rate_metrics: rates.map(|spec| spec.name.clone()).collect(),
            primary_metrics: specs()
                .filter(|spec| spec.group == MetricGroup::Primary)
                .map(|spec| spec.name.clone())
                .collect(),
        }
    }
}
