//! One pass over a ledger, keeping only the numbers that the analysis needs.
//!
//! An arm is one model, condition, budget and catalog size. Values are kept by row and summed in the plan's order, so
//! no figure depends on the order in which rows arrived.

mod abridged;
mod cost;
mod gather;
mod handicap;
mod labels;
mod recount;
mod rescoring;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rtin_core::bank::SampleScore;
use rtin_core::manifest::Row;
use rtin_core::metric::{self, Metric};
use rtin_core::row::Outcome;
use rtin_ledger::note::Note;
use rtin_ledger::run::{Attempt, Depth, Replayed, replay_reading};
use rtin_ledger::{BlobReader, RunState, Store};
use serde_json::value::RawValue;

pub(crate) use self::abridged::abridge;
pub use self::cost::{Cost, Ratio};
use self::gather::{ArmTally, Gathered, Offences, Provenance, Unread, arm_of};
pub use self::handicap::Handicap;
pub use self::labels::JudgeAgreement;
use self::recount::Outline;
pub use self::rescoring::{Rescoring, Scores};
use crate::AnalysisError;
use crate::statistics::Design;
use crate::statistics::sequential::Look;

pub struct Table {
    pub run: Replayed,
    pub store: Arc<dyn Store>,
    pub rescoring: Rescoring,
    pub arms: Vec<ArmTally>,
    pub offences: Offences,
    pub unread: Unread,
    pub provenance: Provenance,
    pub judge_agreement: Vec<JudgeAgreement>,
    /// `None` unless `passed` is corrected by labels.
    pub fewest_labels: Option<usize>,
    /// By row and attempt, if they were asked for and as far as there was room.
    pub(crate) abridged: HashMap<(u32, u32), Box<RawValue>>,
    /// While a look is taken, its number of tasks.
    look: Option<u32>,
    banks: HashMap<u32, Vec<SampleScore>>,
    /// By row, `passed` before any correction.
    verdicts: Vec<f64>,
    handicaps: Vec<u8>,
    /// By row, the number of the last attempt that won it.
    winners: Vec<u32>,
    columns: Vec<Vec<f64>>,
    wholes: Vec<Vec<f64>>,
}

/// One model, condition and budget, with its arm at each catalog size.
pub struct Series<'a> {
    /// Its first.
    pub row: Row<'a>,
    pub arms: Vec<usize>,
}

impl Series<'_> {
    pub fn has_setting_of(&self, other: &Series<'_>) -> bool {
        self.row.lineup.model == other.row.lineup.model && self.row.budget == other.row.budget
    }
}

impl Table {
    /// At [`Depth::Fold`] it cannot tell whether the run is valid.
    pub(crate) fn of(store: Arc<dyn Store>, depth: Depth) -> Result<Self, AnalysisError> {
        Self::read(store, depth, Outline::read)
    }

    /// Also keeps abridged transcripts.
    pub(crate) fn for_page(store: Arc<dyn Store>) -> Result<Self, AnalysisError> {
        Self::read(store, Depth::Transcripts, Outline::read_and_abridge)
    }

    fn read(store: Arc<dyn Store>, depth: Depth, outline: fn(&[u8]) -> Option<Outline>) -> Result<Self, AnalysisError> {
        let pass = |rescoring: &Rescoring, first_skipped| {
            let mut gathered = Gathered::default();
            gathered.first_skipped = first_skipped;
            let run = replay_reading(Arc::clone(&store), depth, outline, |state, attempt| {
                gathered.add(state, Attempt { record: &rescoring.applied_to(attempt.record), ..attempt })
            });
            run.map(|run| (gathered, run))
        };
        let (mut gathered, mut run) = pass(&Rescoring::default(), None)?;
        // New scores, and a stop, follow the rows in the ledger.
        let first_skipped = run.state.stopped_at().map(|tasks| tasks * run.state.layout().rows_per_task());
        let rescoring = Rescoring::latest(&run)?;
        if !rescoring.0.is_empty() || first_skipped.is_some() {
            (gathered, run) = pass(&rescoring, first_skipped)?;
        }
        gathered.prepare(run.state.layout());
        for row in run.state.unreported_attempts() {
            gathered.arms[arm_of(run.state.layout(), row)].waste.add_lost();
        }
        let Gathered {
            arms, offences, unread, provenance, handicaps, winners, columns, wholes, banks, abridged, ..
        } = gathered;
        let passed = run.state.manifest().metrics.iter().position(|spec| spec.name == metric::PASSED);
        let verdicts = passed.map(|passed| columns[passed].clone()).unwrap_or_default();
        let (judge_agreement, fewest_labels, look) = Default::default();
        let mut table = Self {
            run,
            store,
            rescoring,
            arms,
            offences,
            unread,
            provenance,
            judge_agreement,
            fewest_labels,
            abridged,
            look,
            banks,
            verdicts,
            handicaps,
            winners,
            columns,
            wholes,
        };
        table.correct_judge();
        Ok(table)
    }

