//! A tool-use study's tables and claim gates, as plain text.

use std::fmt::{self, Write};

use rtin_analysis::contrasts::{Pair, Views};
use rtin_analysis::figures::{UNKNOWN, amount, interval, or_unknown, percent, plain_table, points};
use rtin_analysis::findings::Findings;
use rtin_analysis::receipt::ModelRecord;
use rtin_core::metric::{self, MetricGroup, MetricSpec};
use rtin_core::text::counted;

use super::breakdowns::{ALL, Breakdown, CATALOG_SIZE};
use super::findings::ToolUseFindings;
use super::gate::Gate;
use crate::frozen::{LANGUAGE, STRATUM};

/// Amounts that are shown beside the rates, as means for an episode.
const AMOUNTS: [&str; 5] =
    [metric::SCHEMA_TOKENS, metric::INPUT_TOKENS, metric::OUTPUT_TOKENS, metric::INVOCATIONS, metric::WALL_TIME];

fn ends(ends: Option<(f64, f64)>, show: fn(f64) -> String) -> String {
    let (low, high) = ends.unzip();
    interval(low, high, show)
}

fn value(breakdown: &Breakdown, metric: &str, show: fn(f64) -> String) -> String {
    or_unknown(breakdown.metrics.get(metric).copied().flatten(), show)
}

pub struct Tables<'a> {
    pub findings: &'a Findings,
    pub metrics: &'a [MetricSpec],
}

impl Tables<'_> {
    pub fn write(&self, out: &mut String, model: &ModelRecord, found: &ToolUseFindings) -> fmt::Result {
        let mut budgets = Vec::new();
        for breakdown in found.breakdowns.iter().filter(|breakdown| breakdown.model == model.spec.name) {
            if !budgets.contains(&&breakdown.budget) {
                budgets.push(&breakdown.budget);
            }
        }
        for budget in budgets {
            let is_here = |name: &String, its_budget: &Option<String>| (name, its_budget) == (&model.spec.name, budget);
            let breakdowns: Vec<_> =
                found.breakdowns.iter().filter(|breakdown| is_here(&breakdown.model, &breakdown.budget)).collect();
            let wholes: Vec<_> = breakdowns.iter().copied().filter(|breakdown| breakdown.by == ALL).collect();
            writeln!(out, "\n{}, {}", model.heading(budget.as_deref()), counted(self.findings.tasks.into(), "task"))?;
            let row = |whole: &&Breakdown| {
                vec![
                    whole.condition.clone(),
                    value(whole, metric::PASSED, percent),
                    ends(whole.passed_interval, percent),
                    whole.rows.to_string(),
                ]
            };
            writeln!(
                out,
                "\n{}",
                plain_table(&["condition", "passed", "95% interval", "rows"], wholes.iter().map(row))
            )?;
            let views: Vec<_> =
                self.findings.views.iter().filter(|views| is_here(&views.pair.model, &views.pair.budget)).collect();
            self.write_differences(out, &views, found)?;
            self.write_metrics(out, &wholes)?;
            write_slices(out, &wholes, &breakdowns)?;
            found
                .gates
                .iter()
                .filter(|gate| is_here(&gate.model, &gate.budget))
                .try_for_each(|gate| write_gate(out, gate))?;
        }
        if found.gates.is_empty() {
            writeln!(out, "\nThere is no claim gate: it needs FULL and a condition that retrieves.")?;
        }
        Ok(())
    }

    fn write_differences(&self, out: &mut String, views: &[&Views], found: &ToolUseFindings) -> fmt::Result {
        let Some(first) = views.first() else { return Ok(()) };
        let against = format!("against {}", first.pair.baseline);
        let has_worlds = found.intervals.iter().any(|intervals| intervals.across_worlds.is_some());
        let is_shown = [true, true, true, found.preregistered, has_worlds, true, true];
        let row = |views: &&Views| {
            let is_own = |pair: &Pair| *pair == views.pair;
            let (passed, more) = (
                self.findings.comparison(is_own, metric::PASSED),
                found.intervals.iter().find(|intervals| is_own(&intervals.pair)),
            );
            let cells = [
                views.pair.condition.clone(),
                or_unknown(passed.map(|passed| passed.estimate), points),
                passed.map_or(UNKNOWN.to_owned(), |passed| interval(passed.ci_low, passed.ci_high, points)),
                ends(more.and_then(|more| more.widened), points),
                ends(more.and_then(|more| more.across_worlds), points),
                views.compute.to_string(),
                views.memory.to_string(),
            ];
            cells.into_iter().zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
        };
        let header = [against.as_str(), "points", "95% interval", "widened", "across worlds", "compute", "memory"];
        let header: Vec<_> =
            header.into_iter().zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect();
        writeln!(out, "\n{}", plain_table(&header, views.iter().map(row)))
    }

    fn write_metrics(&self, out: &mut String, wholes: &[&Breakdown]) -> fmt::Result {
        let names = self
            .metrics
            .iter()
            .filter(|spec| spec.group == MetricGroup::Primary)
            .map(|spec| spec.name.as_str())
            .chain(AMOUNTS)
            .chain([metric::UNPARSABLE_RATE, metric::CUT_OFF_RATE]);
        let row = |name: &str| {
            let show = match name {
                _ if self.metrics.iter().any(|spec| spec.name == name && spec.scale.is_rate()) => percent,
                _ if AMOUNTS.contains(&name) => amount,
                // One unauthorized call in thousands of episodes must not read as none.
                _ => |count: f64| if count > 0.0 && count < 0.01 { "<0.01".to_owned() } else { format!("{count:.2}") },
            };
            [name.to_owned()].into_iter().chain(wholes.iter().map(|whole| value(whole, name, show))).collect()
        };
        writeln!(out, "\n{}", plain_table(&by_condition("an episode's mean", wholes), names.map(row)))
    }
}

