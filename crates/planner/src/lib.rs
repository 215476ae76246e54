//! Reads a study and its tasks, and freezes them into a manifest and blobs named by digest. It calls no model and
//! opens no socket.

mod corpus;
mod draft;
mod estimate;
mod hypotheses;
mod input;
mod prompts;
mod tasks;

pub use draft::{Draft, Frozen, Purpose};
pub use estimate::{ArmEstimate, Detectable, Estimate};
pub use input::{InputError, TomlFile};
