//! The report as plain text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use comfy_table::{Table, presets};
use rtin_core::manifest::recursion::CHILD_CELLS;
use rtin_core::metric;
use rtin_core::text::{counted, grouped, printable};

use super::Report;
use super::figures::{UNKNOWN, amount, bytes, interval, or_unknown, percent, points, standing, worded_interval};
use super::resources::write_resources;
use crate::findings::{Arm, Breakdown, Comparison, Cost, Match, Pair, RatedArm, Ratings, Summary, View, Views};
use crate::receipt::ModelRecord;
use crate::verdict::Judgement;

/// Rates that have a column of their own in the first table.
const SHOWN_BY_CONDITION: [&str; 3] = [metric::PASSED, metric::CUT_OFF_RATE, metric::UNPARSABLE_RATE];

const COMPARISONS_ABREAST: usize = 3;
const SHOWN_FOR_SPLITS: [&str; 3] = [CHILD_CELLS, "merge_conflicts", "failed_children"];

/// Aligned columns with no borders. Cells may hold anyone's text.
pub fn plain_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| printable(cell)));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text)?;
        f.write_str(&printable(&text))
    }
}

impl Report {
    fn write(&self, out: &mut String) -> fmt::Result {
        let findings = &self.findings;
        writeln!(out, "{} (run {})", self.name, self.run_id)?;
        writeln!(out, "{}: {}", self.result_state.name(), self.result_reason)?;
        for model in &self.models {
            if let Some(found) = &findings.tool_use {
                self.write_tool_use(out, model, found)?;
                continue;
            }
            let mut settings: Vec<Vec<&Arm>> = Vec::new();
            for arm in findings.conditions.iter().filter(|arm| arm.model == model.spec.name) {
                match settings.iter_mut().find(|arms| arms[0].budget == arm.budget) {
                    Some(arms) => arms.push(arm),
                    None => settings.push(vec![arm]),
                }
            }
            settings.iter().try_for_each(|arms| self.write_setting(out, model, arms))?;
        }
        write_resources(out, &findings.conditions)?;
        findings.ratings.iter().try_for_each(|ratings| write_ratings(out, ratings))?;
        writeln!(out)?;
        findings.hypotheses.iter().try_for_each(|judgement| self.write_hypothesis(out, judgement))?;
        let totals = &findings.totals;
        writeln!(out, "Spent in {}: {}.", counted(totals.starts.into(), "start"), cost(&totals.spent))?;
        for arm in findings.conditions.iter().filter(|arm| arm.waste.attempts > 0) {
            let budget = arm.budget.as_ref().map_or(String::new(), |budget| format!(", budget {budget}"));
            let size = arm.catalog_size.map_or(String::new(), |size| format!(", catalog {size}"));
            writeln!(out, "  Wasted by {} on {}{budget}{size}: {}.", arm.condition, arm.model, cost(&arm.waste))?;
        }
        if !self.known_limitations.is_empty() {
            writeln!(out, "\nLimitations")?;
        }
        self.known_limitations.iter().try_for_each(|limitation| writeln!(out, "- {limitation}"))?;
        self.receipt_digest.iter().try_for_each(|digest| writeln!(out, "\nReceipt {digest}"))
    }

