//! Makes a corpus of other formats' tools and questions. Whatever it has to decide on the way, it notes.

mod bfcl;
mod lists;
mod openapi;
pub(crate) mod schema;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::corpus::{Catalog, Effect, Task, Tool, lint};
use rtin_core::limits;
use serde::Serialize;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::plan::{cluster_repeats, read_tasks};
use rtin_planner::input::{InputError, read_text};
use rtin_planner::json_lines;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// OpenAI's tools, or the reply to MCP's `tools/list`.
    ToolList,
    OpenApi,
    Bfcl,
}

pub struct Request {
    pub format: Format,
    pub files: Vec<PathBuf>,
    /// BFCL's possible answers.
    pub answers: Vec<PathBuf>,
    /// A user's own tasks, to check against the catalog.
    pub tasks: Option<PathBuf>,
    /// Patterns of routes. A later one overrides an earlier, and `Write` is given only to a tool with no effect.
    pub effects: Vec<(String, Effect)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// The name and definition came again, and are kept once.
    MergedTool {
        route: String,
    },
    /// The name came with another definition.
    RenamedTool {
        name: String,
        route: String,
    },
    /// It kept the tool's parameters from being a JSON Schema.
    DroppedKeyword {
        route: String,
        at: String,
    },
    /// A pattern overrode what the catalog declares.
    ChangedEffect {
        route: String,
        was: Effect,
    },
    NoEffect {
        route: String,
    },
    RenamedTask {
        id: String,
        task: String,
    },
    RepeatedQuestion {
        task: String,
        repeats: String,
    },
    /// Left out.
    BlankQuestion {
        task: String,
    },
    ArgumentsUnchecked {
        task: String,
    },
    GoldDoesNotRun {
        task: String,
        problem: String,
    },
}

