//! The report's tables of curves, of the best condition at each cost, and of a judge's agreement with people.

use std::fmt::{self, Write};

use crate::curves::{Curve, Lead, Point};
use crate::figures::{amount, interval, or_unknown, percent, plain_table};
use crate::findings::Findings;
use crate::table::JudgeAgreement;

/// Past so many samples, the table has only powers of two and the last. The JSON has them all.
const LISTED_WHOLE: usize = 8;

pub(super) fn write_curves(out: &mut String, findings: &Findings) -> fmt::Result {
    let unit = findings.cost.in_words();
    let has_one_model = findings.conditions.iter().all(|arm| arm.model == findings.conditions[0].model);
    let name = |condition: &str, model: &str| {
        if has_one_model { condition.to_owned() } else { format!("{condition} on {model}") }
    };
    for Curve { model, condition, budget, points } in &findings.curves {
        let is_shown = |point: &&Point| {
            point.samples <= LISTED_WHOLE || point.samples.is_power_of_two() || point.samples == points.len()
        };
        let row = |point: &Point| {
            let [passed, any, all] = [point.passed, point.pass_any, point.pass_all].map(percent);
            vec![
                point.samples.to_string(),
                or_unknown(point.cost, amount),
                passed,
                interval(point.ci_low, point.ci_high, percent),
                any,
                all,
            ]
        };
        let heading = format!(
            "samples of {}{}",
            name(condition, model),
            budget.as_ref().map_or(String::new(), |budget| format!(" at {budget}"))
        );
        let header = [&heading, unit, "passed", "95% interval", "pass@k", "pass^k"];
        writeln!(out, "\n{}", plain_table(&header, points.iter().filter(is_shown).map(row)))?;
    }
    if !findings.frontier.is_empty() {
        let row = |lead: &Lead| {
            let how = if lead.crosses { "the curves cross" } else { "its curve begins" };
            vec![amount(lead.from_cost), name(&lead.condition, &lead.model), percent(lead.passed), how.to_owned()]
        };
        let header = [&format!("from {unit}"), "best (exploratory)", "passed", "there"];
        writeln!(out, "\n{}", plain_table(&header, findings.frontier.iter().map(row)))?;
    }
    if !findings.judge_agreement.is_empty() {
        let row = |arm: &JudgeAgreement| {
            let kappa = or_unknown(arm.kappa, |kappa| format!("{kappa:.2}"));
            vec![
                name(&arm.condition, &arm.model),
                or_unknown(arm.uncorrected, percent),
                arm.labels.to_string(),
                or_unknown(arm.agreement, percent),
                kappa,
            ]
        };
        writeln!(
            out,
            "\n{}",
            plain_table(
                &["judged condition", "judge's pass rate", "labels", "agreement", "kappa"],
                findings.judge_agreement.iter().map(row)
            )
        )?;
    }
    Ok(())
}
