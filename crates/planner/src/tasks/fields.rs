//! Turns a record's cells into a task.

use std::collections::BTreeSet;

use rtin_core::limits;
use rtin_core::study::Columns;
use rtin_core::text::{closest, excerpt};
use rtin_suites::tsp::Task;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::git::Checkouts;
use super::{Cell, Record};

const MOST_IGNORED_NAMES: usize = 20;
const NESTED: [&str; 7] =
    ["sources", "schema", "prohibited", "requirements", "repository", "reference_result", "wrong_results"];

pub(super) fn plain_name(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\u{feff}').to_lowercase()
}

pub(super) struct FieldReader {
    /// Each field of a task, the column that holds it, and whether the study named that column.
    columns: Vec<(&'static str, String, bool)>,
    ignored: BTreeSet<String>,
    /// Renamed fields whose column some record has had.
    seen: BTreeSet<&'static str>,
    pub checkouts: Checkouts,
}

impl FieldReader {
    pub fn new(columns: &Columns, checkouts: Checkouts) -> Self {
        let renamed = |field| match field {
            "id" => columns.id.as_deref(),
            "input" => columns.input.as_deref(),
            "target" => columns.target.as_deref(),
            "match" => columns.r#match.as_deref(),
            "stratum" => columns.stratum.as_deref(),
            "cluster" => columns.cluster.as_deref(),
            _ => None,
        };
        let column = |field| (field, plain_name(renamed(field).unwrap_or(field)), renamed(field).is_some());
        Self { columns: Task::FIELDS.map(column).into(), ignored: BTreeSet::new(), seen: BTreeSet::new(), checkouts }
    }

    pub fn input_column(&self) -> String {
        self.columns.iter().filter(|(field, ..)| *field == "input").map(|(_, column, _)| column.as_str()).collect()
    }

    /// `position` counts from 1, and is the id of a task without one.
    pub fn read(&mut self, record: Record<'_>, position: usize) -> Result<Task, String> {
        let names: Vec<String> = record.cells.iter().map(|(name, _)| plain_name(name)).collect();
        let mut fields = Map::new();
        for (field, column, renamed) in &self.columns {
            let mut cells = names.iter().zip(&record.cells).filter(|(name, _)| *name == column);
            let Some((_, (_, cell))) = cells.next() else {
                let is_plain = !names.iter().any(|name| name == "requirements");
                if *field == "input" || (*field == "target" && is_plain) {
                    return Err(absent(field, column, &names));
                }
                continue;
            };
            if cells.next().is_some() {
                return Err(format!("`{column}` stands twice; keep one"));
            }
            if *renamed {
                self.seen.insert(field);
            }
            if let Some(value) = value_of(field, cell).map_err(|problem| format!("`{column}`: {problem}"))? {
                fields.insert((*field).to_owned(), value);
            }
        }
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            if self.ignored.len() < MOST_IGNORED_NAMES && self.columns.iter().all(|(_, column, _)| *column != name) {
                self.ignored.insert(name);
            }
        }
        fields.entry("id").or_insert_with(|| position.to_string().into());
        fields.entry("input").or_insert_with(|| "".into());
        if record.decimal_comma
            && fields.get("match").is_some_and(|kind| kind == "numeric")
            && let Some(Value::String(target)) = fields.get_mut("target").and_then(|targets| targets.get_mut(0))
        {
            *target = with_decimal_point(target)?;
        }
        if let Some(Value::Object(repository)) = fields.get_mut("repository") {
            self.checkouts.expand(repository).map_err(|problem| format!("`repository`: {problem}"))?;
        }
        Task::from_fields(fields).map_err(|error| error.to_string())
    }

    /// A column that the study names and no record has.
    pub fn missing_column(&self) -> Option<String> {
        let (field, column, _) =
            self.columns.iter().find(|(field, _, renamed)| *renamed && !self.seen.contains(field))?;
        let others: Vec<_> = self.ignored.iter().cloned().collect();
        Some(absent(field, column, &others))
    }

