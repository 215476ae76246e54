//! Says, before a token is spent, when a hypothesis cannot be verified and what to change.

use rtin_analysis::statistics::{FEWEST_CLUSTERS, unseen_share};
use rtin_core::budget::{DEFAULT_TOLERANCE, Spend};
use rtin_core::manifest::{CostView, Hypothesis, Layout};
use rtin_core::metric;
use rtin_core::study::{ModelTable, NamedModel, RuntimeKind};
use rtin_core::text::counted;

use crate::suite::Plan;

const FEWEST_FOR_A_VOTE: u32 = rtin_eval::vote::FEWEST_FOR_A_VOTE as u32;

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("can get no verdict from {}; add tasks", counted(*.0 as u64, "independent task"))]
    TooFewTasks(usize),
    #[error("can get no verdict, since tokens of two different models never match; set view = \"none\" or \"memory\"")]
    DifferentModels,
    #[error("can get no verdict, since its model has no memory figures; state `memory` for it, or change `view`")]
    NoMemoryFigures,
    #[error("can get no verdict, since its `metric` cannot be measured without {0}; state that, or choose another")]
    Unmeasured(&'static str),
    #[error("cannot hold on {} even if the two sides agree on them all; add tasks, or widen `margin`", counted(*.0 as u64, "independent task"))]
    MarginTooNarrow(usize),
    #[error(
        "will hold at a higher cost at best, since {winner} makes {calls} calls and {loser} makes {fewer}; add a [[budget]] \
         with spend = \"fill\", or set view = \"none\""
    )]
    MoreCalls { winner: String, loser: String, calls: u32, fewer: u32 },
    #[error(
        "will hold at a higher cost at best, since the budget leaves {0} fewer than three samples, which cannot change its \
         answer; raise the budget, or set view = \"none\""
    )]
    TooFewSamples(String),
}

/// The key without which an endpoint's rows lack the metric.
fn lacking_for(metric: &str, ModelTable { memory, runtime, .. }: &ModelTable) -> Option<&'static str> {
    let has_price = runtime.price_per_million_tokens.is_some() || runtime.price_per_gpu_hour.is_some();
    match metric {
        metric::COST if !has_price => Some("`price_per_million_tokens`"),
        metric::PEAK_KV_BYTES | metric::PEAK_NEEDED_BYTES if memory.is_none() => Some("the model's `memory`"),
        metric::ENERGY | metric::PEAK_VRAM_BYTES | metric::GPU_SECONDS if runtime.gpus.is_none() => Some("`gpus`"),
        _ => None,
    }
}

pub fn obstacle(layout: &Layout, models: &[NamedModel], claim: &Hypothesis, plan: &dyn Plan) -> Option<Obstacle> {
    let manifest = layout.manifest();
    let clusters = manifest.corpus.clusters();
    let scale = manifest.metrics.iter().find(|spec| spec.name == claim.metric)?.scale;
    let [row, baseline] = layout.sides_of(claim)?;
    let lacks_memory = |model: &NamedModel| {
        model.name == claim.model && model.table.runtime.kind == RuntimeKind::Openai && model.table.memory.is_none()
    };
    match claim.view {
        _ if clusters < FEWEST_CLUSTERS => return Some(Obstacle::TooFewTasks(clusters)),
        Some(CostView::Compute) if !manifest.is_one_model(row.lineup, baseline.lineup) => {
            return Some(Obstacle::DifferentModels);
        }
        Some(CostView::Memory) if models.iter().any(lacks_memory) => return Some(Obstacle::NoMemoryFigures),
        _ => {}
    }
    let endpoint =
        models.iter().find(|model| model.name == claim.model && model.table.runtime.kind == RuntimeKind::Openai);
    if let Some(lacking) = endpoint.and_then(|model| lacking_for(&claim.metric, &model.table)) {
        return Some(Obstacle::Unmeasured(lacking));
    }
    let widest_gain = 1.0 - 2.0 * unseen_share(clusters, 0.025);
    if scale.is_rate() && !claim.is_non_inferiority() && widest_gain <= claim.margin.abs() {
        return Some(Obstacle::TooFewTasks(clusters));
    }
    if scale.is_rate() && claim.is_non_inferiority() && claim.margin.abs() <= unseen_share(clusters, 0.025) {
        return Some(Obstacle::MarginTooNarrow(clusters));
    }
    if claim.view != Some(CostView::Compute) {
        return None;
    }

    let (winner, loser) = if claim.favours_condition(scale) { (row, baseline) } else { (baseline, row) };
    let budget = loser.budget;
    let (winner_size, loser_size) = (plan.sample_size(winner.condition), plan.sample_size(loser.condition)?);
    let (winner, loser) = (winner.condition.label.as_str(), loser.condition.label.as_str());
    let tolerance = budget.map_or(DEFAULT_TOLERANCE, |budget| budget.tolerance);
    let is_dearer = winner_size.map(|size| f64::from(size.calls) * (1.0 - tolerance) > f64::from(loser_size.calls));
    let Some(budget) = budget.filter(|budget| budget.spend == Spend::Fill) else {
        let (calls, fewer) = (winner_size?.calls, loser_size.calls);
        return is_dearer?.then(|| Obstacle::MoreCalls { winner: winner.into(), loser: loser.into(), calls, fewer });
    };
    let least_tokens = u64::from(FEWEST_FOR_A_VOTE * loser_size.calls) * loser_size.prompt_tokens;
    let has_vote = budget.model_invocations.is_none_or(|most| most >= FEWEST_FOR_A_VOTE * loser_size.calls)
        && budget.total_tokens.is_none_or(|most| most >= least_tokens);
    (!has_vote && is_dearer != Some(false)).then(|| Obstacle::TooFewSamples(loser.into()))
}
