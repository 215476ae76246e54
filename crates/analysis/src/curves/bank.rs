//! One condition's rows, each with its pass rate and cost at any number of samples.

use std::collections::HashMap;
use std::rc::Rc;

use rtin_core::bank::SampleScore;
use rtin_core::limits::SAMPLES_IN_A_BANK;
use rtin_core::metric;

use super::subsets::{Chances, chances, groups_of};
use crate::table::Table;

struct RowCurve {
    chances: Rc<Chances>,
    /// Shares of the row's cost: of one sample, which needs no choosing; of the first of several; and of each further one.
    alone: f64,
    first: f64,
    further: f64,
}

pub struct Bank<'a> {
    table: &'a Table,
    pub arms: &'a [usize],
    /// A row that is not here has one sample.
    curves: HashMap<u32, RowCurve>,
    /// The most that a row has.
    pub samples: usize,
    /// Whether some rows count as one sample, since their others could not change the answer.
    pub has_idle_samples: bool,
}

impl RowCurve {
    fn new(samples: &[SampleScore], chances: Rc<Chances>, row_tokens: f64, is_filled: bool) -> Self {
        let sum = |samples: &[SampleScore], part: fn(&SampleScore) -> u64| samples.iter().map(part).sum::<u64>() as f64;
        // A sample that the budget cut short is in the row's cost, and is not listed.
        let listed = (sum(samples, SampleScore::tokens) / row_tokens.max(1.0)).min(1.0);
        let share_of = |samples: &[SampleScore], part| sum(samples, part) / samples.len().max(1) as f64;
        let whole = sum(samples, SampleScore::weight).max(1.0) / listed.max(f64::MIN_POSITIVE);
        let (first, further) = if is_filled { samples.split_at(1) } else { (samples, samples) };
        Self {
            chances,
            alone: share_of(first, |sample| sample.drawing.weight) / whole,
            first: share_of(first, SampleScore::weight) / whole,
            further: share_of(further, SampleScore::weight) / whole,
        }
    }

    fn share_at(&self, samples: usize) -> f64 {
        if samples == 1 { self.alone } else { self.first + self.further * (samples - 1) as f64 }
    }
}

impl<'a> Bank<'a> {
    /// `counts_idle` keeps the samples of rows whose wordings never agree.
    pub fn of(table: &'a Table, arms: &'a [usize], counts_idle: bool) -> Self {
        let (mut bank, mut known) =
            (Self { table, arms, curves: HashMap::new(), samples: 1, has_idle_samples: false }, HashMap::new());
        let measured = |name, row| table.measured(table.metric_position(name)?, row);
        for row in table.rows_of_arms(arms) {
            let Some(listed) = table.bank(row) else {
                // A row of manifest format 1 kept only its winner, so the condition has no curve.
                if measured(metric::SAMPLES, row) > Some(1.0) {
                    return Self { table, arms, curves: HashMap::new(), samples: 1, has_idle_samples: false };
                }
                continue;
            };
            let mut samples: Vec<_> = listed.iter().filter(|sample| sample.passed.is_some()).copied().collect();
            samples.truncate(SAMPLES_IN_A_BANK as usize);
            if samples.is_empty() {
                continue;
            }
            let is_filled = table.state().layout().row(row).is_some_and(|row| row.condition.samples.is_none());
            let of_groups =
                known.entry(groups_of(&samples, is_filled)).or_insert_with_key(|groups| Rc::new(chances(groups)));
            let mut curve = RowCurve::new(
                &samples,
                Rc::clone(of_groups),
                measured(metric::TOTAL_TOKENS, row).unwrap_or(0.0),
                is_filled,
            );
            if !counts_idle && measured(metric::IDLE_TOKENS, row) > Some(0.0) {
                (curve.chances, bank.has_idle_samples) = (Rc::new(curve.chances.of_one()), true);
            }
            bank.samples = bank.samples.max(curve.chances.selected.len());
            bank.curves.insert(row, curve);
        }
        bank
    }

    pub fn is_empty(&self) -> bool {
        self.curves.is_empty()
    }

    /// The row's curve, and `samples` or as many as it has.
    fn at(&self, row: u32, samples: usize) -> Option<(&RowCurve, usize)> {
        self.curves.get(&row).map(|curve| (curve, samples.min(curve.chances.selected.len())))
    }

    /// `which` picks one of the row's chances.
    pub fn chance(&self, row: u32, samples: usize, which: fn(&Chances) -> &[f64]) -> Option<f64> {
        match self.at(row, samples) {
            None => self
                .table
                .value(self.table.metric_position(metric::PASSED)?, row)
                .filter(|_| self.table.fewest_labels.is_none()),
            Some((curve, samples)) => Some(which(&curve.chances)[samples - 1]),
        }
    }

    pub fn passed(&self, row: u32, samples: usize) -> Option<f64> {
        self.chance(row, samples, |chances| &chances.selected)
    }

    /// In the study's unit. Each sample costs its whole prompt, whatever a server cached.
    pub fn cost(&self, row: u32, samples: usize) -> Option<f64> {
        let whole =
            self.table.measured(self.table.metric_position(self.table.state().manifest().cost.metric())?, row)?;
        Some(whole * self.at(row, samples).map_or(1.0, |(curve, samples)| curve.share_at(samples)))
    }

    /// Each task's mean over its rows.
    pub fn by_task(&self, value: impl Fn(u32) -> Option<f64>) -> Vec<Option<f64>> {
        self.table.task_means_by(self.arms, |_, row| value(row))
    }
}
