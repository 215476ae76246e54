//! Turns a record's cells into a task's fields.

use std::collections::BTreeSet;

use rtin_core::limits;
use rtin_core::study::Columns;
use rtin_core::text::{closest, excerpt};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::record::{Cell, FieldKind, Record, TaskFormat, plain_name};

const MOST_IGNORED_NAMES: usize = 20;

/// One field of a task, and the column that holds it.
struct Source {
    field: &'static str,
    kind: FieldKind,
    column: String,
    /// Whether the study named the column, and no record has had it yet.
    is_awaited: bool,
}

pub(super) struct FieldReader<'a> {
    format: &'a TaskFormat<'a>,
    sources: Vec<Source>,
    ignored: BTreeSet<String>,
}

pub(crate) fn target_column(columns: &Columns) -> String {
    plain_name(columns.target.as_deref().unwrap_or("target"))
}

impl<'a> FieldReader<'a> {
    pub fn new(format: &'a TaskFormat<'a>) -> Self {
        let columns = format.columns;
        let ordinary = [
            ("id", FieldKind::Name, &columns.id),
            ("input", FieldKind::Input, &columns.input),
            ("target", FieldKind::Target, &columns.target),
            ("match", FieldKind::Word, &columns.r#match),
            ("stratum", FieldKind::Name, &columns.stratum),
            ("cluster", FieldKind::Name, &columns.cluster),
            ("split", FieldKind::Name, &None),
        ];
        let mut sources = Vec::new();
        for (field, kind, named) in
            ordinary.into_iter().chain(format.suite_fields.iter().map(|(field, kind)| (*field, *kind, &None)))
        {
            sources.push(Source {
                field,
                kind,
                column: plain_name(named.as_deref().unwrap_or(field)),
                is_awaited: named.is_some(),
            });
        }
        Self { format, sources, ignored: BTreeSet::new() }
    }

    /// A column that a table's header must have.
    pub fn header_column(&self) -> String {
        match self.format.needs_input {
            true => plain_name(self.format.columns.input.as_deref().unwrap_or("input")),
            false => target_column(self.format.columns),
        }
    }

    /// `position` counts from 1, and is the id of a task without one.
    pub fn read(&mut self, record: Record<'_>, position: usize) -> Result<Map<String, Value>, String> {
        let names: Vec<String> = record.cells.iter().map(|(name, _)| plain_name(name)).collect();
        let needs_target = !names.iter().any(|name| Some(name.as_str()) == self.format.instead_of_target);
        let mut fields = Map::new();
        for Source { field, kind, column, is_awaited } in &mut self.sources {
            let mut cells = names.iter().zip(&record.cells).filter(|(name, _)| *name == column);
            let Some((_, (_, cell))) = cells.next() else {
                if (*kind == FieldKind::Input && self.format.needs_input)
                    || (*kind == FieldKind::Target && needs_target)
                {
                    return Err(absent(field, column, &names));
                }
                continue;
            };
            if cells.next().is_some() {
                return Err(format!("`{column}` stands twice; keep one"));
            }
            *is_awaited = false;
            if let Some(value) = value_of(*kind, cell).map_err(|problem| format!("`{column}`: {problem}"))? {
                fields.insert((*field).to_owned(), value);
            }
        }
        let others = self.other_fields(&record, &names)?;
        fields.entry("id").or_insert_with(|| position.to_string().into());
        fields.entry("input").or_insert_with(|| self.stand_in_input(&others).into());
        if self.format.instead_of_target.is_none_or(|name| !fields.contains_key(name)) {
            fields.entry("match").or_insert_with(|| self.format.default_match.into());
        }
        if record.decimal_comma
            && fields.get("match").is_some_and(|kind| kind == "numeric")
            && let Some(Value::String(target)) = fields.get_mut("target").and_then(|targets| targets.get_mut(0))
        {
            *target = with_decimal_point(target)?;
        }
        fields.extend((!others.is_empty()).then(|| ("fields".to_owned(), others.into())));
        Ok(fields)
    }

    /// The columns that are no field's, and any but the target's that a template names.
    fn other_fields(&mut self, record: &Record<'_>, names: &[String]) -> Result<Map<String, Value>, String> {
        let mut others = Map::new();
        for (name, (written, cell)) in names.iter().zip(&record.cells).filter(|(name, _)| !name.is_empty()) {
            let source = self.sources.iter().find(|source| source.column == *name);
            let templated = self.format.templated.iter().find(|templated| plain_name(templated) == *name);
            let key = match (source, templated) {
                (Some(Source { kind: FieldKind::Target, .. }), _) | (Some(_), None) => continue,
                (_, Some(templated)) => *templated,
                (None, None) => {
                    if self.ignored.len() < MOST_IGNORED_NAMES {
                        self.ignored.insert(name.clone());
                    }
                    if !self.format.keeps_other_fields {
                        continue;
                    }
                    written.trim()
                }
            };
            let value = match cell {
                Cell::Text(text) => (*text).into(),
                Cell::Json(raw) if raw.get() == "null" => continue,
                Cell::Json(raw) => nested(raw.get()).map_err(|problem| format!("`{name}`: {problem}"))?,
            };
            others.insert(key.to_owned(), value);
        }
        Ok(others)
    }

    fn stand_in_input(&self, others: &Map<String, Value>) -> String {
        let shown =
            self.format.templated.iter().filter(|_| !self.format.needs_input).filter_map(|name| others.get(*name));
        shown
            .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// A column that the study names and no record has.
    pub fn missing_column(&self) -> Option<String> {
        let Source { field, column, .. } = self.sources.iter().find(|source| source.is_awaited)?;
        let others: Vec<_> = self.ignored.iter().cloned().collect();
        Some(absent(field, column, &others))
    }

    pub fn ignored_columns(&self) -> Option<String> {
        let known: Vec<_> = self.sources.iter().map(|source| source.column.as_str()).collect();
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
fn value_of(kind: FieldKind, cell: &Cell<'_>) -> Result<Option<Value>, String> {
    let text = match (kind, cell) {
        (_, Cell::Text("")) => return Ok(None),
        (_, Cell::Json(raw)) if raw.get() == "null" => return Ok(None),
        (FieldKind::TextOrNested, Cell::Text(text)) => return Ok(Some((*text).into())),
        (FieldKind::Nested, Cell::Text(json)) => return nested(json).map(Some),
        (FieldKind::Nested | FieldKind::TextOrNested, Cell::Json(raw)) => return nested(raw.get()).map(Some),
        (FieldKind::Target, Cell::Json(raw)) => return accepted_answers(raw).map(Some),
        (_, Cell::Json(raw)) => scalar_text(raw)?,
        (_, Cell::Text(text)) => (*text).to_owned(),
    };
    Ok(match (kind, text.trim()) {
        (_, "") => None,
        (FieldKind::Input, _) => Some(text.into()),
        (FieldKind::Target, target) => Some(vec![target].into()),
        (FieldKind::Flag, word) => Some(word.to_lowercase().parse::<bool>().map_err(|_| "write true or false")?.into()),
        (FieldKind::Word, word) => Some(word.to_lowercase().into()),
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
