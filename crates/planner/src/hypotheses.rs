//! Registers a study's hypotheses, with every default written out.

use rtin_core::manifest::{CostView, Hypothesis, Lineup};
use rtin_core::metric::{self, MetricSpec, Scale};
use rtin_core::study::{HypothesisTable, Study, StudyError};
use rtin_core::text::suggest;

pub fn register(study: &Study, lineups: &[Lineup], metrics: &[MetricSpec]) -> Result<Vec<Hypothesis>, StudyError> {
    let tables = study.hypothesis.iter().enumerate();
    tables.map(|(n, table)| register_one(&format!("hypothesis[{n}]"), table, study, lineups, metrics)).collect()
}

fn known(key: String, name: &str, names: &[&str]) -> Result<String, StudyError> {
    if names.contains(&name) {
        return Ok(name.to_owned());
    }
    Err(StudyError::at(key, format!("the study has no \"{name}\"; {}", suggest(name, names))))
}

fn register_one(
    key: &str,
    table: &HypothesisTable,
    study: &Study,
    lineups: &[Lineup],
    metrics: &[MetricSpec],
) -> Result<Hypothesis, StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    let choose = |name: &str, names: &[&str]| StudyError::at(at(name), format!("say which: {}", names.join(", ")));

    let studied = || lineups.iter().filter(|lineup| !lineup.reference);
    let conditions = study.conditions.iter().filter(|label| studied().any(|lineup| lineup.conditions.contains(label)));
    let conditions: Vec<_> = conditions.map(String::as_str).collect();
    let mut baselines: Vec<_> = study.baselines.iter().map(String::as_str).collect();
    baselines.extend(conditions.first().filter(|_| baselines.is_empty()));
    let baseline = table.baseline.as_deref().unwrap_or(baselines[0]);
    let Some(place) = baselines.iter().position(|label| *label == baseline) else {
        return Err(StudyError::at(at("baseline"), format!("add \"{baseline}\" to the study's `baselines`")));
    };
    if baselines[..=place].contains(&table.condition.as_str()) {
        return Err(StudyError::at(at("condition"), "this is the baseline; name a condition to compare with it"));
    }
    let condition = known(at("condition"), &table.condition, &conditions)?;

    let metric_names: Vec<_> = metrics.iter().map(|spec| spec.name.as_str()).collect();
    let metric = known(at("metric"), table.metric.as_deref().unwrap_or(metric::PASSED), &metric_names)?;
    let is_rate = metrics.iter().any(|spec| spec.name == metric && spec.scale.is_rate());
    if is_rate && table.margin.abs() >= 1.0 {
        return Err(StudyError::at(at("margin"), "a rate's margin is a fraction, such as 0.05 for five points"));
    }

    let budgets: Vec<_> = study.budget.iter().map(|budget| budget.name.as_str()).collect();
    let budget = match (&table.budget, budgets.as_slice()) {
        (Some(name), _) => Some(known(at("budget"), name, &budgets)?),
        (None, []) => None,
        (None, [only]) => Some((*only).to_owned()),
        (None, _) => return Err(choose("budget", &budgets)),
    };

    let mut models: Vec<_> = studied().map(|lineup| lineup.model.as_str()).collect();
    models.dedup();
    let model = match (&table.model, models.as_slice()) {
        (Some(name), _) => known(at("model"), name, &models)?,
        (None, [first, others @ ..]) if others.is_empty() || study.model.is_some() => (*first).to_owned(),
        (None, _) => return Err(choose("model", &models)),
    };
    let default_view = metrics.iter().find(|spec| spec.name == metric).map(CostView::default_for);
    Ok(Hypothesis {
        model,
        condition,
        baseline: (baselines.len() > 1).then(|| baseline.to_owned()),
        metric,
        budget,
        direction: table.direction.unwrap_or_default(),
        margin: table.margin,
        view: table.view.or(default_view),
    })
}

/// Hypotheses that would hold when the condition does worse, perhaps unmeant.
pub fn doubts(study: &Study, metrics: &[MetricSpec]) -> Vec<String> {
    let less_is_better =
        |name: &&String| metrics.iter().any(|spec| spec.name == **name && spec.scale != Scale::GoodRate);
    let undirected = study.hypothesis.iter().filter(|table| table.direction.is_none());
    let doubt = |name| format!("the hypothesis on {name} holds when it rises; for a fall, add direction = \"below\"");
    undirected.filter_map(|table| table.metric.as_ref()).filter(less_is_better).map(doubt).collect()
}
