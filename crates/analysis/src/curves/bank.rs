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
    /// One sample's score, and its share of the row's cost. It needs no choosing.
    alone: (f64, f64),
    /// Each sample's share where there are several.
    share: f64,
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
        let (count, sum) =
            (samples.len() as f64, |tokens: fn(&SampleScore) -> u64| samples.iter().map(tokens).sum::<u64>() as f64);
        let (drawing, choosing) = (sum(|sample| sample.tokens), sum(|sample| sample.select_tokens));
        let whole = row_tokens.max(drawing + choosing).max(1.0);
        // The first sample of a filled budget is the condition as it runs without one, at its own temperature.
        let alone = match is_filled {
            true => (f64::from(samples[0].passed == Some(true)), samples[0].tokens as f64 / whole),
            false => (chances.selected[0], drawing / count / whole),
        };
        Self { chances, alone, share: (drawing + choosing) / count / whole }
    }
}

impl<'a> Bank<'a> {
    /// `counts_idle` keeps the samples of rows whose wordings never agree.
    pub fn of(table: &'a Table, arms: &'a [usize], counts_idle: bool) -> Self {
        let (mut bank, mut known) =
            (Self { table, arms, curves: HashMap::new(), samples: 1, has_idle_samples: false }, HashMap::new());
        let measured = |name, row| table.measured(table.metric_position(name)?, row);
        for row in table.rows_of_arms(arms) {
            let Some(listed) = table.bank(row) else { continue };
            let mut samples: Vec<_> = listed.iter().filter(|sample| sample.passed.is_some()).copied().collect();
            samples.truncate(SAMPLES_IN_A_BANK as usize);
            if samples.is_empty() {
                continue;
            }
            let of_groups = known.entry(groups_of(&samples)).or_insert_with_key(|groups| Rc::new(chances(groups)));
            let is_filled = table.state().layout().row(row).is_some_and(|row| row.condition.samples.is_none());
            let mut curve = RowCurve::new(
                &samples,
                Rc::clone(of_groups),
                measured(metric::TOTAL_TOKENS, row).unwrap_or(0.0),
                is_filled,
            );
            if !counts_idle && measured(metric::IDLE_TOKENS, row) > Some(0.0) {
                (curve.chances, bank.has_idle_samples) = (Rc::new(chances(&groups_of(&samples[..1]))), true);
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
            Some((curve, 1)) => Some(curve.alone.0),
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
        Some(
            whole
                * self.at(row, samples).map_or(1.0, |(curve, samples)| {
                    if samples == 1 { curve.alone.1 } else { curve.share * samples as f64 }
                }),
        )
    }

    /// Each task's mean over its rows.
    pub fn by_task(&self, value: impl Fn(u32) -> Option<f64>) -> Vec<Option<f64>> {
        self.table.task_means_by(self.arms, |_, row| value(row))
    }
}
