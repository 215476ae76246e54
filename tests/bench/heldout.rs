//! The 11,700-episode matrix on the fixture, through a coordinator and separate workers.
//!
//!     cargo bench --bench heldout

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot go on should stop")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use crate::support::studies::examples;

const WORKERS: usize = 3;
const TARGET_SECONDS: f64 = 120.0;
const TARGET_MEGABYTES: f64 = 150.0;

fn main() -> ExitCode {
    let machine = examples();
    machine.edit("heldout.toml", "kind = \"openai\"", "kind = \"fixture\"");
    let mut coordinator = machine.start("coordinator --data data --listen 127.0.0.1:0");
    let address = coordinator.wait_for_log("listening on ").split(' ').next().unwrap().to_owned();
    let worker =
        |number| machine.start(&format!("worker --coordinator {address} --data worker-{number} --config heldout.toml"));
    let _workers: Vec<_> = (0..WORKERS).map(worker).collect();

    // The first run embeds the catalog and the queries, and the second finds them kept.
    let mut is_met = true;
    for (out, state) in [("first", "with no embeddings kept"), ("second", "with embeddings kept")] {
        let began = Instant::now();
        let report = machine.ok(&format!("submit heldout.toml --coordinator {address} --out {out} --json")).json();
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(report["rows"]["completed"], 11_700);
        let megabytes = machine.files(out).values().map(Vec::len).sum::<usize>() as f64 / 1e6;
        println!(
            "{state}: {seconds:.1} s, {} calls, a bundle of {megabytes:.1} MB",
            report["totals"]["model_invocations"]
        );
        is_met &= seconds < TARGET_SECONDS && megabytes < TARGET_MEGABYTES;
    }
    println!("the targets are {TARGET_SECONDS} s and {TARGET_MEGABYTES} MB");
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
