//! The report as plain text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use rtin_core::metric;
use rtin_core::text::{counted, grouped, printable};

use super::Report;
use super::resources::write_resources;
use crate::contrasts::{Pair, Views};
use crate::figures::{UNKNOWN, amount, bytes, interval, or_unknown, percent, plain_table, points, quoted};
use crate::findings::{Arm, Breakdown, RatedArm, RatingNote, Ratings, Summary};
use crate::table::Cost;
use crate::verdict::Judgement;

/// Rates that have a column of their own in the first table.
const SHOWN_BY_CONDITION: [&str; 3] = [metric::PASSED, metric::CUT_OFF_RATE, metric::UNPARSABLE_RATE];

const COMPARISONS_ABREAST: usize = 3;
/// Conditions that are shown in one table.
struct Section<'a> {
    heading: String,
    /// Each with the name that tells it from the others.
    arms: Vec<(String, &'a Arm)>,
}

impl Section<'_> {
    fn name_of(&self, model: &str, condition: &str, budget: &Option<String>) -> Option<&str> {
        let is_it = |arm: &Arm| arm.model == model && arm.condition == condition && arm.budget == *budget;
        self.arms.iter().find(|(_, arm)| is_it(arm)).map(|(name, _)| name.as_str())
    }

    fn condition_of(&self, pair: &Pair) -> Option<&str> {
        self.name_of(&pair.model, &pair.condition, &pair.budget)
    }

    fn baseline_of(&self, pair: &Pair) -> Option<&str> {
        self.name_of(&pair.baseline_model, &pair.baseline, &pair.baseline_budget)
    }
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
        writeln!(out, "{}", self.answer().headline)?;
        writeln!(out, "{}: {}", self.result_state.name(), self.result_reason)?;
        let of_suite: Vec<_> =
            self.models.iter().filter_map(|model| self.suite.tables(model, findings, &self.terms.metrics)).collect();
        *out += &of_suite.concat();
        for section in self.sections().iter().filter(|_| of_suite.is_empty()) {
            self.write_section(out, section)?;
        }
        super::curves::write_curves(out, findings)?;
        write_resources(out, &findings.conditions)?;
        findings.ratings.iter().try_for_each(|ratings| write_ratings(out, ratings))?;
        writeln!(out)?;
        findings.hypotheses.iter().try_for_each(|judgement| self.write_hypothesis(out, judgement))?;
        if let Some(stopping) = &findings.stopping {
            writeln!(
                out,
                "Ran {} of {}: {}.",
                grouped(stopping.tasks_run.into()),
                counted(stopping.tasks_planned.into(), "task"),
                stopping.reason
            )?;
        }
        let totals = &findings.totals;
        writeln!(out, "Spent in {}: {}.", counted(totals.starts.into(), "start"), cost(&totals.spent))?;
        if let Some(reused) = &totals.reused {
            let tokens = reused.tokens.map(|tokens| format!(", {}", counted(tokens, "token"))).unwrap_or_default();
            let usd = reused.usd.map(|usd| format!(", ${usd:.4}")).unwrap_or_default();
            writeln!(out, "  Of that, an earlier run paid for {}{tokens}{usd}.", counted(reused.calls, "call"))?;
        }
        // Rows that were under way at an early stop are no fault.
        let unused = if findings.rows.skipped > 0 { "Begun and not used, of" } else { "Wasted by" };
        for arm in findings.conditions.iter().filter(|arm| arm.waste.attempts > 0) {
            let budget = arm.budget.as_ref().map_or(String::new(), |budget| format!(", budget {budget}"));
            let size = arm.catalog_size.map_or(String::new(), |size| format!(", catalog {size}"));
            writeln!(out, "  {unused} {} on {}{budget}{size}: {}.", arm.condition, arm.model, cost(&arm.waste))?;
        }
        if !self.known_limitations.is_empty() {
            writeln!(out, "\nLimitations")?;
        }
        self.known_limitations.iter().try_for_each(|limitation| writeln!(out, "- {limitation}"))?;
        self.receipt_digest.iter().try_for_each(|digest| writeln!(out, "\nReceipt {digest}"))
    }

    /// One for each model and budget or, where a comparison spans two of those, one for all.
    fn sections(&self) -> Vec<Section<'_>> {
        let arms = &self.findings.conditions;
        if self.findings.views.iter().any(|views| !views.pair.has_one_setting()) {
            let heading: Vec<_> = self.models.iter().map(|model| model.heading(None)).collect();
            let name = |arm: &Arm| {
                let model = (self.models.len() > 1 && arm.model != arm.condition).then(|| format!(" on {}", arm.model));
                let budget = arm.budget.as_ref().map(|budget| format!(" at {budget}"));
                format!("{}{}{}", arm.condition, model.unwrap_or_default(), budget.unwrap_or_default())
            };
            return vec![Section {
                heading: heading.join(" and "),
                arms: arms.iter().map(|arm| (name(arm), arm)).collect(),
            }];
        }
        let mut sections: Vec<Section<'_>> = Vec::new();
        for model in &self.models {
            for arm in arms.iter().filter(|arm| arm.model == model.spec.name) {
                let (heading, entry) = (model.heading(arm.budget.as_deref()), (arm.condition.clone(), arm));
                match sections.iter_mut().find(|section| section.heading == heading) {
                    Some(section) => section.arms.push(entry),
                    None => sections.push(Section { heading, arms: vec![entry] }),
                }
            }
        }
        sections
    }

    fn write_section(&self, out: &mut String, section: &Section<'_>) -> fmt::Result {
        writeln!(out, "\n{}, {}", section.heading, counted(self.findings.tasks.into(), "task"))?;
        let header =
            ["condition", "passed", "95% interval", "tokens", "calls", "peak memory", "cut off", "unparsable", "rows"];
        writeln!(out, "\n{}", plain_table(&header, section.arms.iter().map(|(name, arm)| condition_row(name, arm))))?;
        for (baseline, _) in &section.arms {
            let (against, compute) =
                (format!("against {baseline}"), format!("compute ({})", self.findings.cost.in_words()));
            let header = [&*against, "passed, points", "95% interval", &compute, "memory (KV cache)", "test", "varies"];
            let mut rows = Vec::new();
            for views in self.findings.views.iter().filter(|views| section.baseline_of(&views.pair) == Some(baseline)) {
                rows.extend(section.condition_of(&views.pair).map(|name| self.comparison_row(name, views)));
            }
            if !rows.is_empty() {
                writeln!(out, "\n{}", plain_table(&header, rows))?;
            }
        }
        let is_here = |breakdown: &&Breakdown| section.condition_of(&breakdown.pair).is_some();
        write_breakdowns(out, &self.findings.breakdowns.iter().filter(is_here).collect::<Vec<_>>())?;
        self.write_other_metrics(out, section)
    }

    fn write_other_metrics(&self, out: &mut String, section: &Section<'_>) -> fmt::Result {
        let summaries = |name: &str| Vec::from_iter(section.arms.iter().filter_map(|(_, arm)| arm.metrics.get(name)));
        let mut rows = Vec::new();
        for spec in
            self.terms.metrics.iter().filter(|spec| spec.scale.is_rate() && !SHOWN_BY_CONDITION.contains(&&*spec.name))
        {
            if summaries(&spec.name).iter().any(|summary| summary.mean.is_some()) {
                rows.push([spec.name.clone()].into_iter().chain(summaries(&spec.name).into_iter().map(rate)).collect());
            }
        }
        let amounts = self.suite.reported_amounts();
        if amounts.first().is_some_and(|name| summaries(name).iter().any(|summary| summary.mean > Some(0.0))) {
            for name in amounts {
                let means = summaries(name).into_iter().map(|summary| or_unknown(summary.mean, amount));
                rows.push([(*name).to_owned()].into_iter().chain(means).collect());
            }
        }
        let header = ["mean over tasks (pooled)"].into_iter().chain(section.arms.iter().map(|(name, _)| name.as_str()));
        if rows.is_empty() { Ok(()) } else { writeln!(out, "\n{}", plain_table(&header.collect::<Vec<_>>(), rows)) }
    }

    fn comparison_row(&self, name: &str, views: &Views) -> Vec<String> {
        let [points, interval, compute, standing] = self.difference_cells(views);
        let varies: Vec<_> = views.contrast.varies.iter().map(|factor| format!("{factor:?}").to_lowercase()).collect();
        vec![
            name.to_owned(),
            points,
            interval,
            compute,
            views.memory.to_string(),
            standing,
            if varies.is_empty() { "nothing".to_owned() } else { varies.join(", ") },
        ]
    }

    fn write_hypothesis(&self, out: &mut String, judgement: &Judgement) -> fmt::Result {
        writeln!(
            out,
            "Hypothesis: {}.\n  The two sides differ in {}.\n  {}",
            self.claim_in_words(&judgement.hypothesis),
            judgement.contrast.in_words(),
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
    )?;
    for RatingNote { rater, task_id, condition, score, note, .. } in &ratings.notes {
        writeln!(out, "  {rater} gave {task_id}/{condition} a {score}, and noted:\n{}", quoted(note))?;
    }
    Ok(())
}

