//! Replies that a run takes from an earlier one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::model::{Completion, Request, ServedAs};

/// The name of the manifest's blob that holds them.
pub const BLOB: &str = "reused";

/// By [`key`].
pub type Replies = BTreeMap<Digest, ReusedReply>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReusedReply {
    pub completion: Completion,
    pub served_as: ServedAs,
}

/// A request holds its row's seed, so no two rows or samples share a key.
pub fn key(pin: Digest, request: &Request) -> Digest {
    Digest::of_parts([&pin.0[..], &serde_json::to_vec(request).unwrap_or_default()])
}
