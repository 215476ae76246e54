//! What the whole run cost.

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
}

impl Totals {
    pub(crate) fn of(table: &Table) -> Self {
        let (mut spent, mut waste) = (Cost::default(), Cost::default());
        for arm in &table.arms {
            spent.add(arm.results);
            spent.add(arm.waste);
            waste.add(arm.waste);
        }
        Self { starts: table.state().builds().len() as u32, spent, waste }
    }
}
