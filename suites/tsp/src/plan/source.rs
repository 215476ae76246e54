//! A TSP study's tasks, from a file or the built-in corpus.

use std::path::{Path, PathBuf};

use rtin_core::text::suggest;
use rtin_eval::scorers::Scorers;
use rtin_planner::InputError;
use rtin_planner::json_lines::Object;
use rtin_planner::questions::Questions;
use rtin_planner::suite::Planning;
use rtin_planner::tasks::{self, FieldKind, TaskFile, TaskFormat};
use serde_json::Value;

use super::git::Checkouts;
use super::keys::TaskFilters;
use crate::{Family, Task, corpus};

const FIELDS: &[(&str, FieldKind)] = &[
    ("family", FieldKind::Word),
    ("tier", FieldKind::Name),
    ("split_helps", FieldKind::Flag),
    ("sources", FieldKind::Nested),
    ("schema", FieldKind::Nested),
    ("prohibited", FieldKind::Nested),
    ("requirements", FieldKind::Nested),
    ("repository", FieldKind::Nested),
    ("reference_result", FieldKind::TextOrNested),
    ("wrong_results", FieldKind::Nested),
];

fn make_task(mut fields: Object, checkouts: &mut Checkouts, scorers: &Scorers) -> Result<Task, String> {
    if let Some(Value::Object(repository)) = fields.get_mut("repository") {
        checkouts.expand(repository).map_err(|problem| format!("`repository`: {problem}"))?;
    }
    let task = Task::from_fields(fields).map_err(|error| error.to_string())?;
    if task.family == Family::Plain {
        scorers.check(&task.ordinary()).map_err(|error| error.to_string())?;
    }
    Ok(task)
}

/// `sources` are task files, or one `builtin:NAME`. `format` is that of an ordinary file.
pub fn read_tasks(
    sources: &[PathBuf],
    format: TaskFormat<'_>,
    scorers: &Scorers,
) -> Result<TaskFile<Task>, InputError> {
    let source = sources.first().map_or(Path::new(""), PathBuf::as_path);
    let Some(name) = source.to_str().and_then(|source| source.strip_prefix("builtin:")) else {
        let format = TaskFormat { suite_fields: FIELDS, instead_of_target: Some("requirements"), ..format };
        let mut checkouts = Checkouts::beside(source);
        let mut file = tasks::read(sources, &format, |fields| make_task(fields, &mut checkouts, scorers))?;
        file.warnings.extend(checkouts.warnings.iter().map(|warning| format!("{}: {warning}", source.display())));
        return Ok(file);
    };
    let refuse = |problem| InputError::new(source, None, problem);
    let unknown = || refuse(format!("there is no such corpus; {}", suggest(name, &corpus::BUILTIN)));
    let tasks = corpus::builtin(name).ok_or_else(unknown)?.map_err(|error| refuse(error.to_string()))?;
    Ok(TaskFile { tasks, warnings: Vec::new() })
}

pub fn tasks_of(
    planning: &mut Planning<'_>,
    filters: &TaskFilters,
    questions: &Questions,
) -> Result<Vec<Task>, InputError> {
    if planning.study.suite.is_none() {
        return Ok(rtin_planner::ordinary::read_tasks(planning, questions)?.into_iter().map(Task::from).collect());
    }
    let (file, source) = (planning.file, planning.study.tasks.source.clone());
    let paths = match source.strip_prefix("builtin:") {
        Some(name) if corpus::BUILTIN.contains(&name) => vec![PathBuf::from(&source)],
        Some(name) => {
            let problem = format!("there is no {source}; {}", suggest(name, &corpus::BUILTIN));
            return Err(file.error_at("tasks.source", problem));
        }
        None => planning.task_files()?,
    };
    let format = TaskFormat { keeps_other_fields: !planning.study.scorer.is_empty(), ..questions.format(planning) };
    let TaskFile { mut tasks, warnings: noted } = read_tasks(&paths, format, &questions.scorers)?;
    let warnings = &mut planning.warnings;
    warnings.extend(noted);
    keep(&mut tasks, &filters.families, |task| task.family.name())
        .map_err(|why| file.error_at("tasks.families", why))?;
    keep(&mut tasks, &filters.tiers, |task| task.tier.as_deref().unwrap_or(""))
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
