//! Says, before a token is spent, when a hypothesis cannot be verified and what to change.

use rtin_analysis::statistics::{FEWEST_CLUSTERS, unseen_share};
use rtin_core::budget::{DEFAULT_TOLERANCE, Spend};
use rtin_core::manifest::{CostView, Hypothesis, Layout};
use rtin_core::metric;
use rtin_core::study::{ModelTable, NamedModel, RuntimeKind};
use rtin_core::text::counted;

use crate::suite::Plan;

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("can get no verdict from {}; add tasks", counted(*.0 as u64, "independent task"))]
    TooFewTasks(usize),
    #[error(
        "can get no verdict, since tokens of two different models never match; set cost = \"usd\" or \"gpu_seconds\", or view = \"none\" or \"memory\""
    )]
    DifferentModels,
    #[error("can get no verdict, since its model has no memory figures; state `memory` for it, or change `view`")]
    NoMemoryFigures,
    #[error(
        "can get no verdict, since its `metric` or the study's `cost` cannot be measured without {0}; state that, or choose another"
    )]
    Unmeasured(&'static str),
    #[error("cannot hold on {} even if the two sides agree on them all; add tasks, or widen `margin`", counted(*.0 as u64, "independent task"))]
    MarginTooNarrow(usize),
    #[error(
        "will hold at a higher cost at best, since {winner} makes {calls} calls and {loser} makes {fewer}; give {loser} \
         `samples`, add a [[budget]] with spend = \"fill\", or set view = \"none\""
    )]
    MoreCalls { winner: String, loser: String, calls: u32, fewer: u32 },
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
        Some(CostView::Compute) if !manifest.has_common_cost(row.lineup, baseline.lineup) => {
            return Some(Obstacle::DifferentModels);
        }
        Some(CostView::Memory) if models.iter().any(lacks_memory) => return Some(Obstacle::NoMemoryFigures),
        _ => {}
    }
    let endpoint =
        models.iter().find(|model| model.name == claim.model && model.table.runtime.kind == RuntimeKind::Openai);
    let cost = Some(manifest.cost.metric()).filter(|_| claim.view == Some(CostView::Compute));
    let sides = models.iter().filter(|model| [row, baseline].iter().any(|side| side.model.name == model.name));
    let of_cost = sides
        .filter(|model| model.table.runtime.kind == RuntimeKind::Openai)
        .find_map(|model| lacking_for(cost?, &model.table));
    if let Some(lacking) = endpoint.and_then(|model| lacking_for(&claim.metric, &model.table)).or(of_cost) {
        return Some(Obstacle::Unmeasured(lacking));
    }
    let widest_gain = 1.0 - 2.0 * unseen_share(clusters, 0.025);
    if scale.is_rate() && !claim.is_non_inferiority() && widest_gain <= claim.margin.abs() {
        return Some(Obstacle::TooFewTasks(clusters));
    }
    if scale.is_rate() && claim.is_non_inferiority() && claim.margin.abs() <= unseen_share(clusters, 0.025) {
        return Some(Obstacle::MarginTooNarrow(clusters));
    }
    if claim.view != Some(CostView::Compute) || !manifest.is_one_model(row.lineup, baseline.lineup) {
        return None;
    }

    let (winner, loser) = if claim.favours_condition(scale) { (row, baseline) } else { (baseline, row) };
    if loser.budget.is_some_and(|budget| budget.spend == Spend::Fill) {
        return None;
    }
    let calls_of = |side: rtin_core::manifest::Row<'_>| {
        Some(plan.sample_size(side.condition)?.calls * side.condition.samples.unwrap_or(1))
    };
    let (calls, fewer, tolerance) =
        (calls_of(winner)?, calls_of(loser)?, loser.budget.map_or(DEFAULT_TOLERANCE, |budget| budget.tolerance));
    // A bank is cut down to the other side's cost, if that pays for two samples.
    let is_cut = winner.condition.samples.is_some_and(|samples| fewer * samples >= 2 * calls);
    let (winner, loser) = (winner.condition.label.clone(), loser.condition.label.clone());
    (f64::from(calls) * (1.0 - tolerance) > f64::from(fewer) && !is_cut).then_some(Obstacle::MoreCalls {
        winner,
        loser,
        calls,
        fewer,
    })
}
