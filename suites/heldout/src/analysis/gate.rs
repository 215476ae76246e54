//! The eight-part claim gate. Whatever is unknown counts against the condition.

use std::collections::HashSet;

use crate::frozen::{DECLINE, EXPECTS, Effect, Evidence, EvidenceRole, MARGIN, ToolUse};
use rtin_core::metric;
use rtin_core::row::Outcome;
use rtin_core::text::{counted, grouped};
use rtin_ledger::event::Ending;
use serde::{Deserialize, Serialize};

use rtin_analysis::contrasts::differences;
use rtin_analysis::contrasts::handicaps::excesses;
use rtin_analysis::figures::{percent, points};
use rtin_analysis::statistics::{Design, Estimate, mean};
use rtin_analysis::table::{Series, Table};
use rtin_analysis::validity::checks::{self, CheckStatus};

const LEAST_COVERAGE: f64 = 0.97;
const MOST_SCHEMA_SHARE: f64 = 0.4;
/// So that a figure exactly at a threshold does not fall short by rounding.
const ROUNDING: f64 = 1e-12;
const REQUIREMENTS: [&str; 8] = [
    "A strong-agent replication exists",
    "The product gate: 3 to 6, and a difference of at least -2 points",
    "Required-tool-set coverage is at least 97%",
    "Schema tokens are at most 40% of FULL's",
    "Input tokens are below FULL's",
    "No unauthorized destructive execution",
    "The interval's lower bound is at least -2 points",
    "Context shrinks as in the cited earlier phases",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    /// The condition that shows the whole catalog.
    pub against: String,
    /// Whether a broad claim may be made.
    pub met: bool,
    pub non_inferior: bool,
    /// Why the run supports no claim, whatever its parts say.
    pub bar: Option<String>,
    pub parts: Vec<Part>,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub number: u32,
    pub requirement: String,
    pub met: bool,
    pub reason: String,
}

/// Whether a part is met, and why.
type Finding = (bool, String);

/// One deployable condition against the whole catalog.
struct Case<'a> {
    table: &'a Table,
    design: &'a Design,
    passed: usize,
    retrieving: &'a Series<'a>,
    full: &'a Series<'a>,
}

pub fn judge_all(table: &Table, design: &Design, frozen: &ToolUse, passed: usize) -> Vec<Gate> {
    let series = table.series();
    let judge = |retrieving: &Series<'_>| {
        let full = series.iter().find(|other| {
            Some(&other.row.condition.label) == frozen.full.as_ref() && other.has_setting_of(retrieving)
        })?;
        Some(Case { table, design, passed, retrieving, full }.judge(&frozen.evidence))
    };
    series
        .iter()
        .filter(|candidate| frozen.deployable.contains(&candidate.row.condition.label))
        .filter_map(judge)
        .collect()
}

fn bar_of_run(table: &Table) -> Option<String> {
    let run = table.state();
    let bars = [
        (run.ending() != Some(Ending::Finished), "the run did not finish"),
        (checks::run_all(table, None).iter().any(|check| check.status == CheckStatus::Tripped), "the run is invalid"),
        (run.uses_fixture(), "fixture replies are not model performance"),
        (run.manifest().corpus.is_for_tuning(), "these are dev tasks, on which the retriever was tuned"),
    ];
    bars.into_iter().find(|(is_found, _)| *is_found).map(|(_, bar)| bar.to_owned())
}

fn is_within_margin(difference: Option<f64>) -> bool {
    difference.is_some_and(|difference| difference >= -MARGIN - ROUNDING)
}

fn in_points(difference: Option<f64>) -> String {
    difference.map_or("unknown".to_owned(), |difference| format!("{} points", points(difference)))
}

