//! Registers a study's hypotheses, with every default written out.

use rtin_core::manifest::{CostView, Hypothesis, Layout, Row};
use rtin_core::metric::{self, MetricSpec, Scale};
use rtin_core::study::{HypothesisTable, Study, StudyError};
use rtin_core::text::suggest;

use crate::suite::Plan;

pub fn register(study: &Study, layout: &Layout, plan: &dyn Plan) -> Result<Vec<Hypothesis>, StudyError> {
    let mut claims = Vec::new();
    for (position, table) in study.hypothesis.iter().enumerate() {
        claims.push(Registration { key: format!("hypothesis[{position}]"), table, study, layout }.claim(plan)?);
    }
    Ok(claims)
}

struct Registration<'a> {
    key: String,
    table: &'a HypothesisTable,
    study: &'a Study,
    layout: &'a Layout,
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}

fn budget_name<'a>(row: &Row<'a>) -> Option<&'a str> {
    row.budget.map(|budget| budget.name.as_str())
}

impl<'a> Registration<'a> {
    fn error(&self, key: &str, problem: impl Into<String>) -> StudyError {
        StudyError::at(format!("{}.{key}", self.key), problem)
    }

    fn require_known(&self, key: &str, name: &str, names: &[&str]) -> Result<(), StudyError> {
        let unknown = || self.error(key, format!("the study has no \"{name}\"; {}", suggest(name, names)));
        if names.contains(&name) { Ok(()) } else { Err(unknown()) }
    }

    /// The first row of one side. A model or budget that the condition names itself needs no saying.
    fn side(&self, key: &str, label: &str, budget: Option<&String>) -> Result<Row<'a>, StudyError> {
        let mut rows: Vec<_> = self.layout.arms().filter(|row| !row.lineup.reference).collect();
        self.require_known(key, label, &distinct(rows.iter().map(|row| row.condition.label.as_str())))?;
        if let Some(model) = &self.table.model {
            self.require_known("model", model, &distinct(rows.iter().map(|row| row.lineup.model.as_str())))?;
        }
        if let Some(budget) = budget {
            self.require_known("budget", budget, &distinct(rows.iter().filter_map(budget_name)))?;
        }
        rows.retain(|row| row.condition.label == label);

        let models = distinct(rows.iter().map(|row| row.lineup.model.as_str()));
        let model = match self.table.model.as_deref().filter(|name| models.contains(name)) {
            Some(stated) => stated,
            None if models.len() == 1 || self.study.model.is_some() => models[0],
            None => return Err(self.error("model", format!("say which: {}", models.join(", ")))),
        };
        rows.retain(|row| row.lineup.model == model);

        let budgets = distinct(rows.iter().filter_map(budget_name));
        match rows.iter().find(|row| budget.is_some() && budget_name(row) == budget.map(String::as_str)) {
            Some(row) => Ok(*row),
            None if budgets.len() <= 1 => Ok(rows[0]),
            None => Err(self.error("budget", format!("say which: {}", budgets.join(", ")))),
        }
    }

    fn claim(&self, plan: &dyn Plan) -> Result<Hypothesis, StudyError> {
        let (table, manifest) = (self.table, self.layout.manifest());
        // With only another budget named, a condition is compared with itself.
        let usual = if table.baseline_budget.is_some() { &table.condition } else { &manifest.conditions[0].label };
        let baseline_budget = table.baseline_budget.as_ref().or(table.budget.as_ref());
        let row = self.side("condition", &table.condition, table.budget.as_ref())?;
        let baseline = self.side("baseline", table.baseline.as_ref().unwrap_or(usual), baseline_budget)?;
        if row.index == baseline.index {
            return Err(self.error("condition", "this is the baseline; name a condition to compare with it"));
        }

        let metric = table.metric.as_deref().unwrap_or(metric::PASSED);
        let names: Vec<_> = manifest.metrics.iter().map(|spec| spec.name.as_str()).collect();
        self.require_known("metric", metric, &names)?;
        let spec = manifest.metric(metric);
        if spec.is_some_and(|spec| spec.scale.is_rate()) && table.margin.abs() >= 1.0 {
            return Err(self.error("margin", "a rate's margin is a fraction, such as 0.05 for five points"));
        }
        if let Some(why) = [row, baseline].iter().find_map(|side| plan.never_measures(metric, side.condition)) {
            return Err(self.error("metric", format!("it would be null in every row, since {why}")));
        }
        // Tokens of two models never match, so a contrast of models is about quality.
        let is_supplied = row.condition.is_recorded() || baseline.condition.is_recorded();
        if is_supplied && table.view.is_some_and(|view| view != CostView::None) {
            return Err(self.error("view", "what supplied replies cost is unknown; remove this key"));
        }
        let has_common_cost =
            !is_supplied && (manifest.cost.spans_models() || row.model.weights_name() == baseline.model.weights_name());
        let default_view = if has_common_cost { spec.map(CostView::default_for) } else { Some(CostView::None) };
        let (key, baseline_key) = (row.key(), baseline.key());
        Ok(Hypothesis {
            model: key.model,
            condition: key.condition,
            budget: key.budget,
            baseline: Some(baseline_key.condition),
            baseline_model: Some(baseline_key.model),
            baseline_budget: baseline_key.budget,
            metric: metric.to_owned(),
            direction: table.direction.unwrap_or_default(),
            margin: table.margin,
            view: table.view.or(default_view),
        })
    }
}

/// Hypotheses that would hold when the condition does worse, perhaps unmeant.
pub fn doubts(study: &Study, metrics: &[MetricSpec]) -> Vec<String> {
    let less_is_better =
        |name: &&String| metrics.iter().any(|spec| spec.name == **name && spec.scale != Scale::GoodRate);
    let undirected = study.hypothesis.iter().filter(|table| table.direction.is_none());
    let doubt = |name| format!("the hypothesis on {name} holds when it rises; for a fall, add direction = \"below\"");
    undirected.filter_map(|table| table.metric.as_ref()).filter(less_is_better).map(doubt).collect()
}
