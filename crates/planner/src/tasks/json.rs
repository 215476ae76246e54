//! Tasks as JSON: one object to a line, one list of objects, or one object that holds such a list.

use serde_json::value::RawValue;

use super::record::{Cell, Flaw, Record, check_size, plain_name};
use crate::json_lines::{Entries, entries};

pub(super) fn record<'a>(line: usize, Entries(entries): &'a Entries<'a>) -> Record<'a> {
    Record {
        line,
        cells: entries.iter().map(|(key, value)| (key.as_str(), Cell::Json(value))).collect(),
        decimal_comma: false,
    }
}

fn flaw(error: serde_json::Error) -> Flaw {
    let message = error.to_string();
    (
        error.line(),
        format!("not JSON: {} at column {}", message.split(" at line ").next().unwrap_or(""), error.column()),
    )
}

/// The items of the file's one list of tasks. `None` for JSON Lines.
fn listed<'a>(text: &'a str, input_column: Option<&str>) -> Result<Option<Vec<&'a RawValue>>, Flaw> {
    if text.trim_start().starts_with('[') {
        return serde_json::from_str(text).map(Some).map_err(flaw);
    }
    let is_indented = text.trim_start().lines().next().is_some_and(|line| line.trim() == "{");
    let entries = match serde_json::from_str(text) {
        Ok(Entries(entries)) => entries,
        Err(error) if is_indented => return Err(flaw(error)),
        Err(_) => return Ok(None),
    };
    let is_list =
        |value: &RawValue| value.get().strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'));
    let lists: Vec<_> = entries.iter().filter(|(_, value)| is_list(value)).collect();
    let is_task = entries.iter().any(|(key, _)| {
        Some(&*plain_name(key)) == input_column.and_then(|path| path.split('.').next()) || key == "target"
    });
    match lists[..] {
        [(_, list)] if !is_task && (input_column.is_some() || is_indented || list.get().contains("\"input\"")) => {
            serde_json::from_str(list.get()).map(Some).map_err(flaw)
        }
        [(first, _), (second, _), ..] if !is_task => {
            Err((1, format!("both `{first}` and `{second}` could be the tasks; save one of them alone")))
        }
        _ => serde_json::from_str(text).map(|only| Some(vec![only])).map_err(flaw),
    }
}

pub(super) fn read(
    text: &str,
    input_column: Option<&str>,
    mut add: impl FnMut(Record<'_>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let Some(items) = listed(text, input_column)? else {
        return entries(text)
            .try_for_each(|(line, entries)| add(record(line, &entries.map_err(|problem| (line, problem))?)));
    };
    let (mut line, mut counted) = (1, 0);
    for item in items {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        check_size(line, item.get())?;
        let entries =
            serde_json::from_str(item.get()).map_err(|_| (line, "each task must be a JSON object".to_owned()))?;
        add(record(line, &entries))?;
    }
    Ok(())
}
