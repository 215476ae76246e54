//! The rules that a usable task obeys.

use std::collections::HashSet;

use rtin_core::sandbox::File;
use rtin_core::sandbox::is_tree_path;
use rtin_core::secret;
use rtin_core::text::{excerpt, suggest};
use rtin_eval::TaskError;
use serde_json::{Map, Value};

use super::repository::{matches_any, overlap};
use super::{Check, Citation, Fact, Family, Repository, Requirement, Rule, Task};
use crate::quotes;
use crate::score::MOST_EVIDENCE;

type Checked = Result<(), TaskError>;

fn require(holds: bool, field: impl Into<String>, problem: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(TaskError { field: field.into(), problem: problem.into() }) }
}

fn require_schema(schema: &Value, field: impl Into<String>) -> Checked {
    let problem = |error| TaskError { field: field.into(), problem: format!("not a usable JSON Schema: {error}") };
    jsonschema::validator_for(schema).map(drop).map_err(problem)
}

impl Task {
    /// Leaves a plain task's target for its scorer to check.
    pub fn from_fields(fields: Map<String, Value>) -> Result<Self, TaskError> {
        let task: Self = rtin_eval::task::from_fields(fields)?;
        task.check().map(|()| task)
    }

    pub(crate) fn check(&self) -> Checked {
        require(!self.input.trim().is_empty(), "input", "it is blank")?;
        let mut ids: HashSet<&String> = self.repository.iter().flat_map(|repository| repository.files.keys()).collect();
        for (n, source) in self.sources.iter().enumerate() {
            require(ids.insert(&source.id), format!("sources[{n}].id"), "another source has this id")?;
        }
        let problem = "a task has one if its `family` is repository, and otherwise none";
        require(self.repository.is_some() == (self.family == Family::Repository), "repository", problem)?;
        self.repository.iter().try_for_each(check_repository)?;
        if self.family == Family::Plain { self.check_plain() } else { self.check_structured() }
    }

    fn check_plain(&self) -> Checked {
        let structured = self.schema.is_some() || !self.requirements.is_empty() || !self.prohibited.is_empty();
        require(!structured, "family", "a plain task has no schema or requirements; name its family, such as artifact")
    }

    fn check_structured(&self) -> Checked {
        require(self.target.is_empty(), "target", "only a plain task has one; use `requirements`")?;
        if matches!(self.family, Family::Artifact | Family::Closure) {
            require(self.schema.as_ref().is_some_and(Value::is_object), "schema", "give the artifact's JSON Schema")?;
        } else {
            require(self.schema.is_none(), "schema", "this family's result has a fixed form; remove it")?;
            require(self.prohibited.is_empty(), "prohibited", "this family's result has a fixed form; remove it")?;
        }
        self.schema.iter().try_for_each(|schema| require_schema(schema, "schema"))?;
        let can_pass = self.requirements.iter().any(|requirement| requirement.satisfiable);
        require(can_pass, "requirements", "give at least one that can be met, or refusing everything would pass")?;
        let mut ids = HashSet::new();
        for (n, requirement) in self.requirements.iter().enumerate() {
            let id = requirement.id.trim().to_lowercase();
            let within = |error: TaskError| TaskError { field: format!("requirements[{n}].{}", error.field), ..error };
            require(!id.is_empty() && ids.insert(id), "id", "each requirement needs an id of its own")
                .map_err(within)?;
            self.check_requirement(requirement).map_err(within)?;
        }
        if self.family == Family::Planning { self.check_plan() } else { Ok(()) }
    }

    /// A rule on a step that no plan is asked to have is likely a slip, and could make the task impossible.
    fn check_plan(&self) -> Checked {
        let rules = || self.requirements.iter().flat_map(|requirement| &requirement.rules);
        let included = rules().filter(|rule| matches!(rule, Rule::Includes(_))).flat_map(Rule::steps);
        let included: Vec<_> = included.map(String::as_str).collect();
        require(!included.is_empty(), "requirements", "give one an `includes` rule")?;
        for step in rules().filter(|rule| !matches!(rule, Rule::Only(_))).flat_map(Rule::steps) {
            if !included.iter().any(|listed| listed.trim().eq_ignore_ascii_case(step.trim())) {
                let problem =
                    format!("no `includes` has the step {:?}; {}", excerpt(step, 80), suggest(step, &included));
                return require(false, "requirements", problem);
            }
        }
        Ok(())
    }

