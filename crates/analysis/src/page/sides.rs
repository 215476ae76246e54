//! Each condition as the page's first screen shows it: what it is, its pass rate and its cost.

use rtin_core::budget::Spend;
use rtin_core::manifest::{Condition, Row};
use rtin_core::metric;
use rtin_core::text::counted;
use serde::Serialize;

use crate::curves;
use crate::findings::Findings;
use crate::statistics::mean;
use crate::suite::Analysers;
use crate::table::{Series, Table};

/// One model, condition and budget, over all its catalog sizes.
#[derive(Clone, Serialize)]
pub struct Side {
    model: String,
    model_id: String,
    condition: String,
    budget: Option<String>,
    /// What a suite's label means, in a few words.
    title: Option<String>,
    description: String,
    prompt: Option<String>,
    system: Option<String>,
    passed: Option<f64>,
    ci_low: Option<f64>,
    ci_high: Option<f64>,
    tasks: usize,
    /// A row's mean, in the study's unit.
    cost: Option<f64>,
    /// Where the figures are those of a point on its curve.
    judged_samples: Option<f64>,
}

fn solver_in_words(condition: &Condition) -> String {
    match condition.id.as_str() {
        "chat" => "One call to the model.".to_owned(),
        "refine" => "The model drafts a reply, critiques it, and revises it.".to_owned(),
        _ if condition.is_recorded() => "Replies that were recorded elsewhere.".to_owned(),
        _ if condition.sampling.ranks_choices => "The choice that the model finds likeliest.".to_owned(),
        rtin_core::program::ID => "The study's own program.".to_owned(),
        other => format!("The solver `{other}`."),
    }
}

fn describe(row: Row<'_>, of_suite: Option<String>) -> String {
    let mut said = of_suite.unwrap_or_else(|| solver_in_words(row.condition));
    if row.condition.templates.fewshot > 0 {
        said += &format!(" It is shown {}.", counted(row.condition.templates.fewshot.into(), "worked example"));
    }
    if let Some(samples) = row.condition.samples.filter(|samples| *samples > 1) {
        let how = match row.condition.select {
            rtin_core::bank::Select::Vote => "the commonest answer wins",
            rtin_core::bank::Select::Judge => "the model picks the best",
            rtin_core::bank::Select::Tests => "the tests shown pick the best",
        };
        said += &format!(" That is done up to {samples} times, and {how}.");
    }
    if row.condition.samples.is_none() && row.budget.is_some_and(|budget| budget.spend == Spend::Fill) {
        said += " That is repeated while the budget lasts, and the commonest answer wins.";
    }
    said
}

fn side(table: &Table, findings: &Findings, suites: Analysers, Series { row, arms }: &Series<'_>) -> Side {
    let by_task = |name| table.metric_position(name).map(|metric| table.task_means(arms, metric)).unwrap_or_default();
    let passes = by_task(metric::PASSED);
    let (passed, (ci_low, ci_high)) = match arms[..] {
        [only] => {
            let summary = findings.conditions[only].metrics.get(metric::PASSED);
            summary.map_or((None, (None, None)), |summary| (summary.mean, (summary.ci_low, summary.ci_high)))
        }
        _ => {
            let found = table.design().estimate(&passes, Some((0.0, 1.0)));
            (found.map(|found| found.mean), found.and_then(|found| found.interval).unzip())
        }
    };
    let (key, solver) = (row.key(), suites.describe(&row.condition.id));
    let (title, how) = solver.map(|solver| (solver.title, solver.how)).unzip();
    Side {
        model: key.model,
        model_id: row.model.id.clone(),
        condition: key.condition,
        budget: key.budget,
        title,
        description: describe(*row, how),
        prompt: row.condition.templates.prompt.clone(),
        system: row.condition.templates.system.clone(),
        passed,
        ci_low,
        ci_high,
        tasks: passes.iter().flatten().count(),
        cost: mean(by_task(table.state().manifest().cost.metric()).into_iter().flatten()),
        judged_samples: None,
    }
}

pub fn all(table: &Table, findings: &Findings, suites: Analysers) -> Vec<Side> {
    table.series().iter().map(|series| side(table, findings, suites, series)).collect()
}

/// The first hypothesis's condition and baseline, with the figures that it was judged by. `sides` are those of [`all`].
pub fn compared(table: &Table, findings: &Findings, sides: &[Side]) -> Option<Vec<Side>> {
    let (primary, series) = (findings.hypotheses.first()?, table.series());
    let samples = primary.matched.as_ref().map(|matched| [matched.condition_samples, matched.baseline_samples]);
    let mut compared = Vec::new();
    for (position, row) in table.state().layout().sides_of(&primary.hypothesis)?.into_iter().enumerate() {
        let index = series.iter().position(|series| series.row.index == row.index)?;
        let mut side = sides[index].clone();
        if let Some(samples) = samples.map(|both| both[position])
            && let Some((passed, cost)) = curves::point_at(table, &series[index].arms, samples)
        {
            let (ci_low, ci_high) = passed.interval.unzip();
            side = Side { passed: Some(passed.mean), cost, ci_low, ci_high, judged_samples: Some(samples), ..side };
        }
        compared.push(side);
    }
    Some(compared)
}
