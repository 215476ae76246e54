//! Reads the files that `[scorer]` names: a program's own, and people's labels.

use std::collections::{BTreeMap, HashMap};

use rtin_analysis::statistics::correction::FEWEST_LABELS;
use rtin_core::limits;
use rtin_core::manifest::{Labels, Layout, Row};
use rtin_core::program::Program;
use rtin_core::text::excerpt;
use serde_json::{Map, Value, json};

use crate::input::{InputError, TomlFile};
use crate::json_lines::Object;
use crate::{programs, tasks};

/// Puts the content of a scorer's `files` in place of their names.
pub fn embed_files(file: &TomlFile, scorer: &mut Map<String, Value>) -> Result<(), InputError> {
    let names: Vec<String> = match scorer.get("files") {
        Some(names) => serde_json::from_value(names.clone())
            .map_err(|_| file.error_at("scorer.files", "list paths, as in [\"check.py\"]"))?,
        // The command's own script need not be listed twice.
        None => {
            let words = scorer.get("command").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
            words
                .filter(|word| !word.starts_with('/') && file.folder().join(word).is_file())
                .map(str::to_owned)
                .collect()
        }
    };
    let files = programs::read_files(file, "scorer", &names, None)?;
    let command = serde_json::from_value(scorer.get("command").cloned().unwrap_or_default()).unwrap_or_default();
    let program =
        Program { command, environment: BTreeMap::new(), secrets: Vec::new(), limits: Default::default(), files };
    if let Some((key, name)) = program.stored_secret() {
        return Err(
            file.error_at(format!("scorer.{key}"), format!("{name} seems to hold a secret, and a bundle stores it"))
        );
    }
    if scorer.contains_key("files") || !names.is_empty() {
        scorer.insert("files".into(), json!(program.files));
    }
    Ok(())
}

const ID_COLUMNS: [&str; 2] = ["id", "task_id"];

fn text_of(label: &Object, names: &[&str]) -> Option<String> {
    let value = names.iter().find_map(|name| label.get(*name)).filter(|value| !value.is_null() && *value != "")?;
    Some(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned()))
}

/// The label's row among those of its task, and its verdict. `None` for one that is left blank.
fn read_label(label: &Object, rows: &[Row<'_>]) -> Result<Option<(u32, bool)>, String> {
    if !["label", "passed"].iter().any(|name| label.contains_key(*name)) {
        return Err("it has no `label`".into());
    }
    let passed = match text_of(label, &["label", "passed"]).map(|text| text.to_lowercase()).as_deref() {
        None => return Ok(None),
        Some("true" | "1" | "1.0" | "yes" | "pass") => true,
        Some("false" | "0" | "0.0" | "no" | "fail") => false,
        Some(other) => return Err(format!("the label `{}` is not true or false", excerpt(other, 40))),
    };
    let is_it = |row: &&Row<'_>| {
        let key = row.key();
        // A file of replies names whoever wrote them, which is no model of the study.
        let model = Some(key.model).filter(|_| !row.condition.is_recorded());
        let parts = [
            ("condition", Some(key.condition)),
            ("model", model),
            ("budget", key.budget),
            ("repeat", Some(key.repeat.to_string())),
        ];
        parts
            .into_iter()
            .all(|(name, value)| text_of(label, &[name]).zip(value).is_none_or(|(stated, value)| stated == value))
    };
    match rows.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [row] => Ok(Some((row.index, passed))),
        [] => Err("its `condition`, `model`, `budget` or `repeat` is not the study's".into()),
        _ => Err("it fits several rows; add `condition`, and `model`, `budget` or `repeat` where those differ".into()),
    }
}

/// `is_subset` where the study has only some of its source's tasks, so that labels of the others are passed over.
pub fn read_labels(
    file: &TomlFile,
    scorer: &Map<String, Value>,
    layout: &Layout,
    is_subset: bool,
) -> Result<Labels, InputError> {
    let Some(name) = scorer.get("labels").and_then(Value::as_str) else { return Ok(Labels::new()) };
    let positions: HashMap<&str, u32> =
        layout.manifest().corpus.tasks.iter().map(|task| task.id.as_str()).zip(0..).collect();
    let mut labels = Labels::new();
    tasks::read_records(&file.existing("scorer.labels", name)?, limits::TASK_FILE_BYTES, &ID_COLUMNS, |label| {
        let id = text_of(&label, &ID_COLUMNS).ok_or("it has no `id`")?;
        let Some(task) = positions.get(id.as_str()).or(positions.get(id.trim_end_matches(".0"))) else {
            return if is_subset { Ok(()) } else { Err(format!("no task has the id `{}`", excerpt(&id, 60))) };
        };
        let rows: Vec<_> =
            (0..layout.rows_per_task()).filter_map(|row| layout.row(task * layout.rows_per_task() + row)).collect();
        match read_label(&label, &rows)? {
            Some((row, passed)) if labels.insert(row, passed) == Some(!passed) => {
                Err("an earlier label of this row says the opposite".into())
            }
            _ => Ok(()),
        }
    })?;
    for arm in layout.arms() {
        let repeats = arm.index..arm.index + layout.manifest().repeats;
        let count = labels.keys().filter(|row| repeats.contains(&(*row % layout.rows_per_task()))).count();
        if count < FEWEST_LABELS {
            let problem = format!(
                "{} has {count} labels, and each condition needs {FEWEST_LABELS} or more, chosen at random",
                arm.condition.label
            );
            return Err(file.error_at("scorer.labels", problem));
        }
    }
    Ok(labels)
}
