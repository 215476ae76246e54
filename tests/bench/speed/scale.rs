//! A coordinator with 500 simulated workers, and then `verify` and `report`, at 100,000 rows and at 1,000,000.

use std::sync::Arc;

use rtin_analysis::Bundle;
use rtin_analysis::suite::Analysers;
use rtin_core::manifest::Layout;
use rtin_planner::{Draft, Purpose};

use crate::rows::{Nginx, study};
use crate::simulated::{Original, work};
use crate::support::machine::Machine;
use crate::support::wait_until;
use crate::{Verdicts, timed};

const WORKERS: usize = 500;
const SIZES: [usize; 2] = [100_000, 1_000_000];
const ROWS_PER_TASK: usize = 10;
const MOST_MIB: u64 = 1024;
const MOST_GROWTH: f64 = 1.3;

/// A study of so many rows, with its layout.
pub fn planned(rows: usize) -> (Machine, Arc<Layout>) {
    let machine = study("http://127.0.0.1", rows / ROWS_PER_TASK, 1);
    machine.edit("study.toml", r#"["C0"]"#, &format!("[\"C0\", \"C1\"]\nrepeats = {}", ROWS_PER_TASK / 2));
    let planners = rtin_planner::suite::Planners { suites: &[&rtin_tsp::TspSuite], download: None };
    let draft = Draft::read(&machine.path("study.toml"), Purpose::Submit, planners).unwrap();
    (machine, Arc::new(Layout::new(draft.layout().manifest().clone()).unwrap()))
}

/// The real row that simulated workers copy.
pub fn original() -> Arc<Original> {
    let nginx = Nginx::start();
    let machine = study(&nginx.url, 1, 1);
    machine.ok("run study.toml --out out");
    Arc::new(Original::of(&Bundle::at(machine.path("out"), Analysers(&[&rtin_tsp::TspSuite]))))
}

/// Microseconds a row and peak MiB, of the coordinator, `verify` and `report`.
fn at_size(rows: usize, original: &Arc<Original>) -> [(f64, u64); 3] {
    let (mut machine, layout) = planned(rows);
    let coordinator = machine.start_coordinator("");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for number in 0..WORKERS {
        runtime.spawn(work(
            number,
            machine.variable("RTIN_COORDINATOR"),
            Arc::clone(original),
            Arc::clone(&layout),
            Default::default(),
        ));
    }
    wait_until("the workers", || machine.run("workers").stdout.matches("worker-").count() == WORKERS);

    let seconds = timed(machine.start("submit study.toml")).seconds + timed(machine.start("watch")).seconds;
    machine.ok("fetch --out out");
    let coordinating = (seconds, coordinator.peak_bytes().unwrap() >> 20);
    drop((runtime, coordinator));
    let [verifying, reporting] = ["verify", "report"].map(|command| {
        let run = timed(machine.start(&format!("{command} out --json")));
        assert_eq!(run.ended.json()["rows"]["completed"], rows);
        (run.seconds, run.peak_mib)
    });
    [coordinating, verifying, reporting].map(|(seconds, peak)| (seconds * 1e6 / rows as f64, peak))
}

pub fn measure(verdicts: &mut Verdicts) {
    let original = original();
    let [few, many] = SIZES.map(|rows| at_size(rows, &original));
    for (name, (few, many)) in ["coordinator", "verify", "report"].into_iter().zip(few.into_iter().zip(many)) {
        verdicts.judge(
            many.1 < MOST_MIB && many.0 <= MOST_GROWTH * few.0,
            format!(
                "{name} at 1,000,000 rows: {} MiB and {:.0} µs a row, {:.2} × the {:.0} µs at 100,000 ({} MiB); the reach is 1 GiB and {MOST_GROWTH} ×",
                many.1, many.0, many.0 / few.0, few.0, few.1
            ),
        );
    }
}
