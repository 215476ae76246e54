//! Two runs, paired on the tasks that they share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use rtin_core::metric;
use rtin_core::text::{counted, excerpt, printable};
use serde::Serialize;
use serde_json::{Value, json};

use crate::figures::plain_table;
use crate::figures::{amount, interval_by, percent, points};
use crate::receipt::ResultState;
use crate::report::Report;
use crate::statistics::{Method, mean};
use crate::stored::Stored;
use crate::table::Series;
use crate::{AnalysisError, Bundle};

#[derive(Debug, Serialize)]
pub struct Side {
    pub run_id: String,
    pub name: String,
    pub result_state: ResultState,
    pub is_fixture: bool,
    pub tasks: u32,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub field: String,
    pub a: Option<String>,
    pub b: Option<String>,
}

/// The mean over tasks of B's value less A's.
#[derive(Debug, Serialize)]
pub struct Change {
    pub a_model: String,
    pub b_model: String,
    pub a_condition: String,
    pub condition: String,
    pub budget: Option<String>,
    pub metric: &'static str,
    pub n: u32,
    pub a_mean: Option<f64>,
    pub b_mean: Option<f64>,
    pub estimate: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub method: Method,
}

/// Every comparison across runs is exploratory.
#[derive(Debug, Serialize)]
pub struct Compared {
    pub a: Side,
    pub b: Side,
    /// Those with the same id and content.
    pub shared_tasks: usize,
    pub differences: Vec<Difference>,
    pub comparisons: Vec<Change>,
    pub warnings: Vec<String>,
}

fn flatten(name: String, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| flatten(format!("{name}.{key}"), value, into)),
        Value::Null => {}
        other => drop(into.insert(name, other.as_str().map_or_else(|| other.to_string(), str::to_owned))),
    }
}

/// All that can change a row's result, by name.
fn settings(stored: &Stored) -> BTreeMap<String, String> {
    let (state, mut all) = (stored.state(), BTreeMap::new());
    let manifest = state.manifest();
    let study = json!({
        "suite": manifest.suite, "seed": manifest.seed, "repeats": manifest.repeats, "budgets": manifest.budgets,
        "catalog_sizes": manifest.catalog_sizes, "protocol": manifest.protocol, "files": manifest.blobs,
    });
    flatten("study".into(), &study, &mut all);
    for (name, data) in &manifest.suite_data {
        flatten(name.clone(), data, &mut all);
    }
    flatten("scorer".into(), &json!(manifest.scorer), &mut all);
    for condition in &manifest.conditions {
        let roles: Vec<_> = manifest
            .lineups
            .iter()
            .filter(|lineup| lineup.conditions.contains(&condition.label))
            .flat_map(|lineup| &lineup.roles)
            .collect();
        flatten(
            format!("condition[{}]", condition.label),
            &json!({"runs": condition.id, "roles": (!roles.is_empty()).then_some(roles), "templates": condition.templates, "sampling": condition.sampling}),
            &mut all,
        );
    }
    for spec in &manifest.models {
        let name = if manifest.models.len() == 1 { String::new() } else { format!("[{}]", spec.name) };
        flatten(format!("model{name}"), &json!(spec), &mut all);
        flatten(format!("model{name}.served_as"), &json!(state.served_names().get(&spec.name)), &mut all);
        flatten(format!("pin{name}"), &json!(state.pin(&spec.name).map(|pin| pin.fields())), &mut all);
    }
    all
}

