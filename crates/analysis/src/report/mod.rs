//! A run's result, for people and for programs. It is derived from the ledger each time, finished or not.

mod answer;
mod claims;
mod curves;
pub mod gate;
mod hypotheses;
mod remarks;
mod resources;
pub mod tables;
mod terminal;
mod terms;

use rtin_core::Digest;
use rtin_ledger::event::Ending;
use rtin_ledger::run::Depth;
use serde::Serialize;

pub use self::answer::{Answer, Conclusion};
pub use self::gate::GateCheck;
pub use self::terms::Terms;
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
    terms: Terms,
    #[serde(skip)]
    suite: &'static dyn SuiteAnalysis,
}

impl Report {
    pub fn of(bundle: &Bundle) -> Result<Self, AnalysisError> {
        let receipt_digest = bundle.receipt_digest()?;
        let analysis = bundle.analyse(Depth::Transcripts)?;
        let terms = Terms::of_table(&analysis.table, bundle.suites);
        Ok(Self::of_receipt(bundle, terms, analysis.receipt()?, receipt_digest))
    }

    /// Spares a reading of the ledger, where the stored receipt was just made or verified.
    pub fn of_checked(bundle: &Bundle, terms: Terms) -> Result<Self, AnalysisError> {
        match bundle.stored_receipt().ok().filter(|stored| stored.analysis_version == ANALYSIS_VERSION) {
            Some(stored) => Ok(Self::of_receipt(bundle, terms, stored, bundle.receipt_digest()?)),
            None => Self::of(bundle),
        }
    }

    pub(crate) fn of_receipt(bundle: &Bundle, terms: Terms, derived: Receipt, receipt_digest: Option<Digest>) -> Self {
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
            terms,
            suite: bundle.suites.of(&derived.suite_id),
        }
    }
}
