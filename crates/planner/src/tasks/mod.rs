//! Task files, in JSON, CSV or Parquet.

mod cells;
mod choices;
mod csv;
mod fields;
mod json;
mod mapping;
mod parquet;
mod record;
#[cfg(test)]
mod tests;
mod written;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rtin_core::limits;
use rtin_core::text::{excerpt, grouped};
use rtin_eval::Task;
use rtin_eval::scorers::Scorers;

use self::csv::Naming;
use self::fields::FieldReader;
pub(crate) use self::fields::target_column;
use self::mapping::Mapping;
use self::record::{Cell, Flaw, Record, plain_name};
pub use self::record::{FieldKind, TaskFormat};
pub use self::written::WrittenTask;
use crate::InputError;
use crate::input::{decode, read_bytes};
use crate::json_lines::Object;
use crate::recorded::logs;

pub struct TaskFile<T> {
    pub tasks: Vec<T>,
    pub warnings: Vec<String>,
}

pub fn read_ordinary(
    paths: &[PathBuf],
    format: &TaskFormat<'_>,
    scorers: &Scorers,
) -> Result<TaskFile<Task>, InputError> {
    read(paths, format, |fields| ordinary_task(fields, scorers))
}

fn ordinary_task(fields: Object, scorers: &Scorers) -> Result<Task, String> {
    let task = rtin_eval::task::from_fields(fields).and_then(|task| scorers.check(&task).map(|()| task));
    task.map_err(|error| error.to_string())
}

