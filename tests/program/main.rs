//! Tests of the real binary, as its users run it.

#![allow(clippy::unwrap_used, reason = "a helper that cannot go on fails its test")]

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod cluster;
mod downloads;
mod embedded;
mod endpoints;
mod formats;
mod results;
mod resuming;
mod retrieval;
#[cfg(target_os = "linux")]
mod sandbox;
mod tampering;
mod tool_use;
mod tsp;
