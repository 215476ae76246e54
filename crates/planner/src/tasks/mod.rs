//! Task files, in JSON Lines or CSV.

mod csv;
mod fields;
mod git;
mod jsonl;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;

use rtin_core::limits;
use rtin_core::study::Columns;
use rtin_core::text::{excerpt, grouped};
use rtin_suites::tsp::{Match, Task, parse_number};
use serde_json::value::RawValue;

use self::fields::FieldReader;
use crate::InputError;

enum Cell<'a> {
    Text(&'a str),
    Json(&'a RawValue),
}

/// One task as the file has it.
struct Record<'a> {
    line: usize,
    cells: Vec<(&'a str, Cell<'a>)>,
    /// The file comes from a locale in which a comma may be the decimal mark.
    decimal_comma: bool,
}

/// A problem, and the line that has it.
type Flaw = (usize, String);

fn check_size(line: usize, text: &str) -> Result<(), Flaw> {
    if text.len() > limits::TASK_BYTES {
        return Err((line, format!("the task is over the limit of {} bytes", grouped(limits::TASK_BYTES as u64))));
    }
    Ok(())
}

pub struct TaskFile {
    pub tasks: Vec<Task>,
    pub warnings: Vec<String>,
}

/// `most_tasks` is the number at which the run would pass its limit on rows.
pub fn parse(path: &Path, text: &str, columns: &Columns, most_tasks: usize) -> Result<TaskFile, InputError> {
    let mut reader = FieldReader::new(columns, git::Checkouts::beside(path));
    let input_column = reader.input_column();
    let mut tasks = Vec::new();
    let mut lines_by_id = HashMap::new();
    let add = |record: Record<'_>| {
        let line = record.line;
        if tasks.len() == most_tasks {
            let most = grouped(limits::ROWS_PER_RUN);
            return Err((line, format!("this task takes the run past the limit of {most} rows; set `tasks.limit`")));
        }
        let task = reader.read(record, tasks.len() + 1).map_err(|problem| (line, problem))?;
        if let Some(first) = lines_by_id.insert(task.id.clone(), line) {
            return Err((line, format!("duplicate id `{}`: line {first} has it too", excerpt(&task.id, 80))));
        }
        tasks.push(task);
        Ok(())
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_json = match extension.to_str() {
        Some("csv" | "tsv") => false,
        Some("jsonl" | "ndjson" | "json") => true,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    let read = if is_json { jsonl::read(text, add) } else { csv::read(text, &input_column, add) };
    read.map_err(|(line, problem)| InputError::new(path, Some(line), problem))?;
    if tasks.is_empty() {
        return Err(InputError::new(path, None, "it holds no task"));
    }
    if let Some(problem) = reader.missing_column() {
        return Err(InputError::new(path, None, problem));
    }
    let warnings = [reader.ignored_columns(), exact_numbers(&tasks)].into_iter().flatten();
    let warnings = warnings.chain(reader.checkouts.warnings);
    Ok(TaskFile { warnings: warnings.map(|warning| format!("{}: {warning}", path.display())).collect(), tasks })
}

fn exact_numbers(tasks: &[Task]) -> Option<String> {
    let is_exact_number = |task: &Task| {
        task.r#match == Match::Exact && task.target.first().is_some_and(|target| parse_number(target).is_some())
    };
    let hint =
        "every target is a number but is matched as text, so 4.0 is not 4; to match values, add `match`: numeric";
    tasks.iter().all(is_exact_number).then(|| hint.to_owned())
}
