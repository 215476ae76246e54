//! Holds a result's figures to its own transcript.

use rtin_core::evidence::Packet;
use rtin_core::metric::{self, Metric};
use rtin_core::model::Usage;
use rtin_core::row::RowRecord;
use serde::Deserialize;

/// The one cell that code fills, from its children's packets.
const MERGE: &str = "merge";

/// Of a transcript. Prompts are passed over, which is most of its size.
#[derive(Deserialize)]
struct Outline {
    calls: Vec<Call>,
    #[serde(default)]
    packets: Vec<Packet>,
}

#[derive(Deserialize)]
struct Call {
    step: String,
    completion: Option<Reply>,
}

#[derive(Deserialize)]
struct Reply {
    usage: Option<Usage>,
}

#[derive(Clone, Copy, Default)]
pub struct Recount {
    pub is_unreadable: bool,
    /// The transcript has calls or tokens that the row's totals lack.
    pub is_undercharged: bool,
    /// The row has a packet, or a pass, that no call produced.
    pub is_unearned: bool,
}

impl Recount {
    pub fn of(record: &RowRecord, transcript: &[u8]) -> Self {
        let Ok(Outline { calls, packets }) = serde_json::from_slice(transcript) else {
            return Self { is_unreadable: true, ..Self::default() };
        };
        let count = |name| record.metrics.get(name).and_then(Metric::count);
        let charged = count(metric::INVOCATIONS).unwrap_or(0).saturating_add(count(metric::RETRIED_CALLS).unwrap_or(0));
        let used = calls.iter().filter_map(|call| call.completion.as_ref()?.usage);
        let tokens = used.fold(0, |sum: u64, usage| sum.saturating_add(usage.total()));
        let has_no_call = |Packet { cell, body }: &Packet| {
            !body.is_null() && cell != MERGE && !calls.iter().any(|call| call.step.starts_with(cell))
        };
        Self {
            is_unreadable: false,
            is_undercharged: charged < calls.len() as u64
                || count(metric::TOTAL_TOKENS).is_some_and(|own| own < tokens),
            is_unearned: packets.iter().any(has_no_call) || (calls.is_empty() && count(metric::PASSED) == Some(1)),
        }
    }
}
