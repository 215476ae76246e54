//! Each condition's metrics over all its rows, and by stratum, language and catalog size.

use std::collections::BTreeMap;

use crate::frozen::{LANGUAGE, STRATUM};
use rtin_core::row::OutcomeCounts;
use serde::{Deserialize, Serialize};

use rtin_analysis::statistics::Design;
use rtin_analysis::table::{Series, Table};

pub const ALL: &str = "all";
pub const CATALOG_SIZE: &str = "catalog_size";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    /// `all`, `catalog_size`, `language` or `stratum`.
    pub by: String,
    pub value: Option<String>,
    pub rows: OutcomeCounts,
    /// Of the pass rate, for `all` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_interval: Option<(f64, f64)>,
    /// Means over the rows that have a value. A ratio is its numerators' sum over its denominators'.
    pub metrics: BTreeMap<String, Option<f64>>,
}

/// Rows by a key, in the order in which the keys first come.
fn slices(rows: impl Iterator<Item = (Option<String>, u32)>) -> Vec<(String, Vec<u32>)> {
    let (mut slices, mut places) = (Vec::<(String, Vec<u32>)>::new(), BTreeMap::new());
    for (key, row) in rows.filter_map(|(key, row)| Some((key?, row))) {
        let place = *places.entry(key.clone()).or_insert(slices.len());
        if place == slices.len() {
            slices.push((key, Vec::new()));
        }
        slices[place].1.push(row);
    }
    slices
}

pub fn of(table: &Table, design: &Design, passed: usize) -> Vec<Breakdown> {
    let (layout, mut breakdowns) = (table.state().layout(), Vec::new());
    for Series { row: first, arms } in table.series() {
        let breakdown = |by: &str, value: Option<String>, rows: &[u32]| {
            let (key, mut counts) = (first.key(), OutcomeCounts::default());
            rows.iter().for_each(|row| *counts.of(table.outcome(*row)) += 1);
            let metrics = layout
                .manifest()
                .metrics
                .iter()
                .enumerate()
                .map(|(metric, spec)| (spec.name.clone(), table.pooled(metric, rows)))
                .collect();
            Breakdown {
                model: key.model,
                condition: key.condition,
                budget: key.budget,
                by: by.to_owned(),
                value,
                rows: counts,
                passed_interval: None,
                metrics,
            }
        };
        let rows: Vec<u32> = table.rows_of_arms(&arms).collect();
        let passed_interval =
            design.estimate(&table.task_means(&arms, passed), Some((0.0, 1.0))).and_then(|estimate| estimate.interval);
        breakdowns.push(Breakdown { passed_interval, ..breakdown(ALL, None, &rows) });
        for by in [CATALOG_SIZE, LANGUAGE, STRATUM] {
            let key = |row: u32| match layout.row(row)? {
                row if by == CATALOG_SIZE => Some(row.catalog_size?.to_string()),
                row => row.group.labels.get(by).cloned(),
            };
            let sliced = slices(rows.iter().map(|row| (key(*row), *row)));
            breakdowns.extend(sliced.into_iter().map(|(value, rows)| breakdown(by, Some(value), &rows)));
        }
    }
    breakdowns
}
