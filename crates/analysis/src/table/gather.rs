//! Adds up a ledger's attempts, one at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rtin_core::Digest;
use rtin_core::bank::{self, SampleScore};
use rtin_core::manifest::{Layout, Row};
use rtin_core::metric::{self, Metric};
use rtin_core::model::ServedAs;
use rtin_core::row::{Reason, RowRecord};
use rtin_ledger::RunState;
use rtin_ledger::run::{Attempt, Standing};
use serde_json::value::RawValue;

use super::cost::{Cost, Ratio};
use super::handicap::Handicap;
use super::recount::{Answered, Outline, Recount};

const MOST_ABRIDGED_BYTES: usize = 128 << 20;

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
pub(super) struct Gathered {
    /// By metric, then by row. NaN is unknown, and a metric that no row has stays empty.
    pub columns: Vec<Vec<f64>>,
    /// Likewise, the denominators of ratios.
    pub wholes: Vec<Vec<f64>>,
    pub arms: Vec<ArmTally>,
    pub winners: Vec<u32>,
    /// By row, where it drew several samples.
    pub banks: HashMap<u32, Vec<SampleScore>>,
    /// Rows from here on were skipped, whatever they had done by then.
    pub first_skipped: Option<u32>,
    pub abridged: HashMap<(u32, u32), Box<RawValue>>,
    abridged_bytes: usize,
    briefs: Vec<Option<Digest>>,
    pub offences: Offences,
    pub unread: Unread,
    pub provenance: Provenance,
    /// By row, a bit for each [`Handicap`].
    pub handicaps: Vec<u8>,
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
    pub scorers: BTreeSet<Option<String>>,
}

/// Results without a GPU's figure, by the metric and the reason.
pub type Unread = BTreeMap<(&'static str, String), u64>;

pub(super) fn arm_of(layout: &Layout, row: u32) -> usize {
    (row % layout.rows_per_task() / layout.manifest().repeats) as usize
}

impl Gathered {
    pub fn prepare(&mut self, layout: &Layout) {
        let manifest = layout.manifest();
        if self.positions.is_empty() {
            self.positions = manifest.metrics.iter().map(|spec| spec.name.clone()).zip(0..).collect();
        }
        self.columns.resize(manifest.metrics.len(), Vec::new());
        self.wholes.resize(manifest.metrics.len(), Vec::new());
        self.arms.resize((layout.rows_per_task() / manifest.repeats) as usize, ArmTally::default());
        self.winners.resize(layout.row_count() as usize, 0);
        self.handicaps.resize(layout.row_count() as usize, 0);
        self.briefs.resize(manifest.corpus.tasks.len(), None);
    }

    pub fn add(
        &mut self,
        state: &RunState,
        Attempt { record, standing, mut transcript, .. }: Attempt<'_, Option<Outline>>,
    ) {
        let layout = state.layout();
        self.prepare(layout);
        let standing =
            if self.first_skipped.is_some_and(|first| record.index >= first) { Standing::Superseded } else { standing };
        if standing == Standing::Won {
            self.winners[record.index as usize] = record.attempt;
            let abridged = transcript.as_mut().and_then(|outline| outline.as_mut()?.abridged.take());
            if let Some(abridged) = abridged.filter(|_| self.abridged_bytes < MOST_ABRIDGED_BYTES) {
                self.abridged_bytes += abridged.get().len();
                self.abridged.insert((record.index, record.attempt), abridged);
            }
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
        if let Some(samples) =
            record.details.get(bank::DETAIL).and_then(|listed| serde::Deserialize::deserialize(listed).ok())
        {
            self.banks.insert(record.index, samples);
        }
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
        let is_supplied_cut_off = recount.answered.calls == 0
            && record.answer.is_none()
            && record.metrics.get(metric::CUT_OFF_RATE) == Some(&Metric::Ratio(1, 1));
        let has_crashed = record.metrics.get(rtin_core::program::FAILURE_RATE).and_then(Metric::value) == Some(1.0);
        let handicaps = [
            recount.handicap,
            is_supplied_cut_off.then_some(Handicap::CutOff),
            is_split.then_some(Handicap::SplitVote),
            has_crashed.then_some(Handicap::ProgramFailed),
        ];
        for handicap in handicaps.into_iter().flatten() {
            self.handicaps[record.index as usize] |= handicap.bit();
        }
        for (model, served) in &record.served_as {
            self.provenance.served_as.entry(model.clone()).or_default().insert(served.clone());
        }
        self.provenance.scorers.insert(record.suite_version.clone());
        if let Some(row) = layout.row(record.index) {
            // A program may do without the model, and the limitations count how often it did.
            recount.is_unearned = recount.is_unearned
                && !state.manifest().is_program(&row.condition.label)
                && !row.condition.is_recorded();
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
