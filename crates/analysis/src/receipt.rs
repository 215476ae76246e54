//! The receipt: all that is claimed of a run, derived from its ledger alone, and signed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::{Envelope, STATEMENT_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::ModelSpec;
use rtin_core::model::ServedAs;
use rtin_core::pin::{Build, Hardware, Pin};
use rtin_ledger::event::Ending;
use rtin_ledger::note::EarlierRun;
use rtin_ledger::{Archive, LedgerError, SegmentRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::AnalysisError;
use crate::findings::Findings;

pub use crate::validity::checks::{Check, CheckStatus};
pub use crate::validity::state::ResultState;

pub const RECEIPT: &str = "receipt.json";
pub const SIGNED_RECEIPT: &str = "receipt.dsse.json";
pub const SIGNER: &str = "signer.pub";
/// In the order of writing. The receipt comes last, so a bundle that has it has all three.
pub const RECEIPT_FILES: [&str; 3] = [SIGNER, SIGNED_RECEIPT, RECEIPT];
pub const RECEIPT_FORMAT: u32 = 1;
/// Raise this with any change to what a given ledger's receipt says.
pub const ANALYSIS_VERSION: u32 = 3;
const STATEMENT_V1: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:rtin:receipt:v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[schemars(range(min = 1, max = RECEIPT_FORMAT))]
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
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Such as "Qwen/Qwen3-8B (vllm, pin verified), budget 8k".
    pub fn heading(&self, budget: Option<&str>) -> String {
        let pin = self.pin.as_ref().map(|pin| format!(" ({}, pin {})", pin.runtime, pin.assurance.name()));
        let budget = budget.map(|budget| format!(", budget {budget}"));
        format!("{}{}{}", self.spec.name, pin.unwrap_or_default(), budget.unwrap_or_default())
    }

    pub fn is_fixture(&self) -> bool {
        self.pin.as_ref().is_some_and(Pin::is_fixture)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewRecord {
    pub reviewer: String,
    pub note: String,
    pub key: Digest,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// The distinct programs and machines that took part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Environment {
    pub builds: BTreeSet<Build>,
    pub hardware: BTreeSet<Hardware>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    pub fn uses_fixture(&self) -> bool {
        self.model_and_runtime.iter().any(ModelRecord::is_fixture)
    }

    pub(crate) fn to_text(&self) -> serde_json::Result<String> {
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
}
