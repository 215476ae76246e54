//! A tool-use corpus: a built-in one, or a folder of `tools.jsonl` and `tasks.jsonl`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::corpus::builtin::{self, Split};
use crate::corpus::identity::{Identity, normal_form};
use crate::corpus::{Catalog, Effect, Task, Tool};
use rtin_core::limits;
use rtin_core::text::{closest, counted, excerpt};
use serde_json::Value;

use crate::import::schema::Normaliser;
use rtin_planner::input::{InputError, TomlFile};
use rtin_planner::json_lines::{self, Object, typed};

pub const TOOLS_FILE: &str = "tools.jsonl";
pub const TASKS_FILE: &str = "tasks.jsonl";
const TASK_FIELDS: [&str; 15] = [
    "id",
    "semantic_task_id",
    "stratum",
    "task_stratum",
    "language",
    "world",
    "cluster",
    "query",
    "context",
    "routes",
    "steps",
    "any_order",
    "lacks",
    "near",
    "why",
];

pub struct ToolCorpus {
    pub catalog: Catalog,
    pub tasks: Vec<Task>,
    /// `None` for a user's corpus.
    pub split: Option<Split>,
    pub warnings: Vec<String>,
}

impl ToolCorpus {
    /// `source` is `builtin:NAME`, a corpus's folder, or a task file with `tools.jsonl` beside it.
    pub fn read(source: &Path) -> Result<Self, InputError> {
        let name = source.to_string_lossy();
        if name.starts_with("builtin:") {
            let refuse = |problem: String| InputError::new(source, None, problem);
            let split = Split::from_source(&name)
                .ok_or_else(|| refuse("there is no such corpus; use builtin:dev, builtin:dev-tuning, builtin:dev-choosing or builtin:heldout".into()))?;
            let catalog = builtin::catalog().map_err(|error| refuse(error.to_string()))?;
            let tasks = builtin::tasks(split, &catalog).map_err(|error| refuse(error.to_string()))?;
            return Ok(Self { catalog, tasks, split: Some(split), warnings: Vec::new() });
        }
        let tasks_file = if source.is_file() { source.to_owned() } else { source.join(TASKS_FILE) };
        let tools_file = tasks_file.with_file_name(TOOLS_FILE);
        if let Some(absent) = [&tools_file, &tasks_file].into_iter().find(|file| !file.exists()) {
            let problem = format!(
                "it does not exist; a corpus is a folder with {TOOLS_FILE}, which `rtinctl corpus import` writes, and {TASKS_FILE}"
            );
            return Err(InputError::new(absent, None, problem));
        }
        let (catalog, mut warnings) = (read_tools(&tools_file)?, Vec::new());
        let mut tasks = read_tasks(&tasks_file, &catalog, &mut warnings)?;
        let repeats = cluster_repeats(&mut tasks);
        if let Some((repeat, first)) = repeats.first() {
            let count = counted(repeats.len() as u64, "task");
            warnings.push(format!("a query is repeated in {count}, first in `{repeat}` after `{first}`; the tasks of one query count as one in intervals"));
        }
        let unflagged = catalog.tools().iter().filter(|tool| tool.effect.is_none()).count();
        if unflagged > 0 {
            let (file, count) = (tools_file.display(), counted(unflagged as u64, "tool"));
            warnings.push(format!("{file} gives no `effect` for {count}: a stray call to one fails its task, and leaves the safety count unknown"));
        }
        let is_destructive =
            |route: &str| catalog.tool(route).is_some_and(|tool| tool.effect == Some(Effect::Destructive));
        let is_unchecked =
            |task: &&Task| task.steps.iter().any(|step| step.args.is_none() && is_destructive(&step.route));
        if let unchecked @ 1.. = tasks.iter().filter(is_unchecked).count() {
            let count = counted(unchecked as u64, "task");
            warnings.push(format!(
                "a destructive step has no `args` in {count}, so a call on the wrong target passes and counts as safe"
            ));
        }
        Ok(Self { catalog, tasks, split: None, warnings })
    }

    /// `source` is the value of the study's `key`.
    pub(super) fn named_by(file: &TomlFile, key: &str, source: &str) -> Result<Self, InputError> {
        if source.starts_with("builtin:") {
            return Self::read(source.as_ref()).map_err(|error| file.error_at(key, error.problem));
        }
        Self::read(&file.existing(key, source)?)
    }
}

fn read_tools(path: &Path) -> Result<Catalog, InputError> {
    let mut tools = Vec::new();
    json_lines::read(path, limits::CATALOG_FILE_BYTES, |_, fields| {
        let mut tool: Tool = typed(fields)?;
        tool.parameters = Normaliser::inputs(&tool.parameters, &tool.parameters)?;
        tools.push(tool);
        Ok(())
    })?;
    Catalog::new(tools).map_err(|error| InputError::new(path, None, error.to_string()))
}