    pub fn ignored_columns(&self) -> Option<String> {
        let known: Vec<_> = self.columns.iter().map(|(_, column, _)| column.as_str()).collect();
        let described = self.ignored.iter().map(|name| match closest(name, &known) {
            Some(likely) => format!("`{}` (did you mean `{likely}`?)", excerpt(name, 40)),
            None => format!("`{}`", excerpt(name, 40)),
        });
        (!self.ignored.is_empty()).then(|| format!("not used: {}", described.collect::<Vec<_>>().join(", ")))
    }
}

fn absent(field: &str, column: &str, names: &[String]) -> String {
    format!(
        "there is no `{column}` (found: {}); under [tasks], name the column with columns = {{ {field} = \"…\" }}",
        excerpt(&names.join(", "), 200)
    )
}

/// `None` for an empty cell or a null.
fn value_of(field: &str, cell: &Cell<'_>) -> Result<Option<Value>, String> {
    let text = match (field, cell) {
        (_, Cell::Text("")) => return Ok(None),
        (_, Cell::Json(raw)) if raw.get() == "null" => return Ok(None),
        ("reference_result", Cell::Text(text)) => return Ok(Some((*text).into())),
        (_, Cell::Text(json)) if NESTED.contains(&field) => return nested(json).map(Some),
        (_, Cell::Json(raw)) if NESTED.contains(&field) => return nested(raw.get()).map(Some),
        ("target", Cell::Json(raw)) => return accepted_answers(raw).map(Some),
        (_, Cell::Json(raw)) => scalar_text(raw)?,
        (_, Cell::Text(text)) => (*text).to_owned(),
    };
    Ok(match (field, text.trim()) {
        (_, "") => None,
        ("input", _) => Some(text.into()),
        ("target", target) => Some(vec![target].into()),
        ("split_helps", word) => Some(word.to_lowercase().parse::<bool>().map_err(|_| "write true or false")?.into()),
        ("match" | "family", word) => Some(word.to_lowercase().into()),
        (_, name) if name.chars().count() > limits::NAME_CHARS => {
            return Err(format!("it is over the limit of {} characters", limits::NAME_CHARS));
        }
        (_, name) => Some(name.into()),
    })
}

/// One answer or a list of them. The number `3.0` may mean itself or, from a dataframe, `3`, so both are accepted.
fn accepted_answers(raw: &RawValue) -> Result<Value, String> {
    let items: Vec<&RawValue> = serde_json::from_str(raw.get()).unwrap_or_else(|_| vec![raw]);
    let mut answers = Vec::new();
    for item in items {
        answers.push(scalar_text(item)?.trim().to_owned());
        answers.extend(item.get().ends_with(".0").then(|| item.get().to_owned()));
    }
    Ok(answers.into())
}

/// A number keeps its digits, so that a long id is not rounded. Dataframes write whole numbers as `7.0`.
fn scalar_text(raw: &RawValue) -> Result<String, String> {
    match raw.get() {
        string if string.starts_with('"') => serde_json::from_str(string).map_err(|error| error.to_string()),
        other if other.starts_with(['[', '{', 'n']) => Err(format!("expected text, found {}", excerpt(other, 60))),
        literal => Ok(literal.strip_suffix(".0").unwrap_or(literal).to_owned()),
    }
}

fn nested(json: &str) -> Result<Value, String> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let too_deep = format!("it is nested past the limit of {} levels", limits::TASK_NESTING);
    match serde_json::from_str(json) {
        Ok(value) if depth(&value) <= limits::TASK_NESTING => Ok(value),
        Err(error) if !error.to_string().starts_with("recursion limit") => Err(format!("not JSON: {error}")),
        _ => Err(too_deep),
    }
}

/// Where cells are parted by semicolons, `2,5` is two and a half, and `1,234` or `1.234` could be either thing.
fn with_decimal_point(target: &str) -> Result<String, String> {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((whole, fraction)) = target.split_once([',', '.']) else { return Ok(target.to_owned()) };
    let unsigned = whole.trim_start_matches(['-', '+']);
    if !digits(unsigned) || !digits(fraction) {
        return Ok(target.to_owned());
    }
    if fraction.len() == 3 && (1..=3).contains(&unsigned.len()) && !unsigned.starts_with('0') {
        return Err(format!("the target {target} is ambiguous; write {whole}{fraction} or {whole}.{fraction}0"));
    }
    Ok(format!("{whole}.{fraction}"))
}