    /// From here on, the table is as a look at so many tasks sees it. `None` ends the look.
    pub(crate) fn look_at(&mut self, tasks: Option<u32>) {
        self.look = tasks;
        self.correct_judge();
    }

    pub fn is_look(&self) -> bool {
        self.look.is_some()
    }

    /// Its intervals hold at whichever look the run ends.
    pub fn design(&self) -> Design {
        let manifest = self.state().manifest();
        let look = match manifest.looks().len() {
            0 => Look::Only,
            looks if self.is_look() || self.state().stopped_at().is_some() => Look::Early(looks),
            _ => Look::Last,
        };
        Design::new(&manifest.corpus, manifest.statistics).at(look).with_labels(self.fewest_labels)
    }

    /// The samples of a row that drew several.
    pub fn bank(&self, row: u32) -> Option<&[SampleScore]> {
        self.banks.get(&row).map(Vec::as_slice)
    }

    /// Whether the row passed, as its scorer said.
    pub fn verdict(&self, row: u32) -> Option<f64> {
        self.verdicts.get(row as usize).copied().filter(|value| !value.is_nan())
    }

    /// Whether the row has a score to be judged by.
    pub fn is_scored(&self, row: u32) -> bool {
        match self.outcome(row) {
            Outcome::Completed => self.verdict(row).is_some() || self.fewest_labels.is_some(),
            outcome => outcome.is_result(),
        }
    }

    /// Gives a row a metric that its worker could not know.
    pub(crate) fn set(&mut self, name: &str, row: u32, value: f64) {
        let (rows, Some(metric)) = (self.state().rows().len(), self.metric_position(name)) else { return };
        self.columns[metric].resize(rows, f64::NAN);
        self.columns[metric][row as usize] = value;
    }

    pub fn state(&self) -> &RunState {
        &self.run.state
    }

    /// Each task's frozen line, in the manifest's order.
    pub fn tasks(&self) -> Result<Vec<String>, AnalysisError> {
        let (corpus, mut blobs, mut tasks) = (&self.state().manifest().corpus, BlobReader::default(), Vec::new());
        for page in &corpus.pages {
            tasks
                .extend(String::from_utf8_lossy(&blobs.read(&self.run.chain, page.digest)?).lines().map(str::to_owned));
        }
        tasks.resize(corpus.tasks.len(), "null".to_owned());
        Ok(tasks)
    }

    /// The tasks on which the figures rest: all, or the first so many of a run that stopped.
    pub fn task_count(&self) -> u32 {
        self.look.or(self.state().stopped_at()).unwrap_or(self.state().manifest().corpus.tasks.len() as u32)
    }

