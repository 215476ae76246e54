//! What each split gained and cost, against the same task with no split.

use crate::recursion::{CHILD_CELLS, COST_DELTA, ORACLE, PRECISION, QUALITY_DELTA, RECALL, Recursion};
use rtin_core::metric;
use rtin_core::row::Outcome;

use rtin_analysis::statistics::mean;
use rtin_analysis::table::{Series, Table};

/// One task's means over its repeats, less those with no split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effect {
    pub quality: f64,
    pub tokens: f64,
    /// The tokens as a share of those with no split. `None` where a limit stopped that, so no cost was a choice.
    pub relative_cost: Option<f64>,
}

impl Effect {
    /// The gain, less the price of the extra tokens. Saving tokens pays for no loss of quality.
    pub fn net(&self, plan: &Recursion) -> f64 {
        self.quality - plan.price * self.relative_cost.unwrap_or(0.0).max(0.0)
    }

    pub fn helps(&self, plan: &Recursion) -> bool {
        self.quality > 0.0 && self.net(plan) >= 0.0
    }
}

/// The series of that label on the same model and budget.
pub(crate) fn beside<'a>(all: &'a [Series<'a>], series: &Series<'_>, label: &Option<String>) -> Option<&'a Series<'a>> {
    all.iter().find(|other| Some(&other.row.condition.label) == label.as_ref() && other.has_setting_of(series))
}

/// `None` unless every row on both sides has a result with both figures.
pub(crate) fn effect(table: &Table, plan: &Recursion, [split, unsplit]: [&Series<'_>; 2], task: u32) -> Option<Effect> {
    let rows = |series: &Series<'_>| table.rows_of(series.arms[0], task);
    let means = |name: &str| {
        let metric = table.metric_position(name)?;
        let side =
            |series| mean(rows(series).map(|row| table.measured(metric, row)).collect::<Option<Vec<_>>>()?.into_iter());
        side(split).zip(side(unsplit))
    };
    let (quality, tokens) = (means(&plan.quality)?, means(metric::TOTAL_TOKENS)?);
    let was_free = rows(unsplit).all(|row| table.outcome(row) == Outcome::Completed) && tokens.1 > 0.0;
    let relative_cost = was_free.then(|| tokens.0 / tokens.1 - 1.0);
    Some(Effect { quality: quality.0 - quality.1, tokens: tokens.0 - tokens.1, relative_cost })
}

/// The metrics that need other rows: each with its row and its value.
pub(crate) fn derive(table: &Table) -> Vec<(&'static str, u32, f64)> {
    let manifest = table.state().manifest();
    let Some((plan, children)) = Recursion::of(manifest).zip(table.metric_position(CHILD_CELLS)) else {
        return Vec::new();
    };
    let (plan, all, mut derived) = (&plan, table.series(), Vec::new());
    for own in &all {
        let label = &own.row.condition.label;
        let is_triggered = plan.triggered.contains(label);
        if !is_triggered && plan.forced.as_ref() != Some(label) {
            continue;
        }
        let [unsplit, forced] = [&plan.unsplit, &plan.forced].map(|label| beside(&all, own, label));
        for task in 0..table.task_count() {
            let effect_of = |series| effect(table, plan, [series, unsplit?], task);
            let found = effect_of(own);
            let oracle = table.label(task, ORACLE).map(|label| label == "true");
            let would_help = forced.and_then(effect_of).map(|forced| forced.helps(plan)).or(oracle) == Some(true);
            for row in table.rows_of(own.arms[0], task) {
                let Some(has_split) = table.measured(children, row).map(|count| count > 0.0) else { continue };
                let values = [
                    (QUALITY_DELTA, found.map(|effect| effect.quality)),
                    (COST_DELTA, found.map(|effect| effect.tokens)),
                    (PRECISION, found.filter(|_| has_split).map(|effect| f64::from(effect.helps(plan)))),
                    (RECALL, (is_triggered && would_help).then_some(f64::from(has_split))),
                ];
                derived.extend(values.into_iter().filter_map(|(name, value)| Some((name, row, value?))));
            }
        }
    }
    derived
}
