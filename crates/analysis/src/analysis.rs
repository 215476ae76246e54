//! Derives a run's findings and receipt from its ledger, with what its suite adds.

use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::ModelSpec;
use rtin_ledger::basis::Basis;
use rtin_ledger::note::Note;
use rtin_ledger::run::Depth;
use rtin_ledger::{LedgerError, Store};

use crate::findings::{self, Findings, Ratings, Totals};
use crate::receipt::{ANALYSIS_VERSION, Artifacts, Environment, ModelRecord, RECEIPT_FORMAT, Receipt, ReviewRecord};
use crate::suite::{Analysers, SuiteAnalysis};
use crate::table::Table;
use crate::validity::checks::{self, Check};
use crate::validity::{limitations, state};
use crate::{AnalysisError, contrasts, curves, verdict};

pub struct Analysis {
    pub table: Table,
    pub suite: &'static dyn SuiteAnalysis,
}

impl Analysis {
    /// At [`Depth::Fold`] it cannot tell whether the run is valid.
    pub fn of(store: Arc<dyn Store>, depth: Depth, suites: Analysers) -> Result<Self, AnalysisError> {
        Ok(Self::of_table(Table::of(store, depth)?, suites))
    }

    pub(crate) fn of_table(mut table: Table, suites: Analysers) -> Self {
        let suite = suites.of(&table.state().manifest().suite.id);
        for (name, row, value) in suite.derived_metrics(&table) {
            table.set(name, row, value);
        }
        Self { table, suite }
    }

    fn checks(&self) -> Vec<Check> {
        checks::run_all(&self.table, self.suite.uncharged_evidence(self.table.state().manifest()))
    }

    fn findings(&self) -> Findings {
        let (table, manifest) = (&self.table, self.table.state().manifest());
        let design = table.design();
        let pairings = contrasts::pairings(table);
        let (mut comparisons, mut views, mut breakdowns) = (Vec::new(), Vec::new(), Vec::new());
        for pairing in &pairings {
            comparisons.extend(contrasts::compare(table, &design, pairing));
            views.push(contrasts::Views::of(table, pairing, &[]));
            breakdowns.extend(findings::break_down(table, &design, pairing, self.suite.groupings(table, pairing)));
        }
        let (hypotheses, curves) = (verdict::judge_all(table, &design, &pairings), curves::all(table, &design));
        Findings {
            tasks: table.task_count(),
            clusters: design.clusters(table.task_count()) as u32,
            cost: manifest.cost,
            frontier: curves::frontier(table, &curves),
            curves,
            stopping: findings::Stopping::of(table, &hypotheses),
            judge_agreement: table.judge_agreement.clone(),
            reused: manifest.reused.clone(),
            rows: table.state().counts(),
            conditions: findings::summarise(table, &design),
            comparisons,
            views,
            hypotheses,
            ratings: Ratings::of(table),
            totals: Totals::of(table),
            suite: self.suite.findings(table, &design, &pairings),
            breakdowns,
        }
    }

    /// Derives the receipt from the ledger. For an unfinished run it describes the rows so far.
    pub fn receipt(&self) -> Result<Receipt, AnalysisError> {
        let (table, run) = (&self.table, self.table.state());
        let manifest = run.manifest();
        let findings = self.findings();
        let checks = self.checks();
        let (result_state, result_reason) = state::derive(&table.run, &checks, &findings);
        let workers = || run.enrolments().iter();
        let environment = Environment {
            builds: run.builds().iter().chain(workers().map(|worker| &worker.build)).cloned().collect(),
            hardware: workers().map(|worker| worker.hardware.clone()).collect(),
        };
        let model = |spec: &ModelSpec| {
            let pin = run.pin(&spec.name);
            let context_tokens = spec.context_tokens.or(pin.and_then(|pin| pin.max_context_tokens));
            let served_as = table.provenance.served_as.get(&spec.name).cloned().unwrap_or_default();
            let temperature = spec.temperature.filter(|_| pin.is_none_or(|pin| pin.sends("temperature")));
            ModelRecord {
                spec: ModelSpec { context_tokens, temperature, ..spec.clone() },
                pin: pin.cloned(),
                served_as,
            }
        };
        let mut receipt = Receipt {
            format: RECEIPT_FORMAT,
            analysis_version: ANALYSIS_VERSION,
            run_id: run.run_id().to_owned(),
            name: manifest.name.clone(),
            result_state,
            result_reason,
            ending: run.ending(),
            suite_id: manifest.suite.id.clone(),
            suite_version: manifest.suite.version.clone(),
            commit: run.builds().last().and_then(|build| build.commit.clone()),
            configuration_digest: run.configuration_digest(),
            corpus_or_task_digest: manifest.corpus.digest,
            model_and_runtime: manifest.models.iter().map(model).collect(),
            environment_digest: Digest::of(serde_json::to_vec(&environment)?),
            environment,
            started_at: table.run.started_at,
            finished_at: run.ending().map(|_| table.run.updated_at),
            raw_artifact_refs: Artifacts {
                ledger_head: table.run.chain.head().ok_or(LedgerError::NoRun)?,
                blobs: manifest.blobs.clone(),
                workers: workers().map(|worker| (worker.key.fingerprint(), worker.worker.clone())).collect(),
            },
            known_limitations: limitations::list(table, &findings, &checks, self.suite.limitations(run)),
            metric_records: findings,
            invalid_conditions_checked: checks,
            earlier_runs: checks::earlier_runs(table),
            reviews: reviews(table),
            previous_receipt: run.previous_receipt(),
            receipt_digest: Digest::ZERO,
        };
        receipt.receipt_digest = Digest::of(receipt.to_text()?);
        Ok(receipt)
    }
}

fn reviews(table: &Table) -> Vec<ReviewRecord> {
    let material = Basis::of(table.state().manifest()).material;
    let record = |note: &Note| match note {
        Note::Reviewed(review) if review.vouches_for(material) => Some(ReviewRecord {
            reviewer: review.reviewer.clone(),
            note: review.text.clone(),
            key: review.key.fingerprint(),
            at: review.at,
        }),
        _ => None,
    };
    table.run.notes.iter().filter_map(record).collect()
}
