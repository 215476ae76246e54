//! Each speed target, beside its peer in the same run. `tests/speed` starts it, and `docs/performance.md` gives the
//! methods.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark that cannot go on should stop")]

mod bootstrap;
mod heldout;
mod quickstart;
mod rows;
mod scale;
mod servers;
mod simulated;
mod slow_store;
mod straggler;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::support::machine::{Ended, Machine, Process};

type Line = fn(&mut Verdicts);

const LINES: [(&str, Line); 9] = [
    ("straggler", straggler::measure),
    ("slow-store", slow_store::measure),
    ("rows", rows::measure),
    ("slots", servers::slots),
    ("cache", servers::cache),
    ("quickstart", quickstart::measure),
    ("bootstrap", bootstrap::measure),
    ("scale", scale::measure),
    ("heldout", heldout::measure),
];

#[derive(Default)]
pub struct Verdicts {
    missed: usize,
}

impl Verdicts {
    pub fn judge(&mut self, is_met: bool, figures: String) {
        self.missed += usize::from(!is_met);
        println!("{}  {figures}", if is_met { "met   " } else { "MISSED" });
    }
}

pub struct Timed {
    pub seconds: f64,
    pub peak_mib: u64,
    pub ended: Ended,
}

/// Waits for a process that was just started, and that must succeed.
pub fn timed(mut process: Process) -> Timed {
    let (began, mut peak) = (Instant::now(), 0);
    while !process.has_ended() {
        peak = process.peak_bytes().unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    Timed { seconds: began.elapsed().as_secs_f64(), peak_mib: peak >> 20, ended: process.wait().exits(0) }
}

/// The median of three, and all three in order.
pub fn thrice(mut measure: impl FnMut() -> f64) -> (f64, [f64; 3]) {
    let mut figures = [(); 3].map(|()| measure());
    figures.sort_by(f64::total_cmp);
    (figures[1], figures)
}

/// Runs a function of `peers.py`.
pub fn peer(machine: &Machine, arguments: &str) -> Timed {
    let python = std::env::var("PEERS_PYTHON").expect("start this with tests/speed");
    machine.write("peers.py", include_str!("peers.py"));
    timed(machine.start_program(&format!("{python} peers.py {arguments}")))
}

fn main() -> ExitCode {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = LINES.map(|(name, _)| name);
    assert!(named.iter().all(|name| names.contains(&name.as_str())), "the lines are {names:?}");
    let mut verdicts = Verdicts::default();
    for (_, measure) in LINES.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|own| own == name)) {
        measure(&mut verdicts);
    }
    if verdicts.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
