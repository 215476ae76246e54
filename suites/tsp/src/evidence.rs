//! What a row stores to back its verdict: each claim's paths, and the receipt of a patch.

use serde::{Deserialize, Serialize};

use rtin_core::Digest;
use rtin_core::sandbox::Ending;

/// Keys of a row's `details`.
pub const TRACE: &str = "evidence_trace";
pub const PATCH_RECEIPT: &str = "patch_receipt";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimTrace {
    pub id: String,
    pub subject: String,
    pub value: String,
    /// At odds with the key, or with another claim.
    pub contradicted: bool,
    /// For each link of its chain, some path ends at a supporting span.
    pub supported: bool,
    /// Supported, and no path is broken.
    pub recovered: bool,
    /// The links of its chain that no path shows.
    #[serde(default)]
    pub links_unquoted: usize,
    /// The claims on its paths whose values are not what their own quotes show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub misstated_by: Vec<String>,
    /// References followed.
    pub escalations: u64,
    pub bytes_fetched: u64,
    pub paths: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// The claims or summaries on the way.
    pub via: Vec<String>,
    #[serde(flatten)]
    pub end: End,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "end", rename_all = "snake_case")]
pub enum End {
    /// `span` is in bytes.
    Span {
        source: String,
        span: [usize; 2],
        quote: String,
        supports: bool,
    },
    NotInSource {
        source: String,
        quote: String,
    },
    /// Prose is no evidence. A cell that relies on a summary's quote must cite the quote.
    Summary,
    /// A reference to nothing, or a claim with no evidence.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PatchReceipt {
    pub commit: Option<String>,
    pub tree_before: Digest,
    /// `None` when the patch was refused.
    pub tree_after: Option<Digest>,
    pub refusal: Option<String>,
    pub diff: String,
    pub tests: Vec<TestRun>,
    /// Whether a test passed only if it was shown to have run. Version 1 of the suite went by its exit code.
    #[serde(default)]
    pub is_proven: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRun {
    pub requirement: String,
    pub command: String,
    pub passed: bool,
    pub ending: Ending,
    /// The end of stdout, then of stderr.
    pub output: String,
}
