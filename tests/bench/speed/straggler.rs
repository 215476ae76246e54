//! Six tasks of 80 repeats on four workers, of which one is ten times slower.

use std::time::Duration;

use crate::support::endpoint::{Endpoint, echo};
use crate::support::studies::{ordinary_study, start_worker_on};
use crate::support::wait_until;
use crate::{Verdicts, thrice, timed};

const CALL: Duration = Duration::from_millis(400);

fn times_the_ideal(slots: u32) -> f64 {
    let servers = [10, 1, 1, 1].map(|slowness| Endpoint::start(echo).taking(CALL * slowness));
    let mut machine = ordinary_study(&servers[0].url, 6, "");
    machine.edit("study.toml", "seed = 7", "repeats = 80");
    machine.edit("study.toml", "slots = 4", &format!("slots = {slots}"));
    let _coordinator = machine.start_coordinator("");
    let _workers = Vec::from_iter(
        servers
            .iter()
            .enumerate()
            .map(|(number, server)| start_worker_on(&machine, &format!("worker-{number}"), &server.url)),
    );
    wait_until("the workers", || machine.run("workers").stdout.matches("worker-").count() == servers.len());
    timed(machine.start("submit study.toml --wait")).seconds / (480.0 / (3.1 * f64::from(slots)) * CALL.as_secs_f64())
}

pub fn measure(verdicts: &mut Verdicts) {
    for slots in [4, 16] {
        let (median, all) = thrice(|| times_the_ideal(slots));
        verdicts.judge(
            median <= 1.5,
            format!("a straggler, at {slots} slots: {median:.2} × the ideal time {all:.2?}; the target is 1.5"),
        );
    }
}
