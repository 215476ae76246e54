//! Reads one cell as the value of a field.

use rtin_core::limits;
use rtin_core::model::{Message, Speaker};
use rtin_core::text::excerpt;
use rtin_eval::task::list_in_text;
use serde_json::Value;
use serde_json::value::RawValue;

use super::record::{Cell, FieldKind};

/// `None` for an empty cell or a null.
pub fn value_of(kind: FieldKind, cell: &Cell<'_>) -> Result<Option<Value>, String> {
    let text = match (kind, cell) {
        (_, Cell::Text("")) => return Ok(None),
        (_, Cell::Json(raw)) if raw.get() == "null" => return Ok(None),
        (FieldKind::Choices, cell) => {
            return choices_in(cell).map(|choices| choices.get(0).is_some().then_some(choices));
        }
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

pub fn nested(json: &str) -> Result<Value, String> {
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
pub fn with_decimal_point(target: &str) -> Result<String, String> {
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

/// What stands at a path such as `text` or `0.text` below a value. A name applies to each item of a list.
pub fn descend(value: Value, path: &str) -> Option<Value> {
    let (step, rest) = path.split_once('.').map_or((path, None), |(step, rest)| (step, Some(rest)));
    let inner = match (value, step.parse::<usize>()) {
        (Value::Array(items), Ok(position)) => items.into_iter().nth(position)?,
        (Value::Array(items), Err(_)) => return items.into_iter().map(|item| descend(item, path)).collect(),
        (Value::Object(fields), _) => fields.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(step))?.1,
        _ => return None,
    };
    rest.map_or(Some(inner.clone()), |rest| descend(inner, rest))
}

/// A list, a table by letter, or ARC's table of `text` and `label`.
fn choices_in(cell: &Cell<'_>) -> Result<Value, String> {
    let value = match cell {
        Cell::Text(text) => list_in_text(text).map_or_else(|| nested(text).unwrap_or_default(), Value::from),
        Cell::Json(raw) => nested(raw.get())?,
    };
    let items = match value {
        Value::Object(table) if table.keys().all(|key| key.len() == 1) => {
            std::collections::BTreeMap::from_iter(table).into_values().collect()
        }
        other => descend(other.clone(), "text").unwrap_or(other),
    };
    let mut texts = Vec::new();
    for item in items.as_array().ok_or("expected a list, such as [\"Oslo\", \"Bergen\"]")? {
        let raw = serde_json::value::to_raw_value(item).map_err(|error| error.to_string())?;
        texts.push(scalar_text(&raw)?);
    }
    Ok(texts.into())
}

/// The messages that a cell lists. `None` for other content.
pub fn conversation(cell: &Cell<'_>) -> Option<Result<Vec<Message>, String>> {
    let text = match cell {
        Cell::Text(text) => text,
        Cell::Json(raw) => raw.get(),
    };
    let items: Vec<Value> = text.starts_with('[').then(|| serde_json::from_str(text).ok())??;
    items.first()?.get("role")?;
    Some(items.iter().map(message).collect())
}

pub fn message(item: &Value) -> Result<Message, String> {
    let role = match item["role"].as_str().unwrap_or("") {
        "system" | "developer" => Speaker::System,
        "user" | "human" => Speaker::User,
        "assistant" => Speaker::Assistant,
        other => return Err(format!("the role `{}` is not system, user or assistant", excerpt(other, 40))),
    };
    let parts = item["content"].as_array().map_or(std::slice::from_ref(&item["content"]), Vec::as_slice);
    let texts: Option<Vec<_>> = parts.iter().map(|part| part.as_str().or(part["text"].as_str())).collect();
    Ok(Message::new(role, texts.ok_or("a message holds something other than text, such as an image")?.join("\n")))
}
