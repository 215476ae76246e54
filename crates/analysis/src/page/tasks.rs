//! The page's columns of tasks: their texts, and the fields by which they can be grouped.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use rtin_core::text::excerpt;
use serde_json::{Map, Value};

use super::blocks::{Column, packed};
use crate::AnalysisError;
use crate::stored::Stored;

/// Shared among the tasks' texts. Search covers what is kept.
const TEXT_CHARS: usize = 24 << 20;
const LEAST_CHARS_A_TASK: usize = 400;
/// A field with more values than this, or longer ones, names tasks and does not group them.
const MOST_GROUPS: usize = 200;
const LONGEST_VALUE: usize = 80;

/// Each field's value by task. It is `None` once the field is known not to group them.
#[derive(Default)]
struct Fields(BTreeMap<String, Option<Field>>);

#[derive(Default)]
struct Field {
    values: Vec<Option<String>>,
    distinct: HashSet<String>,
}

impl Fields {
    /// The first value that a task gives a name stands.
    fn set(&mut self, task: usize, name: &str, value: &str) {
        let entry = self.0.entry(name.to_owned()).or_insert_with(|| Some(Field::default()));
        let Some(field) = entry.as_mut().filter(|field| field.values.len() <= task && !value.is_empty()) else {
            return;
        };
        field.values.resize(task, None);
        field.values.push(Some(value.to_owned()));
        field.distinct.insert(value.to_owned());
        if field.distinct.len() > MOST_GROUPS || value.chars().count() > LONGEST_VALUE {
            *entry = None;
        }
    }

    /// A nested field goes by its path, such as `metadata.topic`.
    fn set_all(&mut self, task: usize, prefix: &str, fields: &Map<String, Value>, is_deep: bool) {
        for (name, value) in fields {
            match value {
                Value::String(text) => self.set(task, &format!("{prefix}{name}"), text),
                Value::Bool(_) | Value::Number(_) => self.set(task, &format!("{prefix}{name}"), &value.to_string()),
                Value::Object(inner) if is_deep => self.set_all(task, &format!("{prefix}{name}."), inner, true),
                _ => {}
            }
        }
    }

    /// Those that put the tasks into several groups, and do not just name each task. The first is the page's default, so
    /// those that every task has come first, and then those with the fewest groups.
    fn into_groupings(self, tasks: usize) -> Vec<(String, Vec<String>)> {
        let mut kept = Vec::new();
        for (name, field) in self.0 {
            let Some(Field { mut values, distinct }) = field else { continue };
            values.resize(tasks, None);
            let given = values.iter().flatten().count();
            let groups = distinct.len() + usize::from(given < tasks);
            let names_tasks = distinct.len() == given && !["stratum", "language"].contains(&name.as_str());
            let values: Vec<_> = values.into_iter().map(|value| value.unwrap_or_else(|| "(none)".to_owned())).collect();
            if groups > 1 && !names_tasks {
                kept.push((given < tasks, groups, name, values));
            }
        }
        kept.sort();
        kept.into_iter().map(|(.., name, values)| (name, values)).collect()
    }
}

pub fn write(stored: &Stored, lines: &[String], page: &mut impl Write) -> Result<(), AnalysisError> {
    let (corpus, suite) = (&stored.state().manifest().corpus, stored.suite);
    let room = (TEXT_CHARS / lines.len().max(1)).max(LEAST_CHARS_A_TASK);
    let [mut ids, mut questions, mut contexts, mut expected] =
        ["task-id", "question", "context", "expected"].map(Column::new);
    let mut fields = Fields::default();
    for (position, (entry, line)) in corpus.tasks.iter().zip(lines).enumerate() {
        let mut task: Value = serde_json::from_str(line)?;
        let shown = |text: String| Some(excerpt(&text, room)).filter(|text| !text.is_empty());
        ids.push(&entry.id)?;
        questions.push(shown(suite.question(&task).to_owned()))?;
        contexts.push(shown(stored.context_of(&task).join("\n\n")))?;
        expected.push(shown(suite.expected(&task).join("\n")))?;

        let group = &corpus.groups[entry.group as usize];
        for (name, value) in &group.labels {
            fields.set(position, name, value);
        }
        // A stratum may end in its language, which is a field of its own.
        let language = group.labels.get("language").map(|language| format!("/{language}")).unwrap_or_default();
        fields.set(position, "stratum", group.stratum.strip_suffix(&language).unwrap_or(&group.stratum));
        let question = suite.question(&task).to_owned();
        let Some(own) = task.as_object_mut() else { continue };
        own.retain(|_, value| *value != question);
        fields.set_all(position, "", own, false);
        if let Some(Value::Object(others)) = own.get("fields") {
            fields.set_all(position, "", others, true);
        }
    }
    for column in [ids, questions, contexts, expected] {
        column.write(page)?;
    }
    Ok(page.write_all(packed("task-fields", &fields.into_groupings(lines.len()))?.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_groups_tasks_unless_it_is_constant_or_names_each() {
        let mut fields = Fields::default();
        for task in 0..4 {
            let rare = (task < 2).then_some("yes");
            let line =
                json!({"url": task, "kind": "same", "rare": rare, "meta": {"even": task % 2 == 0}, "stratum": task});
            fields.set_all(task, "", line.as_object().unwrap(), true);
        }
        let groupings = fields.into_groupings(4);
        assert_eq!(Vec::from_iter(groupings.iter().map(|(name, _)| name)), ["meta.even", "stratum", "rare"]);
        assert_eq!(groupings[2].1, ["yes", "yes", "(none)", "(none)"]);
    }
}
