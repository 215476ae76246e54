//! The `rtin.v1` API: generated code, and conversions to and from the core types.

pub mod address;
pub mod connection;
mod convert;
pub mod pieces;

pub use convert::WireError;

/// For gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("rtin.v1");
}
