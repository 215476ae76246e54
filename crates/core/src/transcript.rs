//! Every call of one attempt, and its division into chunks that are stored once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bank::SampleCost;
use crate::model::{Completion, Request};

pub const TRANSCRIPT_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    pub format: u32,
    pub calls: Vec<CallRecord>,
    /// The reply that the condition chose as its result. A scorer reads only this and `packets`.
    pub output: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packets: Vec<Packet>,
    /// Each sample, where the row drew several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<SampleRecord>,
    /// The condition is not charged for these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judge_calls: Vec<CallRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SampleRecord {
    /// `None` when it reached no reply.
    pub text: Option<String>,
    pub is_cut_off: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packets: Vec<Packet>,
    /// What the condition's `select` made of it. More is better.
    pub merit: u32,
    pub drawing: SampleCost,
    pub choosing: SampleCost,
}

/// What one step of the scored sample handed to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Packet {
    /// The step's name, such as `beginning` or `child-1`.
    pub cell: String,
    /// An object, a prose summary, or null from a step that failed.
    pub body: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallRecord {
    pub step: String,
    pub sample: u32,
    pub model: String,
    pub request: Request,
    /// The prompt size on which the call was admitted.
    pub admitted_tokens: u64,
    /// Whether that size was an estimate rather than a count.
    pub estimated: bool,
    /// Since the row began.
    pub started_ms: f64,
    pub waited_ms: f64,
    pub served_ms: f64,
    pub completion: Option<Completion>,
    pub error: Option<String>,
}

/// Cuts at boundaries chosen by content, so a source or catalog that many prompts repeat yields the same chunks
/// wherever it stands.
pub fn chunks(transcript: &[u8]) -> impl Iterator<Item = &[u8]> {
    let chunker = fastcdc::v2020::FastCDC::new(transcript, 4 << 10, 8 << 10, 64 << 10);
    chunker.map(|chunk| &transcript[chunk.offset..chunk.offset + chunk.length])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Digest;

    #[test]
    fn a_repeated_source_shares_most_chunks() {
        let source: String = (0..4000).map(|line| Digest::of(line.to_string()).hex()).collect();
        let (first, second) = (format!("one {source} end"), format!("another opening {source}"));
        assert_eq!(chunks(first.as_bytes()).collect::<Vec<_>>().concat(), first.as_bytes());
        let known: HashSet<_> = chunks(first.as_bytes()).collect();
        let fresh: usize = chunks(second.as_bytes()).filter(|chunk| !known.contains(chunk)).map(<[u8]>::len).sum();
        assert!(fresh < source.len() / 5, "{fresh} of {} bytes are new", source.len());
    }
}