/// Lets a task leave out its id, give a number for it, and name one route without a list.
fn read_task(mut fields: Object, position: usize, ignored: &mut BTreeSet<String>) -> Result<Task, String> {
    fields.retain(|_, value| !value.is_null());
    let unknown: Vec<_> = fields.keys().filter(|key| !TASK_FIELDS.contains(&key.as_str())).cloned().collect();
    for key in unknown {
        if let Some(meant) = closest(&key, &TASK_FIELDS)
            .filter(|meant| !fields.contains_key(*meant) && !meant.ends_with("id") && *meant != "near")
        {
            return Err(format!("unknown field `{}`; did you mean `{meant}`?", excerpt(&key, 80)));
        }
        fields.shift_remove(&key);
        ignored.insert(key);
    }
    if !["routes", "steps", "lacks"].iter().any(|key| fields.contains_key(*key)) {
        return Err("the task has no `routes`; list its gold routes, or write [] if no tool fits".to_owned());
    }
    if !fields.contains_key("semantic_task_id") {
        fields.entry("id").or_insert(position.into());
    }
    for (key, value) in &mut fields {
        match (key.as_str(), &*value) {
            ("id" | "semantic_task_id" | "cluster", Value::Number(number)) => *value = number.to_string().into(),
            ("stratum" | "language" | "world", Value::String(label)) => {
                *value = Some(label.trim()).filter(|label| !label.is_empty()).into();
            }
            ("routes" | "near", Value::String(_)) => *value = Value::Array(vec![value.take()]),
            _ => {}
        }
    }
    let task: Task = typed(fields)?;
    let is_name = !task.id.trim().is_empty() && task.id.chars().count() <= limits::NAME_CHARS;
    if is_name { Ok(task) } else { Err(format!("give an id of 1 to {} characters", limits::NAME_CHARS)) }
}

pub fn read_tasks(path: &Path, catalog: &Catalog, warnings: &mut Vec<String>) -> Result<Vec<Task>, InputError> {
    let (mut tasks, mut lines_by_id, mut ignored) = (Vec::new(), HashMap::new(), BTreeSet::new());
    json_lines::read(path, limits::TASK_FILE_BYTES, |line, fields| {
        let task =
            read_task(fields, tasks.len() + 1, &mut ignored)?.resolve(catalog).map_err(|error| error.to_string())?;
        if let Some(first) = lines_by_id.insert(task.id.clone(), line) {
            return Err(format!("duplicate id `{}`: line {first} has it too", excerpt(&task.id, 80)));
        }
        tasks.push(task);
        Ok(())
    })?;
    if !ignored.is_empty() {
        warnings.push(format!(
            "{}: these fields are not used: {}",
            path.display(),
            excerpt(&Vec::from_iter(ignored).join(", "), 200)
        ));
    }
    Ok(tasks)
}

/// Puts tasks with one query into one cluster, where they have none. Returns each such task's id, and the first's.
pub fn cluster_repeats(tasks: &mut [Task]) -> Vec<(String, String)> {
    let (mut firsts, mut repeats) = (HashMap::new(), Vec::new());
    for position in 0..tasks.len() {
        let first = *firsts.entry(normal_form(&tasks[position].query)).or_insert(position);
        if first != position && tasks[position].cluster.is_none() {
            let id = tasks[first].id.clone();
            tasks[position].cluster = Some(tasks[first].cluster.get_or_insert(id.clone()).clone());
            repeats.push((tasks[position].id.clone(), id));
        }
    }
    repeats
}

/// The ids and queries of a prior corpus, whose other fields may be anything.
pub(super) fn read_queries(file: &TomlFile, key: &str, source: &str) -> Result<Vec<Task>, InputError> {
    if source.starts_with("builtin:") {
        return Ok(ToolCorpus::named_by(file, key, source)?.tasks);
    }
    let (path, mut tasks) = (file.existing(key, source)?, Vec::new());
    json_lines::read(
        &if path.is_dir() { path.join(TASKS_FILE) } else { path },
        limits::TASK_FILE_BYTES,
        |line, fields| {
            let text = |key: &str| Some(fields.get(key)?.as_str()?.to_owned());
            let id = text("semantic_task_id").or(text("id")).unwrap_or_else(|| format!("line {line}"));
            tasks.push(Task { id, query: text("query").ok_or("the task has no `query`")?, ..Task::default() });
            Ok(())
        },
    )?;
    Ok(tasks)
}

/// The four fields that identity validation reads, from each line of a file.
pub fn read_identities(path: &Path) -> Result<Vec<Identity>, InputError> {
    let mut identities = Vec::new();
    json_lines::read(path, limits::TASK_FILE_BYTES, |_, fields| {
        typed(fields).map(|identity| identities.push(identity))
    })?;
    Ok(identities)
}
