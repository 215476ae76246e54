//! When a run that may stop early is looked at, and how its error rate is shared among the looks.

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// In clusters.
const FIRST_LOOK: f64 = 40.0;
const GROWTH: f64 = 1.15;
/// Of the error rate, for all looks before the end. The end has the rest.
const EARLY_SHARE: f64 = 0.4;
const GRID_POINTS: usize = 64;
const LOWEST_SCORE: f64 = -4.0;

/// The number of clusters at each look before the end.
pub fn schedule(clusters: usize) -> Vec<usize> {
    let sizes = std::iter::successors(Some(FIRST_LOOK), |size| Some(size * GROWTH));
    sizes.take_while(|size| *size <= 0.9 * clusters as f64).map(|size| size.round() as usize).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// The run is judged once, at its end.
    Only,
    /// One of so many before the end.
    Early(usize),
    /// The end, after others.
    Last,
}

/// The chance that a true null's standard score passes `bound` at any of so many looks. It carries the density of the
/// scores that have not yet passed it from look to look (Armitage, McPherson and Rowe, 1969).
fn chance_of_crossing(bound: f64, looks: usize) -> f64 {
    let (normal, step) = (Normal::standard(), (bound - LOWEST_SCORE) / GRID_POINTS as f64);
    let (kept, fresh) = (GROWTH.recip().sqrt(), (1.0 - GROWTH.recip()).sqrt());
    let scores: Vec<f64> = (0..GRID_POINTS).map(|point| LOWEST_SCORE + (point as f64 + 0.5) * step).collect();
    let moves =
        |to: &f64| Vec::from_iter(scores.iter().map(|from| normal.pdf((to - kept * from) / fresh) * step / fresh));
    let moves: Vec<Vec<f64>> = scores.iter().map(moves).collect();
    let leaving: Vec<f64> = scores.iter().map(|from| normal.sf((bound - kept * from) / fresh)).collect();
    let mut mass: Vec<f64> = scores.iter().map(|score| normal.pdf(*score) * step).collect();
    let mut crossed = normal.sf(bound);
    for _ in 1..looks {
        let weighted = |chances: &Vec<f64>| chances.iter().zip(&mass).map(|(chance, mass)| chance * mass).sum::<f64>();
        crossed += weighted(&leaving);
        mass = moves.iter().map(weighted).collect();
    }
    crossed
}

impl Look {
    /// What this look's interval leaves out on each side, so that all looks together leave out `tail`.
    pub fn tail(self, tail: f64) -> f64 {
        let looks = match self {
            Self::Only => return tail,
            Self::Last => return (1.0 - EARLY_SHARE) * tail,
            Self::Early(looks) => looks,
        };
        let (mut low, mut high) = (2.0, 10.0);
        for _ in 0..14 {
            let middle = f64::midpoint(low, high);
            *if chance_of_crossing(middle, looks) > EARLY_SHARE * tail { &mut low } else { &mut high } = middle;
        }
        Normal::standard().sf(high)
    }
}

/// About what share of `clusters` a run needs, at a true difference, where one cluster's has this standard deviation.
pub fn expected_share(clusters: usize, difference: f64, deviation: f64, smallest_effect: Option<f64>) -> f64 {
    let (looks, normal) = (schedule(clusters), Normal::standard());
    let bound = normal.inverse_cdf(1.0 - Look::Early(looks.len()).tail(super::TAIL));
    let (mut expected, mut going_on, mut before) = (0.0, 1.0, 0);
    for size in looks.into_iter().chain([clusters]) {
        expected += going_on * (size - before) as f64;
        let error = deviation / (size as f64).sqrt();
        let is_decided = normal.sf(bound - difference / error);
        let is_ruled_out = smallest_effect.map_or(0.0, |effect| normal.sf(bound - (effect - difference) / error));
        (going_on, before) = ((1.0 - is_decided - is_ruled_out).max(0.0), size);
    }
    expected / clusters as f64
}
