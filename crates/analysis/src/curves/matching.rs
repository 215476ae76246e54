//! Brings two sides to exactly one cost, by mixing k and k + 1 samples of a bank.

use rtin_core::row::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bank::Bank;
use crate::contrasts::Pairing;
use crate::statistics::mean;
use crate::table::Table;

/// Where on their curves the two sides were judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MatchedCost {
    /// 2.25 is three samples on a quarter of the tasks, and two on the rest.
    pub condition_samples: f64,
    pub baseline_samples: f64,
    /// A row's mean, in the study's unit. It is what a side was allowed, which its best point may not use up.
    pub condition_cost: f64,
    pub baseline_cost: f64,
    /// What the baseline's bank would have to hold to reach the condition's cost, if it holds fewer.
    pub samples_needed: Option<u32>,
}

pub struct Matching<'a> {
    /// The condition's, and the baseline's.
    banks: [Bank<'a>; 2],
    pub found: MatchedCost,
    /// By task, what to add to the difference so that its interval allows for the mixture being found from these tasks.
    /// The mean is 0.
    pub corrections: Vec<f64>,
}

pub(super) fn mixed(samples: f64, value: impl Fn(usize) -> Option<f64>) -> Option<f64> {
    let (lower, share) = (samples as usize, samples.fract());
    Some(if share == 0.0 { value(lower)? } else { (1.0 - share) * value(lower)? + share * value(lower + 1)? })
}

/// One side's means over the tasks that both sides have, for each number of samples from 1.
struct Means {
    passed: Vec<f64>,
    cost: Vec<f64>,
}

impl Means {
    fn of(bank: &Bank<'_>, tasks: &[usize]) -> Option<Self> {
        let over_tasks = |values: Vec<Option<f64>>| mean(tasks.iter().filter_map(|task| values[*task]));
        let passed =
            (1..=bank.samples).map(|samples| mean(bank.by_task(|row| bank.passed(row, samples)).into_iter().flatten()));
        let cost = (1..=bank.samples).map(|samples| over_tasks(bank.by_task(|row| bank.cost(row, samples))));
        Some(Self { passed: passed.collect::<Option<_>>()?, cost: cost.collect::<Option<_>>()? })
    }

    fn full_cost(&self) -> f64 {
        self.cost[self.cost.len() - 1]
    }

    /// The samples that cost exactly so much, or the nearest end of the curve.
    fn samples_at(&self, cost: f64) -> f64 {
        match self.cost.iter().position(|listed| *listed > cost) {
            None => self.cost.len() as f64,
            Some(0) => 1.0,
            Some(above) => above as f64 + (cost - self.cost[above - 1]) / (self.cost[above] - self.cost[above - 1]),
        }
    }

    /// A vote that hurts is no handicap: fewer samples are taken if they do better.
    fn best_up_to(&self, most: f64) -> f64 {
        let points = (1..=most as usize).map(|count| count as f64).chain([most]);
        points.max_by(|a, b| self.passed_at(*a).total_cmp(&self.passed_at(*b))).unwrap_or(most)
    }

    fn passed_at(&self, samples: f64) -> f64 {
        mixed(samples, |count| Some(self.passed[count - 1])).unwrap_or(0.0)
    }

    fn cost_at(&self, samples: f64) -> f64 {
        mixed(samples, |count| Some(self.cost[count - 1])).unwrap_or(0.0)
    }

    /// The gain for a unit of cost, within a mixture.
    fn slope_at(&self, samples: f64) -> f64 {
        let lower = samples as usize;
        if samples.fract() == 0.0 {
            0.0
        } else {
            (self.passed[lower] - self.passed[lower - 1]) / (self.cost[lower] - self.cost[lower - 1])
        }
    }
}

impl<'a> Matching<'a> {
    /// `None` unless a side has a bank, and every result's cost is known. The condition's bank is cut to the baseline's
    /// cost if that leaves it `fewest_samples`.
    pub fn of(table: &'a Table, pairing: &'a Pairing<'a>, fewest_samples: f64) -> Option<Self> {
        let banks = [&pairing.arms, &pairing.baseline_arms].map(|arms| Bank::of(table, arms, false));
        let lacks_cost = |bank: &Bank<'_>| {
            table.rows_of_arms(bank.arms).any(|row| table.outcome(row).is_result() && bank.cost(row, 1).is_none())
        };
        if banks.iter().all(Bank::is_empty) || banks.iter().any(lacks_cost) {
            return None;
        }
        // A task that did not fit a side's context cost it little, and must not make it look cheap.
        let costs_at = |bank: &Bank<'_>, samples: f64| {
            bank.by_task(|row| {
                mixed(samples, |count| bank.cost(row, count)).filter(|_| table.outcome(row) != Outcome::ContextOverflow)
            })
        };
        let [first, second] = banks.each_ref().map(|bank| costs_at(bank, 1.0));
        let tasks: Vec<usize> = (0..first.len()).filter(|task| first[*task].and(second[*task]).is_some()).collect();
        let (condition, baseline) = (Means::of(&banks[0], &tasks)?, Means::of(&banks[1], &tasks)?);

        let cut = condition.samples_at(baseline.full_cost());
        let offered = if cut >= fewest_samples { cut } else { condition.cost.len() as f64 };
        let condition_cost = condition.cost_at(offered);
        let allowed = baseline.samples_at(condition_cost);
        let baseline_samples = baseline.best_up_to(allowed);
        // The baseline's best point may withhold a win. It shows a loss only against the condition's best point.
        let is_behind = condition.passed_at(offered) < baseline.passed_at(baseline_samples);
        let condition_samples = if is_behind { condition.best_up_to(offered) } else { offered };
        let is_too_small =
            baseline.full_cost() * (1.0 + 1e-9) < condition_cost && !banks[1].is_empty() && !banks[1].has_idle_samples;
        let samples_needed = is_too_small
            .then(|| (condition_cost / baseline.full_cost() * baseline.cost.len() as f64 - 1e-9).ceil() as u32);

        let slope = condition.slope_at(condition_samples) + baseline.slope_at(baseline_samples);
        let [of_condition, of_baseline] = [costs_at(&banks[0], offered), costs_at(&banks[1], allowed)];
        let mut corrections = vec![0.0; first.len()];
        for task in tasks {
            corrections[task] = slope * (of_baseline[task]? - of_condition[task]?);
        }
        let found = MatchedCost {
            condition_samples,
            baseline_samples,
            condition_cost,
            baseline_cost: baseline.cost_at(allowed),
            samples_needed,
        };
        Some(Self { banks, found, corrections })
    }

    pub fn has_idle_samples(&self) -> bool {
        self.banks.iter().any(|bank| bank.has_idle_samples)
    }

    /// `side` is 0 for the condition, and 1 for the baseline.
    pub fn passed(&self, side: usize, row: u32) -> Option<f64> {
        mixed([self.found.condition_samples, self.found.baseline_samples][side], |samples| {
            self.banks[side].passed(row, samples)
        })
    }
}
