//! Tests of the real binary, as its users run it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that cannot go on fails its test")]

#[allow(dead_code, reason = "other test programs use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod access;
mod bad_input;
mod bad_servers;
mod cluster;
mod conditions;
#[cfg(target_os = "linux")]
mod doctor;
mod downloads;
mod embedded;
mod endpoints;
mod false_findings;
mod findings;
mod folders;
mod formats;
mod golden;
#[cfg(target_os = "linux")]
mod gpus;
mod manual;
mod operations;
mod outages;
mod programs;
mod results;
mod resuming;
mod retrieval;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod servers;
#[cfg(target_os = "linux")]
mod supervision;
mod tampering;
mod telemetry;
mod tool_use;
mod tsp;
