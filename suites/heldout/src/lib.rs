//! The held-out tool-use protocol: do a few retrieved tools serve an agent as well as the whole catalog?
//! `suites/heldout/README.md` describes it.

mod agent;
mod analysis;
mod candidates;
mod cards;
mod commands;
mod condition;
pub mod corpus;
mod executor;
mod frozen;
mod import;
mod lookup;
mod metrics;
mod plan;
mod prompts;
mod protocol;
mod question;
mod retrieval;
mod run;
mod score;
mod settings;
#[cfg(test)]
mod tests;
mod wording;

use rtin_core::manifest::SuiteName;

use self::candidates::{Candidates, Held, Ranking, Rankings, reachable_states};
use self::condition::{Condition, Structure, Visibility};
use self::protocol::Heldout;

const ID: &str = "heldout";
const CATALOG_BLOB: &str = "catalog";
const CANDIDATES_BLOB: &str = "candidates";

pub struct HeldoutSuite;

impl SuiteName for HeldoutSuite {
    fn id(&self) -> &'static str {
        ID
    }

    /// It also rises with the form of the suite's blobs.
    fn version(&self) -> &'static str {
        "2"
    }
}
