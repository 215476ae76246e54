//! Weighs what an interval says against what the two sides spent.

use rtin_core::budget::Spend;
use rtin_core::manifest::CostView;

use super::case::Case;
use super::reason::{CostClause, MatchCost, Reason, Verdict};
use crate::contrasts::{Match, View};

fn view<'a>(case: &'a Case<'_>) -> &'a View {
    if case.claim.view == Some(CostView::Memory) { &case.views.memory } else { &case.views.compute }
}

pub fn ratio(case: &Case<'_>) -> Option<f64> {
    let (view, is_compute) = (view(case), case.claim.view == Some(CostView::Compute));
    view.ratio().filter(|_| !(is_compute && view.different_models))
}

fn clause(case: &Case<'_>) -> CostClause {
    let (view, unit) = (view(case), case.table.state().manifest().cost.in_words());
    match view.ratio() {
        None if view.baseline_mean.is_some() => CostClause::FreeBaseline,
        None => CostClause::Unknown,
        Some(ratio) if case.claim.view == Some(CostView::Memory) => CostClause::Memory(ratio),
        Some(ratio) if view.different_models => CostClause::OtherTokens(ratio, unit),
        Some(ratio) if view.has_idle_samples => CostClause::WithoutIdle(ratio, unit),
        Some(ratio) => CostClause::Compute(ratio, unit),
    }
}

/// A win holds at the same cost or less, and a loss refutes at the same cost or more.
pub fn weigh(case: &Case<'_>) -> Result<(Verdict, Reason), Reason> {
    let (view, cost) = (view(case), clause(case));
    let is_filled = case.pairing.row.budget.is_some_and(|budget| budget.spend == Spend::Fill);
    let advice = match case.claim.view {
        Some(CostView::Compute) if view.different_models => return Err(Reason::DifferentModels),
        Some(CostView::Compute) if view.status == Match::Unmeasured => return Err(Reason::TokensUnknown),
        Some(CostView::Memory) if view.status == Match::Unmeasured => return Err(Reason::MemoryUnknown),
        Some(CostView::Memory) => MatchCost::LimitMemory,
        _ if let Some(samples) = case.matching.as_ref().and_then(|matching| matching.found.samples_needed) => {
            match is_filled {
                true => MatchCost::FillMore(samples),
                false => MatchCost::MoreSamples(samples),
            }
        }
        _ if is_filled || view.has_idle_samples => MatchCost::RaiseBudget,
        _ => MatchCost::Fill,
    };
    let is_level = view.status == Match::Matched || matches!(case.claim.view, None | Some(CostView::None));
    // Of the side that the hypothesis says is better.
    let is_dearer = (view.condition_mean > view.baseline_mean) == case.claim.favours_condition(case.scale);
    match case.verdict() {
        Verdict::Undecided => Err(Reason::IncludesMargin(cost)),
        Verdict::Negligible => {
            Ok((Verdict::Negligible, Reason::RuledOut { effect: case.smallest_effect().unwrap_or(0.0), cost }))
        }
        Verdict::Refuted if is_level || is_dearer => Ok((Verdict::Refuted, Reason::Short(cost))),
        Verdict::Refuted => Err(Reason::LostWhileCheaper { cost, advice }),
        _ if is_level || !is_dearer => Ok((Verdict::Holds, Reason::Beyond(cost))),
        _ => Ok((Verdict::HoldsAtHigherCost, Reason::Dearer { cost, advice })),
    }
}
