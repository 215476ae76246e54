//! A study's `[protocol]` table.

use rtin_core::study::{StudyError, from_table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Calling {
    /// Tools are listed in the prompt, and each turn is one JSON object.
    Json,
    /// The server's own tool calling.
    Native,
}

/// How much of a JSON turn the decoder is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Constrain {
    Arguments,
    /// The route but not its arguments, so that `valid_arguments` measures the model.
    Route,
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub calling: Calling,
    pub constrain: Constrain,
    #[schemars(range(min = 1, max = 100))]
    pub turns: u32,
    /// Repairs of each invalid frame or packet.
    pub repairs: u32,
    /// Fetches of an earlier phase's raw output.
    pub escalations: u32,
    /// The bound on each of C3's summaries.
    pub summary_tokens: u32,
    /// The most sub-goals that C5 hands out.
    #[schemars(range(min = 2, max = 16))]
    pub children: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            calling: Calling::Json,
            constrain: Constrain::Arguments,
            turns: 6,
            repairs: 1,
            escalations: 1,
            summary_tokens: 128,
            children: 3,
        }
    }
}

impl Settings {
    pub fn from_table(table: &toml::Table) -> Result<Self, StudyError> {
        let settings: Self = from_table(table, "protocol")?;
        rtin_core::study::check_ranges([
            ("turns", settings.turns, 1..=100),
            ("repairs", settings.repairs, 0..=16),
            ("escalations", settings.escalations, 0..=16),
            ("summary_tokens", settings.summary_tokens, 8..=1_000_000),
            ("children", settings.children, 2..=16),
        ])?;
        Ok(settings)
    }
}
