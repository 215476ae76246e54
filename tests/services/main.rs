//! Tests of the real binary beside real servers. A test whose server is not installed fails.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a helper that cannot go on fails its test")]

#[allow(dead_code, reason = "other test programs use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod etcd;
mod faults;
mod llama;
