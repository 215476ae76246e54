//! Numbers a manifest's rows and shards without listing them.
//!
//! Rows run task, lineup, condition, budget, catalog size, repeat, with the last varying fastest. Ledgers store these
//! numbers, so the order is part of the manifest format.

use std::collections::HashSet;
use std::ops::Range;

use super::{Condition, Lineup, Manifest, ModelSpec, TaskEntry, TaskGroup};
use crate::budget::Budget;
use crate::row::RowKey;
use crate::text::grouped;
use crate::{Digest, limits};

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("the study has {} rows, and the limit is {} a run", grouped(*.0), grouped(limits::ROWS_PER_RUN))]
    TooManyRows(u64),
    #[error("the study has {} rows for each task and model, and the limit is {}", grouped(*.0), grouped(limits::ROWS_PER_SHARD))]
    ShardTooLarge(u64),
    #[error("the manifest is inconsistent: {0}")]
    Inconsistent(&'static str),
}

/// A manifest whose references all resolve.
#[derive(Debug)]
pub struct Layout {
    manifest: Manifest,
    /// For each lineup, its conditions at each of their budgets.
    series: Vec<Vec<Series>>,
    /// Where each lineup's rows begin within a task's, and last the number of rows in a task.
    offsets: Vec<u32>,
    blobs: HashSet<Digest>,
}

/// One condition on one lineup at one budget. Both are positions in the manifest.
#[derive(Debug)]
struct Series {
    condition: usize,
    budget: Option<usize>,
    model: ModelSpec,
}

fn series_of(manifest: &Manifest, lineup: &Lineup) -> Option<Vec<Series>> {
    let mut series = Vec::new();
    for label in &lineup.conditions {
        let position = manifest.conditions.iter().position(|condition| condition.label == *label)?;
        let condition = &manifest.conditions[position];
        for budget in manifest.budgets_of(condition) {
            series.push(Series {
                condition: position,
                budget: manifest.budgets.iter().position(|listed| Some(listed) == budget),
                model: condition.sampling.applied_to(manifest.model(&lineup.model)?),
            });
        }
    }
    Some(series)
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub index: u32,
    pub shard: u32,
    pub task_index: u32,
    pub task: &'a TaskEntry,
    pub group: &'a TaskGroup,
    pub lineup: &'a Lineup,
    pub condition: &'a Condition,
    /// The lineup's model, with the condition's sampling.
    pub model: &'a ModelSpec,
    pub budget: Option<&'a Budget>,
    pub catalog_size: Option<u32>,
    pub repeat: u32,
}

impl Row<'_> {
    pub fn key(&self) -> RowKey {
        RowKey {
            model: self.lineup.model.clone(),
            task_id: self.task.id.clone(),
            condition: self.condition.label.clone(),
            budget: self.budget.map(|budget| budget.name.clone()),
            catalog_size: self.catalog_size,
            repeat: self.repeat,
        }
    }
}

impl Layout {
    pub fn new(manifest: Manifest) -> Result<Self, LayoutError> {
        check_references(&manifest).map_err(LayoutError::Inconsistent)?;
        let per_series = u64::from(manifest.repeats).saturating_mul(manifest.catalog_sizes.len().max(1) as u64);
        let (mut series, mut shard_sizes) = (Vec::new(), Vec::new());
        for lineup in &manifest.lineups {
            let of_lineup =
                series_of(&manifest, lineup).ok_or(LayoutError::Inconsistent("a lineup names an unknown condition"))?;
            shard_sizes.push(per_series.saturating_mul(of_lineup.len() as u64));
            series.push(of_lineup);
        }
        let per_task = shard_sizes.iter().fold(0, |sum: u64, size| sum.saturating_add(*size));
        let rows = per_task.saturating_mul(manifest.corpus.tasks.len() as u64);
        if rows > limits::ROWS_PER_RUN {
            return Err(LayoutError::TooManyRows(rows));
        }
        let mut offsets = vec![0];
        let mut offset = 0;
        for size in shard_sizes {
            if size > limits::ROWS_PER_SHARD {
                return Err(LayoutError::ShardTooLarge(size));
            }
            offset += size as u32;
            offsets.push(offset);
        }
        Ok(Self { blobs: manifest.blob_digests().collect(), manifest, series, offsets })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn names_blob(&self, digest: Digest) -> bool {
        self.blobs.contains(&digest)
    }

    pub fn into_manifest(self) -> Manifest {
        self.manifest
    }

    pub fn rows_per_task(&self) -> u32 {
        self.offsets[self.manifest.lineups.len()]
    }

    pub fn row_count(&self) -> u32 {
        self.rows_per_task() * self.manifest.corpus.tasks.len() as u32
    }

    pub fn shard_count(&self) -> u32 {
        (self.manifest.lineups.len() * self.manifest.corpus.tasks.len()) as u32
    }

    /// The shard's task and lineup, as positions in the manifest.
    pub fn shard_parts(&self, shard: u32) -> (usize, usize) {
        let lineups = self.manifest.lineups.len();
        (shard as usize / lineups, shard as usize % lineups)
    }

    /// Empty for a shard that does not exist.
    pub fn shard_rows(&self, shard: u32) -> Range<u32> {
        if shard >= self.shard_count() {
            return 0..0;
        }
        let (task, lineup) = self.shard_parts(shard);
        let base = task as u32 * self.rows_per_task();
        base + self.offsets[lineup]..base + self.offsets[lineup + 1]
    }

    pub fn row(&self, index: u32) -> Option<Row<'_>> {
        let manifest = &self.manifest;
        let (task_index, within_task) = (index / self.rows_per_task(), index % self.rows_per_task());
        let task = manifest.corpus.tasks.get(task_index as usize)?;
        let lineup = self.offsets.partition_point(|offset| *offset <= within_task) - 1;
        let mut rest = (within_task - self.offsets[lineup]) as usize;
        let mut take = |axis_length: usize| {
            let position = rest % axis_length.max(1);
            rest /= axis_length.max(1);
            position
        };
        let repeat = take(manifest.repeats as usize) as u32;
        let catalog_size = manifest.catalog_sizes.get(take(manifest.catalog_sizes.len())).copied();
        let series = &self.series[lineup][rest];
        Some(Row {
            index,
            shard: task_index * manifest.lineups.len() as u32 + lineup as u32,
            task_index,
            task,
            group: &manifest.corpus.groups[task.group as usize],
            lineup: &manifest.lineups[lineup],
            condition: &manifest.conditions[series.condition],
            model: &series.model,
            budget: series.budget.map(|budget| &manifest.budgets[budget]),
            catalog_size,
            repeat,
        })
    }

