//! The best condition at each cost. It rests on point estimates, so it suggests and does not test.

use rtin_core::metric;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Curve;
use crate::statistics::mean;
use crate::table::Table;

/// A condition leads from this cost up to the next one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lead {
    pub model: String,
    pub condition: String,
    pub from_cost: f64,
    /// At that cost.
    pub passed: f64,
    /// Whether its curve crosses the earlier leader's there, and does not merely begin.
    pub crosses: bool,
}

/// One condition on one model, over its budgets and numbers of samples.
struct Line {
    model: String,
    condition: String,
    /// Costs, rising, with the best pass rate at each or below it.
    points: Vec<(f64, f64)>,
}

impl Line {
    /// Between two points, a mixture of them. `None` below the cheapest.
    fn at(&self, cost: f64) -> Option<f64> {
        let above = self.points.partition_point(|(listed, _)| *listed <= cost);
        let (from, passed) = self.points[above.checked_sub(1)?];
        Some(self.points.get(above).map_or(passed, |(to, next)| passed + (next - passed) * (cost - from) / (to - from)))
    }
}

fn lines(table: &Table, curves: &[Curve]) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for series in table.series().into_iter().filter(|series| !series.row.lineup.reference) {
        let (key, overall) = (series.row.key(), |name| {
            mean(table.task_means(&series.arms, table.metric_position(name)?).into_iter().flatten())
        });
        let points: Vec<_> = match curves
            .iter()
            .find(|curve| (&curve.model, &curve.condition, &curve.budget) == (&key.model, &key.condition, &key.budget))
        {
            Some(curve) => curve.points.iter().filter_map(|point| Some((point.cost?, point.passed))).collect(),
            None => overall(table.state().manifest().cost.metric()).zip(overall(metric::PASSED)).into_iter().collect(),
        };
        match lines.iter_mut().find(|line| line.model == key.model && line.condition == key.condition) {
            Some(line) => line.points.extend(points),
            None => lines.push(Line { model: key.model, condition: key.condition, points }),
        }
    }
    for line in &mut lines {
        line.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        for position in 1..line.points.len() {
            line.points[position].1 = line.points[position].1.max(line.points[position - 1].1);
        }
    }
    lines
}

/// Empty unless there are curves or budgets to compare, in a unit that they share.
pub fn frontier(table: &Table, curves: &[Curve]) -> Vec<Lead> {
    let (manifest, lines) = (table.state().manifest(), lines(table, curves));
    let mut lineups = manifest.lineups.iter().filter(|lineup| !lineup.reference);
    let is_comparable = lineups.all(|lineup| manifest.has_common_cost(lineup, &manifest.lineups[0]));
    if lines.len() < 2 || lines.iter().all(|line| line.points.len() < 2) || !is_comparable {
        return Vec::new();
    }
    let mut costs: Vec<f64> = lines.iter().flat_map(|line| &line.points).map(|(cost, _)| *cost).collect();
    costs.sort_by(f64::total_cmp);
    costs.dedup();
    let (mut leads, mut leader) = (Vec::new(), None::<&Line>);
    for (position, cost) in costs.iter().copied().enumerate() {
        let standing = lines.iter().rev().filter_map(|line| Some((line, line.at(cost)?)));
        let Some((best, passed)) = standing.max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
        let gap_at = |cost| Some(best.at(cost)? - leader?.at(cost)?);
        if gap_at(cost).is_some_and(|gap| gap <= 1e-12) {
            continue;
        }
        let before = costs[position.saturating_sub(1)];
        let crossing = gap_at(before)
            .zip(gap_at(cost))
            .map(|(behind, ahead)| before + (cost - before) * behind.min(0.0) / (behind.min(0.0) - ahead));
        let (from_cost, crosses) = (crossing.unwrap_or(cost), crossing.is_some());
        leads.push(Lead {
            model: best.model.clone(),
            condition: best.condition.clone(),
            from_cost,
            passed: best.at(from_cost).unwrap_or(passed),
            crosses,
        });
        leader = Some(best);
    }
    leads
}
