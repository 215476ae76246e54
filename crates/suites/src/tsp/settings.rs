//! A study's `[protocol]` table.

use rtin_core::study::{StudyError, from_table};
use serde::{Deserialize, Serialize};

/// How much of a structured result the decoder is held to. It is the same for every condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Constrain {
    /// The reply's own keys, and the task's artifact schema within them.
    Artifact,
    /// The reply's own keys only, so that `artifact_validity` measures the model.
    Envelope,
    /// No schema is sent, for endpoints that refuse one.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Worked examples shown before each call.
    pub examples: u32,
    /// Repairs of an invalid frame, and again of an invalid packet.
    pub repairs: u32,
    /// Fetches of an earlier phase's raw output, in one sample.
    pub escalations: u32,
    /// The bound on each of C3's summaries.
    pub summary_tokens: u32,
    pub constrain: Constrain,
}

impl Default for Settings {
    fn default() -> Self {
        Self { examples: 2, repairs: 1, escalations: 1, summary_tokens: 128, constrain: Constrain::Artifact }
    }
}

impl Settings {
    pub fn from_table(table: &toml::Table) -> Result<Self, StudyError> {
        let settings: Self = from_table(table, "protocol")?;
        crate::check_ranges([
            ("repairs", settings.repairs, 0..=16),
            ("escalations", settings.escalations, 0..=16),
            ("summary_tokens", settings.summary_tokens, 8..=1_000_000),
        ])?;
        Ok(settings)
    }
}