pub struct Imported {
    pub catalog: Catalog,
    pub tasks: Vec<Task>,
    pub notes: Vec<Note>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct Importer {
    /// Under their names as given.
    tools: Vec<Tool>,
    /// Positions in `tools`, by name.
    variants: HashMap<String, Vec<usize>>,
    routes: Vec<String>,
    taken_routes: HashSet<String>,
    merged: HashSet<usize>,
    tasks: Vec<Task>,
    taken_ids: HashSet<String>,
    notes: Vec<Note>,
}

/// `name`, or the first of `name__2`, `name__3` and so on that is free.
fn claim(name: &str, taken: &mut HashSet<String>) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2u64..).map(|number| format!("{name}__{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

impl Importer {
    /// Returns its route.
    fn add_tool(&mut self, tool: Tool) -> Result<String, String> {
        let variants = self.variants.entry(tool.route.clone()).or_default();
        if let Some(known) = variants.iter().copied().find(|known| self.tools[*known] == tool) {
            self.notes
                .extend(self.merged.insert(known).then(|| Note::MergedTool { route: self.routes[known].clone() }));
            return Ok(self.routes[known].clone());
        }
        if self.tools.len() == limits::CATALOG_TOOLS {
            return Err(crate::corpus::CatalogError::TooMany.to_string());
        }
        let route = claim(&tool.route, &mut self.taken_routes);
        self.notes.extend(
            (route != tool.route).then(|| Note::RenamedTool { name: tool.route.clone(), route: route.clone() }),
        );
        variants.push(self.tools.len());
        self.tools.push(tool);
        self.routes.push(route.clone());
        Ok(route)
    }

    fn add_task(&mut self, task: Task) {
        let id = claim(&task.id, &mut self.taken_ids);
        self.notes.extend((id != task.id).then(|| Note::RenamedTask { id: task.id.clone(), task: id.clone() }));
        self.tasks.push(Task { id, ..task });
    }

    /// A JSON file may hold several documents, as the pages of a reply or as lines.
    fn add_catalog(&mut self, file: &Path, format: Format, warnings: &mut Vec<String>) -> Result<(), InputError> {
        let (text, refuse) =
            (read_text(file, limits::CATALOG_FILE_BYTES)?, |problem: String| InputError::new(file, None, problem));
        let documents: Vec<Value> = if format == Format::OpenApi && !text.trim_start().starts_with('{') {
            vec![yaml::parse(&text).map_err(|error| refuse(format!("this is not YAML: {error}")))?]
        } else {
            let documents = serde_json::Deserializer::from_str(&text).into_iter();
            documents.collect::<Result<_, _>>().map_err(|error| refuse(format!("this is not JSON: {error}")))?
        };
        for document in &documents {
            let tools = if format == Format::OpenApi { openapi::tools(document) } else { lists::tools(document) };
            tools.map_err(refuse)?.into_iter().try_for_each(|tool| self.add_tool(tool).map(drop)).map_err(refuse)?;
        }
        if documents.last().is_some_and(lists::is_continued) {
            warnings.push(format!(
                "{} ends with a `nextCursor`, so the server has more tools; import every page",
                file.display()
            ));
        }
        Ok(())
    }
}

fn set_effects(tools: &mut [Tool], effects: &[(String, Effect)]) -> Result<(), String> {
    for (pattern, effect) in effects {
        let matcher = WildMatch::new(pattern);
        let mut matched = tools.iter_mut().filter(|tool| matcher.matches(&tool.route)).peekable();
        matched.peek().ok_or_else(|| format!("no route matches `{pattern}`"))?;
        matched
            .filter(|tool| *effect != Effect::Write || tool.effect.is_none())
            .for_each(|tool| tool.effect = Some(*effect));
    }
    Ok(())
}

pub fn import(request: &Request) -> Result<Imported, InputError> {
    let (mut importer, mut warnings) = (Importer::default(), Vec::new());
    let answers = Some(bfcl::read_answers(&request.answers)?).filter(|answers| !answers.is_empty());
    for file in &request.files {
        match request.format {
            Format::Bfcl => json_lines::read(file, limits::CATALOG_FILE_BYTES, |_, fields| {
                importer.add_question(&fields, answers.as_ref())
            })?,
            format => importer.add_catalog(file, format, &mut warnings)?,
        }
    }
    let Importer { tools, routes, tasks, mut notes, .. } = importer;
    let refuse =
        |problem: String| InputError::new(request.files.first().map_or(Path::new(""), PathBuf::as_path), None, problem);
    let mut tools: Vec<_> = tools.into_iter().zip(routes).map(|(tool, route)| Tool { route, ..tool }).collect();
    let declared: Vec<_> = tools.iter().map(|tool| tool.effect).collect();
    set_effects(&mut tools, &request.effects).map_err(refuse)?;
    for (tool, was) in tools.iter_mut().zip(declared) {
        let (dropped, route) = (tool.drop_unusable_keywords(), &tool.route);
        notes.extend(dropped.into_iter().map(|at| Note::DroppedKeyword { route: route.clone(), at }));
        notes.extend(
            was.filter(|was| tool.effect != Some(*was)).map(|was| Note::ChangedEffect { route: route.clone(), was }),
        );
    }
    let catalog = Catalog::new(tools).map_err(|error| refuse(error.to_string()))?;

    let mut tasks = match &request.tasks {
        Some(file) => read_tasks(file, &catalog, &mut warnings)?,
        None => tasks
            .into_iter()
            .map(|task| task.resolve(&catalog).map_err(|error| refuse(error.to_string())))
            .collect::<Result<_, _>>()?,
    };
    notes.extend(
        cluster_repeats(&mut tasks).into_iter().map(|(task, repeats)| Note::RepeatedQuestion { task, repeats }),
    );
    notes.extend(
        lint::unpassable(&catalog, &tasks)
            .into_iter()
            .map(|found| Note::GoldDoesNotRun { task: found.task, problem: found.problem }),
    );
    notes.extend(
        catalog
            .tools()
            .iter()
            .filter(|tool| tool.effect.is_none())
            .map(|tool| Note::NoEffect { route: tool.route.clone() }),
    );
    Ok(Imported { catalog, tasks, notes, warnings })
}
