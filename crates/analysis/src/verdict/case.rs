//! One hypothesis with its evidence, and what an interval says of it.

use rtin_core::manifest::{CostView, Direction, Hypothesis};
use rtin_core::metric::{self, Scale};

use super::reason::Verdict;
use crate::contrasts::{Match, Pairing, Views, difference};
use crate::curves::{MatchedCost, Matching};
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
    /// Where a side is taken from its curve.
    pub matching: Option<Matching<'a>>,
}

/// By the interval alone, whatever the cost. `smallest_effect` is the study's, for a rate.
pub fn verdict_by_interval(claim: &Hypothesis, smallest_effect: Option<f64>, estimate: Estimate) -> Verdict {
    let Some((low, high)) = estimate.interval else { return Verdict::Undecided };
    // From here on, more is what the claim asks for.
    let (low, high, mean, margin) = match claim.direction {
        Direction::Above => (low, high, estimate.mean, claim.margin),
        Direction::Below => (-high, -low, -estimate.mean, -claim.margin),
    };
    // What looks like a large loss is not called negligible. More tasks will refute it.
    let is_ruled_out =
        smallest_effect.is_some_and(|effect| high < effect && mean > -effect && !claim.is_non_inferiority());
    match (low > margin, high < margin) {
        (true, _) => Verdict::Holds,
        (_, true) => Verdict::Refuted,
        _ if is_ruled_out => Verdict::Negligible,
        _ => Verdict::Undecided,
    }
}

impl<'a> Case<'a> {
    /// `None` when the run has no such comparison or metric.
    pub fn new(
        table: &'a Table,
        design: &'a Design,
        pairings: &'a [Pairing<'a>],
        claim: &'a Hypothesis,
    ) -> Option<Self> {
        // A bank that is cut to less than two samples no longer votes. If it wins even so, it wins at the baseline's
        // cost. Otherwise the claim is about the whole bank.
        let case = Self::with_bank_cut_to(1.0, table, design, pairings, claim)?;
        let is_cut_short = case.matching.as_ref().is_some_and(|matching| matching.found.condition_samples < 2.0);
        let wins = case.verdict() == Verdict::Holds && claim.favours_condition(case.scale);
        if is_cut_short && !wins { Self::with_bank_cut_to(2.0, table, design, pairings, claim) } else { Some(case) }
    }

    fn with_bank_cut_to(
        fewest_samples: f64,
        table: &'a Table,
        design: &'a Design,
        pairings: &'a [Pairing<'a>],
        claim: &'a Hypothesis,
    ) -> Option<Self> {
        let pairing = pairings.iter().find(|pairing| pairing.pair.is_subject_of(claim))?;
        let metric = table.metric_position(&claim.metric)?;
        let (scale, views) = (table.state().manifest().metrics[metric].scale, Views::of(table, pairing, &[]));
        let mut case = Self { table, design, claim, pairing, metric, scale, views, estimate: None, matching: None };
        let is_on_curves =
            claim.view == Some(CostView::Compute) && claim.metric == metric::PASSED && table.fewest_labels.is_none();
        case.matching = (is_on_curves && !case.views.compute.different_models)
            .then(|| Matching::of(table, pairing, fewest_samples))
            .flatten();
        let [condition, baseline] =
            [0, 1].map(|side| table.task_means_by(case.sides()[side], |_, row| case.value(side, row)));
        case.estimate = case.difference(&condition, &baseline);
        if let Some(matching) = &case.matching {
            let (compute, MatchedCost { condition_cost, baseline_cost, .. }) =
                (&mut case.views.compute, &matching.found);
            (compute.condition_mean, compute.baseline_mean) = (Some(*condition_cost), Some(*baseline_cost));
            compute.status = Match::of(*condition_cost, *baseline_cost, case.views.tolerance);
            compute.has_idle_samples = matching.has_idle_samples();
        } else if case.verdict() != Verdict::Undecided && scale.is_rate() {
            let is_condition = (case.verdict() == Verdict::Holds) == claim.favours_condition(scale);
            case.views = Views::of(table, pairing, case.sides()[usize::from(!is_condition)]);
        }
        Some(case)
    }

    /// The arms of the condition, and of the baseline.
    pub fn sides(&self) -> [&'a [usize]; 2] {
        [&self.pairing.arms, &self.pairing.baseline_arms]
    }

    /// `side` is a position in [`Self::sides`].
    pub fn value(&self, side: usize, row: u32) -> Option<f64> {
        self.matching.as_ref().map_or_else(|| self.table.value(self.metric, row), |matching| matching.passed(side, row))
    }

    pub fn smallest_effect(&self) -> Option<f64> {
        self.table.state().manifest().stopping.as_ref()?.smallest_effect.filter(|_| self.scale.is_rate())
    }

    pub fn labels(&self) -> [&'a str; 2] {
        [&self.pairing.pair.condition, &self.pairing.pair.baseline]
    }

    /// The plain percentile interval of rates that never vary is a point, which would decide anything.
    pub fn difference(&self, condition: &[Option<f64>], baseline: &[Option<f64>]) -> Option<Estimate> {
        let correction = |task: usize| self.matching.as_ref().map_or(0.0, |matching| matching.corrections[task]);
        let condition =
            &Vec::from_iter(condition.iter().enumerate().map(|(task, value)| Some((*value)? + correction(task))));
        match difference(self.design, condition, baseline, self.scale)? {
            found if found.method == Method::NoVariation => {
                difference(&self.design.widened(), condition, baseline, self.scale)
            }
            found => Some(found),
        }
    }

    pub fn verdict_of(&self, estimate: Option<Estimate>) -> Verdict {
        estimate
            .map_or(Verdict::Undecided, |estimate| verdict_by_interval(self.claim, self.smallest_effect(), estimate))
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
