//! Files with one JSON object to a line.

use std::fmt;
use std::path::Path;

use rtin_core::limits;
use rtin_core::text::{excerpt, grouped};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::input::{InputError, read_text};

pub type Object = serde_json::Map<String, Value>;

/// An object's entries as written: a repeated key is still there, and a number still has its digits.
pub struct Entries<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EntriesVisitor;
        impl<'de> Visitor<'de> for EntriesVisitor {
            type Value = Entries<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
            }
        }
        deserializer.deserialize_map(EntriesVisitor)
    }
}

/// The entries of each line that is not blank, with its number.
pub fn entries(text: &str) -> impl Iterator<Item = (usize, Result<Entries<'_>, String>)> {
    // Files that were joined end to end keep each part's byte order mark.
    let lines = (1..).zip(text.lines().map(|source| source.trim_start_matches('\u{feff}').trim()));
    lines.filter(|(_, source)| !source.is_empty()).map(|(line, source)| match source.len() > limits::TASK_BYTES {
        true => (line, Err(format!("the line is over the limit of {} bytes", grouped(limits::TASK_BYTES as u64)))),
        false => (line, serde_json::from_str(source).map_err(|error| explain(source, &error))),
    })
}

fn explain(source: &str, error: &serde_json::Error) -> String {
    if source.starts_with('[') || source == "{" {
        return "each entry must be one JSON object on a line of its own; `jq -c '.[]'` converts an array".to_owned();
    }
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or(&message);
    format!("not a JSON object: {cause} at column {}", error.column())
}

fn object(Entries(entries): Entries<'_>) -> Result<Object, String> {
    let mut fields = Object::new();
    for (key, value) in entries {
        let value = serde_json::from_str(value.get()).map_err(|error| explain("", &error))?;
        if fields.insert(key.clone(), value).is_some() {
            return Err(format!("the field `{}` is there twice", excerpt(&key, 80)));
        }
    }
    Ok(fields)
}

/// Gives `add` each line's number and object. A file with none is refused.
pub fn read(
    path: &Path,
    most_bytes: usize,
    mut add: impl FnMut(usize, Object) -> Result<(), String>,
) -> Result<(), InputError> {
    let text = read_text(path, most_bytes)?;
    let mut lines = entries(&text).peekable();
    lines.peek().ok_or_else(|| InputError::new(path, None, "it is empty"))?;
    lines.try_for_each(|(line, entries)| {
        entries
            .and_then(object)
            .and_then(|fields| add(line, fields))
            .map_err(|problem| InputError::new(path, Some(line), problem))
    })
}

/// The error names the field at fault.
pub fn typed<T: DeserializeOwned>(fields: Object) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| match error.path().to_string().as_str() {
        "." => excerpt(&error.inner().to_string(), 300),
        _ => excerpt(&error.to_string(), 300),
    })
}