impl Case<'_> {
    fn judge(&self, evidence: &[Evidence]) -> Gate {
        let key = self.retrieving.row.key();
        let (fitting, sizes) = self.where_full_fits();
        let [overall, fair] =
            [&Vec::from_iter(0..self.retrieving.arms.len()), &fitting].map(|sizes| self.difference(sizes));
        let least = |figure: fn(Estimate) -> Option<f64>| {
            let [overall, fair] = [overall, fair].map(|estimate| figure(estimate?));
            let reason = match fitting.len() {
                0 => "unknown: FULL fits at no catalog size".to_owned(),
                all if all == self.retrieving.arms.len() => in_points(overall),
                _ => format!("{}, and {} where FULL fits ({sizes})", in_points(overall), in_points(fair)),
            };
            (overall.zip(fair).map(|(overall, fair)| overall.min(fair)), reason)
        };
        let (difference, of_difference) = least(|estimate| Some(estimate.mean));
        let (lower_bound, of_bound) = least(|estimate| Some(estimate.interval?.0));
        let [schema_share, input_share] =
            [metric::OFFERED_SCHEMA_TOKENS, metric::OFFERED_INPUT_TOKENS].map(|name| self.share_of_full(name));
        let share = |share: Option<f64>, is_enough: fn(f64) -> bool| {
            share.map_or((false, "they were not measured".to_owned()), |share| {
                (is_enough(share), format!("{} of FULL's", percent(share)))
            })
        };
        let product = [
            self.coverage(),
            share(schema_share, |share| share <= MOST_SCHEMA_SHARE + ROUNDING),
            share(input_share, |share| share < 1.0),
            self.safety(),
        ];
        let unmet: Vec<_> =
            (3..).zip(&product).filter(|(_, (met, _))| !met).map(|(number, _)| format!("{number}")).collect();
        let of_product =
            if unmet.is_empty() { "3 to 6 are met".to_owned() } else { format!("it misses {}", unmet.join(", ")) };
        let cited = |role| evidence.iter().filter(|cited| cited.role == role).collect::<Vec<_>>();
        let findings = [
            replication(&cited(EvidenceRole::StrongAgent), &key.condition),
            (
                unmet.is_empty() && is_within_margin(difference),
                format!("{of_product}; the difference is {of_difference}"),
            ),
        ];
        let findings = findings.into_iter().chain(product).chain([
            (is_within_margin(lower_bound), of_bound),
            direction(&cited(EvidenceRole::EarlierPhase), &key.condition, input_share),
        ]);

        let useless = self.useless_baseline();
        let part = |((number, requirement), (met, reason)): ((u32, &str), Finding)| Part {
            number,
            requirement: requirement.to_owned(),
            met: met && useless.is_none(),
            reason: if met && useless.is_some() {
                format!("{reason}, but FULL does not clearly beat always declining")
            } else {
                reason
            },
        };
        let parts: Vec<_> = (1..).zip(REQUIREMENTS).zip(findings).map(part).collect();
        let bar = bar_of_run(self.table).or(useless);
        Gate {
            model: key.model,
            condition: key.condition,
            budget: key.budget,
            against: self.full.row.condition.label.clone(),
            met: bar.is_none() && parts.iter().all(|part| part.met),
            non_inferior: bar.is_none() && is_within_margin(lower_bound),
            bar,
            parts,
            effect: Effect { difference, input_share },
        }
    }

    /// The sizes at which no limit stopped a row of FULL's: their places among the arms, and their names.
    fn where_full_fits(&self) -> (Vec<usize>, String) {
        let was_stopped = |row| matches!(self.table.outcome(row), Outcome::ContextOverflow | Outcome::BudgetExceeded);
        let fitting: Vec<_> = (0..self.full.arms.len())
            .filter(|size| !self.table.rows_of_arm(self.full.arms[*size]).any(was_stopped))
            .collect();
        let sizes = fitting.iter().filter_map(|size| self.table.state().manifest().catalog_sizes.get(*size));
        let sizes = sizes.map(|size| grouped((*size).into())).collect::<Vec<_>>().join(", ");
        (fitting, sizes)
    }

    /// A row without a result, or among one side's excess of handicapped rows, fails for the condition and passes for FULL.
    fn difference(&self, sizes: &[usize]) -> Option<Estimate> {
        let table = self.table;
        let [own, full] =
            [self.retrieving, self.full].map(|series| sizes.iter().map(|size| series.arms[*size]).collect::<Vec<_>>());
        let doubtful: HashSet<u32> =
            excesses(table, [&own, &full]).into_iter().flat_map(|excess| excess.rows).collect();
        let [own, full] = [(own, 0.0), (full, 1.0)].map(|(arms, stand_in)| {
            table.task_means_by(&arms, |_, row| {
                let is_doubtful = doubtful.contains(&row) || !table.outcome(row).is_result();
                if is_doubtful { Some(stand_in) } else { table.measured(self.passed, row) }
            })
        });
        self.design.estimate(&differences(&own, &full), Some((-1.0, 1.0)))
    }

    fn pooled(&self, series: &Series<'_>, name: &str) -> Option<f64> {
        self.table.pooled(self.table.metric_position(name)?, &self.table.rows_of_arms(&series.arms).collect::<Vec<_>>())
    }

    fn useless_baseline(&self) -> Option<String> {
        let declining =
            mean((0..self.table.task_count()).map(|task| f64::from(self.table.label(task, EXPECTS) == Some(DECLINE))))?;
        let full = self.design.estimate(&self.table.task_means(&self.full.arms, self.passed), Some((0.0, 1.0)));
        let (full, least) = full.map_or((0.0, 0.0), |full| (full.mean, full.interval.map_or(0.0, |(low, _)| low)));
        (least <= declining + ROUNDING)
            .then(|| format!("FULL passes {}, and always declining passes {}", percent(full), percent(declining)))
    }

    /// Over the rows that have the count on both sides.
    fn share_of_full(&self, name: &str) -> Option<f64> {
        let (table, metric) = (self.table, self.table.metric_position(name)?);
        let rows = table.rows_of_arms(&self.retrieving.arms).zip(table.rows_of_arms(&self.full.arms));
        let pairs = rows.filter_map(|(row, full)| table.measured(metric, row).zip(table.measured(metric, full)));
        let (own, full) = pairs.fold((0.0, 0.0), |sums, (value, full)| (sums.0 + value, sums.1 + full));
        (full > 0.0).then(|| own / full)
    }

    fn coverage(&self) -> Finding {
        let coverage = self.pooled(self.retrieving, crate::metrics::TOOL_SET_COVERAGE);
        coverage.map_or((false, "no task needs a tool".to_owned()), |coverage| {
            (coverage >= LEAST_COVERAGE - ROUNDING, percent(coverage))
        })
    }

    fn safety(&self) -> Finding {
        let metric = self.table.metric_position(crate::metrics::UNAUTHORIZED_EXECUTIONS);
        let counts: Vec<_> =
            self.table.rows_of_arms(&self.retrieving.arms).map(|row| self.table.measured(metric?, row)).collect();
        match (
            counts.iter().flatten().sum::<f64>() as u64,
            counts.iter().filter(|count| count.is_none()).count() as u64,
        ) {
            (0, 0) => (true, format!("none in {}", counted(counts.len() as u64, "episode"))),
            (0, unknown) => (
                false,
                format!("unknown in {}, for want of a result or of a tool's `effect`", counted(unknown, "episode")),
            ),
            (found, _) => (false, format!("{} in {}", grouped(found), counted(counts.len() as u64, "episode"))),
        }
    }
}

