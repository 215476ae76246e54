//! Durable, signed one-call rows a second, against an endpoint that answers at once.
//!
//!     cargo bench --bench throughput

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot go on should stop")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;

use crate::support::endpoint::{completion, serve};
use crate::support::studies::echo_study;

const ROWS: usize = 30_000;
const RUNS: usize = 3;
const SLOTS: usize = 64;
const TARGET_ROWS_A_SECOND: f64 = 1000.0;

/// Times the whole command, from reading the study to printing the report.
fn measure() -> f64 {
    let (calls, bytes) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (counted_calls, counted_bytes) = (Arc::clone(&calls), Arc::clone(&bytes));
    let reply = Bytes::from(completion("Final answer: word0").1.to_string());
    let answer = move |body: Bytes| async move {
        counted_calls.fetch_add(1, Ordering::Relaxed);
        counted_bytes.fetch_add(body.len(), Ordering::Relaxed);
        reply
    };
    let (origin, _server) = serve(Router::new().route("/v1/chat/completions", post(answer)));
    let machine = echo_study(&origin, ROWS);
    machine.edit("study.toml", "slots = 4", &format!("slots = {SLOTS}"));

    let began = Instant::now();
    machine.ok("run study.toml --out out");
    let seconds = began.elapsed().as_secs_f64();

    let began = Instant::now();
    let verified = machine.ok("verify out --json").json();
    let verify_seconds = began.elapsed().as_secs_f64();
    assert_eq!(verified["rows"]["completed"], ROWS);
    assert_eq!(calls.load(Ordering::Relaxed), ROWS);
    let stored: usize = machine.files("out").values().map(Vec::len).sum();
    let rate = ROWS as f64 / seconds;
    println!(
        "{ROWS} rows in {seconds:.1} s: {rate:.0} rows/s; {} bytes a request, {} bytes stored a row, {} segments, \
         verified in {verify_seconds:.1} s",
        bytes.load(Ordering::Relaxed) / ROWS,
        stored / ROWS,
        verified["segments"],
    );
    rate
}

fn main() -> ExitCode {
    let mut rates = [(); RUNS].map(|()| measure());
    rates.sort_by(f64::total_cmp);
    let median = rates[RUNS / 2];
    println!("median {median:.0} rows/s; the target is {TARGET_ROWS_A_SECOND}");
    if median >= TARGET_ROWS_A_SECOND { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
