//! What a study will cost and can show, worked out without a model or a tokenizer.

use rtin_analysis::statistics::sequential::expected_share;
use rtin_core::budget::{Budget, Spend};
use rtin_core::limits::SAMPLES_PER_ROW;
use rtin_core::manifest::{Layout, Lineup, Manifest, ModelSpec, Row};
use rtin_core::study::NamedModel;
use rtin_eval::templates::PromptError;
use serde::Serialize;

use crate::suite::Plan;
use crate::workload::Workload;

/// The share of tasks on which two conditions are taken to disagree, for the likelier of the two figures.
const USUAL_DISAGREEMENT: f64 = 0.3;
/// The normal quantiles for a two-sided 5% test and for 80% power, added.
const Z: f64 = 1.959_964 + 0.841_621;

#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub rows: u32,
    pub tasks: usize,
    pub clusters: usize,
    pub arms: Vec<ArmEstimate>,
    pub smallest_detectable_difference: Detectable,
    /// For a suite whose protocol registers a margin.
    pub non_inferiority: Option<Precision>,
    /// With `[stopping]`: the whole run, and then what it needs on average at some true differences.
    pub stopping: Vec<ExpectedCost>,
}

/// Low and high figures are as an arm's.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExpectedCost {
    /// `None` for a run that does not stop.
    pub difference: Option<f64>,
    pub tasks: u64,
    pub tokens_low: u64,
    pub tokens_high: u64,
    pub usd_low: Option<f64>,
    pub usd_high: Option<f64>,
}

impl ExpectedCost {
    fn of(share: f64, difference: Option<f64>, tasks: usize, arms: &[ArmEstimate]) -> Self {
        let total =
            |figure: fn(&ArmEstimate) -> Option<f64>| Some(share * arms.iter().map(figure).sum::<Option<f64>>()?);
        Self {
            difference,
            tasks: (share * tasks as f64).round() as u64,
            tokens_low: total(|arm| Some(arm.tokens_low as f64)).unwrap_or(0.0) as u64,
            tokens_high: total(|arm| Some(arm.tokens_high as f64)).unwrap_or(0.0) as u64,
            usd_low: total(|arm| arm.usd_low),
            usd_high: total(|arm| arm.usd_high),
        }
    }

    fn all(manifest: &Manifest, arms: &[ArmEstimate]) -> Vec<Self> {
        let Some(stopping) = manifest.stopping.as_ref().filter(|stopping| !stopping.looks.is_empty()) else {
            return Vec::new();
        };
        let (tasks, clusters) = (manifest.corpus.tasks.len(), manifest.corpus.clusters());
        let mut costs = vec![Self::of(1.0, None, tasks, arms)];
        for difference in [0.0, 0.02, 0.05, 0.1] {
            let share = expected_share(
                clusters,
                difference,
                (USUAL_DISAGREEMENT - difference * difference).sqrt(),
                stopping.smallest_effect,
            );
            costs.push(Self::of(share, Some(difference), tasks, arms));
        }
        costs
    }
}

/// The 95% interval of a paired difference in pass rate, at its widest.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Precision {
    pub margin: f64,
    pub worst_case_half_width: f64,
    /// The independent tasks at which that half-width is the margin.
    pub tasks_for_margin: u64,
}

/// One model, condition, budget and catalog size. Tokens are estimated at four bytes each.
#[derive(Clone, Debug, Serialize)]
pub struct ArmEstimate {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    pub catalog_size: Option<u32>,
    pub rows: u64,
    /// With empty replies and no repair.
    pub tokens_low: u64,
    /// With every reply at its limit, and every repair and sample used.
    pub tokens_high: u64,
    /// `None` unless the model has a price for tokens.
    pub usd_low: Option<f64>,
    pub usd_high: Option<f64>,
    /// Ids of the tasks whose first prompt alone is too long.
    pub over_context: Vec<String>,
    /// Ids of the other tasks whose calls cannot all be made within the budget.
    pub over_budget: Vec<String>,
}

/// The difference in pass rate that a paired test at 5% finds four times in five.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Detectable {
    pub disagreement: f64,
    /// `None` when no difference is detectable at that disagreement.
    pub at_that_disagreement: Option<f64>,
    pub at_worst: Option<f64>,
}

