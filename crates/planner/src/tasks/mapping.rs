//! Turns a benchmark's records into tasks, by its expressions.

use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, Expression, UndefinedBehavior};
use rtin_core::Digest;
use rtin_eval::benchmark::Benchmark;
use rtin_eval::question::letter;
use serde_json::{Map, Value};

use super::record::{Cell, Record};

pub(super) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_fuel(Some(1_000_000));
    environment.add_filter("letter", |index: minijinja::Value| {
        let position =
            index.to_string().parse().map_err(|_| Error::new(ErrorKind::InvalidOperation, "it is no index"))?;
        Ok::<_, Error>(letter(position).to_string())
    });
    environment.add_filter("position_in", |item: minijinja::Value, list: Vec<minijinja::Value>| {
        list.iter().position(|other| *other == item)
    });
    environment
}

pub(super) struct Mapping<'a> {
    fields: Vec<(&'a str, Expression<'a, 'a>)>,
    scored: Option<Expression<'a, 'a>>,
    shuffles: bool,
}

/// The order depends on the question alone, so it is the same in every run.
fn shuffle(task: &mut Map<String, Value>) -> Option<()> {
    let (question, choices) = (task.get("input")?.to_string(), task.get("choices")?.as_array()?);
    let mut order: Vec<usize> = (0..choices.len()).collect();
    order.sort_by_key(|position| Digest::of_parts([&question, &position.to_string()]));
    let right = order
        .iter()
        .position(|position| task.get("target").is_some_and(|target| *target == letter(*position).to_string()))?;
    task["choices"] = order.iter().map(|position| choices[*position].clone()).collect();
    task["target"] = letter(right).to_string().into();
    Some(())
}

impl<'a> Mapping<'a> {
    /// `None` if the benchmark's records are tasks as they stand.
    pub fn new(
        benchmark: &'a Benchmark,
        environment: &'a Environment<'a>,
        is_scored: bool,
    ) -> Result<Option<Self>, String> {
        let compile = |name: &str, source: &'a str| {
            environment.compile_expression(source).map_err(|error| format!("the benchmark's `{name}`: {error}"))
        };
        let mut fields = Vec::new();
        for (name, source) in &benchmark.fields {
            // A scored task must not carry its worked reply.
            if name != "reply" || !is_scored {
                fields.push((name.as_str(), compile(name, source)?));
            }
        }
        let scored =
            benchmark.scored.as_deref().filter(|_| is_scored).map(|source| compile("scored", source)).transpose()?;
        Ok((!fields.is_empty()).then_some(Self { fields, scored, shuffles: benchmark.shuffle }))
    }

    /// The task as JSON, or `None` for a record that is passed over. `row` counts from 0 within the benchmark's file.
    pub fn task(&self, record: &Record<'_>, path: &Path, row: usize) -> Result<Option<String>, String> {
        let mut values = Map::new();
        for (name, cell) in &record.cells {
            let value = match cell {
                Cell::Text(text) => (*text).into(),
                Cell::Json(raw) => serde_json::from_str(raw.get()).map_err(|error| error.to_string())?,
            };
            values.insert(name.trim().to_owned(), value);
        }
        let names = Vec::from_iter(values.keys().cloned()).join(", ");
        let file = path.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or("").to_owned();
        values.extend([
            ("record".to_owned(), values.clone().into()),
            ("file".to_owned(), file.into()),
            ("row".to_owned(), row.into()),
        ]);
        let context = minijinja::Value::from(Serde(values));
        let unfit = |name: &str, why: String| {
            format!("the benchmark's `{name}` cannot be made of this record ({why}); it has {names}")
        };
        if let Some(scored) = &self.scored
            && !scored.eval(context.clone()).map_err(|error| unfit("scored", error.to_string()))?.is_true()
        {
            return Ok(None);
        }
        let mut task = Map::new();
        for (name, expression) in &self.fields {
            let value = expression.eval(context.clone()).map_err(|error| unfit(name, error.to_string()))?;
            if value.is_undefined() && ["input", "target", "choices"].contains(name) {
                return Err(unfit(name, "a column is missing".into()));
            }
            task.insert((*name).to_owned(), serde_json::to_value(value).map_err(|error| error.to_string())?);
        }
        if self.shuffles {
            shuffle(&mut task).ok_or("its choices cannot be shuffled, since its target is not one of their letters")?;
        }
        Ok(Some(Value::Object(task).to_string()))
    }
}
