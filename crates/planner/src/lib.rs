//! Reads a study and its tasks, and freezes them into a manifest and blobs named by digest. It calls no language
//! model and opens no socket.

mod choices;
mod copies;
pub mod corpus;
mod draft;
mod estimate;
mod hypotheses;
pub mod input;
pub mod json_lines;
mod leaks;
pub mod lineups;
pub mod listed;
pub mod ordinary;
mod programs;
pub mod prompts;
mod prospects;
mod purpose;
pub mod questions;
mod recorded;
mod sample;
pub mod scoring;
pub mod source;
pub mod suite;
mod suite_keys;
pub mod tasks;
pub mod workload;

pub use draft::{Draft, Frozen};
pub use estimate::{ArmEstimate, Detectable, Estimate, ExpectedCost, Precision};
pub use input::{InputError, TomlFile};
pub use purpose::Purpose;
