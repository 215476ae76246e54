//! The time from losing the leader until rows are committed again. It needs `etcd` and `etcdctl` in PATH.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot go on fails")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::time::Instant;

use support::services::{Coordinators, Server, wait_for_more_rows};

const ROUNDS: usize = 3;
const MOST_SECONDS: f64 = 10.0;

fn main() {
    let mut machine = support::studies::echo_study("", 100_000);
    machine.edit("study.toml", "\"openai\"\nurl = \"\"", "\"fixture\"\ndelay_ms = 50");
    let etcd = Server::etcd(&machine, false);
    let mut coordinators = Coordinators::start(&mut machine, 3, &format!("--etcd {} --objects volume", etcd.url));
    let _workers = ["a", "b"].map(|name| machine.start(&format!("worker --data {name} --config study.toml")));
    machine.ok("submit study.toml");
    for signal in ["TERM", "KILL", "STOP"] {
        let mut seconds = Vec::new();
        for _ in 0..ROUNDS {
            wait_for_more_rows(&machine, 100);
            let leader = coordinators.leader(&machine, &etcd);
            let lost = Instant::now();
            coordinators.process(leader).signal(signal);
            support::wait_until("another leader", || coordinators.leader(&machine, &etcd) != leader);
            wait_for_more_rows(&machine, 1);
            seconds.push(lost.elapsed().as_secs_f64());
            coordinators.processes[leader] = None;
            coordinators.restart(&machine, leader);
        }
        println!("SIG{signal}: {seconds:.1?} s");
        assert!(seconds.iter().all(|own| *own < MOST_SECONDS));
    }
}
