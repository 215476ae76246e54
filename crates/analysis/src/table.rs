//! One pass over a ledger, keeping only the numbers that the analysis needs.
//!
//! An arm is one model, condition, budget and catalog size. Values are kept by row and summed in the plan's order, so
//! no figure depends on the order in which rows arrived.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::{Layout, Row};
use rtin_core::metric::{self, Metric};
use rtin_core::model::ServedAs;
use rtin_core::row::{Outcome, Reason, RowRecord};
use rtin_ledger::note::Note;
use rtin_ledger::run::{Attempt, Depth, Replayed, Standing, replay};
use rtin_ledger::{RunState, Store};

use crate::AnalysisError;
use crate::findings::{Cost, Ratio};
use crate::stored::Rescoring;
use crate::validity::recount::{Answered, Recount};
use crate::verdict::handicaps::Handicap;

/// What the attempts of one arm add up to.
#[derive(Clone, Default)]
pub struct ArmTally {
    pub results: Cost,
    pub waste: Cost,
    /// By the metric's position in the manifest.
    pub ratios: BTreeMap<usize, Ratio>,
}

/// The first row, if any, that offends each check.
#[derive(Default)]
pub struct Offences {
    pub other_brief: Option<u32>,
    pub unbounded: Option<u32>,
    pub no_transcript: Option<u32>,
    pub undercharged: Option<u32>,
    pub unearned: Option<u32>,
}

#[derive(Default)]
struct Gathered {
    /// By metric, then by row. NaN is unknown, and a metric that no row has stays empty.
    columns: Vec<Vec<f64>>,
    /// Likewise, the denominators of ratios.
    wholes: Vec<Vec<f64>>,
    arms: Vec<ArmTally>,
    winners: Vec<u32>,
    briefs: Vec<Option<Digest>>,
    offences: Offences,
    unread: Unread,
    provenance: Provenance,
    /// By row, a bit for each [`Handicap`].
    handicaps: Vec<u8>,
    /// By row, the replies of attempts that the server failed.
    discarded: HashMap<u32, Answered>,
    /// Each metric's position in the manifest.
    positions: HashMap<String, usize>,
}

/// What the results say of who made them.
#[derive(Default)]
pub struct Provenance {
    /// By the model's name.
    pub served_as: BTreeMap<String, BTreeSet<ServedAs>>,
    /// The versions of the suite that scored them. `None` is the manifest's.
    scorers: BTreeSet<Option<String>>,
}

