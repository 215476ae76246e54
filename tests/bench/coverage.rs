//! How often the 78-cell intervals cover a known difference, in a seeded simulation of the held-out design.
//!
//!     cargo bench --bench coverage

use std::process::ExitCode;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_analysis::statistics::Design;
use rtin_core::manifest::{Statistics, TaskGroup};
use rtin_core::testing;

const STUDIES: u32 = 5000;
const CELLS: usize = 78;
const TASKS: usize = 10;
const SIZES: usize = 3;
const TARGET: std::ops::RangeInclusive<f64> = 0.94..=0.96;

/// The chances that FULL and the condition pass a typical task of the cell.
fn chances(cell: usize) -> [f64; 2] {
    let full = 0.2 + 0.4 * (cell % 13) as f64 / 12.0;
    [full, full * (0.75 + 0.08 * (cell / 13) as f64)]
}

fn main() -> ExitCode {
    let mut corpus = testing::manifest(CELLS * TASKS, &["FULL"]).corpus;
    corpus.groups =
        (0..CELLS).map(|cell| TaskGroup { stratum: cell.to_string(), ..corpus.groups[0].clone() }).collect();
    (0..).zip(&mut corpus.tasks).for_each(|(n, task)| task.group = n / TASKS as u32);
    let truth = (0..CELLS).map(chances).map(|[full, own]| own - full).sum::<f64>() / CELLS as f64;

    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut uniform = || f64::from(random.next_u32()) / 2f64.powi(32);
    let mut covered = [0, 0];
    for study in 0..STUDIES {
        let difference = |task: usize| {
            // A task is easier or harder than its cell, on both sides and at every size.
            let ease = 0.6 + 0.8 * uniform();
            let [full, own] =
                chances(task / TASKS).map(|chance| (0..SIZES).filter(|_| uniform() < chance * ease).count() as f64);
            Some((own - full) / SIZES as f64)
        };
        let differences: Vec<_> = (0..CELLS * TASKS).map(difference).collect();
        for (count, widened) in covered.iter_mut().zip([false, true]) {
            let design = Design::new(&corpus, Statistics { iterations: 10_000, seed: study.into(), widened });
            let interval = design.estimate(&differences, Some((-1.0, 1.0))).and_then(|estimate| estimate.interval);
            *count += u32::from(interval.is_some_and(|(low, high)| (low..=high).contains(&truth)));
        }
    }
    let [plain, widened] = covered.map(|count| f64::from(count) / f64::from(STUDIES));
    println!(
        "{STUDIES} studies of a true difference of {truth:.4}: the preregistered interval covers {plain:.4}, and the widened one {widened:.4}"
    );
    if TARGET.contains(&widened) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
