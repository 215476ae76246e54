//! A task with its hidden key, and the rules that a usable one obeys.

use rtin_core::text::{excerpt, suggest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::score;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Plain,
    Artifact,
    Closure,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Artifact => "artifact",
            Self::Closure => "closure",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    #[default]
    Exact,
    Contains,
    Numeric,
    Choice,
    Regex,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub id: String,
    #[serde(default)]
    pub family: Family,
    pub input: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stratum: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,

    /// A plain task's accepted answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target: Vec<String>,
    #[serde(default)]
    pub r#match: Match,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Names of fields that may stand nowhere in the artifact.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prohibited: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `id` and `text`")]
pub struct Source {
    pub id: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `id`, `text` and `checks`")]
pub struct Requirement {
    pub id: String,
    /// What the model is told. `checks` and `satisfiable` are hidden.
    pub text: String,
    #[serde(default)]
    pub checks: Vec<Check>,
    #[serde(default = "satisfiable")]
    pub satisfiable: bool,
}

fn satisfiable() -> bool {
    true
}

/// A test of the value at `path`, a JSON Pointer into the artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `path`, and `equals` or `schema`")]
pub struct Check {
    pub path: String,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
}

/// `"equals": null` asks for null; only an absent key asks for nothing.
fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Debug, thiserror::Error)]
#[error("`{field}`: {problem}")]
pub struct TaskError {
    pub field: String,
    pub problem: String,
}

fn require(holds: bool, field: impl Into<String>, problem: impl Into<String>) -> Result<(), TaskError> {
    if holds { Ok(()) } else { Err(TaskError { field: field.into(), problem: problem.into() }) }
}

fn require_schema(schema: &Value, field: impl Into<String>) -> Result<(), TaskError> {
    let problem = |error| TaskError { field: field.into(), problem: format!("not a usable JSON Schema: {error}") };
    jsonschema::validator_for(schema).map(drop).map_err(problem)
}

impl Task {
    pub const FIELDS: [&str; 11] = [
        "id",
        "family",
        "input",
        "stratum",
        "cluster",
        "sources",
        "target",
        "match",
        "schema",
        "prohibited",
        "requirements",
    ];

    /// Reads and checks a task whose keys are all among [`Self::FIELDS`].
    pub fn from_fields(fields: Map<String, Value>) -> Result<Self, TaskError> {
        let task: Self = serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
            let message = error.inner().to_string();
            let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
            let problem = match names.split_first() {
                Some((name, known)) if message.starts_with("unknown") => {
                    format!("`{name}` is unknown; {}", suggest(name, known))
                }
                _ => excerpt(&message, 200),
            };
            TaskError { field: error.path().to_string(), problem }
        })?;
        require(!task.input.trim().is_empty(), "input", "it is blank")?;
        for (n, source) in task.sources.iter().enumerate() {
            let taken = task.sources[..n].iter().any(|earlier| earlier.id == source.id);
            require(!taken, format!("sources[{n}].id"), "another source has this id")?;
        }
        match task.family {
            Family::Plain => task.check_plain()?,
            Family::Artifact | Family::Closure => task.check_structured()?,
        }
        Ok(task)
    }

    fn check_plain(&self) -> Result<(), TaskError> {
        let structured = self.schema.is_some() || !self.requirements.is_empty() || !self.prohibited.is_empty();
        require(!structured, "family", "a plain task has no schema or requirements; set it to artifact or closure")?;
        require(!self.target.is_empty(), "target", "it is missing or blank")?;
        for target in &self.target {
            score::check_target(self.r#match, target)
                .map_err(|problem| TaskError { field: "target".into(), problem })?;
        }
        Ok(())
    }

    fn check_structured(&self) -> Result<(), TaskError> {
        require(self.target.is_empty(), "target", "only a plain task has one; use `requirements`")?;
        require(self.schema.as_ref().is_some_and(Value::is_object), "schema", "give the artifact's JSON Schema")?;
        self.schema.iter().try_for_each(|schema| require_schema(schema, "schema"))?;
        let can_pass = self.requirements.iter().any(|requirement| requirement.satisfiable);
        require(can_pass, "requirements", "give at least one that can be met, or refusing everything would pass")?;
        for (n, requirement) in self.requirements.iter().enumerate() {
            let at = |field: &str| format!("requirements[{n}].{field}");
            let taken = self.requirements[..n].iter().any(|earlier| earlier.id.eq_ignore_ascii_case(&requirement.id));
            require(!taken && !requirement.id.trim().is_empty(), at("id"), "each requirement needs an id of its own")?;
            let may_be_unmet = requirement.satisfiable || self.family == Family::Closure;
            require(may_be_unmet, at("satisfiable"), "only a closure task has requirements that cannot be met")?;
            let problem = "a requirement that can be met needs checks, and one that cannot has none";
            require(requirement.checks.is_empty() != requirement.satisfiable, at("checks"), problem)?;
            for (n, check) in requirement.checks.iter().enumerate() {
                let at = |field: &str| at(&format!("checks[{n}]{field}"));
                let is_pointer = check.path.is_empty() || check.path.starts_with('/');
                require(is_pointer, at(".path"), format!("write a JSON Pointer, such as \"/{}\"", check.path))?;
                require(check.equals.is_some() != check.schema.is_some(), at(""), "give one of `equals` and `schema`")?;
                check.schema.iter().try_for_each(|schema| require_schema(schema, at(".schema")))?;
            }
        }
        Ok(())
    }
}
