//! The written cases. Each has documents of its own, and makes one task or one pair of twins.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::CorpusError;
use super::dice::Dice;
use super::key::{keyed, wrong_records};
use super::marks::Marked;
use super::records::{MISSING_VALUES, equals, holds_only, object_of};
use super::scenario::capitalised;
use super::work::{BLOCKING, Stated, Work};
use crate::task::{Check, Fact, Family, Requirement, Task};

macro_rules! areas {
    ($($area:literal)+) => {
        &[$(($area, include_str!(concat!("../../corpus/cases/", $area, ".toml")))),+]
    };
}

const AREAS: &[(&str, &str)] = areas!(
    "care" "civic" "computing" "crafts" "family-life" "farming" "fieldwork" "food" "heritage" "hiring" "housing"
    "laboratories" "logistics" "media" "money" "sport" "trade" "travel"
);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Area {
    case: Vec<Case>,
}

/// Every `by` names marked passages of `sources`, as [`Marked::links`] reads them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    id: String,
    family: Family,
    tier: String,
    dev: bool,
    input: String,
    sources: String,
    ask: Vec<Ask>,
    prohibited: Vec<String>,

    /// Each is "id: doing it".
    steps: Vec<String>,
    /// A step, one that waits for it, and a `by`.
    before: Vec<[String; 3]>,
    apart: Vec<Steps>,
    alone: Vec<Steps>,
    blocked: Vec<Steps>,
    most_at_once: Option<usize>,
    goals: Vec<String>,
    /// A shortest valid plan.
    stages: Vec<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ask {
    text: String,
    /// A synthesis has these, or is `unmet`.
    facts: Vec<Finding>,
    unmet: bool,

    field: String,
    value: Value,
    also: Vec<String>,
    options: Vec<String>,
    by: String,
    /// The value that a closure task's second twin lacks.
    gap: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Finding {
    value: Value,
    also: Vec<String>,
    by: String,
    open: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steps {
    steps: Vec<String>,
    by: String,
}

impl Ask {
    /// Every value may be null, so that the schema does not show which is missing.
    fn schema(&self) -> Value {
        match &self.value {
            Value::Array(_) => json!({"type": ["array", "null"], "items": {"type": "string", "enum": self.options}}),
            Value::String(_) if !self.options.is_empty() => {
                json!({"enum": self.options.iter().map(Some).chain([None]).collect::<Vec<_>>()})
            }
            Value::String(_) => json!({"type": ["string", "null"]}),
            Value::Bool(_) => json!({"type": ["boolean", "null"]}),
            _ => json!({"type": ["number", "null"]}),
        }
    }

    fn check(&self) -> Check {
        let path = format!("/{}", self.field);
        match &self.value {
            Value::Array(items) => holds_only(path, &items.iter().filter_map(Value::as_str).collect::<Vec<_>>()),
            Value::String(text) if self.options.is_empty() => {
                let cases = |text: &String| [text.clone(), text.to_lowercase(), capitalised(text)];
                let mut spellings: Vec<_> = [text].into_iter().chain(&self.also).flat_map(cases).collect();
                spellings.sort_unstable();
                spellings.dedup();
                Check { path, equals: None, schema: Some(json!({"enum": spellings})) }
            }
            value => equals(path, value.clone()),
        }
    }
}

impl Case {
    fn synthesis(&self, marked: Marked) -> Result<Task, CorpusError> {
        let mut requirements = Vec::new();
        for ask in &self.ask {
            let mut requirement = Requirement { satisfiable: !ask.unmet, ..Requirement::saying(ask.text.clone()) };
            for Finding { value, also, by, open } in &ask.facts {
                let mut links = marked.links(by)?;
                let spans = links.pop().unwrap_or_default();
                requirement.facts.push(Fact {
                    value: value.clone(),
                    also: also.clone(),
                    spans,
                    links,
                    open_loop: *open,
                });
            }
            requirements.push(requirement);
        }
        Ok(keyed(Task { input: self.input.clone(), sources: marked.sources, ..Task::default() }, requirements, None))
    }

    fn record(&self, marked: Marked, is_planted: bool) -> Result<Task, CorpusError> {
        let (mut schema, mut artifact, mut requirements) = (Map::new(), Map::new(), Vec::new());
        for ask in &self.ask {
            let asked = Requirement::saying(format!("{} is {}", ask.field, ask.text));
            schema.insert(ask.field.clone(), ask.schema());
            if ask.gap && is_planted {
                artifact.insert(ask.field.clone(), Value::Null);
                let checks = vec![equals(format!("/{}", ask.field), Value::Null)];
                requirements.push(Requirement { checks, satisfiable: false, ..asked });
            } else {
                artifact.insert(ask.field.clone(), ask.value.clone());
                requirements.push(Requirement { checks: vec![ask.check()], evidence: marked.links(&ask.by)?, ..asked });
            }
        }
        let first_path = format!("/{}", artifact.keys().next().map_or("", String::as_str));
        let artifact = Value::from(artifact);
        let wrong = wrong_records(&artifact, &first_path, self.prohibited.first().map_or("", String::as_str));
        let task = Task {
            input: format!("{} {MISSING_VALUES}", self.input),
            sources: marked.sources,
            schema: Some(object_of(schema)),
            prohibited: self.prohibited.clone(),
            ..Task::default()
        };
        Ok(keyed(task, requirements, Some((artifact, wrong))))
    }

    fn planning(&self, marked: Marked) -> Result<Task, CorpusError> {
        let stated = |steps: &[String], by| marked.links(by).map(|evidence| Stated { steps: steps.to_vec(), evidence });
        let mut work = Work {
            stages: self.stages.clone(),
            before: self.before.iter().map(|wait| stated(&wait[..2], &wait[2])).collect::<Result<_, _>>()?,
            apart: self.apart.iter().map(|group| stated(&group.steps, &group.by)).collect::<Result<_, _>>()?,
            alone: self.alone.iter().map(|group| stated(&group.steps, &group.by)).collect::<Result<_, _>>()?,
            most_at_once: self.most_at_once,
            // A stage to spare, for a reader who takes one more order for granted than the writer did.
            most_stages: self.stages.len() + usize::from(self.tier != "easy"),
            goals: Vec::new(),
        };
        let is_planned = |step: &&String| self.stages.iter().any(|stage| stage.contains(step));
        if let Some(step) = self.blocked.iter().flat_map(|blocked| &blocked.steps).find(is_planned) {
            return Err(CorpusError::BlockedStep(step.clone()));
        }
        // They are written in an order that would give the plan away.
        let mut dice = Dice::of(["steps", "of", "case", &self.id]);
        let steps = dice.shuffled(self.steps.iter().filter_map(|step| step.split_once(": ")));
        for (id, _) in steps.iter().filter(|(id, _)| self.goals.iter().any(|goal| goal == id)) {
            work.goals.push((format!("the step {id} gets done"), vec![(*id).to_owned()]));
        }
        let legend: Vec<_> = steps.iter().map(|(id, does)| format!("{id} ({does})")).collect();
        let input = format!("{} Steps: {}. Each takes one stage. {BLOCKING}", self.input, legend.join(", "));
        Ok(work.task(Task { input, sources: marked.sources, ..Task::default() }))
    }

    fn task(&self, is_planted: bool) -> Result<Task, CorpusError> {
        let marked = Marked::read(&self.sources, is_planted)?;
        match self.family {
            Family::Synthesis => self.synthesis(marked),
            Family::Planning => self.planning(marked),
            _ => self.record(marked, is_planted),
        }
    }
}

pub fn tasks(split: &str) -> Result<Vec<Task>, CorpusError> {
    let mut tasks = Vec::new();
    for (area, text) in AREAS {
        let Area { case: cases } = toml::from_str(text)?;
        for case in cases.iter().filter(|case| case.dev == (split == "dev")) {
            let cluster = format!("{area}-{}", case.id);
            let twins: &[_] =
                if case.family == Family::Closure { &[(false, "-met"), (true, "-unmet")] } else { &[(false, "")] };
            for (is_planted, suffix) in twins {
                let task = Task {
                    id: format!("{split}-{cluster}{suffix}"),
                    family: case.family,
                    cluster: Some(cluster.clone()),
                    split: Some(split.to_owned()),
                    tier: Some(case.tier.clone()),
                    ..case.task(*is_planted)?
                };
                task.check()?;
                tasks.push(task);
            }
        }
    }
    Ok(tasks)
}
