//! The single-turn files of the Berkeley Function Calling Leaderboard. Each question brings its own functions.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::corpus::{Rule, Step, Task};
use rtin_core::limits;
use rtin_core::text::excerpt;
use serde_json::Value;

use super::{Importer, Note, lists};
use rtin_planner::input::InputError;
use rtin_planner::json_lines::{self, Object};

/// The expected calls of each question, by its id.
pub type Answers = HashMap<String, Value>;

fn id_of(fields: &Object) -> Result<String, String> {
    fields
        .get("id")
        .map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned))
        .ok_or_else(|| "it has no `id`".to_owned())
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn read_answers(files: &[PathBuf]) -> Result<Answers, InputError> {
    let mut answers = Answers::new();
    for file in files {
        json_lines::read(file, limits::CATALOG_FILE_BYTES, |_, mut fields| {
            let (id, calls) = (
                id_of(&fields)?,
                fields.shift_remove("ground_truth").ok_or("it has no `ground_truth`, so this is no answer file")?,
            );
            match answers.insert(id.clone(), calls.clone()) {
                Some(earlier) if earlier != calls => Err(format!("`{}` has two different answers", excerpt(&id, 80))),
                _ => Ok(()),
            }
        })?;
    }
    Ok(answers)
}

/// The last user message, and whatever else was said.
fn query_and_context(question: &Value) -> Result<(String, Option<String>), String> {
    let messages = match as_list(question) {
        [Value::String(text)] => return Ok((text.clone(), None)),
        [Value::Array(messages)] => messages,
        [Value::Array(_), ..] => {
            return Err("the question has several turns, and only single-turn files can be imported".to_owned());
        }
        messages => messages,
    };
    let text = |message: &Value, key: &str| message[key].as_str().unwrap_or("").to_owned();
    let last = messages
        .iter()
        .rposition(|message| message["role"] == "user")
        .or(messages.len().checked_sub(1))
        .ok_or("the question is empty")?;
    let others = messages.iter().enumerate().filter(|(n, _)| *n != last);
    let context: Vec<_> =
        others.map(|(_, message)| format!("{}: {}", text(message, "role"), text(message, "content"))).collect();
    Ok((text(&messages[last], "content"), Some(context.join("\n")).filter(|context| !context.is_empty())))
}

/// `routes` has the route of each of the question's functions, by its name in the file.
fn steps(calls: &Value, routes: &[(String, String)]) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    for call in as_list(calls) {
        for (name, arguments) in
            call.as_object().ok_or("its answer is code to run, not a list of possible arguments")?
        {
            let mut named = routes
                .iter()
                .filter(|(listed, _)| listed == name)
                .chain(routes.iter().filter(|(listed, _)| listed.ends_with(&format!(".{name}"))));
            let (_, route) = named
                .next()
                .ok_or_else(|| format!("its answer calls `{}`, which it does not offer", excerpt(name, 80)))?;
            let rule = |(name, answers): (&String, _)| {
                (name.clone(), Rule { accepts: Some(as_list(answers).to_vec()), ..Rule::default() })
            };
            steps.push(Step {
                route: route.clone(),
                args: Some(arguments.as_object().into_iter().flatten().map(rule).collect()),
                ..Step::default()
            });
        }
    }
    Ok(steps)
}

impl Importer {
    pub(super) fn add_question(&mut self, fields: &Object, answers: Option<&Answers>) -> Result<(), String> {
        let (id, (query, context)) =
            (id_of(fields)?, query_and_context(fields.get("question").ok_or("it has no `question`")?)?);
        let functions =
            fields.get("function").ok_or("it has no `function`, and only single-turn files can be imported")?;
        let mut routes = Vec::new();
        for tool in as_list(functions).iter().map(lists::tool) {
            let tool = tool?;
            routes.push((tool.route.clone(), self.add_tool(tool)?));
        }
        let category = id.trim_end_matches(|c: char| !c.is_alphabetic()).to_owned();
        let steps = match (answers.and_then(|answers| answers.get(&id)), &routes[..]) {
            (Some(calls), _) => steps(calls, &routes)?,
            (None, _) if category.contains("irrelevance") => Vec::new(),
            (None, [(_, route)]) if answers.is_none() && !category.contains("parallel") => {
                self.notes.push(Note::ArgumentsUnchecked { task: id.clone() });
                vec![Step { route: route.clone(), ..Step::default() }]
            }
            (None, _) => {
                return Err(format!(
                    "`{}` has no answer, so its gold is unknown; give its category's file with --answers",
                    excerpt(&id, 80)
                ));
            }
        };
        if query.trim().is_empty() {
            self.notes.push(Note::BlankQuestion { task: id });
            return Ok(());
        }
        let near = routes
            .into_iter()
            .map(|(_, route)| route)
            .filter(|route| steps.iter().all(|step| step.route != *route))
            .collect();
        let (stratum, any_order) = (Some(category).filter(|category| !category.is_empty()), steps.len() > 1);
        self.add_task(Task { id, stratum, query, context, any_order, steps, near, ..Task::default() });
        Ok(())
    }
}
