//! A TSP study's tasks, from a file or the built-in corpus.

use std::path::Path;

use rtin_core::limits;
use rtin_core::study::{Columns, Study};
use rtin_core::text::suggest;
use rtin_suites::tsp::{Task, corpus};

use crate::input::{InputError, TomlFile, read_text};
use crate::tasks::{self, TaskFile};

/// `source` is `builtin:NAME` or a task file.
pub fn read_tasks(source: &Path, columns: &Columns, most_tasks: usize) -> Result<TaskFile, InputError> {
    let Some(name) = source.to_str().and_then(|source| source.strip_prefix("builtin:")) else {
        return tasks::parse(source, &read_text(source, limits::TASK_FILE_BYTES)?, columns, most_tasks);
    };
    let refuse = |problem| InputError::new(source, None, problem);
    let unknown = || refuse(format!("there is no such corpus; {}", suggest(name, &corpus::BUILTIN)));
    let tasks = corpus::builtin(name).ok_or_else(unknown)?.map_err(|error| refuse(error.to_string()))?;
    Ok(TaskFile { tasks, warnings: Vec::new() })
}

pub fn tasks_of(file: &TomlFile, study: &Study, warnings: &mut Vec<String>) -> Result<Vec<Task>, InputError> {
    let source = &study.tasks.source;
    let path = match source.strip_prefix("builtin:") {
        Some(name) if corpus::BUILTIN.contains(&name) => source.into(),
        Some(name) => {
            let problem = format!("there is no {source}; {}", suggest(name, &corpus::BUILTIN));
            return Err(file.error_at("tasks.source", problem));
        }
        None => file.existing("tasks.source", source)?,
    };
    // With a large `repeats` the layout's own refusal says more than a line number would.
    let rows_per_task = [study.named_models().len(), study.conditions.len(), study.budget.len().max(1)];
    let divisor = if study.tasks.limit.is_some() { 1 } else { rows_per_task.into_iter().product() };
    let TaskFile { mut tasks, warnings: noted } =
        read_tasks(&path, &study.tasks.columns, limits::ROWS_PER_RUN as usize / divisor)?;
    warnings.extend(noted);
    keep(&mut tasks, &study.tasks.families, |task| task.family.name())
        .map_err(|why| file.error_at("tasks.families", why))?;
    keep(&mut tasks, &study.tasks.tiers, |task| task.tier.as_deref().unwrap_or(""))
        .map_err(|why| file.error_at("tasks.tiers", why))?;
    if let Some(task) = tasks.iter().find(|task| task.repository.is_some() && task.reference_result.is_none()) {
        let id = &task.id;
        warnings.push(format!(
            "`{id}` has no reference_result, so a test that cannot work in the sandbox will count against the model"
        ));
    }
    Ok(tasks)
}

/// Keeps the tasks whose label is wanted, or all if none is.
fn keep(tasks: &mut Vec<Task>, wanted: &[String], label: fn(&Task) -> &str) -> Result<(), String> {
    let mut present: Vec<_> = tasks.iter().map(label).filter(|label| !label.is_empty()).collect();
    present.sort_unstable();
    present.dedup();
    if let Some(absent) = wanted.iter().find(|name| !present.contains(&name.as_str())) {
        let fix = if present.is_empty() { "none has a tier".to_owned() } else { suggest(absent, &present) };
        return Err(format!("no task is \"{absent}\"; {fix}"));
    }
    tasks.retain(|task| wanted.is_empty() || wanted.iter().any(|name| name == label(task)));
    Ok(())
}