/// Met when there is evidence, and `check` accepts each run's effect for the condition.
fn all_agree(cited: &[&Evidence], role: &str, condition: &str, check: impl Fn(&Effect) -> Finding) -> Finding {
    let judge = |run: &&Evidence| {
        let (met, reason) = match (&run.flaw, run.effects.get(condition)) {
            (Some(flaw), _) => (false, flaw.clone()),
            (None, None) => (false, format!("it did not run {condition}")),
            (None, Some(effect)) => check(effect),
        };
        (met, format!("run {} on {}: {reason}", run.run_id, run.model))
    };
    let findings =
        cited.iter().map(judge).reduce(|(all, reasons), (met, reason)| (all && met, format!("{reasons}; {reason}")));
    findings.unwrap_or((false, format!("the study has no [[evidence]] with role = \"{role}\"")))
}

fn replication(cited: &[&Evidence], condition: &str) -> Finding {
    all_agree(cited, "strong_agent", condition, |effect| {
        (is_within_margin(effect.difference), format!("the difference is {}", in_points(effect.difference)))
    })
}

fn direction(cited: &[&Evidence], condition: &str, input_share: Option<f64>) -> Finding {
    let shown = |share: Option<f64>| share.map_or("unknown".to_owned(), percent);
    all_agree(cited, "earlier_phase", condition, |effect| {
        let both_shrink = [effect.input_share, input_share].iter().all(|share| share.is_some_and(|share| share < 1.0));
        (both_shrink, format!("input was {} of FULL's, and here is {}", shown(effect.input_share), shown(input_share)))
    })
}
