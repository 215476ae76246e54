//! People's verdicts on a judge's rows, and the correction that they give.

use std::collections::BTreeMap;

use rtin_core::metric;
use rtin_core::row::Outcome;
use rtin_ledger::note::Note;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use crate::blinding;
use crate::statistics::correction::{FEWEST_LABELS, corrected};
use crate::statistics::mean;

/// How one condition's judge compares with people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JudgeAgreement {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    /// Labelled rows.
    pub labels: usize,
    /// The share of those with a verdict on which the judge agrees, and Cohen's kappa.
    pub agreement: Option<f64>,
    pub kappa: Option<f64>,
    /// By the judge alone.
    pub uncorrected: Option<f64>,
}

impl Table {
    /// Whether a judge gave the scores as they now stand.
    pub fn is_judged(&self) -> bool {
        rtin_core::manifest::judge_of(
            self.other_scorer().map_or(&self.state().manifest().scorer, |scorer| &scorer.table),
        )
        .is_some()
    }

    /// The scorer of the latest rescoring, if it was not the study's.
    pub fn other_scorer(&self) -> Option<&rtin_ledger::note::OtherScorer> {
        self.run
            .notes
            .iter()
            .rev()
            .find_map(|note| if let Note::Rescored { scorer, .. } = note { Some(scorer.as_deref()) } else { None })?
    }

    /// A rating passes at the top of its scale, and a row with several has their mean.
    fn labels(&self) -> BTreeMap<u32, f64> {
        let top = blinding::rubric(&self.run.notes).map_or(0, |rubric| rubric.scale.len() as u32);
        let mut rated = BTreeMap::<u32, Vec<f64>>::new();
        for rating in blinding::ratings(&self.run.notes) {
            rated.entry(rating.row).or_default().push(f64::from(rating.score == top));
        }
        let mut labels: BTreeMap<_, _> =
            rated.into_iter().filter_map(|(row, all)| Some((row, mean(all.into_iter())?))).collect();
        let stated = self
            .other_scorer()
            .map_or_else(|| self.state().manifest().labels.clone(), |scorer| scorer.labels.iter().copied().collect());
        labels.extend(stated.into_iter().map(|(row, passed)| (row, f64::from(passed))));
        labels
    }

    /// Puts corrected values in place of the judge's verdicts, if every condition has labels enough.
    pub(super) fn correct_judge(&mut self) {
        let Some(passed) = self.metric_position(metric::PASSED).filter(|_| self.is_judged()) else { return };
        self.columns[passed].clone_from(&self.verdicts);
        let (labels, mut values) = (self.labels(), Vec::new());
        let mut agreements = Vec::new();
        for (arm, first) in self.arm_rows().enumerate().filter(|_| !labels.is_empty()) {
            let rows: Vec<u32> = self.rows_of_arm(arm).filter(|row| self.outcome(*row) == Outcome::Completed).collect();
            let both: Vec<(f64, f64)> =
                rows.iter().filter_map(|row| self.verdict(*row).zip(labels.get(row).copied())).collect();
            let over_both =
                |value: fn(f64, f64) -> f64| mean(both.iter().map(|(verdict, label)| value(*verdict, *label)));
            let agreement = over_both(|verdict, label| 1.0 - (verdict - label).abs());
            let by_chance = over_both(|verdict, _| verdict)
                .zip(over_both(|_, label| label))
                .map(|(a, b)| a * b + (1.0 - a) * (1.0 - b));
            let key = first.key();
            agreements.push(JudgeAgreement {
                model: key.model,
                condition: key.condition,
                budget: key.budget,
                labels: rows.iter().filter(|row| labels.contains_key(row)).count(),
                agreement,
                kappa: agreement
                    .zip(by_chance.filter(|chance| *chance < 1.0))
                    .map(|(found, chance)| (found - chance) / (1.0 - chance)),
                uncorrected: mean(self.task_means(&[arm], passed).into_iter().flatten()),
            });
            // Labels also say what the rows with no verdict are worth.
            let pairs: Vec<_> =
                rows.iter().map(|row| (self.verdict(*row).unwrap_or(0.5), labels.get(row).copied())).collect();
            values.extend(rows.into_iter().zip(corrected(&pairs)));
        }
        self.fewest_labels = agreements.iter().map(|arm| arm.labels).min().filter(|fewest| *fewest >= FEWEST_LABELS);
        self.judge_agreement = agreements;
        for (row, value) in values.into_iter().filter(|_| self.fewest_labels.is_some()).collect::<Vec<_>>() {
            self.set(metric::PASSED, row, value);
        }
    }
}
