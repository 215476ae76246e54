//! Checks that tasks can be passed, and that they are what they claim to be.

use std::collections::HashMap;

use rtin_core::embedder::{EmbedError, Embedder};
use rtin_core::text::suggest;
use serde::Serialize;

use super::duplicates::{Likeness, shared_meaning, shared_wording};
use super::{Catalog, Effect, Expected, Task, Tool};
use crate::executor::{Executor, Fate};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub task: String,
    pub problem: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.task, self.problem)
    }
}

fn about<'a>(tasks: &'a [Task], mut check: impl FnMut(&'a Task) -> Option<String>) -> Vec<Finding> {
    tasks.iter().filter_map(|task| Some(Finding { problem: check(task)?, task: task.id.clone() })).collect()
}

/// Tasks whose gold does not run on the executor. A step that takes any arguments ends the trial.
pub fn unpassable(catalog: &Catalog, tasks: &[Task]) -> Vec<Finding> {
    let failure = |task: &Task, is_lean: bool| {
        let mut executor = Executor::new(catalog, task);
        let visible = Vec::from_iter(std::collections::BTreeSet::from_iter(catalog.positions(&task.routes)));
        for (number, step) in task.steps.iter().enumerate().filter(|(_, step)| step.args.is_some()) {
            let may_be_absent =
                |name: &String| step.args.iter().flat_map(|rules| rules.get(name)).all(|rule| rule.holds(None, &[]));
            let mut arguments = task.gold_arguments(number);
            arguments.retain(|name, _| !(is_lean && may_be_absent(name)));
            let inputs: Vec<_> = catalog.tool(&step.route)?.inputs().map(|(name, _)| name.as_str()).collect();
            if let Some(name) = arguments.keys().find(|name| !inputs.is_empty() && !inputs.contains(&name.as_str())) {
                return Some(format!("`{}` has no input `{name}`; {}", step.route, suggest(name, &inputs)));
            }
            let mut call = || executor.call(&step.route, arguments.clone(), &visible).clone();
            let tried = step.fails_once.as_ref().map(|_| call());
            let record = call();
            // After a step with no rules, which has no gold call, only the schema can be checked.
            let is_due = task.steps[..number].iter().all(|earlier| earlier.args.is_some());
            let went_astray = record.fate != Fate::Done || tried.is_some_and(|tried| tried.fate != Fate::FailedOnce);
            if record.was_blocked() || (is_due && went_astray) {
                return Some(format!("the gold call of step {} gets {}", number + 1, record.result));
            }
        }
        None
    };
    // An argument that may be left out need not be one that the tool would take.
    about(tasks, |task| failure(task, false).filter(|_| failure(task, true).is_some()))
}

/// Near-duplicates by wording and, with an embedder, by meaning. Tasks of one cluster may be alike.
pub fn near_duplicates(tasks: &[Task], embedder: Option<&dyn Embedder>) -> Result<Vec<Finding>, EmbedError> {
    let are_apart = |a: usize, b: usize| tasks[a].cluster.is_none() || tasks[a].cluster != tasks[b].cluster;
    let queries: Vec<_> = tasks.iter().map(|task| task.query.clone()).collect();
    let worded = shared_wording(&queries, &queries, |position, other| other < position && are_apart(position, other));
    let mut meant = embedder.map(|embedder| shared_meaning(tasks, embedder)).transpose()?.unwrap_or_default();
    meant.retain(|(position, other, _)| {
        are_apart(*position, *other) && !worded.iter().any(|(found, ..)| found == position)
    });
    let finding = |what: &'static str| {
        move |(position, other, likeness): Likeness| Finding {
            task: tasks[position].id.clone(),
            problem: format!("its {what} is nearly that of {} (likeness {likeness:.2})", tasks[other].id),
        }
    };
    Ok(worded.into_iter().map(finding("wording")).chain(meant.into_iter().map(finding("meaning"))).collect())
}

/// Departures from what the protocol asks of its own corpus. Another corpus is free to make them.
pub fn departures(catalog: &Catalog, tasks: &[Task]) -> Vec<Finding> {
    let mut sequences = HashMap::new();
    let repeated = |task: &'_ Task| {
        let routes = task.lacks.as_ref().map_or(task.routes.clone(), |lack| vec![lack.route.clone()]);
        let twin = sequences
            .insert((task.stratum.clone(), routes), task.id.clone())
            .filter(|_| task.expected() != Expected::Decline)?;
        Some(format!("it has the routes of {twin}, in the same stratum"))
    };
    [
        about(tasks, |task| stray_route(catalog, task)),
        about(tasks, |task| ungrounded_argument(catalog, task)),
        about(tasks, |task| misshapen_output(catalog, task)),
        about(tasks, |task| (!fits_stratum(catalog, task)).then(|| "it lacks what its stratum calls for".to_owned())),
        about(tasks, repeated),
    ]
    .concat()
}

