//! What the analysis of a tool-use study needs beyond its rows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rtin_core::Digest;
use rtin_core::embedder::EmbedderPin;
use rtin_core::text::counted;

/// How far below the whole catalog's pass rate a condition may lie and still be non-inferior.
pub const MARGIN: f64 = 0.02;

/// Keys of `TaskGroup::labels`.
pub const STRATUM: &str = "stratum";
pub const LANGUAGE: &str = "language";
pub const WORLD: &str = "world";
pub const EXPECTS: &str = "expects";
/// The value of [`EXPECTS`] for a task that is passed by declining.
pub const DECLINE: &str = "decline";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// The first condition that shows the whole catalog.
    pub full: Option<String>,
    /// The conditions that a product could use: they neither show everything nor know the gold.
    pub deployable: Vec<String>,
    /// `None` when no condition retrieves.
    pub retrieval: Option<RetrievalCost>,
    pub evidence: Vec<Evidence>,
}

impl ToolUse {
    /// Its name in a manifest's `suite_data`, and that of the suite's findings in a receipt.
    pub const KEY: &str = "tool_use";

    pub fn of(manifest: &rtin_core::manifest::Manifest) -> Option<Self> {
        manifest.suite_data(Self::KEY)
    }
}

/// The work done before the run, which no row is charged for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetrievalCost {
    /// `hybrid`, `bm25` or `rankings`.
    pub retriever: String,
    pub candidate_sets: u64,
    pub embedder: Option<EmbedderPin>,
    /// Tokens that the embedder read of the tools, and of the queries. `None` for outside rankings, and for an
    /// endpoint that does not count them.
    pub catalog_tokens: Option<u64>,
    pub query_tokens: Option<u64>,
    /// `None` when the retriever read none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example_requests: Option<ExampleRequests>,
}

/// The example requests that the retriever read beside the tools' definitions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExampleRequests {
    pub count: u64,
    /// The tasks whose query shares its wording with one. Many would mean that they were written from the tasks.
    pub tasks_worded_alike: u64,
}

impl std::fmt::Display for ExampleRequests {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (count, alike) = (counted(self.count, "example request"), counted(self.tasks_worded_alike, "task"));
        write!(f, "The retriever also read the tools' {count}, which no agent sees. They share wording with {alike}.")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceRole {
    StrongAgent,
    EarlierPhase,
}

/// Another run, whose bundle verified under a signer that the study trusts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub role: EvidenceRole,
    pub run_id: String,
    pub receipt_digest: Digest,
    pub signer: Digest,
    pub model: String,
    /// Identifies its retriever.
    #[serde(default)]
    pub retriever: Option<Digest>,
    /// Why the run can support nothing, if so.
    pub flaw: Option<String>,
    /// By condition, against the whole catalog.
    pub effects: BTreeMap<String, Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// The least favourable of the differences in pass rate that the gate looks at.
    pub difference: Option<f64>,
    /// Offered input tokens, as a share of the whole catalog's.
    pub input_share: Option<f64>,
}