    fn check_requirement(&self, requirement: &Requirement) -> Checked {
        let Requirement { checks, facts, rules, tests, evidence, satisfiable, .. } = requirement;
        let problem = "an artifact task has no requirement that cannot be met; make it a closure task";
        require(*satisfiable || self.family != Family::Artifact, "satisfiable", problem)?;
        let (kind, count) = match self.family {
            Family::Synthesis => ("facts", facts.len()),
            Family::Planning => ("rules", rules.len()),
            Family::Repository => ("tests", tests.len()),
            _ => ("checks", checks.len()),
        };
        require(requirement.test_count() == count, kind, format!("a {} task has only these", self.family.name()))?;
        let problem = format!("a requirement that can be met needs {kind}, and one that cannot has none");
        require((count > 0) == *satisfiable || !checks.is_empty(), kind, problem)?;
        checks.iter().enumerate().try_for_each(|(n, check)| check_check(&format!("checks[{n}]"), check))?;
        facts.iter().enumerate().try_for_each(|(n, fact)| self.check_fact(&format!("facts[{n}]"), fact))?;
        let problem =
            "a synthesis task's evidence is in its facts' `spans` and `links`, and a repository's is its patch";
        require(evidence.is_empty() || (kind != "facts" && kind != "tests"), "evidence", problem)?;
        evidence.iter().enumerate().try_for_each(|(n, link)| self.check_spans(&format!("evidence[{n}]"), link))?;
        for (n, test) in tests.iter().enumerate() {
            test.objection().map_or(Ok(()), |problem| require(false, format!("tests[{n}].command"), problem))?;
        }
        Ok(())
    }

    fn check_fact(&self, at: &str, fact: &Fact) -> Checked {
        let is_value = fact.value.is_number() || fact.value.as_str().is_some_and(|text| !text.trim().is_empty());
        require(is_value, format!("{at}.value"), "give text or a number")?;
        let problem = format!("a claim has room for {MOST_EVIDENCE} quotes, so give fewer");
        require(fact.links.len() < MOST_EVIDENCE, format!("{at}.links"), problem)?;
        fact.links.iter().enumerate().try_for_each(|(n, link)| self.check_spans(&format!("{at}.links[{n}]"), link))?;
        self.check_spans(&format!("{at}.spans"), &fact.spans)
    }

    fn check_spans(&self, at: &str, spans: &[Citation]) -> Checked {
        require(!spans.is_empty(), at, "give the passage that shows it")?;
        for (n, span) in spans.iter().enumerate() {
            let text = self.source_text(&span.source);
            require(text.is_some(), format!("{at}[{n}].source"), "no source has this id")?;
            let stands = text.is_some_and(|text| quotes::locate(text, &span.quote).next().is_some());
            require(stands, format!("{at}[{n}].quote"), "the source does not hold it")?;
        }
        Ok(())
    }
}

fn check_check(at: &str, check: &Check) -> Checked {
    let is_pointer = check.path.is_empty() || check.path.starts_with('/');
    require(is_pointer, format!("{at}.path"), format!("write a JSON Pointer, such as \"/{}\"", check.path))?;
    require(check.equals.is_some() != check.schema.is_some(), at, "give one of `equals` and `schema`")?;
    check.schema.iter().try_for_each(|schema| require_schema(schema, format!("{at}.schema")))
}

fn check_repository(repository: &Repository) -> Checked {
    let Repository { files, hidden, show, writable, .. } = repository;
    for (field, tree) in [("repository.files", files), ("repository.hidden", hidden)] {
        for (path, file) in tree {
            let about = |problem| format!("{:?} {problem}", excerpt(path, 120));
            require(is_tree_path(path), field, about("is not a plain path within the tree"))?;
            let clashes = Repository::clashes(files, path) || Repository::clashes(hidden, path);
            require(!clashes, field, about("is both a file and a folder"))?;
            require(file.bytes().is_ok(), field, about("is not base64"))?;
        }
    }
    for folder in writable {
        let is_free = is_tree_path(folder) && !files.keys().chain(hidden.keys()).any(|path| overlap(path, folder));
        let problem = format!("{:?} must be a folder within the tree, with no file yet", excerpt(folder, 120));
        require(is_free, "repository.writable", problem)?;
    }
    if let Some(name) = secret::first_in(&repository.environment) {
        let problem = "it looks like a secret, and a bundle stores every task; remove it";
        return require(false, format!("repository.environment.{name}"), problem);
    }
    let holds_secret = |(path, file): &(&String, &File)| secret::is_in_dotenv(path, file.text().unwrap_or(""));
    if let Some((path, _)) = files.iter().chain(&repository.hidden).find(holds_secret) {
        let problem =
            format!("{:?} seems to hold a secret, and a bundle stores every file; remove it", excerpt(path, 120));
        return require(false, "repository.files", problem);
    }
    for pattern in show {
        let matches = files.keys().any(|path| matches_any(std::slice::from_ref(pattern), path));
        require(matches, "repository.show", format!("no file matches {:?}", excerpt(pattern, 120)))?;
    }
    (repository.limits.objection())
        .map_or(Ok(()), |(name, problem)| require(false, format!("repository.limits.{name}"), problem))
}