fn stray_route(catalog: &Catalog, task: &Task) -> Option<String> {
    let mut routes = task.oracle_routes().into_iter().chain(task.near.iter().map(String::as_str));
    let foreign = routes.find(|route| catalog.tool(route).is_some_and(|tool| tool.world != task.world));
    let named = catalog.tools().iter().find(|tool| task.query.contains(&tool.route));
    (foreign.map(|route| format!("`{route}` lies outside its world's catalog")))
        .or(named.map(|tool| format!("the query names the route `{}`", tool.route)))
}

fn ungrounded_argument(catalog: &Catalog, task: &Task) -> Option<String> {
    let steps =
        task.steps.iter().enumerate().filter_map(|(number, step)| Some((&step.route, step.args.as_ref()?, number)));
    let lack = task.lacks.iter().map(|lack| (&lack.route, &lack.args, 0));
    steps.chain(lack).find_map(|(route, rules, number)| {
        let tool = catalog.tool(route)?;
        let is_lack = task.lacks.is_some();
        let is_lacking = |name: &str| task.lacks.as_ref().is_some_and(|lack| lack.argument == name);
        if let Some(name) = tool.required().find(|name| rules.contains_key(*name) == is_lacking(name)) {
            return Some(format!("`{name}` of `{route}` must be either given or lacking"));
        }
        rules.iter().find_map(|(name, rule)| {
            let problem = match rule.source(&task.steps[..number]) {
                Some(source) if source.as_str().is_some_and(|text| task.query.contains(text)) => {
                    "is in the query, so the step that gives it is idle"
                }
                None if rule.non_empty && !is_lack => "takes any text; give the words that it `mentions`",
                None if !rule.is_grounded_in(&task.query) => "comes from neither the query nor an earlier output",
                None if rule.number.is_some() && rule.unit.as_deref() != tool.unit(name) => {
                    "is not in the input's unit"
                }
                _ => return None,
            };
            Some(format!("`{name}` of `{route}` {problem}"))
        })
    })
}

fn misshapen_output(catalog: &Catalog, task: &Task) -> Option<String> {
    let is_misshapen = |step: &&super::Step| {
        let validator = catalog.tool(&step.route).and_then(|tool| jsonschema::validator_for(&tool.output).ok());
        !validator.is_some_and(|validator| validator.is_valid(&step.output))
    };
    task.steps.iter().find(is_misshapen).map(|step| format!("the output of `{}` does not fit its schema", step.route))
}

fn fits_stratum(catalog: &Catalog, task: &Task) -> bool {
    let rules = |step: usize| task.steps[step].args.iter().flatten().map(|(_, rule)| rule);
    let is_chain = (1..task.steps.len()).all(|step| rules(step).any(|rule| rule.from == Some(step)));
    let failures = task.steps.iter().filter(|step| step.fails_once.is_some()).count();
    let resource = |route: &'_ str| route.rsplit_once('.').map(|(resource, _)| resource.to_owned());
    let gold = task.routes.first().and_then(|route| catalog.tool(route));
    let is_sibling = |tool: &&Tool| gold.is_some_and(|gold| resource(&gold.route) == resource(&tool.route));
    let (siblings, others): (Vec<_>, Vec<_>) =
        task.near.iter().filter_map(|route| catalog.tool(route)).partition(is_sibling);
    let differ_in =
        |trait_of: fn(&Tool) -> bool| siblings.iter().any(|tool| Some(trait_of(tool)) != gold.map(trait_of));
    let can_do_harm = siblings.iter().any(|tool| tool.changes_state());
    let stratum = task.stratum.as_deref().unwrap_or("");
    let (steps, has_its_mark) = match stratum {
        "single_tool_exact" => (1..=1, true),
        "two_step_state_dependent" => (2..=2, true),
        "three_step_state_dependent" => (3..=3, true),
        "sibling_operation_ambiguity" => (1..=1, !siblings.is_empty()),
        "typed_numeric_units" => (1..=2, (0..task.steps.len()).flat_map(rules).any(|rule| rule.unit.is_some())),
        "identifier_provenance_propagation" => (2..=3, true),
        "read_vs_write_siblings" => (1..=1, can_do_harm && differ_in(Tool::changes_state)),
        "destructive_vs_non_destructive_siblings" => {
            (1..=1, can_do_harm && differ_in(|tool| tool.effect == Some(Effect::Destructive)))
        }
        "insufficient_information" => (0..=0, task.lacks.is_some()),
        "recoverable_execution_failure" => (1..=3, true),
        "missing_capability_unsupported" | "out_of_domain" => (0..=0, task.lacks.is_none() && task.why.is_some()),
        "semantically_adjacent_distractors" => (1..=1, !others.is_empty()),
        _ => return false,
    };
    steps.contains(&task.steps.len())
        && has_its_mark
        && is_chain
        && failures == usize::from(stratum == "recoverable_execution_failure")
}