    /// `arms` are the conditions of one model and budget.
    fn write_setting(&self, out: &mut String, model: &ModelRecord, arms: &[&Arm]) -> fmt::Result {
        let budget = &arms[0].budget;
        write_model(out, model, budget)?;
        writeln!(out, ", {}", counted(self.findings.tasks.into(), "task"))?;
        let header =
            ["condition", "passed", "95% interval", "tokens", "calls", "peak memory", "cut off", "unparsable", "rows"];
        writeln!(out, "\n{}", plain_table(&header, arms.iter().map(|arm| condition_row(arm))))?;

        let is_here = |pair: &Pair| (&pair.model, &pair.budget) == (&model.spec.name, budget);
        let views: Vec<_> = self.findings.views.iter().filter(|views| is_here(&views.pair)).collect();
        let mut baselines: Vec<_> = arms.iter().map(|arm| &arm.condition).collect();
        baselines.retain(|label| views.iter().any(|views| views.pair.baseline == **label));
        for baseline in baselines {
            let against = format!("against {baseline}");
            let header =
                [against.as_str(), "passed, points", "95% interval", "compute (tokens)", "memory (KV cache)", "test"];
            let own = views.iter().filter(|views| views.pair.baseline == *baseline);
            writeln!(out, "\n{}", plain_table(&header, own.map(|views| self.comparison_row(views))))?;
        }
        let breakdowns: Vec<_> = self.findings.breakdowns.iter().filter(|own| is_here(&own.pair)).collect();
        write_breakdowns(out, &breakdowns)?;

        let is_shown = |name: &&String| {
            let is_measured =
                arms.iter().any(|arm| arm.metrics.get(*name).is_some_and(|summary| summary.mean.is_some()));
            is_measured && !SHOWN_BY_CONDITION.contains(&name.as_str())
        };
        let rate_row = |name: &String| {
            [name.clone()]
                .into_iter()
                .chain(arms.iter().map(|arm| arm.metrics.get(name).map_or(String::new(), rate)))
                .collect()
        };
        let header: Vec<_> =
            ["mean over tasks (pooled)"].into_iter().chain(arms.iter().map(|arm| arm.condition.as_str())).collect();
        let mean_row = |name: &str| {
            let means = arms.iter().map(|arm| or_unknown(arm.metrics.get(name).and_then(|own| own.mean), amount));
            [name.to_owned()].into_iter().chain(means).collect()
        };
        let has_children = arms.iter().any(|arm| arm.metrics.get(CHILD_CELLS).is_some_and(|own| own.mean > Some(0.0)));
        let topology = SHOWN_FOR_SPLITS.into_iter().filter(|_| has_children).map(mean_row);
        writeln!(
            out,
            "\n{}",
            plain_table(&header, self.rate_metrics.iter().filter(is_shown).map(rate_row).chain(topology))
        )
    }

    pub(super) fn comparison(&self, wanted: impl Fn(&Pair) -> bool, metric: &str) -> Option<&Comparison> {
        self.findings.comparisons.iter().find(|comparison| comparison.metric == metric && wanted(&comparison.pair))
    }

    fn comparison_row(&self, views: &Views) -> Vec<String> {
        let passed = self.comparison(|pair| *pair == views.pair, metric::PASSED);
        vec![
            views.pair.condition.clone(),
            or_unknown(passed.map(|passed| passed.estimate), points),
            passed.map_or(UNKNOWN.to_owned(), |passed| worded_interval(passed, points)),
            view(&views.compute),
            view(&views.memory),
            passed.map_or("", standing).to_owned(),
        ]
    }

    fn write_hypothesis(&self, out: &mut String, judgement: &Judgement) -> fmt::Result {
        writeln!(
            out,
            "Hypothesis: {}.\n  {}",
            self.claim_in_words(&judgement.hypothesis),
            self.verdict_in_words(judgement)
        )
    }
}

fn write_ratings(out: &mut String, ratings: &Ratings) -> fmt::Result {
    let row = |arm: &RatedArm| {
        vec![
            arm.model.clone(),
            arm.condition.clone(),
            arm.budget.clone().unwrap_or_default(),
            arm.n.to_string(),
            format!("{:.2}", arm.mean),
        ]
    };
    writeln!(out, "\nRatings from 1 to {}: {}", ratings.scale.len(), ratings.question)?;
    writeln!(
        out,
        "{}",
        plain_table(&["model", "condition", "budget", "rows", "mean"], ratings.conditions.iter().map(row))
    )?;
    writeln!(
        out,
        "With {}, scores differ on {} of the {} rated twice or more. Krippendorff's alpha: {}.",
        counted(ratings.raters.len() as u64, "rater"),
        ratings.disagreements,
        counted(ratings.rows_rated_twice as u64, "row"),
        ratings.alpha.map_or("unknown".to_owned(), |alpha| format!("{alpha:.2}"))
    )
}

