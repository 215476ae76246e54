//! The vocabulary that every other crate shares. Nothing here reads a file, opens a socket or knows a suite.

pub mod bank;
pub mod budget;
pub mod digest;
pub mod embedder;
pub mod envelope;
pub mod keys;
pub mod limits;
pub mod manifest;
pub mod meter;
pub mod metric;
pub mod model;
pub mod pin;
pub mod program;
pub mod reasoning;
pub mod reuse;
pub mod row;
pub mod sandbox;
pub mod secret;
pub mod sketch;
pub mod study;
pub mod text;
pub mod trace;
pub mod transcript;

pub use digest::Digest;

#[doc(hidden)]
pub mod testing;
