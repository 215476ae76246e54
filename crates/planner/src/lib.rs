//! Reads a study and its tasks, and freezes them into a manifest and blobs named by digest. It calls no language
//! model and opens no socket.

mod choices;
mod copies;
mod corpus;
mod draft;
mod estimate;
pub mod heldout;
mod hypotheses;
pub mod import;
mod input;
mod json_lines;
mod leaks;
mod programs;
mod prompts;
mod prospects;
mod sample;
mod tasks;
mod tsp;

pub use draft::{Draft, Frozen, Purpose};
pub use estimate::{ArmEstimate, Detectable, Estimate, Precision};
pub use input::{InputError, TomlFile};
pub use tasks::TaskFile;
pub use tsp::read_tasks;
