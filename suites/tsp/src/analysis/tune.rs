//! Chooses the recursion trigger's thresholds from a run on dev tasks.

use std::fmt;

use crate::recursion::{NEEDED, Recursion, SIGNALS, Signals};
use rtin_core::text::counted;
use rtin_ledger::event::Ending;
use rtin_ledger::run::Depth;
use serde::Serialize;

use super::splits::{Effect, beside, effect};
use rtin_analysis::statistics::mean;
use rtin_analysis::table::{Series, Table};
use rtin_analysis::{AnalysisError, Bundle};

/// Tried for each threshold. More would fit the noise of a small dev split.
const CANDIDATES: usize = 8;
/// A pressure that no task which fits can reach.
const NEVER: Signals = Signals { pressure: 1.0, decomposability: 1.0, focus_gain: 1.0, coordination_cost: 0.0 };

/// The figures are on the tasks that chose the thresholds, so they flatter them.
#[derive(Clone, Debug, Serialize)]
pub struct Tuned {
    pub model: String,
    pub budget: Option<String>,
    pub is_fixture: bool,
    pub thresholds: Signals,
    pub quality: String,
    pub price: f64,
    /// Those on which splitting was a choice.
    pub tasks: usize,
    pub helpful: usize,
    pub splits: usize,
    pub helpful_splits: usize,
    /// The mean gain over `tasks`, less the price of the tokens.
    pub net_gain: Option<f64>,
}

/// As a study's table.
impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, tasks, helpful, splits, helpful_splits, quality, price, .. } = self;
        write!(f, "# For {model:?}")?;
        self.budget.iter().try_for_each(|budget| write!(f, " at budget {budget:?}"))?;
        writeln!(f, "{}", if self.is_fixture { ", a fixture: these say nothing of any model." } else { "." })?;
        writeln!(f, "# A split was a choice on {}, and helped on {helpful}.", counted(*tasks as u64, "dev task"))?;
        writeln!(f, "# These split {splits} of those, {helpful_splits} that helped. Expect less on other tasks.")?;
        writeln!(f, "[protocol.trigger]")?;
        Signals::KEYS
            .iter()
            .zip(self.thresholds.values())
            .try_for_each(|(key, value)| writeln!(f, "{key} = {value:?}"))?;
        writeln!(f, "quality = {quality:?}\nprice = {price:?}")
    }
}

/// One result for each model and budget.
pub fn tune(bundle: &Bundle) -> Result<Vec<Tuned>, AnalysisError> {
    bundle.receipt_digest()?;
    let table = bundle.analyse(Depth::Fold)?.table;
    let (state, refuse) = (table.state(), |why: &str| Err(AnalysisError::Unsuited(why.to_owned())));
    if state.manifest().corpus.split.as_deref() != Some("dev") {
        return refuse("thresholds are tuned on dev tasks alone; run builtin:dev, or tasks whose `split` is \"dev\"");
    }
    let recursion = Recursion::of(state.manifest());
    let Some(plan) = recursion.as_ref().filter(|plan| plan.unsplit.is_some() && plan.forced.is_some()) else {
        return refuse("tuning compares C5-forced with C4; run a study that has both");
    };
    if state.ending() != Some(Ending::Finished) {
        return refuse("the run has not finished; resume it first");
    }
    let all = table.series();
    let forced = all.iter().filter(|series| plan.forced.as_ref() == Some(&series.row.condition.label));
    Ok(forced
        .filter_map(|forced| Some(tune_one(&table, plan, [forced, beside(&all, forced, &plan.unsplit)?])))
        .collect())
}

fn tune_one(table: &Table, plan: &Recursion, sides: [&Series<'_>; 2]) -> Tuned {
    let signals =
        SIGNALS.map(|name| table.metric_position(name).map(|metric| table.task_means(&sides[0].arms, metric)));
    let needed = table.metric_position(NEEDED).map(|metric| table.task_means(&sides[0].arms, metric));
    let case = |task: u32| {
        let [a, b, c, d] = signals.each_ref().map(|means| means.as_ref()?[task as usize]);
        let signals = Signals::from_values([a?, b?, c?, d?]);
        // C5 splits whatever does not fit, and nothing that cannot be divided.
        let effect = effect(table, plan, sides, task).filter(|effect| effect.relative_cost.is_some())?;
        (signals.focus_gain > 0.0 && needed.as_ref()?[task as usize] == Some(0.0)).then_some((signals, effect))
    };
    let cases: Vec<_> = (0..table.task_count()).filter_map(case).collect();
    let thresholds = best_thresholds(&cases, plan);
    let chosen = || cases.iter().filter(|(signals, _)| signals.meet(thresholds));
    let key = sides[0].row.key();
    Tuned {
        model: key.model,
        budget: key.budget,
        is_fixture: table.state().uses_fixture(),
        thresholds,
        quality: plan.quality.clone(),
        price: plan.price,
        tasks: cases.len(),
        helpful: cases.iter().filter(|(_, effect)| effect.helps(plan)).count(),
        splits: chosen().count(),
        helpful_splits: chosen().filter(|(_, effect)| effect.helps(plan)).count(),
        net_gain: mean(
            cases.iter().map(|(signals, effect)| if signals.meet(thresholds) { effect.net(plan) } else { 0.0 }),
        ),
    }
}

/// Those with the greatest net gain, and among them the fewest splits and then the loosest.
fn best_thresholds(cases: &[(Signals, Effect)], plan: &Recursion) -> Signals {
    // A threshold can do better only by sitting at a task that helps.
    let [pressures, decomposabilities, gains, costs] = [0, 1, 2, 3].map(|position| {
        let helpful = cases.iter().filter(|(_, effect)| effect.helps(plan));
        let mut seen: Vec<_> = helpful.map(|(signals, _)| signals.values()[position]).collect();
        seen.sort_by(|a, b| if position == 3 { b.total_cmp(a) } else { a.total_cmp(b) });
        seen.dedup();
        seen.iter().copied().step_by(seen.len().div_ceil(CANDIDATES).max(1)).collect::<Vec<_>>()
    });
    let mut best = (0.0, 0, NEVER);
    for &pressure in &pressures {
        for &decomposability in &decomposabilities {
            for (&focus_gain, &coordination_cost) in
                gains.iter().flat_map(|gain| costs.iter().map(move |cost| (gain, cost)))
            {
                let thresholds = Signals { pressure, decomposability, focus_gain, coordination_cost };
                let chosen = cases.iter().filter(|(signals, _)| signals.meet(thresholds));
                let (gain, splits) = chosen.fold((0.0, 0), |sums, (_, effect)| (sums.0 + effect.net(plan), sums.1 + 1));
                if gain > best.0 || (gain == best.0 && splits < best.1) {
                    best = (gain, splits, thresholds);
                }
            }
        }
    }
    best.2
}