/// Tables for each way of grouping tasks, with a column for each comparison.
fn write_breakdowns(out: &mut String, breakdowns: &[&Breakdown]) -> fmt::Result {
    for by in breakdowns.iter().map(|breakdown| &breakdown.by).collect::<BTreeSet<_>>() {
        let in_grouping = || breakdowns.iter().filter(move |breakdown| breakdown.by == *by);
        let mut pairs: Vec<_> = in_grouping().map(|breakdown| &breakdown.pair).collect();
        pairs.dedup();
        let cell = |pair: &Pair, value: &String| match in_grouping()
            .find(|breakdown| breakdown.pair == *pair && breakdown.value == *value)
        {
            Some(found) => {
                format!("{} ({}) n={}", points(found.estimate), interval(found.ci_low, found.ci_high, points), found.n)
            }
            None => UNKNOWN.to_owned(),
        };
        for pairs in pairs.chunks(COMPARISONS_ABREAST) {
            let row = |value: &String| {
                [value.clone()].into_iter().chain(pairs.iter().map(|pair| cell(pair, value))).collect()
            };
            let names = pairs.iter().map(|pair| pair.names().join(" - "));
            let header: Vec<_> = [format!("points by {by}")].into_iter().chain(names).collect();
            let rows = in_grouping().map(|breakdown| &breakdown.value).collect::<BTreeSet<_>>().into_iter().map(row);
            writeln!(out, "\n{}", plain_table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows))?;
        }
    }
    Ok(())
}

fn condition_row(name: &str, arm: &Arm) -> Vec<String> {
    let mean = |name: &str, show| or_unknown(arm.metrics.get(name).and_then(|summary| summary.mean), show);
    vec![
        name.to_owned(),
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
