//! One hypothesis with its evidence, and what an interval says of it.

use rtin_core::manifest::{Direction, Hypothesis};
use rtin_core::metric::Scale;

use super::reason::Verdict;
use crate::contrasts::{Pairing, Views, difference};
use crate::statistics::{Design, Estimate, Method};
use crate::table::Table;

pub struct Case<'a> {
    pub table: &'a Table,
    pub design: &'a Design,
    pub claim: &'a Hypothesis,
    pub pairing: &'a Pairing<'a>,
    /// The metric's position in the manifest.
    pub metric: usize,
    pub scale: Scale,
    pub views: Views,
    /// With every row as it was scored.
    pub estimate: Option<Estimate>,
}

impl<'a> Case<'a> {
    /// `None` when the run has no such comparison or metric.
    pub fn new(
        table: &'a Table,
        design: &'a Design,
        pairings: &'a [Pairing<'a>],
        claim: &'a Hypothesis,
    ) -> Option<Self> {
        let pairing = pairings.iter().find(|pairing| pairing.pair.is_subject_of(claim))?;
        let metric = table.metric_position(&claim.metric)?;
        let (scale, views) = (table.state().manifest().metrics[metric].scale, Views::of(table, pairing, &[]));
        let mut case = Self { table, design, claim, pairing, metric, scale, views, estimate: None };
        let [condition, baseline] = case.sides().map(|arms| table.task_means(arms, metric));
        case.estimate = case.difference(&condition, &baseline);
        if case.verdict() != Verdict::Undecided && scale.is_rate() {
            let is_condition = (case.verdict() == Verdict::Holds) == claim.favours_condition(scale);
            case.views = Views::of(table, pairing, case.sides()[usize::from(!is_condition)]);
        }
        Some(case)
    }

    /// The arms of the condition, and of the baseline.
    pub fn sides(&self) -> [&'a [usize]; 2] {
        [&self.pairing.arms, &self.pairing.baseline_arms]
    }

    pub fn labels(&self) -> [&'a str; 2] {
        [&self.pairing.pair.condition, &self.pairing.pair.baseline]
    }

    /// The plain percentile interval of rates that never vary is a point, which would decide anything.
    pub fn difference(&self, condition: &[Option<f64>], baseline: &[Option<f64>]) -> Option<Estimate> {
        match difference(self.design, condition, baseline, self.scale)? {
            found if found.method == Method::NoVariation => {
                difference(&self.design.widened(), condition, baseline, self.scale)
            }
            found => Some(found),
        }
    }

    /// By the interval alone, whatever the cost.
    pub fn verdict_of(&self, estimate: Option<Estimate>) -> Verdict {
        let Some((low, high)) = estimate.and_then(|estimate| estimate.interval) else { return Verdict::Undecided };
        match (self.claim.direction, low > self.claim.margin, high < self.claim.margin) {
            (Direction::Above, true, _) | (Direction::Below, _, true) => Verdict::Holds,
            (_, false, false) => Verdict::Undecided,
            _ => Verdict::Refuted,
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict_of(self.estimate)
    }

    /// The position in [`Self::sides`] of the side that a decided verdict finds lower.
    pub fn lower_side(&self) -> usize {
        let is_condition = (self.verdict() == Verdict::Holds) == (self.claim.direction == Direction::Below);
        usize::from(!is_condition)
    }
}