/// Results without a GPU's figure, by the metric and the reason.
pub type Unread = BTreeMap<(&'static str, String), u64>;

pub struct Table {
    pub run: Replayed,
    pub store: Arc<dyn Store>,
    pub rescoring: Rescoring,
    pub arms: Vec<ArmTally>,
    pub offences: Offences,
    pub unread: Unread,
    pub provenance: Provenance,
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

fn rows_per_task(layout: &Layout) -> u32 {
    layout.row_count() / layout.manifest().corpus.tasks.len() as u32
}

fn arm_of(layout: &Layout, row: u32) -> usize {
    (row % rows_per_task(layout) / layout.manifest().repeats) as usize
}

impl Gathered {
    fn prepare(&mut self, layout: &Layout) {
        let manifest = layout.manifest();
        if self.positions.is_empty() {
            self.positions = manifest.metrics.iter().map(|spec| spec.name.clone()).zip(0..).collect();
        }
        self.columns.resize(manifest.metrics.len(), Vec::new());
        self.wholes.resize(manifest.metrics.len(), Vec::new());
        self.arms.resize((rows_per_task(layout) / manifest.repeats) as usize, ArmTally::default());
        self.winners.resize(layout.row_count() as usize, 0);
        self.handicaps.resize(layout.row_count() as usize, 0);
        self.briefs.resize(manifest.corpus.tasks.len(), None);
    }

    fn add(&mut self, state: &RunState, Attempt { record, standing, transcript, .. }: Attempt<'_>) {
        let layout = state.layout();
        self.prepare(layout);
        if standing == Standing::Won {
            self.winners[record.index as usize] = record.attempt;
        }
        let arm = &mut self.arms[arm_of(layout, record.index)];
        let mut recount = transcript.map(|transcript| Recount::of(state, record, transcript)).unwrap_or_default();
        if standing != Standing::Won || !record.outcome.is_result() {
            let was_failed = record.reason.as_ref().is_some_and(|reason| reason.code != Reason::INTERRUPTED);
            // A built-in condition sends another server the same requests, with the same seeds.
            let is_redraw = match standing {
                Standing::Doubted => {
                    layout.row(record.index).is_some_and(|row| state.manifest().is_program(&row.condition.label))
                }
                Standing::Superseded => false,
                Standing::Won | Standing::Failed => was_failed,
            };
            if is_redraw && recount.answered.calls > 0 {
                self.discarded.entry(record.index).or_default().add(recount.answered);
            }
            return arm.waste.add_attempt(&record.metrics);
        }
        arm.results.add_attempt(&record.metrics);
        for (name, metric) in &record.metrics {
            let Some((&position, value)) = self.positions.get(name).zip(metric.value()) else { continue };
            let column = &mut self.columns[position];
            column.resize(layout.row_count() as usize, f64::NAN);
            column[record.index as usize] = value;
            if let Metric::Ratio(part, whole) = metric {
                arm.ratios.entry(position).or_default().add(*part, *whole);
                self.wholes[position].resize(layout.row_count() as usize, 1.0);
                self.wholes[position][record.index as usize] = *whole as f64;
            }
        }
        for name in [metric::PEAK_VRAM_BYTES, metric::ENERGY] {
            if let Some(Metric::Unknown(why)) = record.metrics.get(name) {
                *self.unread.entry((name, why.clone())).or_default() += 1;
            }
        }
        // A row that every server refused got nothing from starting again.
        if !record.refused {
            self.charge_discarded(record.index);
        }
        let is_split = record.metrics.get(metric::SPLIT_VOTE_RATE) == Some(&Metric::flag(true));
        let has_crashed = record.metrics.get(rtin_core::program::FAILURE_RATE).and_then(Metric::value) == Some(1.0);
        let handicaps =
            [recount.handicap, is_split.then_some(Handicap::SplitVote), has_crashed.then_some(Handicap::ProgramFailed)];
        for handicap in handicaps.into_iter().flatten() {
            self.handicaps[record.index as usize] |= handicap.bit();
        }
        for (model, served) in &record.served_as {
            self.provenance.served_as.entry(model.clone()).or_default().insert(served.clone());
        }
        self.provenance.scorers.insert(record.suite_version.clone());
        if let Some(row) = layout.row(record.index) {
            // A program may do without the model, and the limitations count how often it did.
            recount.is_unearned = recount.is_unearned && !state.manifest().is_program(&row.condition.label);
            self.inspect(row, record, recount);
        }
    }

    /// Whether a call fails can depend on the replies before it, so a row that started again had a second draw.
    fn charge_discarded(&mut self, row: u32) {
        let Some(discarded) = self.discarded.remove(&row) else { return };
        self.handicaps[row as usize] |= Handicap::Redrawn.bit();
        let amounts = [
            (metric::INVOCATIONS, discarded.calls),
            (metric::INPUT_TOKENS, discarded.input_tokens),
            (metric::OUTPUT_TOKENS, discarded.output_tokens),
            (metric::TOTAL_TOKENS, discarded.total_tokens()),
        ];
        for (name, amount) in amounts {
            if let Some(value) = self.positions.get(name).and_then(|metric| self.columns[*metric].get_mut(row as usize))
            {
                *value += amount as f64;
            }
        }
    }

    fn inspect(&mut self, row: Row<'_>, record: &RowRecord, recount: Recount) {
        let count = |name| record.metrics.get(name).and_then(Metric::count).unwrap_or(0);
        // One sample more than were finished may have been begun.
        let most_calls = count(metric::SAMPLES).saturating_add(1).saturating_mul(row.condition.max_calls.into());
        let first_brief = &mut self.briefs[row.task_index as usize];
        let Offences { other_brief, unbounded, no_transcript, undercharged, unearned } = &mut self.offences;
        for (offence, committed) in [
            (other_brief, record.brief.is_some_and(|brief| *first_brief.get_or_insert(brief) != brief)),
            (unbounded, count(metric::INVOCATIONS) > most_calls),
            (no_transcript, recount.is_unreadable),
            (undercharged, recount.is_undercharged),
            (unearned, recount.is_unearned),
        ] {
            if committed {
                offence.get_or_insert(row.index);
            }
        }
    }
}

impl Table {
    /// At [`Depth::Fold`] it cannot tell whether the run is valid.
    pub fn of(store: Arc<dyn Store>, depth: Depth) -> Result<Self, AnalysisError> {
        let pass = |rescoring: &Rescoring| {
            let mut gathered = Gathered::default();
            let run = replay(Arc::clone(&store), depth, |state, attempt| {
                gathered.add(state, Attempt { record: &rescoring.applied_to(attempt.record), ..attempt })
            });
            run.map(|run| (gathered, run))
        };
        let (mut gathered, mut run) = pass(&Rescoring::default())?;
        // New scores follow the rows in the ledger.
        let rescoring = Rescoring::latest(&run)?;
        if !rescoring.0.is_empty() {
            (gathered, run) = pass(&rescoring)?;
        }
        gathered.prepare(run.state.layout());
        for row in run.state.unreported_attempts() {
            gathered.arms[arm_of(run.state.layout(), row)].waste.add_lost();
        }
        let Gathered { arms, offences, unread, provenance, handicaps, winners, columns, wholes, .. } = gathered;
        let mut table =
            Self { run, store, rescoring, arms, offences, unread, provenance, handicaps, winners, columns, wholes };
        for (name, row, value) in crate::recursion::derive(&table) {
            let (rows, Some(metric)) = (table.state().rows().len(), table.metric_position(name)) else { continue };
            table.columns[metric].resize(rows, f64::NAN);
            table.columns[metric][row as usize] = value;
        }
        Ok(table)
    }

    pub fn state(&self) -> &RunState {
        &self.run.state
    }

    pub fn task_count(&self) -> u32 {
        self.state().manifest().corpus.tasks.len() as u32
    }

    /// Each arm's first row, which describes the arm.
    pub fn arm_rows(&self) -> impl Iterator<Item = Row<'_>> {
        let layout = self.state().layout();
        (0..self.arms.len() as u32).filter_map(|arm| layout.row(arm * layout.manifest().repeats))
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
        let first = task * rows_per_task(layout) + arm as u32 * layout.manifest().repeats;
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
            let stand_in = self.unanswered(metric, row / rows_per_task(self.state().layout()));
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
        self.task_means_by(arms, |task, row| match self.outcome(row) {
            Outcome::Missing => None,
            Outcome::Error => self.unanswered(metric, task)?.value(),
            _ => self.measured(metric, row),
        })
    }
}