/// Tables for each way of grouping tasks, with a column for each comparison.
fn write_breakdowns(out: &mut String, breakdowns: &[&Breakdown]) -> fmt::Result {
    for by in breakdowns.iter().map(|own| &own.by).collect::<BTreeSet<_>>() {
        let own = || breakdowns.iter().filter(move |own| own.by == *by);
        let mut pairs: Vec<_> = own().map(|own| &own.pair).collect();
        pairs.dedup();
        let cell = |pair: &Pair, value: &String| match own().find(|own| own.pair == *pair && own.value == *value) {
            Some(own) => {
                format!("{} ({}) n={}", points(own.estimate), interval(own.ci_low, own.ci_high, points), own.n)
            }
            None => UNKNOWN.to_owned(),
        };
        for pairs in pairs.chunks(COMPARISONS_ABREAST) {
            let row = |value: &String| {
                [value.clone()].into_iter().chain(pairs.iter().map(|pair| cell(pair, value))).collect()
            };
            let names = pairs.iter().map(|pair| format!("{} - {}", pair.condition, pair.baseline));
            let header: Vec<_> = [format!("points by {by}")].into_iter().chain(names).collect();
            let rows = own().map(|own| &own.value).collect::<BTreeSet<_>>().into_iter().map(row);
            writeln!(out, "\n{}", plain_table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows))?;
        }
    }
    Ok(())
}

/// The start of a heading.
pub(super) fn write_model(out: &mut String, model: &ModelRecord, budget: &Option<String>) -> fmt::Result {
    write!(out, "\n{}", model.spec.name)?;
    model.pin.iter().try_for_each(|pin| write!(out, " ({}, pin {})", pin.runtime, pin.assurance.name()))?;
    budget.iter().try_for_each(|budget| write!(out, ", budget {budget}"))
}

fn condition_row(arm: &Arm) -> Vec<String> {
    let mean = |name: &str, show| or_unknown(arm.metrics.get(name).and_then(|summary| summary.mean), show);
    vec![
        arm.condition.clone(),
        mean(metric::PASSED, percent),
        arm.metrics
            .get(metric::PASSED)
            .map_or(UNKNOWN.to_owned(), |passed| interval(passed.ci_low, passed.ci_high, percent)),
        mean(metric::TOTAL_TOKENS, amount),
        mean(metric::INVOCATIONS, amount),
        mean(metric::PEAK_NEEDED_BYTES, bytes),
        mean(metric::CUT_OFF_RATE, percent),
        mean(metric::UNPARSABLE_RATE, percent),
        arm.rows.to_string(),
    ]
}

/// A rate with what it rests on: a ratio's pooled counts, or the number of tasks.
fn rate(summary: &Summary) -> String {
    match (summary.mean, summary.pooled) {
        (None, _) => UNKNOWN.to_owned(),
        (Some(mean), Some(pooled)) => {
            format!("{} ({}/{})", percent(mean), grouped(pooled.numerator), grouped(pooled.denominator))
        }
        (Some(mean), None) => format!("{} (n={})", percent(mean), grouped(summary.n.into())),
    }
}

pub(super) fn view(view: &View) -> String {
    let status = match view.status {
        Match::Matched => "matched",
        Match::Unmatched => "unmatched",
        Match::Unmeasured => "unmeasured",
    };
    match view.ratio() {
        Some(ratio) if view.metric == metric::PEAK_NEEDED_BYTES => format!("{status}, {ratio:.2}x with weights"),
        Some(ratio) if view.different_models => format!("{status}, {ratio:.2}x of another model"),
        Some(ratio) if view.has_idle_samples => format!("{status}, {ratio:.2}x without idle samples"),
        Some(ratio) => format!("{status}, {ratio:.2}x"),
        None => status.to_owned(),
    }
}

fn cost(cost: &Cost) -> String {
    let known = [
        cost.model_invocations.map(|calls| counted(calls, "call")),
        cost.total_tokens().map(|tokens| counted(tokens, "token")),
        cost.estimated_cost_usd.map(|usd| format!("${usd:.4}")),
    ];
    let known = known.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let attempts = counted(cost.attempts, "attempt");
    match (known.is_empty(), cost.at_least) {
        (true, _) => format!("{attempts}, at unknown cost"),
        (false, true) => format!("{attempts}, at least {known}"),
        (false, false) => format!("{attempts}, {known}"),
    }
}
