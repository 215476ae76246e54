//! Task files, in JSON Lines or CSV.

mod csv;
mod fields;
mod jsonl;
mod record;
#[cfg(test)]
mod tests;
mod written;

use std::collections::HashMap;
use std::path::Path;

use rtin_core::limits;
use rtin_core::text::{excerpt, grouped};
use rtin_eval::Task;
use rtin_eval::scorers::Scorers;

use self::fields::FieldReader;
pub(crate) use self::fields::target_column;
use self::record::Record;
pub use self::record::{FieldKind, TaskFormat};
pub use self::written::WrittenTask;
use crate::InputError;
use crate::input::read_text;
use crate::json_lines::Object;

pub struct TaskFile<T> {
    pub tasks: Vec<T>,
    pub warnings: Vec<String>,
}

pub fn read_ordinary(path: &Path, format: &TaskFormat<'_>, scorers: &Scorers) -> Result<TaskFile<Task>, InputError> {
    read(path, format, |fields| ordinary_task(fields, scorers))
}

fn ordinary_task(fields: Object, scorers: &Scorers) -> Result<Task, String> {
    let task = rtin_eval::task::from_fields(fields).and_then(|task| scorers.check(&task).map(|()| task));
    task.map_err(|error| error.to_string())
}

/// `make_task` is given each record's fields, under the names that a task has for them.
pub fn read<T>(
    path: &Path,
    format: &TaskFormat<'_>,
    make_task: impl FnMut(Object) -> Result<T, String>,
) -> Result<TaskFile<T>, InputError> {
    parse(path, &read_text(path, limits::TASK_FILE_BYTES)?, format, make_task)
}

fn parse<T>(
    path: &Path,
    text: &str,
    format: &TaskFormat<'_>,
    mut make_task: impl FnMut(Object) -> Result<T, String>,
) -> Result<TaskFile<T>, InputError> {
    let mut reader = FieldReader::new(format);
    let header_column = reader.header_column();
    let (mut tasks, mut lines_by_id) = (Vec::new(), HashMap::new());
    let add = |record: Record<'_>| {
        let line = record.line;
        if tasks.len() == format.most_tasks {
            let most = grouped(limits::ROWS_PER_RUN);
            return Err((line, format!("this task takes the run past the limit of {most} rows; set `tasks.limit`")));
        }
        let fields = reader.read(record, tasks.len() + 1).map_err(|problem| (line, problem))?;
        let id = fields["id"].as_str().unwrap_or("").to_owned();
        tasks.push(make_task(fields).map_err(|problem| (line, problem))?);
        match lines_by_id.insert(id.clone(), line) {
            Some(first) => Err((line, format!("duplicate id `{}`: line {first} has it too", excerpt(&id, 80)))),
            None => Ok(()),
        }
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_json = match extension.to_str() {
        Some("csv" | "tsv") => false,
        Some("jsonl" | "ndjson" | "json") => true,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    let read = if is_json { jsonl::read(text, add) } else { csv::read(text, &header_column, add) };
    read.map_err(|(line, problem)| InputError::new(path, Some(line), problem))?;
    if tasks.is_empty() {
        return Err(InputError::new(path, None, "it holds no task"));
    }
    if let Some(problem) = reader.missing_column() {
        return Err(InputError::new(path, None, problem));
    }
    let warnings = reader.ignored_columns().map(|warning| format!("{}: {warning}", path.display()));
    Ok(TaskFile { tasks, warnings: Vec::from_iter(warnings) })
}
