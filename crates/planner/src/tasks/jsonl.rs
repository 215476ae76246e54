//! One JSON object to a line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Cell, Flaw, Record, check_size};

/// An object's entries as written: a repeated key is still there, and a number still has its digits.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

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

pub(super) fn read(text: &str, mut add: impl FnMut(Record<'_>) -> Result<(), Flaw>) -> Result<(), Flaw> {
    for (line, source) in (1..).zip(text.lines()) {
        // Files that were joined end to end keep each part's byte order mark.
        let source = source.trim_start_matches('\u{feff}').trim();
        if source.is_empty() {
            continue;
        }
        check_size(line, source)?;
        let Entries(entries) = serde_json::from_str(source).map_err(|error| (line, explain(source, &error)))?;
        let cells = entries.iter().map(|(key, value)| (key.as_str(), Cell::Json(value))).collect();
        add(Record { line, cells, decimal_comma: false })?;
    }
    Ok(())
}

fn explain(source: &str, error: &serde_json::Error) -> String {
    if source.starts_with('[') || source == "{" {
        return "each task must be one JSON object on a line of its own; `jq -c '.[]'` converts an array".to_owned();
    }
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or(&message);
    format!("not a JSON object: {cause} at column {}", error.column())
}