    /// Each arm's first row, which describes the arm.
    pub fn arm_rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.state().layout().arms()
    }

    pub fn series(&self) -> Vec<Series<'_>> {
        let sizes = self.state().manifest().catalog_sizes.len().max(1);
        self.arm_rows()
            .enumerate()
            .step_by(sizes)
            .map(|(first, row)| Series { row, arms: (first..first + sizes).collect() })
            .collect()
    }

    pub fn label(&self, task: u32, key: &str) -> Option<&str> {
        let corpus = &self.state().manifest().corpus;
        corpus.groups[corpus.tasks[task as usize].group as usize].labels.get(key).map(String::as_str)
    }

    pub fn rows_of(&self, arm: usize, task: u32) -> Range<u32> {
        let layout = self.state().layout();
        let first = task * layout.rows_per_task() + arm as u32 * layout.manifest().repeats;
        first..first + layout.manifest().repeats
    }

    pub fn rows_of_arm(&self, arm: usize) -> impl Iterator<Item = u32> {
        (0..self.task_count()).flat_map(move |task| self.rows_of(arm, task))
    }

    pub fn rows_of_arms(&self, arms: &[usize]) -> impl Iterator<Item = u32> {
        arms.iter().flat_map(|arm| self.rows_of_arm(*arm))
    }

    pub fn outcome(&self, row: u32) -> Outcome {
        self.state().rows()[row as usize].outcome.unwrap_or(Outcome::Missing)
    }

    /// The number of the attempt that ended the row.
    pub fn winner(&self, row: u32) -> Option<u32> {
        self.state().rows()[row as usize].outcome.map(|_| self.winners[row as usize]).filter(|attempt| *attempt > 0)
    }

    pub fn has_handicap(&self, row: u32, handicap: Handicap) -> bool {
        self.handicaps[row as usize] & handicap.bit() != 0
    }

    /// Whether a run that resumed under a later release has yet to be scored again as a whole.
    pub fn has_two_scorers(&self) -> bool {
        let is_by_latest = |note: &Note| matches!(note, Note::Rescored { suite_version, .. } if self.provenance.scorers.last() == Some(&Some(suite_version.clone())));
        self.provenance.scorers.len() > 1 && !self.run.notes.iter().any(is_by_latest)
    }

    pub fn metric_position(&self, name: &str) -> Option<usize> {
        self.state().manifest().metrics.iter().position(|spec| spec.name == name)
    }

    /// What the row's result says of the metric.
    pub fn measured(&self, metric: usize, row: u32) -> Option<f64> {
        self.columns[metric].get(row as usize).copied().filter(|value| !value.is_nan())
    }

    /// The score of a task's row that ended in error. It keeps that row in the denominator.
    pub fn unanswered(&self, metric: usize, task: u32) -> Option<&Metric> {
        let manifest = self.state().manifest();
        let group = &manifest.corpus.groups[manifest.corpus.tasks[task as usize].group as usize];
        group.unanswered.get(&manifest.metrics[metric].name)
    }

    /// The mean over rows, in which a ratio weighs as much as its denominator.
    pub fn pooled(&self, metric: usize, rows: &[u32]) -> Option<f64> {
        let weighted = |row: &u32| {
            if self.outcome(*row).is_result() {
                return Some((
                    self.measured(metric, *row)?,
                    self.wholes[metric].get(*row as usize).copied().unwrap_or(1.0),
                ));
            }
            let stand_in = self.unanswered(metric, row / self.state().layout().rows_per_task());
            let stand_in = stand_in.filter(|_| self.outcome(*row) == Outcome::Error)?;
            Some((stand_in.value()?, if let Metric::Ratio(_, whole) = stand_in { *whole as f64 } else { 1.0 }))
        };
        let (sum, weights) = rows
            .iter()
            .filter_map(weighted)
            .fold((0.0, 0.0), |sums, (value, weight)| (sums.0 + value * weight, sums.1 + weight));
        (weights > 0.0).then(|| sum / weights)
    }

    /// Each task's mean over these arms and their repeats. `value` takes a task and one of its rows.
    pub fn task_means_by(&self, arms: &[usize], value: impl Fn(u32, u32) -> Option<f64>) -> Vec<Option<f64>> {
        let mut means = Vec::with_capacity(self.task_count() as usize);
        for task in 0..self.task_count() {
            let rows = arms.iter().flat_map(|arm| self.rows_of(*arm, task));
            means.push(crate::statistics::mean(rows.filter_map(|row| value(task, row))));
        }
        means
    }

    /// A row that has not run has no value.
    pub fn task_means(&self, arms: &[usize], metric: usize) -> Vec<Option<f64>> {
        self.task_means_by(arms, |_, row| self.value(metric, row))
    }

    pub fn value(&self, metric: usize, row: u32) -> Option<f64> {
        match self.outcome(row) {
            Outcome::Missing => None,
            Outcome::Error => self.unanswered(metric, row / self.state().layout().rows_per_task())?.value(),
            _ => self.measured(metric, row),
        }
    }
}
