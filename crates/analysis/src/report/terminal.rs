//! The report as plain text.

use std::fmt::{self, Write};

use comfy_table::{Table, presets};
use rtin_core::manifest::Direction;
use rtin_core::metric;
use rtin_core::text::{counted, grouped, printable};

use super::Report;
use super::figures::{UNKNOWN, amount, bytes, interval, or_unknown, percent, points};
use crate::findings::{Arm, Comparison, Cost, Judgement, Match, Pair, Summary, Verdict, View, Views};
use crate::receipt::ModelRecord;

/// Rates that have a column of their own in the first table.
const SHOWN_BY_CONDITION: [&str; 3] = [metric::PASSED, metric::CUT_OFF_RATE, metric::UNPARSABLE_RATE];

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
        if let Some(first) = views.first() {
            let against = format!("against {}", first.pair.baseline);
            let header = [against.as_str(), "passed, points", "95% interval", "compute (tokens)", "memory (KV cache)"];
            writeln!(out, "\n{}", plain_table(&header, views.iter().map(|views| self.comparison_row(views))))?;
        }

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
        writeln!(out, "\n{}", plain_table(&header, self.rate_metrics.iter().filter(is_shown).map(rate_row)))
    }

    pub(super) fn comparison(&self, wanted: impl Fn(&Pair) -> bool, metric: &str) -> Option<&Comparison> {
        self.findings.comparisons.iter().find(|comparison| comparison.metric == metric && wanted(&comparison.pair))
    }

    fn comparison_row(&self, views: &Views) -> Vec<String> {
        let passed = self.comparison(|pair| *pair == views.pair, metric::PASSED);
        vec![
            views.pair.condition.clone(),
            or_unknown(passed.map(|passed| passed.estimate), points),
            passed.map_or(UNKNOWN.to_owned(), |passed| interval(passed.ci_low, passed.ci_high, points)),
            view(&views.compute),
            view(&views.memory),
        ]
    }

    fn write_hypothesis(
        &self,
        out: &mut String,
        Judgement { hypothesis: claim, verdict, reason }: &Judgement,
    ) -> fmt::Result {
        let is_claimed = |pair: &Pair| {
            (&pair.model, &pair.condition, &pair.budget) == (&claim.model, &claim.condition, &claim.budget)
        };
        let (show, unit): (fn(f64) -> String, _) =
            if self.rate_metrics.contains(&claim.metric) { (points, " points") } else { (amount, "") };
        let side = if claim.direction == Direction::Above { "above" } else { "below" };
        write!(
            out,
            "Hypothesis: the change in {} under {} is {side} {}{unit}",
            claim.metric,
            claim.condition,
            show(claim.margin)
        )?;
        claim.budget.iter().try_for_each(|budget| write!(out, ", at budget {budget}"))?;
        let verdict = match verdict {
            Verdict::Holds => "Holds",
            Verdict::Refuted => "Refuted",
            Verdict::Undecided => "Undecided",
        };
        write!(out, ", on {}.\n  {verdict}: {reason}.", claim.model)?;
        if let Some(found) = self.comparison(is_claimed, &claim.metric) {
            write!(out, " Found {} ({}).", show(found.estimate), interval(found.ci_low, found.ci_high, show))?;
        }
        writeln!(out)
    }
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
    match view.condition_mean.zip(view.baseline_mean.filter(|mean| *mean > 0.0)) {
        Some((own, baseline)) => format!("{status}, {:.2}x", own / baseline),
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
