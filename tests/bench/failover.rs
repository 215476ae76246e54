//! The work that model servers lose with the leader. It needs `etcd` and `etcdctl` in PATH.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot go on fails")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::thread::sleep;
use std::time::Duration;

use support::endpoint::{Endpoint, echo};
use support::services::{Coordinators, Server, wait_for_more_rows};

const ROUNDS: usize = 3;
const MOST_SECONDS: f64 = 5.0;
const WINDOW: Duration = Duration::from_secs(10);

fn main() {
    let endpoint = Endpoint::start(echo).taking(Duration::from_millis(100));
    let calls_in = |window: Duration| {
        let before = endpoint.calls().len();
        sleep(window);
        (endpoint.calls().len() - before) as f64
    };
    let mut machine = support::studies::echo_study(&endpoint.url, 30_000);
    let etcd = Server::etcd(&machine, false);
    let mut coordinators = Coordinators::start(&mut machine, 3, &format!("--etcd {} --objects volume", etcd.url));
    let _workers = ["a", "b"].map(|name| machine.start(&format!("worker --data {name} --config study.toml")));
    machine.ok("submit study.toml");
    wait_for_more_rows(&machine, 200);
    let calm = calls_in(WINDOW);
    for signal in ["TERM", "KILL", "STOP"] {
        let mut seconds = Vec::new();
        for _ in 0..ROUNDS {
            wait_for_more_rows(&machine, 100);
            let leader = coordinators.leader(&machine, &etcd);
            coordinators.process(leader).signal(signal);
            seconds.push((1.0 - calls_in(WINDOW) / calm) * WINDOW.as_secs_f64());
            coordinators.processes[leader] = None;
            coordinators.restart(&machine, leader);
        }
        println!("SIG{signal}: {seconds:.1?} s of work lost");
        assert!(seconds.iter().all(|lost| *lost <= MOST_SECONDS));
    }
}
