//! One task to a line, as a JSON object.

use super::record::{Cell, Flaw, Record};
use crate::json_lines::{Entries, entries};

pub(super) fn read(text: &str, mut add: impl FnMut(Record<'_>) -> Result<(), Flaw>) -> Result<(), Flaw> {
    entries(text).try_for_each(|(line, entries)| {
        let Entries(entries) = entries.map_err(|problem| (line, problem))?;
        let cells = entries.iter().map(|(key, value)| (key.as_str(), Cell::Json(value))).collect();
        add(Record { line, cells, decimal_comma: false })
    })
}
