//! Turns a record's cells into a task's fields.

use std::collections::BTreeSet;

use rtin_core::model::Speaker;
use rtin_core::study::{Column, ColumnOrMany, Columns};
use rtin_core::text::{closest, excerpt};
use rtin_eval::task::{MOST_CHOICES, list_in_text};
use serde_json::{Map, Value, json};

use super::cells::{conversation, descend, nested, value_of, with_decimal_point};
use super::record::{Cell, FieldKind, Record, TaskFormat, plain_name};

const MOST_IGNORED_NAMES: usize = 20;
/// These scorers take a target as it is written.
const VERBATIM: [&str; 5] = ["regex", "literal", "code", "command", "judge"];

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

fn column_of(named: Option<&Column>, field: &str) -> String {
    plain_name(&named.map_or(field.to_owned(), Column::name))
}

/// Of a path, its first step.
pub(crate) fn target_column(columns: &Columns) -> String {
    column_of(columns.target.as_ref(), "target").split('.').next().unwrap_or("").to_owned()
}

impl Source {
    fn is_within(&self, name: &str) -> bool {
        self.column.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Puts the field's value among `fields`.
    fn read(&self, cell: &Cell<'_>, fields: &mut Map<String, Value>) -> Result<(), String> {
        if let Some(messages) = conversation(cell).filter(|_| self.kind == FieldKind::Input) {
            let mut messages = messages?;
            let last =
                messages.pop_if(|last| last.role == Speaker::User).ok_or("the last message must be the user's")?;
            fields.extend([("input".to_owned(), last.content.into()), ("history".to_owned(), json!(messages))]);
        } else if let Some(value) = value_of(self.kind, cell)? {
            match fields.entry(self.field) {
                serde_json::map::Entry::Vacant(entry) if self.kind == FieldKind::Input && self.field == "choices" => {
                    entry.insert(json!([value]));
                }
                serde_json::map::Entry::Vacant(entry) => drop(entry.insert(value)),
                serde_json::map::Entry::Occupied(mut listed) => {
                    listed.get_mut().as_array_mut().into_iter().for_each(|list| list.push(value.clone()))
                }
            }
        }
        Ok(())
    }
}

/// A table's cell may list the accepted answers, and a worked solution ends with `#### ANSWER`.
fn tidy_target(fields: &mut Map<String, Value>, is_in_table: bool) -> Option<String> {
    let kind = fields.get("match")?.as_str()?;
    let written = fields.get("target").filter(|_| !VERBATIM.contains(&kind))?.get(0)?.as_str()?.to_owned();
    if let Some(listed) = list_in_text(&written).filter(|_| is_in_table) {
        fields["target"] = listed.into();
    }
    let (_, answer) =
        written.rsplit_once("####").filter(|(_, answer)| !answer.trim().contains('\n') && answer.starts_with(' '))?;
    fields["target"] = json!([answer.trim()]);
    Some(written)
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
        let source = |field, kind, named: Option<&Column>| Source {
            field,
            kind,
            column: column_of(named, field),
            is_awaited: named.is_some(),
        };
        let mut sources: Vec<_> =
            ordinary.into_iter().map(|(field, kind, named)| source(field, kind, named.as_ref())).collect();
        sources.extend(format.suite_fields.iter().map(|(field, kind)| source(field, *kind, None)));
        match &columns.choices {
            _ if format.is_format_1 => {}
            Some(ColumnOrMany::Many(each)) => {
                sources.extend(each.iter().map(|column| source("choices", FieldKind::Input, Some(column))))
            }
            Some(ColumnOrMany::One(column)) => sources.push(source("choices", FieldKind::Choices, Some(column))),
            None => sources.push(source("choices", FieldKind::Choices, None)),
        }
        Self { format, sources, ignored: BTreeSet::new() }
    }

    /// A column that a table's header must have.
    pub fn header_column(&self) -> String {
        match self.format.needs_input {
            true => column_of(self.format.columns.input.as_ref(), "input"),
            false => target_column(self.format.columns),
        }
    }

