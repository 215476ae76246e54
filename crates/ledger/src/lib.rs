//! The append-only, hash-chained record of a run. All state is a fold of it. `docs/formats.md` gives the bytes.

pub mod basis;
mod blobs;
pub mod chain;
pub mod checkpoint;
pub mod cluster;
#[doc(hidden)]
pub mod contract;
pub mod error;
pub mod event;
pub mod files;
pub mod folder;
pub mod note;
mod pack;
pub mod run;
pub mod segment;
#[cfg(feature = "etcd")]
pub mod shared;
pub mod store;

pub use blobs::{BlobReader, Chunks};
pub use chain::Chain;
pub use error::LedgerError;
pub use event::Event;
pub use folder::{FolderArchive, FolderStore};
pub use run::RunState;
pub use segment::Blob;
pub use store::{Archive, SegmentRef, Store};
