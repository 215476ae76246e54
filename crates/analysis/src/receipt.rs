//! The receipt: all that is claimed of a run, derived from its ledger alone, and signed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::{Envelope, STATEMENT_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::ModelSpec;
use rtin_core::model::ServedAs;
use rtin_core::pin::{Build, Hardware, Pin};
use rtin_ledger::basis::Basis;
use rtin_ledger::event::Ending;
use rtin_ledger::note::{EarlierRun, Note};
use rtin_ledger::run::Depth;
use rtin_ledger::{Archive, LedgerError, SegmentRef, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bundle::{RECEIPT, RECEIPT_FILES};
use crate::findings::Findings;
use crate::table::Table;
pub use crate::validity::checks::{Check, CheckStatus};
pub use crate::validity::state::ResultState;
use crate::validity::{checks, limitations, state};
use crate::{AnalysisError, Bundle};

pub const RECEIPT_FORMAT: u32 = 1;
/// Raise this with any change to what a given ledger's receipt says.
pub const ANALYSIS_VERSION: u32 = 3;
const STATEMENT_V1: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:rtin:receipt:v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub format: u32,
    pub analysis_version: u32,
    pub run_id: String,
    pub name: String,
    pub result_state: ResultState,
    pub result_reason: String,
    /// `None` while the run is open.
    pub ending: Option<Ending>,
    pub suite_id: String,
    pub suite_version: String,
    /// Of the rtinctl that last coordinated the run, where its build knew.
    pub commit: Option<String>,
    pub configuration_digest: Digest,
    pub corpus_or_task_digest: Digest,
    pub model_and_runtime: Vec<ModelRecord>,
    /// Of `environment`, as compact JSON.
    pub environment_digest: Digest,
    pub environment: Environment,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub raw_artifact_refs: Artifacts,
    pub metric_records: Findings,
    pub invalid_conditions_checked: Vec<Check>,
    pub known_limitations: Vec<String>,
    /// On the same tasks. `None` when the ledger does not say.
    #[serde(default)]
    pub earlier_runs: Option<Vec<EarlierRun>>,
    /// Those whose signatures hold, of this run's material.
    #[serde(default)]
    pub reviews: Vec<ReviewRecord>,
    /// The digest of the receipt that this one supersedes.
    pub previous_receipt: Option<Digest>,
    /// Of `receipt.json`, with zeros in place of this value's hex digits. It must stay the last field.
    pub receipt_digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelRecord {
    #[serde(flatten)]
    pub spec: ModelSpec,
    /// `None` when no worker ever served the model.
    pub pin: Option<Pin>,
    /// Each name and fingerprint that its server answered with.
    #[serde(default)]
    pub served_as: BTreeSet<ServedAs>,
}

impl ModelRecord {
    pub fn is_fixture(&self) -> bool {
        self.pin.as_ref().is_some_and(Pin::is_fixture)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRecord {
    pub reviewer: String,
    pub note: String,
    pub key: Digest,
    pub at: Timestamp,
}

fn reviews(table: &Table) -> Vec<ReviewRecord> {
    let material = Basis::of(table.state().manifest()).material;
    let record = |note: &Note| match note {
        Note::Reviewed(own) if own.vouches_for(material) => Some(ReviewRecord {
            reviewer: own.reviewer.clone(),
            note: own.text.clone(),
            key: own.key.fingerprint(),
            at: own.at,
        }),
        _ => None,
    };
    table.run.notes.iter().filter_map(record).collect()
}

/// The distinct programs and machines that took part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub builds: BTreeSet<Build>,
    pub hardware: BTreeSet<Hardware>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifacts {
    /// The last segment, which commits to every earlier one.
    pub ledger_head: SegmentRef,
    /// Frozen material in the ledger, by name.
    pub blobs: BTreeMap<String, Digest>,
    /// The name that went with each key that was given rows.
    pub workers: BTreeMap<Digest, String>,
}

/// An in-toto statement whose predicate is the receipt, byte for byte.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Statement<'a> {
    #[serde(rename = "_type")]
    kind: String,
    subject: serde_json::Value,
    predicate_type: String,
    #[serde(borrow)]
    pub predicate: &'a RawValue,
}

/// The part of a receipt that every format and analysis version has.
#[derive(Deserialize)]
pub(crate) struct Preamble {
    pub format: u32,
    pub analysis_version: u32,
    pub result_state: String,
    pub receipt_digest: Digest,
    pub raw_artifact_refs: HeadOnly,
}

#[derive(Deserialize)]
pub(crate) struct HeadOnly {
    pub ledger_head: SegmentRef,
}

impl Preamble {
    pub fn parse(bytes: &[u8]) -> Result<Self, AnalysisError> {
        let preamble: Self = serde_json::from_slice(bytes).map_err(|error| AnalysisError::in_file(RECEIPT, error))?;
        if preamble.format != RECEIPT_FORMAT {
            let problem = format!("it has format {}, and this rtinctl reads format {RECEIPT_FORMAT}", preamble.format);
            return Err(AnalysisError::in_file(RECEIPT, problem));
        }
        Ok(preamble)
    }

    pub fn check_head(&self, head: Option<SegmentRef>) -> Result<(), AnalysisError> {
        let named = self.raw_artifact_refs.ledger_head;
        match head.map_or(0, |head| head.sequence) {
            _ if head == Some(named) => Ok(()),
            last if last < named.sequence => Err(LedgerError::MissingSegment(last + 1).into()),
            last => Err(AnalysisError::in_file(
                RECEIPT,
                format!("it names ledger/{named} as the head, but the ledger ends in another segment, number {last}"),
            )),
        }
    }
}

/// The digest of a receipt's text, whatever its own `receipt_digest` says.
pub(crate) fn digest_of(text: &str, stated: Digest) -> Option<Digest> {
    let (before, after) = text.rsplit_once(&stated.to_string())?;
    Some(Digest::of(format!("{before}{}{after}", Digest::ZERO)))
}

impl Receipt {
    /// Derives the receipt from the ledger. For an unfinished run it describes the rows so far.
    pub(crate) fn derive(table: &Table) -> Result<Self, AnalysisError> {
        let run = table.state();
        let manifest = run.manifest();
        let findings = Findings::of(table);
        let checks = checks::run_all(table);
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
            ModelRecord { spec: ModelSpec { context_tokens, ..spec.clone() }, pin: pin.cloned(), served_as }
        };
        let mut receipt = Self {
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
            known_limitations: limitations::list(table, &findings, &checks),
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

    /// As its file has it, unchecked.
    pub fn stored(bundle: &Bundle) -> Result<Self, AnalysisError> {
        serde_json::from_slice(&bundle.read(RECEIPT)?).map_err(|error| AnalysisError::in_file(RECEIPT, error))
    }

    pub fn uses_fixture(&self) -> bool {
        self.model_and_runtime.iter().any(ModelRecord::is_fixture)
    }

    /// What this rtinctl makes of the bundle's ledger, whatever its stored receipt says.
    pub fn recompute(bundle: &Bundle) -> Result<Self, AnalysisError> {
        Self::derive(&Table::of(bundle.store(), Depth::Transcripts)?)
    }

    fn to_text(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    pub(crate) fn write(&self, archive: &dyn Archive, key: &SecretKey) -> Result<(), AnalysisError> {
        let (text, head) = (self.to_text()?, self.raw_artifact_refs.ledger_head);
        let statement = Statement {
            kind: STATEMENT_V1.to_owned(),
            subject: serde_json::json!([{"name": format!("ledger/{head}"), "digest": {"sha256": head.digest.hex()}}]),
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate: serde_json::from_str(&text)?,
        };
        let signed = Envelope::sign(STATEMENT_TYPE, serde_json::to_vec(&statement)?, key).to_json(STATEMENT_TYPE)?;
        for (file, content) in RECEIPT_FILES.into_iter().zip([key.public().to_pem()?, signed, text]) {
            archive.set_receipt_file(&self.run_id, head, file, Some(content.as_bytes()))?;
        }
        Ok(())
    }

    /// Fails if the bundle has a receipt whose head its ledger lacks. Going on would run committed rows again, and
    /// sign over the damage.
    pub fn require_its_ledger(bundle: &Bundle) -> Result<(), AnalysisError> {
        if !bundle.has_receipt() {
            return Ok(());
        }
        let (preamble, segments) = (Preamble::parse(&bundle.read(RECEIPT)?)?, bundle.store().list()?);
        let is_there = segments.contains(&preamble.raw_artifact_refs.ledger_head);
        if is_there { Ok(()) } else { preamble.check_head(segments.last().copied()) }
    }
}

/// The stored receipt's digest, if there is one. A ledger that no longer ends where its receipt says is refused, so
/// that a damaged bundle cannot pass for an unfinished run.
pub(crate) fn stored_digest(bundle: &Bundle) -> Result<Option<Digest>, AnalysisError> {
    if !bundle.has_receipt() {
        return Ok(None);
    }
    let preamble = Preamble::parse(&bundle.read(RECEIPT)?)?;
    preamble.check_head(bundle.store().list()?.last().copied())?;
    Ok(Some(preamble.receipt_digest))
}
