//! The `rtin.v1` API: generated code, and conversions to and from the core types.

pub mod address;
mod convert;
pub mod pieces;

pub use convert::WireError;

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("rtin.v1");
}
