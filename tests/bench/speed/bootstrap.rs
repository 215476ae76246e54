//! Four paired comparisons over 780 tasks, beside NumPy.

use std::time::Instant;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_analysis::statistics::Design;
use rtin_core::manifest::{Statistics, TaskGroup};
use rtin_core::testing;

use crate::support::machine::Machine;
use crate::{Verdicts, peer, thrice};

const TASKS: usize = 780;
const STRATA: usize = 65;
const ITERATIONS: u32 = 10_000;

pub fn measure(verdicts: &mut Verdicts) {
    let mut corpus = testing::manifest(TASKS, &["C0"]).corpus;
    corpus.groups = (0..STRATA).map(|n| TaskGroup { stratum: n.to_string(), ..corpus.groups[0].clone() }).collect();
    corpus.tasks.iter_mut().enumerate().for_each(|(n, task)| task.group = (n * STRATA / TASKS) as u32);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let differences =
        [(); 4].map(|()| (0..TASKS).map(|_| Some(f64::from(random.next_u32() % 3) - 1.0)).collect::<Vec<_>>());

    let mut intervals = Vec::new();
    let (own, owns) = thrice(|| {
        let began = Instant::now();
        let design = Design::new(&corpus, Statistics { iterations: ITERATIONS, seed: 1, widened: false });
        intervals = differences.iter().map(|values| design.estimate(values, None).unwrap().interval.unwrap()).collect();
        began.elapsed().as_secs_f64() * 1000.0
    });

    let machine = Machine::new();
    let by_stratum = differences.each_ref().map(|values| values.chunks(TASKS / STRATA).collect::<Vec<_>>());
    machine.write("differences.json", serde_json::to_vec(&by_stratum).unwrap());
    let (numpy, numpys) = thrice(|| {
        let found = peer(&machine, &format!("numpy_bootstrap {ITERATIONS}")).ended.json();
        let theirs: Vec<(f64, f64)> = serde_json::from_value(found["intervals"].clone()).unwrap();
        let agree = |(a, b): (&(f64, f64), &(f64, f64))| (a.0 - b.0).abs().max((a.1 - b.1).abs()) < 0.005;
        assert!(intervals.iter().zip(&theirs).all(agree), "{intervals:?} are not {theirs:?}");
        found["seconds"].as_f64().unwrap() * 1000.0
    });
    verdicts
        .judge(own < numpy, format!("bootstrap: {owns:.0?} ms, {:.1} × as fast as NumPy's {numpys:.0?}", numpy / own));
}
