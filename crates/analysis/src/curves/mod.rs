//! Pass rate against cost, for conditions that draw several samples.

mod bank;
mod frontier;
mod matching;
mod subsets;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::bank::Bank;
pub use self::frontier::{Lead, frontier};
pub use self::matching::{MatchedCost, Matching};
use crate::statistics::{Design, Estimate, mean};
use crate::table::Table;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curve {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    pub points: Vec<Point>,
}

/// Means over tasks, and over every subset of so many of a task's samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub samples: usize,
    /// In the study's unit.
    pub cost: Option<f64>,
    /// By the condition's `select`, with ties split evenly.
    pub passed: f64,
    /// pass@k.
    pub pass_any: f64,
    /// pass^k.
    pub pass_all: f64,
    /// Of `passed`.
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

fn point(bank: &Bank<'_>, design: &Design, samples: usize) -> Option<Point> {
    let overall = |value: &dyn Fn(u32) -> Option<f64>| mean(bank.by_task(value).into_iter().flatten());
    let passed = design.estimate(&bank.by_task(|row| bank.passed(row, samples)), Some((0.0, 1.0)))?;
    let (ci_low, ci_high) = passed.interval.unzip();
    Some(Point {
        samples,
        cost: overall(&|row| bank.cost(row, samples)),
        passed: passed.mean,
        pass_any: overall(&|row| bank.chance(row, samples, |chances| &chances.any))?,
        pass_all: overall(&|row| bank.chance(row, samples, |chances| &chances.all))?,
        ci_low,
        ci_high,
    })
}

/// The pass rate and cost at which a hypothesis was judged, if these arms have a curve.
pub(crate) fn point_at(table: &Table, arms: &[usize], samples: f64) -> Option<(Estimate, Option<f64>)> {
    let bank = Some(Bank::of(table, arms, false)).filter(|bank| !bank.is_empty())?;
    let passed = bank.by_task(|row| matching::mixed(samples, |count| bank.passed(row, count)));
    let costs = bank.by_task(|row| matching::mixed(samples, |count| bank.cost(row, count)));
    Some((table.design().quick().estimate(&passed, Some((0.0, 1.0)))?, mean(costs.into_iter().flatten())))
}

pub(crate) fn all(table: &Table, design: &Design) -> Vec<Curve> {
    let (design, mut curves) = (design.quick(), Vec::new());
    for series in table.series() {
        let (bank, key) = (Bank::of(table, &series.arms, true), series.row.key());
        if !bank.is_empty() {
            let points = (1..=bank.samples).filter_map(|samples| point(&bank, &design, samples)).collect();
            curves.push(Curve { model: key.model, condition: key.condition, budget: key.budget, points });
        }
    }
    curves
}