impl Detectable {
    fn with(clusters: usize) -> Self {
        // A paired difference d has variance disagreement − d², and cannot exceed the disagreement.
        let at = |disagreement: f64| {
            let difference = (Z * Z * disagreement / (clusters as f64 + Z * Z)).sqrt();
            (difference <= disagreement && clusters >= 6).then_some(difference)
        };
        Self { disagreement: USUAL_DISAGREEMENT, at_that_disagreement: at(USUAL_DISAGREEMENT), at_worst: at(1.0) }
    }
}

impl ArmEstimate {
    /// `row` is the arm's first.
    fn of(manifest: &Manifest, row: Row<'_>, Workload { usual_calls, prompts, children }: &Workload) -> Self {
        let Row { model, condition, budget, .. } = row;
        let (repeats, live) = (u64::from(manifest.repeats), live_tokens(manifest, row.lineup, model, budget));
        let mut arm = Self {
            model: model.name.clone(),
            condition: condition.label.clone(),
            budget: budget.map(|budget| budget.name.clone()),
            catalog_size: row.catalog_size,
            rows: prompts.len() as u64 * repeats,
            tokens_low: 0,
            tokens_high: 0,
            usd_low: None,
            usd_high: None,
            over_context: Vec::new(),
            over_budget: Vec::new(),
        };
        for (position, (task, prompt)) in manifest.corpus.tasks.iter().zip(prompts).enumerate() {
            let child = children.as_ref().map(|children| (children.prompts[position], children.calls.into()));
            let peak = child.map_or(prompt.0, |(child, _)| child.min(prompt.0));
            if model.context_tokens.is_some_and(|context| peak >= context.into()) {
                arm.over_context.push(task.id.clone());
                continue;
            }
            let (low, high) = match condition.sampling.ranks_choices {
                true => (prompt.0 * u64::from(*usual_calls), prompt.0 * u64::from(*usual_calls)),
                false => sample_tokens(model, *prompt, (*usual_calls, condition.max_calls), child),
            };
            let fits = peak < live && budget.is_none_or(|budget| affords(budget, low, *usual_calls));
            let samples = samples_of(row);
            let (low, high) = match budget.and_then(|budget| budget.output_tokens) {
                None => (spend(row, low, *usual_calls, samples), spend(row, high, condition.max_calls, samples)),
                // A reply has from one token to the model's limit, and each later call may read it.
                Some(output) => {
                    let fewest = (output / (u64::from(model.max_output_tokens) * u64::from(*usual_calls)).max(1))
                        .clamp(1, samples);
                    let (calls, most) = (condition.max_calls, samples.min(output.max(1)));
                    let replies = output.saturating_mul(if calls > 1 { 1 + u64::from(calls) } else { 1 });
                    let by_output = spend(row, prompt.1 * u64::from(calls), calls, most).saturating_add(replies);
                    (spend(row, low, *usual_calls, fewest), spend(row, high, calls, most).min(by_output))
                }
            };
            arm.tokens_low = arm.tokens_low.saturating_add(low.saturating_mul(repeats));
            arm.tokens_high = arm.tokens_high.saturating_add(high.saturating_mul(repeats));
            arm.over_budget.extend((!fits).then(|| task.id.clone()));
        }
        arm
    }
}