fn by_condition<'a>(corner: &'a str, wholes: &[&'a Breakdown]) -> Vec<&'a str> {
    [corner].into_iter().chain(wholes.iter().map(|whole| whole.condition.as_str())).collect()
}

/// The pass rate in each slice of any kind that has more than one.
fn write_slices(out: &mut String, wholes: &[&Breakdown], breakdowns: &[&Breakdown]) -> fmt::Result {
    for by in [CATALOG_SIZE, LANGUAGE, STRATUM] {
        let column = |whole: &&Breakdown| {
            breakdowns.iter().filter(|slice| slice.by == by && slice.condition == whole.condition).collect::<Vec<_>>()
        };
        let columns: Vec<_> = wholes.iter().map(column).collect();
        let Some(first) = columns.first().filter(|slices| slices.len() > 1) else { continue };
        let row = |(n, slice): (usize, &&&Breakdown)| {
            let cells =
                columns.iter().filter_map(|column| column.get(n)).map(|slice| value(slice, metric::PASSED, percent));
            slice.value.clone().into_iter().chain(cells).collect()
        };
        let corner = format!("passed, by {}", by.replace('_', " "));
        writeln!(out, "\n{}", plain_table(&by_condition(&corner, wholes), first.iter().enumerate().map(row)))?;
    }
    Ok(())
}

fn write_gate(out: &mut String, gate: &Gate) -> fmt::Result {
    let verdict = match &gate.bar {
        Some(bar) => format!("not met, since {bar}"),
        None if gate.met => "met, and non-inferior".to_owned(),
        None if gate.non_inferior => "not met, though non-inferior on these tasks".to_owned(),
        None => "not met".to_owned(),
    };
    writeln!(out, "\nClaim gate for {} against {}: {verdict}.", gate.condition, gate.against)?;
    gate.parts.iter().try_for_each(|part| {
        writeln!(
            out,
            "  {} {:7}  {}: {}",
            part.number,
            if part.met { "met" } else { "not met" },
            part.requirement,
            part.reason
        )
    })
}
