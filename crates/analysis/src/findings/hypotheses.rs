//! The verdict on each registered hypothesis.

use std::collections::HashSet;

use rtin_core::manifest::{Direction, Hypothesis, Resource};
use rtin_core::metric::{self, Scale};
use rtin_core::row::Outcome;
use rtin_ledger::event::Ending;
use serde::{Deserialize, Serialize};

use super::comparisons::{self, Pairing};
use super::views::{self, Match};
use crate::statistics::{Design, Estimate, Method};
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Holds,
    Refuted,
    Undecided,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Refuted => "refuted",
            Self::Undecided => "undecided",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub hypothesis: Hypothesis,
    pub verdict: Verdict,
    pub reason: String,
    /// Of the interval on which it was judged.
    #[serde(default)]
    pub confidence: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

/// Holm's step-down procedure, on intervals: those still open share the error rate, and each verdict frees its share.
pub(super) fn judge_all(table: &Table, design: &Design, pairings: &[Pairing<'_>]) -> Vec<Judgement> {
    let claims = &table.state().manifest().hypotheses;
    let shared = design.shared_by(claims.len());
    let mut judgements: Vec<_> = claims.iter().map(|claim| judge(table, &shared, pairings, claim)).collect();
    let mut tests = claims.len();
    loop {
        let open: Vec<_> = judgements.iter_mut().filter(|own| own.verdict == Verdict::Undecided).collect();
        if open.len() == tests || open.is_empty() {
            return judgements;
        }
        tests = open.len();
        let shared = design.shared_by(tests);
        open.into_iter().for_each(|own| *own = judge(table, &shared, pairings, &own.hypothesis));
    }
}

/// The plain percentile interval of rates that never vary is a point, which would decide anything.
fn difference(design: &Design, own: &[Option<f64>], baseline: &[Option<f64>], scale: Scale) -> Option<Estimate> {
    match comparisons::difference(design, own, baseline, scale)? {
        found if found.method == Method::NoVariation => {
            comparisons::difference(&design.widened(), own, baseline, scale)
        }
        found => Some(found),
    }
}

fn judge(table: &Table, design: &Design, pairings: &[Pairing<'_>], claim: &Hypothesis) -> Judgement {
    let found =
        pairings.iter().find(|pairing| pairing.pair.is_subject_of(claim)).zip(table.metric_position(&claim.metric));
    let estimate = found.and_then(|(pairing, metric)| {
        let [own, baseline] = [&pairing.arms, &pairing.baseline_arms].map(|arms| table.task_means(arms, metric));
        difference(design, &own, &baseline, table.state().manifest().metrics[metric].scale)
    });
    let (ci_low, ci_high) = estimate.and_then(|estimate| estimate.interval).unzip();
    let (verdict, reason) = match decide(table, design, pairings, claim) {
        Ok(Verdict::Undecided) if estimate.is_some_and(|own| own.method == Method::TooFewClusters) => {
            (Verdict::Undecided, "there are too few tasks")
        }
        Ok(Verdict::Holds) => (Verdict::Holds, "the interval lies wholly beyond the margin"),
        Ok(Verdict::Refuted) => (Verdict::Refuted, "the interval lies wholly short of the margin"),
        Ok(Verdict::Undecided) => (Verdict::Undecided, "the interval includes the margin"),
        Err(reason) => (Verdict::Undecided, reason),
    };
    Judgement {
        hypothesis: claim.clone(),
        verdict,
        reason: reason.to_owned(),
        confidence: design.confidence(),
        ci_low,
        ci_high,
    }
}

fn verdict_of(estimate: Option<Estimate>, claim: &Hypothesis) -> Result<Verdict, &'static str> {
    let (low, high) = estimate.ok_or("the metric was not measured")?.interval.ok_or("there are too few tasks")?;
    Ok(match (claim.direction, low > claim.margin, high < claim.margin) {
        (Direction::Above, true, _) | (Direction::Below, _, true) => Verdict::Holds,
        (_, false, false) => Verdict::Undecided,
        _ => Verdict::Refuted,
    })
}

/// The error says why there can be no verdict.
fn decide(
    table: &Table,
    design: &Design,
    pairings: &[Pairing<'_>],
    claim: &Hypothesis,
) -> Result<Verdict, &'static str> {
    let state = table.state();
    if state.ending() != Some(Ending::Finished) {
        return Err("the run did not finish");
    }
    if state.uses_fixture() {
        return Err("fixture replies are not model performance");
    }
    let pairing =
        pairings.iter().find(|pairing| pairing.pair.is_subject_of(claim)).ok_or("the run has no such comparison")?;
    let metric = table.metric_position(&claim.metric).ok_or("the run has no such metric")?;
    let scale = state.manifest().metrics[metric].scale;
    let views = views::judge(table, pairing);
    match claim.view {
        Some(Resource::Compute) if views.compute.status != Match::Matched => return Err("compute use is not matched"),
        Some(Resource::Memory) if views.memory.status != Match::Matched => return Err("memory use is not matched"),
        _ => {}
    }
    let sides = [&pairing.arms, &pairing.baseline_arms];
    let [own, baseline] = sides.map(|arms| table.task_means(arms, metric));
    let verdict = verdict_of(difference(design, &own, &baseline, scale), claim)?;

    // A row that a limit stopped used less than its condition needs, which must not make that side the smaller.
    let is_lower = (verdict == Verdict::Holds) == (claim.direction == Direction::Below);
    let mut smaller_side = table.rows_of_arms(if is_lower { &pairing.arms } else { &pairing.baseline_arms });
    let was_stopped = |row| matches!(table.outcome(row), Outcome::BudgetExceeded | Outcome::ContextOverflow);
    if !scale.is_rate() && verdict != Verdict::Undecided && smaller_side.any(was_stopped) {
        return Err("a limit stopped some rows early, which understates their amounts");
    }

    // A baseline that does not fit fails for that alone, which says nothing of the condition.
    let overflowed = |row| table.outcome(row) == Outcome::ContextOverflow;
    let passes_enough = claim.metric == metric::PASSED && verdict != Verdict::Undecided && !is_lower;
    if state.manifest().tool_use.is_some()
        && passes_enough
        && table.rows_of_arms(&pairing.baseline_arms).any(overflowed)
    {
        return Err("the baseline overflowed its context; the claim gate shows the sizes where it fits");
    }

    let is_whole = sides.iter().flat_map(|arms| table.rows_of_arms(arms)).all(|row| table.outcome(row).is_result());
    if is_whole || verdict == Verdict::Undecided {
        return Ok(verdict);
    }
    if !scale.is_rate() {
        return Err("some rows have no result, and could have had any value");
    }
    // Rows without a result are scored for the condition, and then against it, wherever the metric applies.
    let tasks = &state.manifest().corpus.tasks;
    let valued =
        tasks.iter().zip(own.iter().zip(&baseline)).filter(|(_, (own, baseline))| own.or(**baseline).is_some());
    let groups: HashSet<u32> = valued.map(|(task, _)| task.group).collect();
    let scored = |arms: &[usize], score| {
        table.task_means_with(arms, metric, |task| groups.contains(&tasks[task as usize].group).then_some(score))
    };
    for score in [0.0, 1.0] {
        let estimate =
            difference(design, &scored(&pairing.arms, score), &scored(&pairing.baseline_arms, 1.0 - score), scale);
        if verdict_of(estimate, claim)? != verdict {
            return Err("the verdict depends on how rows without a result are scored");
        }
    }
    Ok(verdict)
}