impl Estimate {
    pub(crate) fn of(layout: &Layout, models: &[NamedModel], plan: &dyn Plan) -> Result<Self, PromptError> {
        let manifest = layout.manifest();
        let tasks = &manifest.corpus.tasks;
        let mut rows: Vec<_> = layout.arms().collect();
        rows.sort_by_key(|row| {
            let budget = manifest.budgets.iter().position(|budget| Some(budget) == row.budget);
            (row.shard, budget, manifest.catalog_sizes.iter().position(|size| Some(*size) == row.catalog_size))
        });
        let (mut workloads, mut arms) = (std::collections::BTreeMap::new(), Vec::new());
        for row in rows {
            let key = (&row.condition.label, row.catalog_size);
            if let std::collections::btree_map::Entry::Vacant(entry) = workloads.entry(key) {
                entry.insert(plan.workload(row.condition, row.catalog_size)?);
            }
            arms.extend(workloads[&key].as_ref().map(|workload| ArmEstimate::of(manifest, row, workload)));
        }
        for arm in &mut arms {
            let price = models
                .iter()
                .find(|model| model.name == arm.model)
                .and_then(|model| model.table.runtime.price_per_million_tokens);
            (arm.usd_low, arm.usd_high) = price
                .map(|price| {
                    (
                        price.usd(arm.tokens_low, 0),
                        price.usd(arm.tokens_low, arm.tokens_high.saturating_sub(arm.tokens_low)),
                    )
                })
                .unzip();
        }
        let clusters = manifest.corpus.clusters();
        let smallest_detectable_difference = Detectable::with(clusters);
        let non_inferiority = plan.margin().map(|margin| Precision {
            margin,
            worst_case_half_width: 1.96 / (clusters as f64).sqrt(),
            tasks_for_margin: (1.96 / margin).powi(2).round() as u64,
        });
        Ok(Self {
            rows: layout.row_count(),
            tasks: tasks.len(),
            clusters,
            stopping: ExpectedCost::all(manifest, &arms),
            arms,
            smallest_detectable_difference,
            non_inferiority,
        })
    }
}

/// One sample's low and high figures. Later prompts are taken to be the largest plus up to two replies. `child` is a
/// child's prompt and the most calls that children make.
fn sample_tokens(
    model: &ModelSpec,
    (prompt, largest): (u64, u64),
    (usual, most): (u32, u32),
    child: Option<(u64, u64)>,
) -> (u64, u64) {
    let replies = u64::from(model.max_output_tokens) * if most > 1 { 3 } else { 1 };
    let call_high = |prompt: u64| (prompt + replies).min(model.context_tokens.map_or(u64::MAX, u64::from));
    let (child, child_calls) = child.unwrap_or((prompt, 0));
    // Children read the sources once between them, and the other calls then need not.
    let low = prompt + u64::from(usual - 1) * child.min(prompt);
    (low, (u64::from(most) - child_calls) * call_high(largest) + child_calls * call_high(child))
}

/// What the memory limit holds, where the study states every resident model's figures.
fn live_tokens(manifest: &Manifest, lineup: &Lineup, model: &ModelSpec, budget: Option<&Budget>) -> u64 {
    let within_limit = || {
        let others =
            manifest.resident_models(lineup).into_iter().filter(|other| other.weights_name() != model.weights_name());
        let resident = others.map(|other| Some(other.memory?.resident_bytes())).sum::<Option<u64>>()?;
        let limit = budget.filter(|_| !lineup.reference)?.peak_memory_bytes?;
        Some(model.memory?.tokens_within(limit.saturating_sub(resident)))
    };
    within_limit().unwrap_or(u64::MAX)
}

fn affords(budget: &Budget, tokens: u64, calls: u32) -> bool {
    budget.total_tokens.is_none_or(|most| tokens < most) && budget.model_invocations.is_none_or(|most| calls <= most)
}

fn samples_of(Row { budget, condition, .. }: Row<'_>) -> u64 {
    let fills = budget.is_some_and(|budget| budget.spend == Spend::Fill);
    condition.samples.unwrap_or(if fills { SAMPLES_PER_ROW } else { 1 }).into()
}

/// A row's tokens, when each of its samples takes `tokens` in `calls`.
fn spend(row: Row<'_>, tokens: u64, calls: u32, samples: u64) -> u64 {
    let Some(budget) = row.budget else { return tokens.saturating_mul(samples) };
    let made = (u64::from(calls) * samples).min(budget.model_invocations.map_or(u64::MAX, u64::from));
    (tokens * made / u64::from(calls)).min(budget.total_tokens.unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_detectable_difference_inverts_the_paired_sample_size() {
        // n = Z² (0.3 − 0.1²) / 0.1² = 227.6 pairs for a ten-point difference.
        assert!((Detectable::with(228).at_that_disagreement.unwrap() - 0.1).abs() < 0.001);
        assert_eq!(Detectable::with(8).at_that_disagreement, None);
        assert_eq!(Detectable::with(3).at_worst, None);
    }
}
