//! The stratified cluster bootstrap of a mean over tasks.

use std::borrow::Cow;
use std::sync::OnceLock;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;
use rtin_core::Digest;
use rtin_core::manifest::Statistics;

/// Replicates that are summed side by side, since each sum must wait for its own last addition.
const LANES: usize = 4;

const MOST_KEPT_DRAWS: usize = 16 << 20;

/// The random numbers of a run's resamples. Each replicate has a stream of its own, so the result does not depend on the
/// number of threads. Every estimate reads the same streams, so they are kept if they are small enough.
pub struct Draws {
    key: [u8; 32],
    iterations: u32,
    /// The most clusters that a sample has.
    length: usize,
    kept: Vec<OnceLock<Vec<u32>>>,
}

impl Draws {
    pub fn new(settings: Statistics, length: usize) -> Self {
        let kept =
            if settings.iterations as usize * length <= MOST_KEPT_DRAWS { settings.iterations as usize } else { 0 };
        let key = Digest::of(settings.seed.to_le_bytes()).0;
        Self { key, iterations: settings.iterations, length, kept: vec![OnceLock::new(); kept] }
    }

    fn of_replicate(&self, number: usize, needed: usize) -> Cow<'_, [u32]> {
        let draw = |length| {
            let mut random = ChaCha8Rng::from_seed(self.key);
            random.set_stream(number as u64);
            (0..length).map(|_| random.next_u32()).collect()
        };
        match self.kept.get(number) {
            Some(kept) => Cow::Borrowed(kept.get_or_init(|| draw(self.length))),
            None => Cow::Owned(draw(needed)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    sum: f64,
    tasks: f64,
}

impl Cluster {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        values.map(|sum| Self { sum, tasks: 1.0 }).reduce(|a, b| Self { sum: a.sum + b.sum, tasks: a.tasks + b.tasks })
    }
}

pub struct Sample {
    pub mean: f64,
    pub tasks: u32,
    /// Each cluster's sum is here its deviation: from the mean, and then from its stratum's average deviation.
    strata: Vec<Vec<Cluster>>,
}

impl Sample {
    /// Resampling n clusters gives (n − 1)/n of the true variance. `widened` scales the deviations to undo that.
    pub fn new(mut strata: Vec<Vec<Cluster>>, widened: bool) -> Option<Self> {
        let tasks: f64 = strata.iter().flatten().map(|cluster| cluster.tasks).sum();
        let mean = strata.iter().flatten().map(|cluster| cluster.sum).reduce(|a, b| a + b)? / tasks;
        for stratum in &mut strata {
            let size = stratum.len() as f64;
            let widening = if widened && size > 1.0 { (size / (size - 1.0)).sqrt() } else { 1.0 };
            let deviation = |cluster: &Cluster| cluster.sum - mean * cluster.tasks;
            let average = stratum.iter().map(deviation).sum::<f64>() / size;
            stratum.iter_mut().for_each(|cluster| cluster.sum = widening * (deviation(cluster) - average));
        }
        Some(Self { mean, tasks: tasks as u32, strata })
    }

    pub fn strata(&self) -> usize {
        self.strata.len()
    }

    pub fn clusters(&self) -> usize {
        self.strata.iter().map(Vec::len).sum()
    }

    /// Whether any deviation is more than rounding.
    pub fn varies(&self) -> bool {
        let rounding = 1e-12 * self.mean.abs().max(1.0);
        self.strata.iter().flatten().any(|cluster| cluster.sum.abs() > rounding * cluster.tasks)
    }

    pub fn standard_error(&self) -> f64 {
        self.strata.iter().flatten().map(|cluster| cluster.sum.powi(2)).sum::<f64>().sqrt() / f64::from(self.tasks)
    }

    /// The means of the replicates numbered from `first`.
    fn replicates(&self, draws: &Draws, first: usize) -> [f64; LANES] {
        let streams: [_; LANES] = std::array::from_fn(|lane| draws.of_replicate(first + lane, self.clusters()));
        let draws = streams.each_ref().map(|stream| &stream[..]);
        let (mut deviations, mut tasks, mut position) = ([0.0; LANES], [0.0; LANES], 0);
        for stratum in &self.strata {
            for _ in 0..stratum.len() {
                for lane in 0..LANES {
                    let draw = u64::from(draws[lane][position]);
                    let drawn = stratum[((draw * stratum.len() as u64) >> 32) as usize];
                    deviations[lane] += drawn.sum;
                    tasks[lane] += drawn.tasks;
                }
                position += 1;
            }
        }
        std::array::from_fn(|lane| self.mean + deviations[lane] / tasks[lane])
    }

    pub fn percentiles(&self, draws: &Draws, tail: f64) -> (f64, f64) {
        let firsts = (0..draws.iterations as usize).into_par_iter().step_by(LANES);
        let mut replicates: Vec<f64> = firsts.flat_map_iter(|first| self.replicates(draws, first)).collect();
        replicates.truncate(draws.iterations as usize);
        replicates.sort_unstable_by(f64::total_cmp);
        let last = replicates.len() - 1;
        let outer = (last as f64 * tail) as usize;
        (replicates[outer], replicates[last - outer])
    }
}