    /// `position` counts from 1, and is the id of a task without one.
    pub fn read(&mut self, record: Record<'_>, position: usize) -> Result<Map<String, Value>, String> {
        let names: Vec<String> = record.cells.iter().map(|(name, _)| plain_name(name)).collect();
        let mut fields = Map::new();
        let (mut has_target, mut is_in_table) = (false, false);
        for source in &mut self.sources {
            let Source { field, column, .. } = &*source;
            let mut cells =
                names.iter().zip(&record.cells).filter(|(name, _)| *name == column).map(|(_, (_, cell))| *cell);
            let below = below_path(&record, &names, column)?;
            let Some(cell) = cells.next().or(below.as_deref().map(Cell::Json)) else {
                if *field == "input" && self.format.needs_input {
                    return Err(absent(field, column, &names));
                }
                continue;
            };
            if cells.next().is_some() {
                return Err(format!("`{column}` stands twice; keep one"));
            }
            source.read(&cell, &mut fields).map_err(|problem| format!("`{column}`: {problem}"))?;
            if *field == "target" {
                (has_target, is_in_table) = (true, matches!(cell, Cell::Text(_)));
            }
            source.is_awaited = false;
        }
        if fields.get("choices").is_some_and(|choices| choices.get(MOST_CHOICES).is_some()) {
            return Err(format!("it has more than {MOST_CHOICES} choices"));
        }
        let mut others = self.other_fields(&record, &names)?;
        fields.entry("id").or_insert_with(|| position.to_string().into());
        fields.entry("input").or_insert_with(|| self.stand_in_input(&others).into());
        let is_ordinary = self.format.instead_of_target.is_none_or(|name| !fields.contains_key(name));
        if is_ordinary {
            fields.entry("match").or_insert_with(|| self.format.default_match.into());
        }
        let needs_target = fields
            .get("match")
            .and_then(Value::as_str)
            .is_some_and(|kind| !["code", "command", "judge", "instructions"].contains(&kind));
        if is_ordinary && needs_target && !has_target {
            return Err(absent("target", &column_of(self.format.columns.target.as_ref(), "target"), &names));
        }
        if !self.format.is_format_1
            && let Some(worked) = tidy_target(&mut fields, is_in_table).filter(|_| self.format.is_examples)
        {
            others.entry("reply").or_insert(worked.into());
        }
        if record.decimal_comma
            && fields.get("match").is_some_and(|kind| kind == "numeric" || kind == "answer")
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
            let source = self.sources.iter().find(|source| source.is_within(name));
            let templated = self.format.templated.iter().find(|templated| plain_name(templated) == *name);
            let key = match (source, templated) {
                (Some(Source { kind: FieldKind::Target, .. }), _) | (Some(_), None) => continue,
                (_, Some(templated)) => *templated,
                (None, None) => {
                    if self.ignored.len() < MOST_IGNORED_NAMES && !self.format.scored_fields.contains(&name.as_str()) {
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
        (!self.ignored.is_empty())
            .then(|| format!("not used in any prompt or score: {}", described.collect::<Vec<_>>().join(", ")))
    }
}

/// What a column that is a path, such as `answers.text`, stands for. `None` if the record has no such path.
fn below_path(
    record: &Record<'_>,
    names: &[String],
    column: &str,
) -> Result<Option<Box<serde_json::value::RawValue>>, String> {
    let Some((root, path)) = column.split_once('.') else { return Ok(None) };
    let value = match names.iter().position(|name| name == root).map(|position| record.cells[position].1) {
        None => return Ok(None),
        Some(Cell::Text(json)) => nested(json),
        Some(Cell::Json(raw)) => nested(raw.get()),
    };
    let value = value.map_err(|problem| format!("`{root}`: {problem}"))?;
    Ok(descend(value, path).and_then(|found| serde_json::value::to_raw_value(&found).ok()))
}

fn absent(field: &str, column: &str, names: &[String]) -> String {
    format!(
        "there is no `{column}` (found: {}); name the column in the study, with tasks.columns = {{ {field} = \"…\" }}",
        excerpt(&names.join(", "), 200)
    )
}
