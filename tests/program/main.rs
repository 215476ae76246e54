//! Tests of the real binary, as its users run it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that cannot go on fails its test")]

#[allow(dead_code, reason = "other test programs use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod access;
mod bad_input;
mod bad_servers;
mod benchmarks;
mod cluster;
mod conditions;
mod curves;
#[cfg(target_os = "linux")]
mod doctor;
mod downloads;
mod embedded;
mod embedding_endpoint;
mod endpoints;
mod false_findings;
mod findings;
mod folders;
mod formats;
mod gate;
mod golden;
#[cfg(target_os = "linux")]
mod gpus;
mod hosted;
mod long_documents;
mod manual;
#[cfg(target_os = "linux")]
mod mining;
mod operations;
mod outages;
mod programs;
mod results;
mod resuming;
mod retrieval;
#[cfg(target_os = "linux")]
mod sandbox;
mod scorers;
#[cfg(target_os = "linux")]
mod servers;
mod stopping;
#[cfg(target_os = "linux")]
mod supervision;
mod tampering;
mod task_files;
mod telemetry;
mod tool_use;
mod tsp;
