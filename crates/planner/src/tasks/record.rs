//! One task as its file has it, and how a study reads it.

use rtin_core::limits;
use rtin_core::study::Columns;
use rtin_core::text::grouped;
use rtin_eval::benchmark::Benchmark;
use serde_json::value::RawValue;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(&'a str),
    Json(&'a RawValue),
}

pub struct Record<'a> {
    pub line: usize,
    pub cells: Vec<(&'a str, Cell<'a>)>,
    /// The file comes from a locale in which a comma may be the decimal mark.
    pub decimal_comma: bool,
}

/// A problem, and the line that has it.
pub type Flaw = (usize, String);

pub fn check_size(line: usize, text: &str) -> Result<(), Flaw> {
    if text.len() > limits::TASK_BYTES {
        return Err((line, format!("the task is over the limit of {} bytes", grouped(limits::TASK_BYTES as u64))));
    }
    Ok(())
}

/// A column's name without its case, quotes and spaces.
pub fn plain_name(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\u{feff}').to_lowercase()
}

/// How a cell becomes a field's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldKind {
    Input,
    Target,
    Choices,
    /// Short text.
    Name,
    /// Short text, in lower case.
    Word,
    Flag,
    /// JSON, which a table holds as text.
    Nested,
    /// Likewise, but text in a table stays text.
    TextOrNested,
}

pub struct TaskFormat<'a> {
    pub columns: &'a Columns,
    /// The fields that a suite's tasks have besides the ordinary ones.
    pub suite_fields: &'a [(&'static str, FieldKind)],
    /// One of those, with which a task has no target.
    pub instead_of_target: Option<&'static str>,
    /// For a task with no `match`.
    pub default_match: &'a str,
    /// The other columns that a template shows.
    pub templated: Vec<&'a str>,
    pub keeps_other_fields: bool,
    /// If not, a task with no input takes its `templated` columns as one.
    pub needs_input: bool,
    /// The number at which the run would pass its limit on rows.
    pub most_tasks: usize,
    pub benchmark: Option<&'a Benchmark>,
    /// Whether the file holds worked examples.
    pub is_examples: bool,
    /// Other columns that the scorer reads.
    pub scored_fields: &'a [&'a str],
    /// A run of manifest format 1 resumes on its tasks as they were read then: with no choices, and targets as written.
    pub is_format_1: bool,
    /// Whether the file is also a condition's `replies`.
    pub is_log: bool,
}

impl<'a> TaskFormat<'a> {
    pub fn new(columns: &'a Columns) -> Self {
        Self {
            columns,
            suite_fields: &[],
            instead_of_target: None,
            default_match: rtin_eval::scorers::DEFAULT_KIND,
            templated: Vec::new(),
            keeps_other_fields: false,
            needs_input: true,
            most_tasks: limits::ROWS_PER_RUN as usize,
            benchmark: None,
            is_examples: false,
            scored_fields: &[],
            is_format_1: false,
            is_log: false,
        }
    }
}