/// Series pair by condition, budget and model. An axis on which each run has one value pairs whatever its names.
fn pairs<'a>(a: &'a [Series<'a>], b: &'a [Series<'a>]) -> Vec<(&'a Series<'a>, &'a Series<'a>)> {
    let axes = |series: &Series<'_>| {
        let key = series.row.key();
        [key.model, key.condition, key.budget.unwrap_or_default()]
    };
    let is_single =
        |all: &[Series<'_>], axis: usize| all.iter().all(|series| axes(series)[axis] == axes(&all[0])[axis]);
    let free = [0, 1, 2].map(|axis| is_single(a, axis) && is_single(b, axis));
    let agree = |series: &Series<'_>, other: &Series<'_>| {
        (0..3).all(|axis| free[axis] || axes(series)[axis] == axes(other)[axis])
    };
    a.iter().filter_map(|series| Some((series, b.iter().find(|other| agree(series, other))?))).collect()
}

fn side(bundle: &Bundle, warnings: &mut Vec<String>) -> Result<Side, AnalysisError> {
    let report = Report::of(bundle)?;
    let (rows, run) = (report.findings.rows, &report.run_id);

    let doubts = [
        (report.uses_fixture(), format!("Run {run} is a fixture run, so no figure here is model performance.")),
        (report.result_state == ResultState::Invalid, format!("Run {run} is invalid: {}.", report.result_reason)),
        (rows.error > 0, format!("Run {run} has {} in error, scored as failing.", counted(rows.error, "row"))),
        (rows.missing > 0, format!("Run {run} has {} missing, and left out.", counted(rows.missing, "row"))),
    ];
    warnings.extend(doubts.into_iter().filter_map(|(applies, doubt)| applies.then_some(doubt)));
    let (is_fixture, tasks) = (report.uses_fixture(), report.findings.tasks);
    Ok(Side { run_id: report.run_id, name: report.name, result_state: report.result_state, is_fixture, tasks })
}

pub fn compare(a_bundle: &Bundle, b_bundle: &Bundle) -> Result<Compared, AnalysisError> {
    let unsuited = |why: &str| Err(AnalysisError::Unsuited(why.to_owned()));
    let (a, b) = (Stored::open(a_bundle)?, Stored::open(b_bundle)?);
    let (manifest, b_tasks) = (a.state().manifest(), b.tasks()?);
    let places: HashMap<_, _> = b_tasks.iter().zip(0..).collect();
    let in_b: Vec<Option<usize>> = a.tasks()?.iter().map(|task| places.get(task).copied()).collect();
    let (a_series, b_series) = (a.table.series(), b.table.series());
    let paired = pairs(&a_series, &b_series);
    if in_b.iter().all(Option::is_none) {
        return unsuited("the runs have no task with the same id and content, so nothing can be paired");
    } else if paired.is_empty() {
        return unsuited("the runs have no condition, budget and model in common");
    } else if paired
        .iter()
        .any(|(a, b)| a.row.condition.sampling.ranks_choices != b.row.condition.sampling.ranks_choices)
    {
        return unsuited(
            "one run ranks options by likelihood and the other generates its answers, which are two measures",
        );
    } else if manifest.catalog_sizes != b.state().manifest().catalog_sizes {
        return unsuited("the runs have different catalog sizes, over which a task's value is averaged");
    }

    let design = a.table.design().widened();
    let change = |(series, other): (&Series<'_>, &Series<'_>), metric: &'static str| {
        let a_means = a.table.task_means(&series.arms, a.table.metric_position(metric)?);
        let b_means = b.table.task_means(&other.arms, b.table.metric_position(metric)?);
        let both: Vec<_> =
            a_means.iter().zip(&in_b).map(|(a_mean, place)| a_mean.zip(*b_means.get((*place)?)?)).collect();
        let differences: Vec<_> = both.iter().map(|pair| pair.map(|(a, b)| b - a)).collect();
        let found = design.estimate(&differences, (metric == metric::PASSED).then_some((-1.0, 1.0)))?;
        let ((ci_low, ci_high), a_key, key) = (found.interval.unzip(), series.row.key(), other.row.key());
        Some(Change {
            a_model: a_key.model,
            b_model: key.model,
            a_condition: a_key.condition,
            condition: key.condition,
            budget: key.budget,
            metric,
            n: found.tasks,
            a_mean: mean(both.iter().flatten().map(|(a, _)| *a)),
            b_mean: mean(both.iter().flatten().map(|(_, b)| *b)),
            estimate: found.mean,
            ci_low,
            ci_high,
            method: found.method,
        })
    };
    let changes = paired.iter().flat_map(|pair| [metric::PASSED, metric::TOTAL_TOKENS].map(|name| change(*pair, name)));

    let (a_settings, b_settings) = (settings(&a), settings(&b));
    let fields: BTreeSet<_> = a_settings.keys().chain(b_settings.keys()).collect();
    let difference = |field: &String| Difference {
        field: field.clone(),
        a: a_settings.get(field).cloned(),
        b: b_settings.get(field).cloned(),
    };
    let mut warnings = Vec::new();
    Ok(Compared {
        a: side(a_bundle, &mut warnings)?,
        b: side(b_bundle, &mut warnings)?,
        shared_tasks: in_b.iter().flatten().count(),
        differences: fields.into_iter().map(difference).filter(|setting| setting.a != setting.b).collect(),
        comparisons: changes.flatten().collect(),
        warnings,
    })
}

impl fmt::Display for Compared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = [("A", &self.a), ("B", &self.b)]
            .map(|(letter, side)| {
                format!(
                    "{letter}: {} (run {}), {}, {}",
                    side.name,
                    side.run_id,
                    side.result_state.name(),
                    counted(side.tasks.into(), "task")
                )
            })
            .into();
        lines.extend(self.warnings.iter().cloned());
        let shown = |value: &Option<String>| value.as_ref().map_or("unset".to_owned(), |value| excerpt(value, 48));
        let differences =
            self.differences.iter().map(|setting| vec![setting.field.clone(), shown(&setting.a), shown(&setting.b)]);
        lines.push(match self.differences.is_empty() {
            true => "\nTheir pins and settings are the same.".to_owned(),
            false => format!("\n{}", plain_table(&["what differs", "A", "B"], differences)),
        });
        let row = |found: &Change| {
            let is_rate = found.metric == metric::PASSED;
            let [level, change]: [fn(f64) -> String; 2] = if is_rate { [percent, points] } else { [amount, amount] };
            let either = |a: &String, b: &String| if a == b { b.clone() } else { format!("{a} > {b}") };
            vec![
                either(&found.a_model, &found.b_model),
                either(&found.a_condition, &found.condition),
                found.budget.clone().unwrap_or_default(),
                found.metric.to_owned(),
                found.a_mean.map(level).unwrap_or_default(),
                found.b_mean.map(level).unwrap_or_default(),
                change(found.estimate),
                interval_by(found.method, found.ci_low, found.ci_high, change),
            ]
        };
        let header = ["model", "condition", "budget", "metric", "A", "B", "B less A", "95% interval"];
        lines.push(format!("\nPaired on {}, and exploratory:", counted(self.shared_tasks as u64, "shared task")));
        lines.push(plain_table(&header, self.comparisons.iter().map(row)));
        f.write_str(&printable(&lines.join("\n")))
    }
}