    /// The first row of each arm, which is one model, condition, budget and catalog size.
    pub fn arms(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.rows_per_task()).step_by(self.manifest.repeats as usize).filter_map(|index| self.row(index))
    }

    pub fn first_row_of(&self, model: &str, label: &str, budget: Option<&str>) -> Option<Row<'_>> {
        self.arms().find(|row| {
            let budget_name = row.budget.map(|budget| budget.name.as_str());
            row.lineup.model == model && row.condition.label == label && budget_name == budget
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.row_count()).filter_map(|index| self.row(index))
    }
}

fn all_distinct<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.all(|item| seen.insert(item))
}

fn check_references(manifest: &Manifest) -> Result<(), &'static str> {
    let Manifest { corpus, lineups, .. } = manifest;
    let page_starts = || corpus.pages.iter().map(|page| page.first_task);
    let arms = lineups.iter().flat_map(|lineup| lineup.conditions.iter().map(move |label| (&lineup.model, label)));
    let rules = [
        (!corpus.tasks.is_empty() && manifest.repeats > 0, "it has no rows"),
        (!lineups.is_empty() && lineups.iter().all(|lineup| !lineup.conditions.is_empty()), "it has no conditions"),
        (
            manifest.looks().is_sorted_by(|a, b| a < b)
                && manifest.looks().iter().all(|tasks| (1..corpus.tasks.len()).contains(&(*tasks as usize))),
            "looks are out of order",
        ),
        (manifest.max_attempts > 0, "it allows no attempt"),
        ((1..=limits::BOOTSTRAP_ITERATIONS).contains(&manifest.statistics.iterations), "iterations are out of range"),
        (corpus.tasks.iter().all(|task| (task.group as usize) < corpus.groups.len()), "a task has no group"),
        (page_starts().next() == Some(0) && page_starts().is_sorted_by(|a, b| a < b), "task pages are out of order"),
        (
            lineups.iter().flat_map(|lineup| manifest.models_of(lineup)).all(|name| manifest.model(name).is_some()),
            "a model is unknown",
        ),
        (all_distinct(corpus.tasks.iter().map(|task| &task.id)), "two tasks share an id"),
        (all_distinct(manifest.budgets.iter().map(|budget| &budget.name)), "two budgets share a name"),
        (all_distinct(manifest.catalog_sizes.iter()), "a catalog size is repeated"),
        (all_distinct(manifest.metrics.iter().map(|metric| &metric.name)), "a metric is repeated"),
        (all_distinct(arms), "a condition runs twice on one model"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, broken)| Err(broken))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn every_row_has_one_identity_and_one_shard() {
        let mut manifest = testing::manifest(3, &["C0", "C4"]);
        manifest.repeats = 2;
        manifest.catalog_sizes = vec![100, 250, 500];
        manifest.budgets = vec![testing::budget("small", 10), testing::budget("large", 20)];
        manifest.models.push(crate::manifest::ModelSpec::named("strong"));
        let reference = Lineup { model: "strong".into(), conditions: vec!["C4".into()], ..manifest.lineups[0].clone() };
        manifest.lineups.push(reference);
        let layout = Layout::new(manifest).unwrap();

        assert_eq!(layout.row_count(), 3 * (2 + 1) * 2 * 3 * 2);
        assert!(all_distinct(layout.rows().map(|row| row.key().to_string())));
        assert!(all_distinct(layout.rows().map(|row| row.key().seed(7))));
        assert!(layout.rows().all(|row| layout.shard_rows(row.shard).contains(&row.index)));
        let sharded: usize = (0..layout.shard_count()).map(|shard| layout.shard_rows(shard).len()).sum();
        assert_eq!(sharded, layout.rows().count());
        assert!(layout.row(layout.row_count()).is_none());
    }

    #[test]
    fn refuses_too_many_rows_without_overflowing() {
        let manifest = Manifest { repeats: u32::MAX, ..testing::manifest(3, &["C0", "C4"]) };
        assert!(matches!(Layout::new(manifest), Err(LayoutError::TooManyRows(_))));
    }
}
