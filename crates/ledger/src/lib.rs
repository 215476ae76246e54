//! The append-only, hash-chained record of a run. All state is a fold of it. `docs/formats.md` gives the bytes.

pub mod chain;
pub mod cluster;
pub mod error;
pub mod event;
pub mod files;
pub mod folder;
pub mod run;
pub mod segment;
pub mod store;

pub use chain::Chain;
pub use error::LedgerError;
pub use event::Event;
pub use folder::FolderStore;
pub use run::RunState;
pub use segment::Blob;
pub use store::{SegmentRef, Store};
