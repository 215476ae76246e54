//! The two main tables, for a paper, or under a summary for a pull request.

use rtin_core::metric;
use rtin_core::text::printable;

use super::Report;
use super::answer::FIXTURE;
use crate::contrasts::Views;
use crate::figures::{UNKNOWN, amount, interval, or_unknown, percent, points};
use crate::findings::Arm;

/// The first line is the header.
type Cells = Vec<Vec<String>>;

fn with_header(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Cells {
    [header.iter().map(|name| (*name).to_owned()).collect()].into_iter().chain(rows).collect()
}

fn setting(budget: &Option<String>, catalog_size: Option<u32>) -> String {
    let parts = [budget.clone(), catalog_size.map(|size| format!("{size} tools"))].into_iter().flatten();
    parts.reduce(|all, next| format!("{all}, {next}")).unwrap_or(UNKNOWN.to_owned())
}

impl Report {
    /// The difference in pass rate, its interval, the compute, and the test. A hypothesis that was judged on the curves
    /// has the figures that it was judged by.
    pub(super) fn difference_cells(&self, Views { pair, compute, .. }: &Views) -> [String; 4] {
        let Some(found) = self.findings.comparison(|other| other == pair, metric::PASSED) else {
            return [UNKNOWN, UNKNOWN, &compute.to_string(), ""].map(str::to_owned);
        };
        let judgements = &self.findings.hypotheses;
        match judgements.iter().find(|judged| judged.matched.is_some() && pair.is_subject_of(&judged.hypothesis)) {
            Some(judged) => [
                or_unknown(judged.estimate, points),
                interval(judged.ci_low, judged.ci_high, points),
                or_unknown(judged.cost_ratio, |ratio| format!("on the curves, {ratio:.2}x")),
                found.standing().to_owned(),
            ],
            None => [
                points(found.estimate),
                found.worded_interval(points),
                compute.to_string(),
                found.standing().to_owned(),
            ],
        }
    }
}

fn tables(report: &Report) -> Vec<(String, Cells)> {
    let arm = |arm: &Arm| {
        let [passed, tokens] = [metric::PASSED, metric::TOTAL_TOKENS].map(|name| arm.metrics.get(name));
        vec![
            arm.model.clone(),
            arm.condition.clone(),
            setting(&arm.budget, arm.catalog_size),
            or_unknown(passed.and_then(|summary| summary.mean), percent),
            passed.map_or(UNKNOWN.to_owned(), |summary| interval(summary.ci_low, summary.ci_high, percent)),
            or_unknown(tokens.and_then(|summary| summary.mean), amount),
        ]
    };
    let comparison = |views: &Views| {
        let (pair, cells) = (&views.pair, report.difference_cells(views));
        report.findings.comparison(|other| other == pair, metric::PASSED)?;
        let names = [pair.model.clone(), pair.names().join(" less "), setting(&pair.budget, pair.catalog_size)];
        Some(names.into_iter().chain(cells).collect())
    };
    let findings = &report.findings;
    let arms = with_header(
        &["Model", "Condition", "Setting", "Passed", "95% interval", "Tokens"],
        findings.conditions.iter().map(arm),
    );
    let header = ["Model", "Comparison", "Setting", "Points", "95% interval", "Compute", "Test"];
    let comparisons = with_header(&header, findings.views.iter().filter_map(comparison));
    let warning = if report.uses_fixture() { format!("{FIXTURE} ") } else { String::new() };
    let receipt = report.receipt_digest.map_or("no receipt".to_owned(), |digest| format!("receipt {}", digest.short()));
    let caption = |what| {
        format!(
            "{warning}{what} in {}, over {} tasks. Run {}, {}, {receipt}.",
            report.name,
            findings.tasks,
            report.run_id,
            report.result_state.name()
        )
    };
    let is_matched = findings.hypotheses.iter().any(|judgement| judgement.matched.is_some());
    let rates = if is_matched {
        "Pass rates with every sample drawn, which a verdict may take fewer of,"
    } else {
        "Pass rates"
    };
    let all = [(caption(rates), arms), (caption("Differences in pass rate"), comparisons)];
    all.into_iter().filter(|(_, cells)| cells.len() > 1).collect()
}

fn escaped(text: &str, escape: fn(char) -> Option<String>) -> String {
    printable(text)
        .replace('\n', " ")
        .chars()
        .map(|character| escape(character).unwrap_or(character.to_string()))
        .collect()
}

fn inert(text: &str) -> String {
    let escape = |character| match character {
        // A forge would notify whoever has that name.
        '@' => Some("@\u{2060}".to_owned()),
        _ => "\\`*_[]<>|&~$!#".contains(character).then(|| format!("\\{character}")),
    };
    escaped(text, escape)
}

/// The answer, and the gate's checks if there is a hypothesis to gate on.
fn summary(report: &Report) -> String {
    let (answer, checks) = (report.answer(), report.gate());
    let sentences = [answer.advice, answer.difference, answer.contrast, Some(answer.basis)];
    let said = inert(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" "));
    let (verdict, listed) = match checks.iter().all(|check| check.has_passed) {
        _ if report.findings.hypotheses.is_empty() => (answer.label, &[][..]),
        true => ("the gate passes", &checks[..]),
        false => ("the gate fails", &checks[..]),
    };
    let mut text =
        format!("### Study “{}”: {verdict}\n\n**{}**\n\n{said}\n\n", inert(&report.name), inert(&answer.headline));
    for check in listed {
        let sign = if check.has_passed { '✅' } else { '❌' };
        text += &format!("- {sign} {} — {}\n", inert(&check.name), inert(&check.detail));
    }
    text
}

pub fn markdown(report: &Report) -> String {
    let line =
        |cells: &Vec<String>| format!("| {} |\n", cells.iter().map(|cell| inert(cell)).collect::<Vec<_>>().join(" | "));
    let table = |(caption, cells): (String, Cells)| {
        let body: String = cells[1..].iter().map(line).collect();
        format!("{}\n\n{}|{}\n{body}", inert(&caption), line(&cells[0]), " --- |".repeat(cells[0].len()))
    };
    [summary(report)].into_iter().chain(tables(report).into_iter().map(table)).collect::<Vec<_>>().join("\n")
}

/// Needs the booktabs package.
pub fn latex(report: &Report) -> String {
    let inert = |text: &String| {
        escaped(text, |character| match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => Some(format!("\\{character}")),
            '\\' => Some(r"\textbackslash{}".into()),
            '~' => Some(r"\textasciitilde{}".into()),
            '^' => Some(r"\textasciicircum{}".into()),
            '<' | '>' | '|' => Some(format!("${character}$")),
            // After a line's end, these would be read as its options.
            '[' | '*' => Some(format!("{{{character}}}")),
            _ => None,
        })
    };
    let line = |cells: &Vec<String>| format!("{} \\\\\n", cells.iter().map(inert).collect::<Vec<_>>().join(" & "));
    let table = |(caption, cells): (String, Cells)| {
        let (columns, body) = ("r".repeat(cells[0].len() - 3), cells[1..].iter().map(line).collect::<String>());
        format!(
            "\\begin{{table}}\n\\centering\n\\caption{{{}}}\n\\begin{{tabular}}{{lll{columns}}}\n\\toprule\n{}\\midrule\n{body}\
             \\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n",
            inert(&caption),
            line(&cells[0])
        )
    };
    tables(report).into_iter().map(table).collect::<Vec<_>>().join("\n")
}