/// Gives `add` each record of a file of any kind.
fn each_record(
    path: &Path,
    most_bytes: usize,
    naming: Naming<'_>,
    add: impl FnMut(Record<'_>) -> Result<(), Flaw>,
) -> Result<(), InputError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (extension, bytes) = (name.trim_end_matches(".gz").rsplit('.').next(), read_bytes(path, most_bytes)?);
    let text = match extension {
        Some("parquet") => parquet::as_json_lines(bytes).map_err(|problem| InputError::new(path, None, problem))?,
        _ => decode(path, &{ bytes })?,
    };
    let is_json = match extension {
        Some("csv" | "tsv") => false,
        Some("jsonl" | "ndjson" | "json" | "parquet") => true,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    let input_column = if let Naming::HeaderWith(column) = naming { Some(column) } else { None };
    let read = if is_json { json::read(&text, input_column, add) } else { csv::read(&text, naming, add) };
    read.map_err(|(line, problem)| InputError::new(path, Some(line), problem))
}

/// Gives `add` each record as an object, with its columns' names in lower case.
pub(crate) fn read_records(
    path: &Path,
    most_bytes: usize,
    id_columns: &[&str],
    mut add: impl FnMut(Object) -> Result<(), String>,
) -> Result<(), InputError> {
    each_record(path, most_bytes, Naming::HeaderWithAny(id_columns), |Record { line, cells, .. }| {
        let value = |cell| match cell {
            Cell::Text(text) => text.into(),
            Cell::Json(raw) => serde_json::from_str(raw.get()).unwrap_or_default(),
        };
        add(cells.into_iter().map(|(name, cell)| (plain_name(name), value(cell))).collect())
            .map_err(|problem| (line, problem))
    })
}

/// The tasks so far, of one or more files.
struct Collector<'a, T, F> {
    format: &'a TaskFormat<'a>,
    reader: FieldReader<'a>,
    make_task: F,
    tasks: Vec<T>,
    /// From the first multiple-choice task on, records wait for the end, with their files and lines.
    waiting: Vec<(&'a Path, usize, Object)>,
    lines_by_id: HashMap<String, usize>,
}

impl<'a, T, F: FnMut(Object) -> Result<T, String>> Collector<'a, T, F> {
    fn add(&mut self, path: &'a Path, record: Record<'_>) -> Result<(), String> {
        let (line, count) = (record.line, self.tasks.len() + self.waiting.len());
        if count == self.format.most_tasks {
            return Err(format!(
                "this task takes the run past the limit of {} rows; set `tasks.limit`",
                grouped(limits::ROWS_PER_RUN)
            ));
        }
        let fields = self.reader.read(record, count + 1)?;
        let id = fields["id"].as_str().unwrap_or("").to_owned();
        if choices::has_lettered_target(&fields) || !self.waiting.is_empty() {
            self.waiting.push((path, line, fields));
        } else {
            self.tasks.push((self.make_task)(fields)?);
        }
        match self.lines_by_id.insert(id.clone(), line) {
            Some(first) if !self.format.is_examples => {
                Err(format!("duplicate id `{}`: line {first} has it too", excerpt(&id, 80)))
            }
            _ => Ok(()),
        }
    }

    fn add_file(&mut self, path: &'a Path, mapping: Option<&Mapping<'_>>) -> Result<(), InputError> {
        let (format, header_column, mut row) = (self.format, self.reader.header_column(), 0);
        let naming = match format.benchmark.map_or(&[][..], |benchmark| &benchmark.header) {
            [] if !format.columns.has_header() => Naming::Given(&[]),
            [] if mapping.is_some() => Naming::FirstLine,
            [] => Naming::HeaderWith(&header_column),
            names => Naming::Given(names),
        };
        let mut add = |record: Record<'_>| {
            let line = record.line;
            let Some(mapping) = mapping else { return self.add(path, record).map_err(|problem| (line, problem)) };
            row += 1;
            let Some(task) = mapping.task(&record, path, row - 1).map_err(|problem| (line, problem))? else {
                return Ok(());
            };
            let entries = serde_json::from_str(&task).map_err(|error| (line, error.to_string()))?;
            self.add(path, json::record(line, &entries)).map_err(|problem| (line, problem))
        };
        match format.is_log.then(|| logs::tasks_in(path)).transpose()?.flatten() {
            Some(lines) => {
                json::read(&lines, Some("input"), &mut add).map_err(|(_, problem)| InputError::new(path, None, problem))
            }
            None => each_record(path, limits::TASK_FILE_BYTES, naming, add),
        }
    }

    fn add_waiting(&mut self) -> Result<(), InputError> {
        let lettered = self.waiting.iter_mut().filter(|(.., fields)| choices::has_lettered_target(fields));
        let (places, mut lettered): (Vec<_>, Vec<_>) =
            lettered.map(|(path, line, fields)| ((*path, *line), fields)).unzip();
        choices::settle_targets(&mut lettered)
            .map_err(|(at, problem)| InputError::new(places[at].0, Some(places[at].1), problem))?;
        for (path, line, fields) in self.waiting.drain(..) {
            self.tasks.push((self.make_task)(fields).map_err(|problem| InputError::new(path, Some(line), problem))?);
        }
        Ok(())
    }
}

/// `make_task` is given each record's fields, under the names that a task has for them.
pub fn read<T>(
    paths: &[PathBuf],
    format: &TaskFormat<'_>,
    make_task: impl FnMut(Object) -> Result<T, String>,
) -> Result<TaskFile<T>, InputError> {
    let (first, environment) = (paths.first().map_or(Path::new(""), PathBuf::as_path), mapping::environment());
    let refuse = |problem: String| InputError::new(first, None, problem);
    let mapping = format.benchmark.map(|benchmark| Mapping::new(benchmark, &environment, !format.is_examples));
    let mapping = mapping.transpose().map_err(refuse)?.flatten();
    let (tasks, waiting, lines_by_id) = Default::default();
    let mut collector = Collector { format, reader: FieldReader::new(format), make_task, tasks, waiting, lines_by_id };
    for path in paths {
        collector.add_file(path, mapping.as_ref())?;
    }
    collector.add_waiting()?;
    if collector.tasks.is_empty() {
        return Err(refuse("it holds no task".into()));
    }
    if let Some(problem) = collector.reader.missing_column() {
        return Err(refuse(problem));
    }
    let warnings = collector.reader.ignored_columns().filter(|_| mapping.is_none());
    Ok(TaskFile {
        tasks: collector.tasks,
        warnings: Vec::from_iter(warnings.map(|warning| format!("{}: {warning}", first.display()))),
    })
}
