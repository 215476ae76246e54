//! The library's scorers on published replies. `PUBLISHED` names the folder that holds them, which
//! `docs/benchmarks.md` describes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper that cannot go on fails its test")]

mod curves;
mod judge;
mod scores;
#[allow(dead_code, reason = "other test programs use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::io::Read;

use serde_json::Value;

use crate::support::machine::Machine;

fn path(name: &str) -> String {
    format!("{}/{name}", std::env::var("PUBLISHED").expect("set PUBLISHED to the folder of published data"))
}

fn lines(name: &str) -> Vec<Value> {
    let (file, mut text) = (std::fs::File::open(path(name)).unwrap(), String::new());
    let mut reader: Box<dyn Read> =
        if name.ends_with(".gz") { Box::new(flate2::read::GzDecoder::new(file)) } else { Box::new(file) };
    reader.read_to_string(&mut text).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Scores the replies as those of one condition, with the keys of `condition`. `tasks` is a file or folder.
fn scored(benchmark: &str, tasks: &str, replies: impl IntoIterator<Item = Value>, condition: &str) -> Machine {
    let machine = support::studies::recorded_study([], replies);
    machine.edit(
        "study.toml",
        "source = \"tasks.jsonl\"",
        &format!("source = \"benchmark:{benchmark}\"\nfile = {:?}", path(tasks)),
    );
    support::studies::append_to_study(&machine, condition);
    machine.ok("run study.toml --out out");
    machine
}
