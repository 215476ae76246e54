//! What the whole run cost.

use rtin_core::metric;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{Cost, Table};

/// Over every attempt of every start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// How many times a coordinator took up the run.
    pub starts: u32,
    #[serde(flatten)]
    pub spent: Cost,
    /// The part of the above that gave no row its result.
    pub waste: Cost,
    /// The part of the above that an earlier run paid for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<ReusedCost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReusedCost {
    pub calls: u64,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl ReusedCost {
    fn of(table: &Table) -> Option<Self> {
        table.state().manifest().reused.as_ref()?;
        let sum = |name| {
            let position = table.metric_position(name)?;
            (0..table.state().layout().row_count()).filter_map(|row| table.measured(position, row)).reduce(|a, b| a + b)
        };
        Some(Self {
            calls: sum(metric::REUSED_CALLS).unwrap_or(0.0) as u64,
            tokens: sum(metric::REUSED_TOKENS).map(|tokens| tokens as u64),
            usd: sum(metric::REUSED_COST),
        })
    }
}

impl Totals {
    pub(crate) fn of(table: &Table) -> Self {
        let (mut spent, mut waste) = (Cost::default(), Cost::default());
        for arm in &table.arms {
            spent.add(arm.results);
            spent.add(arm.waste);
            waste.add(arm.waste);
        }
        Self { starts: table.state().builds().len() as u32, spent, waste, reused: ReusedCost::of(table) }
    }
}
