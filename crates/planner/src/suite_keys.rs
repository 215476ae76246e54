//! Finds a study's suite, and parts the suite's keys from the general ones.

use rtin_core::study::StudyError;
use rtin_core::text::{closest, suggest};
use toml::{Table, Value};

use crate::suite::{Planners, SuitePlanner};

/// Moves what stands at a path such as `programs.*.tools` into `taken`. Returns the first key that it moved.
fn take(table: &mut Table, path: &str, taken: &mut Table) -> Option<String> {
    let Some((step, rest)) = path.split_once('.') else {
        taken.insert(path.to_owned(), table.remove(path)?);
        return Some(path.to_owned());
    };
    let mut first = None;
    for (name, value) in table.iter_mut().filter(|(name, _)| step == "*" || *name == step) {
        let Value::Table(inner) = value else { continue };
        let mut below = taken.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
        if let Some(key) = take(inner, rest, &mut below) {
            taken.insert(name.clone(), below.into());
            first.get_or_insert(format!("{name}.{key}"));
        }
    }
    first
}

/// The solvers that a study names, before it has been checked.
fn solvers_in(table: &Table) -> Vec<&str> {
    let mut names: Vec<&str> = match table.get("conditions") {
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        Some(Value::Table(tables)) => tables.values().filter_map(|table| table.get("solver")?.as_str()).collect(),
        _ => Vec::new(),
    };
    names.retain(|name| table.get("programs").and_then(|programs| programs.get(name)).is_none());
    names
}

impl Planners {
    /// The suite that the study names or, with none, the one whose solvers it uses on ordinary tasks.
    pub(crate) fn of(self, table: &Table) -> Result<Option<&'static dyn SuitePlanner>, StudyError> {
        let mut suites = self.suites.iter().copied();
        let Some(id) = table.get("suite").and_then(Value::as_str) else {
            let solvers = solvers_in(table);
            let having = suites.filter(|suite| solvers.iter().any(|name| suite.has_solver(name)));
            return match having.max_by_key(|suite| suite.takes_ordinary_tasks()) {
                Some(suite) if !suite.takes_ordinary_tasks() => Err(StudyError::at(
                    "conditions",
                    format!("these need the tasks of a suite; add suite = \"{}\"", suite.id()),
                )),
                found => Ok(found),
            };
        };
        let ids: Vec<_> = self.suites.iter().map(|suite| suite.id()).collect();
        let unknown =
            || format!("unknown suite \"{id}\"; {} For ordinary questions, remove this key", suggest(id, &ids));
        suites.find(|suite| suite.id() == id).map(Some).ok_or_else(|| StudyError::at("suite", unknown()))
    }

    /// Takes the suite's keys out of the table. Another suite's are refused.
    pub(crate) fn take_keys(self, table: &mut Table, chosen: Option<&dyn SuitePlanner>) -> Result<Table, StudyError> {
        let (mut taken, keys) = (Table::new(), chosen.map_or(&[][..], |suite| suite.keys()));
        for path in keys {
            take(table, path, &mut taken);
        }
        for suite in self.suites {
            if let Some(key) = suite.keys().iter().find_map(|path| take(table, path, &mut Table::new())) {
                return Err(StudyError::at(key, format!("only the {} suite has this key; remove it", suite.id())));
            }
        }
        Ok(taken)
    }
}

/// An unknown key may be a misspelling of one of the suite's, which the general reader does not know.
pub(crate) fn with_suggestion(error: StudyError, suite: Option<&dyn SuitePlanner>) -> StudyError {
    let (StudyError::Key { key, problem }, Some(suite)) = (&error, suite) else { return error };
    let (parent, name) = key.rsplit_once('.').unwrap_or(("", key));
    let siblings = suite.keys().iter().map(|path| path.rsplit_once('.').unwrap_or(("", path)));
    let names: Vec<_> = siblings.filter(|(other, _)| *other == parent).map(|(_, name)| name).collect();
    match closest(name, &names).filter(|_| problem.starts_with("unknown key; use one of")) {
        Some(meant) => StudyError::at(key, format!("unknown key; did you mean `{meant}`?")),
        None => error,
    }
}
