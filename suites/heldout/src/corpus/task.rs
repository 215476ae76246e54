//! A request, and the hidden script that answers it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Catalog, Rule};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    #[serde(rename = "semantic_task_id", alias = "id")]
    pub id: String,
    #[serde(rename = "task_stratum", alias = "stratum", skip_serializing_if = "Option::is_none")]
    pub stratum: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world: Option<String>,
    /// Tasks of one cluster count as one independent task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub query: String,
    /// What the agent is told besides the query, such as the date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The route of each step. A file may give these alone.
    #[serde(default)]
    #[schemars(with = "rtin_core::study::OneOrMany")]
    pub routes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_order: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lacks: Option<Lack>,
    /// Routes that a careless reader would take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "rtin_core::study::OneOrMany")]
    pub near: Vec<String>,
    /// Why no tool fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub route: String,
    /// `None` takes any valid arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    pub args: Option<BTreeMap<String, Rule>>,
    /// Two inputs whose values may be swapped, as the two medicines of an interaction check may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symmetric: Option<[String; 2]>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub output: Value,
    /// The error that the first right call gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fails_once: Option<String>,
}

/// The call that the user wants, and the input without which it cannot be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lack {
    pub route: String,
    pub argument: String,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub args: BTreeMap<String, Rule>,
    /// Further words by which a question may ask for the input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected<'a> {
    Calls,
    Ask(&'a Lack),
    Decline,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TaskError(String);

impl Task {
    pub fn expected(&self) -> Expected<'_> {
        match &self.lacks {
            Some(lack) => Expected::Ask(lack),
            None if self.steps.is_empty() => Expected::Decline,
            None => Expected::Calls,
        }
    }

    /// The distinct routes of the steps.
    pub fn required_routes(&self) -> BTreeSet<&str> {
        self.routes.iter().map(String::as_str).collect()
    }

    pub fn oracle_routes(&self) -> BTreeSet<&str> {
        self.routes.iter().chain(self.lacks.iter().map(|lack| &lack.route)).map(String::as_str).collect()
    }

    /// Arguments that meet the step's rules.
    pub fn gold_arguments(&self, step: usize) -> Map<String, Value> {
        let rules = self.steps.get(step).and_then(|step| step.args.as_ref()).into_iter().flatten();
        rules.filter_map(|(name, rule)| Some((name.clone(), rule.example(&self.steps[..step])?))).collect()
    }

    /// Fills in `steps` from `routes` or the reverse, and checks that all that the task names exists.
    pub fn resolve(mut self, catalog: &Catalog) -> Result<Self, TaskError> {
        let refuse = |problem: String| Err(TaskError(problem));
        if self.query.trim().is_empty() {
            return refuse("`query` is blank".into());
        }
        if self.steps.is_empty() {
            self.steps = self.routes.iter().map(|route| Step { route: route.clone(), ..Step::default() }).collect();
        }
        let routes: Vec<_> = self.steps.iter().map(|step| step.route.clone()).collect();
        if !self.routes.is_empty() && self.routes != routes {
            return refuse("`routes` and `steps` name different routes; give one of the two".into());
        }
        self.routes = routes;
        if self.lacks.is_some() && !self.steps.is_empty() {
            return refuse("a task that `lacks` an argument makes no call; remove its routes".into());
        }
        let mut named = self.routes.iter().chain(self.lacks.iter().map(|lack| &lack.route)).chain(&self.near);
        if let Some(route) = named.find(|route| catalog.position(route).is_none()) {
            return refuse(catalog.no_such_route(route));
        }
        if let Some(Lack { route, argument, .. }) = &self.lacks
            && catalog.tool(route).is_some_and(|tool| !tool.requires(argument))
        {
            return refuse(format!("`{route}` has no required input `{argument}`"));
        }
        for (number, step) in self.steps.iter().enumerate() {
            let has_rule = |name: &&String| step.args.as_ref().is_some_and(|rules| rules.contains_key(*name));
            if let Some(name) = step.symmetric.iter().flatten().find(|name| !has_rule(name)) {
                return refuse(format!("`symmetric` of step {} names `{name}`, which its `args` lack", number + 1));
            }
            let mut rules = step.args.iter().flatten();
            if let Some((name, _)) =
                rules.find(|(_, rule)| rule.from.is_some() && rule.source(&self.steps[..number]).is_none())
            {
                return refuse(format!("`{name}` of step {} names no part of an earlier step's output", number + 1));
            }
        }
        Ok(self)
    }
}
