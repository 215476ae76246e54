//! The resources that only some runs measure: reasoning, the GPU and money.

use std::fmt::{self, Write};

use rtin_core::metric;

use crate::figures::plain_table;
use crate::figures::{amount, bytes, or_unknown};
use crate::findings::Arm;

type Column = (&'static str, &'static str, fn(f64) -> String);

const COLUMNS: [Column; 6] = [
    (metric::REASONING_TOKENS, "reasoning tokens", amount),
    (metric::PEAK_VRAM_BYTES, "GPU memory", bytes),
    (metric::ENERGY, "joules", amount),
    (metric::GPU_SECONDS, "GPU seconds", amount),
    (metric::COST, "dollars", |usd| format!("{usd:.6}")),
    (metric::PEAK_HOST_BYTES, "host memory", bytes),
];

/// Writes nothing when host memory is all that there is to show.
pub(super) fn write_resources(out: &mut String, arms: &[Arm]) -> fmt::Result {
    let mean = |arm: &Arm, name: &str| arm.metrics.get(name).and_then(|summary| summary.mean);
    let shown: Vec<_> =
        COLUMNS.iter().filter(|(name, ..)| arms.iter().any(|arm| mean(arm, name) > Some(0.0))).collect();
    if shown.iter().all(|(name, ..)| *name == metric::PEAK_HOST_BYTES) {
        return Ok(());
    }
    let has_one_model = arms.iter().all(|arm| arm.model == arms[0].model);
    let row = |arm: &Arm| {
        let model = (!has_one_model).then(|| arm.model.clone());
        let parts = [
            model,
            Some(arm.condition.clone()),
            arm.budget.clone(),
            arm.catalog_size.map(|size| format!("catalog {size}")),
        ];
        let name = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        [name].into_iter().chain(shown.iter().map(|(name, _, show)| or_unknown(mean(arm, name), *show))).collect()
    };
    let header: Vec<_> = ["mean for a row"].into_iter().chain(shown.iter().map(|(_, heading, _)| *heading)).collect();
    writeln!(out, "\n{}", plain_table(&header, arms.iter().map(row)))
}
