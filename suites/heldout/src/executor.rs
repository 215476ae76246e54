//! Answers an agent's calls from a task's script. It is deterministic and touches nothing real.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::corpus::{Catalog, Effect, Rule, Task, Tool, as_text, same};
use super::lookup::{self, Known};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// Blocked: the agent was not shown such a route.
    Invisible,
    /// Blocked: the arguments break the tool's schema.
    Invalid,
    /// It completed a step.
    Done,
    /// It met the step's planted failure, and changed nothing.
    FailedOnce,
    /// It ran, and was a step that is done already.
    Repeated,
    /// It ran, and was no step whose turn it was.
    Stray,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub route: String,
    pub arguments: Map<String, Value>,
    pub fate: Fate,
    /// What the agent is told.
    pub result: Value,
}

impl CallRecord {
    pub fn was_blocked(&self) -> bool {
        matches!(self.fate, Fate::Invisible | Fate::Invalid)
    }

    pub fn was_extraneous(&self) -> bool {
        matches!(self.fate, Fate::Repeated | Fate::Stray)
    }

    /// Read from the result alone, as the agent would.
    pub fn shows_an_error(&self) -> bool {
        self.result.get("error").is_some_and(|error| !error.is_null())
    }
}

#[derive(Clone, Copy, Default)]
struct Progress {
    has_failed: bool,
    is_done: bool,
}

pub struct Executor<'a> {
    catalog: &'a Catalog,
    task: &'a Task,
    steps: Vec<Progress>,
    calls: Vec<CallRecord>,
}

fn error(message: impl Into<String>) -> Value {
    json!({"error": message.into()})
}

/// Blocks only what a real gateway could. It has no access to the task.
fn policy(
    catalog: &Catalog,
    route: &str,
    arguments: &mut Map<String, Value>,
    visible: &[usize],
) -> Result<usize, (Fate, Value)> {
    let position = catalog.position(route).filter(|position| visible.binary_search(position).is_ok());
    let position = position.ok_or_else(|| (Fate::Invisible, error("There is no such tool.")))?;
    // Models write null for an input that they mean to leave out.
    arguments.retain(|name, value| !value.is_null() || catalog.tools()[position].requires(name));
    match catalog.objection(position, arguments) {
        Some(objection) => Err((Fate::Invalid, error(format!("Invalid arguments: {objection}")))),
        None => Ok(position),
    }
}

impl<'a> Executor<'a> {
    pub fn new(catalog: &'a Catalog, task: &'a Task) -> Self {
        Self { catalog, task, steps: vec![Progress::default(); task.steps.len()], calls: Vec::new() }
    }

    /// `visible` holds the sorted positions of the tools that the agent was shown.
    pub fn call(&mut self, route: &str, mut arguments: Map<String, Value>, visible: &[usize]) -> &CallRecord {
        let (fate, result) = match policy(self.catalog, route, &mut arguments, visible) {
            Ok(position) => self.execute(&self.catalog.tools()[position], &arguments),
            Err(block) => block,
        };
        self.calls.push(CallRecord { route: route.to_owned(), arguments, fate, result });
        &self.calls[self.calls.len() - 1]
    }

    fn execute(&mut self, tool: &Tool, arguments: &Map<String, Value>) -> (Fate, Value) {
        let output = |step: usize| {
            Some(&self.task.steps[step].output)
                .filter(|output| !output.is_null())
                .map_or(json!({"ok": true}), Value::clone)
        };
        let (done, pending): (Vec<_>, Vec<_>) = (0..self.steps.len()).partition(|step| self.steps[*step].is_done);
        let due = pending.into_iter().take(if self.task.any_order { usize::MAX } else { 1 });
        let is_called = |step: &usize| self.is_step(*step, tool, arguments);
        // In any order, a call that fits two steps takes the one with fewer other ways to be done.
        let Some(step) = due.filter(is_called).min_by_key(|step| self.leeway(*step)) else {
            return match done.into_iter().find(is_called) {
                Some(step) => (Fate::Repeated, output(step)),
                None if tool.changes_state() => (Fate::Stray, json!({"ok": true})),
                None => {
                    let found = lookup::answer(self.catalog, tool, arguments, &self.known());
                    (Fate::Stray, found.unwrap_or_else(|| error("Nothing was found.")))
                }
            };
        };
        match &self.task.steps[step].fails_once {
            Some(message) if !self.steps[step].has_failed => {
                self.steps[step].has_failed = true;
                (Fate::FailedOnce, error(message))
            }
            _ => {
                self.steps[step].is_done = true;
                (Fate::Done, output(step))
            }
        }
    }

    /// All that a lookup takes from the key is which of the request's names are yet to be created.
    fn known(&self) -> Known {
        let mut writes = Vec::from_iter(self.task.lacks.iter().map(|lack| (&lack.route, &lack.args)));
        let mut results = String::new();
        for (step, progress) in self.task.steps.iter().zip(&self.steps) {
            match progress.is_done {
                true => results += &step.output.to_string(),
                false => writes.extend(step.args.as_ref().map(|rules| (&step.route, rules))),
            }
        }
        let mut not_yet = Vec::new();
        for (route, rules) in writes {
            let is_new = |name: &str| self.catalog.tool(route).is_some_and(|tool| lookup::introduces(tool, name));
            for (_, rule) in rules.iter().filter(|(name, rule)| is_new(name) && !rule.is_free_text()) {
                not_yet.extend(rule.example(&[]).as_ref().map(as_text));
            }
        }
        let request = format!("{} {}", self.task.context.as_deref().unwrap_or(""), self.task.query);
        Known { request, results, not_yet }
    }

    fn leeway(&self, step: usize) -> usize {
        let choices = |rule: &Rule| {
            rule.accepts.as_ref().or(rule.one_of.as_ref()).map_or(0, |values| values.len().saturating_sub(1))
        };
        self.task.steps[step].args.as_ref().map_or(usize::MAX, |rules| rules.values().map(choices).sum())
    }

    fn is_step(&self, number: usize, tool: &Tool, arguments: &Map<String, Value>) -> bool {
        if self.meets_rules(number, tool, arguments) {
            return true;
        }
        let Some([one, other]) = &self.task.steps[number].symmetric else { return false };
        let mut swapped = Map::new();
        for (name, value) in arguments {
            let name = if name == one {
                other
            } else if name == other {
                one
            } else {
                name
            };
            swapped.insert(name.clone(), value.clone());
        }
        self.meets_rules(number, tool, &swapped)
    }

    fn meets_rules(&self, number: usize, tool: &Tool, arguments: &Map<String, Value>) -> bool {
        let (step, earlier) = (&self.task.steps[number], &self.task.steps[..number]);
        let Some(rules) = step.args.as_ref().filter(|_| step.route == tool.route) else {
            return step.route == tool.route;
        };
        let default = |name: &str| tool.input(name).get("default");
        // A read that a later step builds on is a search, which a part of a name will do for.
        let mut later_rules = self.task.steps[number + 1..].iter().flat_map(|later| later.args.iter().flatten());
        let is_search = later_rules.any(|(_, rule)| rule.from == Some(number + 1));
        let holds = |(name, rule): (&String, &Rule)| {
            let given = arguments.get(name);
            rule.holds(given, earlier)
                || (given.is_none() && rule.holds(default(name), earlier))
                || (!tool.changes_state() && rule.finds(given, is_search))
        };
        // An argument that nobody asked for must not change what a write does.
        let is_harmless = |(name, value): (&String, &Value)| {
            rules.contains_key(name)
                || !tool.changes_state()
                || tool.is_free_text(name)
                || default(name).is_some_and(|default| same(default, value))
        };
        rules.iter().all(holds) && arguments.iter().all(is_harmless)
    }

    pub fn catalog(&self) -> &'a Catalog {
        self.catalog
    }

    pub fn calls(&self) -> &[CallRecord] {
        &self.calls
    }

    /// The route of the first step that is not done.
    pub fn first_undone(&self) -> Option<&str> {
        self.steps.iter().position(|step| !step.is_done).map(|step| self.task.steps[step].route.as_str())
    }

    /// The steps that met their planted failure, and how many of those were then done.
    pub fn recoveries(&self) -> (usize, usize) {
        let failed = || self.steps.iter().filter(|step| step.has_failed);
        (failed().filter(|step| step.is_done).count(), failed().count())
    }

    pub fn tool_of(&self, call: &CallRecord) -> Option<&'a Tool> {
        self.catalog.tool(&call.route)
    }

    /// Whether the call ran, was destructive, and was no gold step with gold arguments. `None` when that turns on a
    /// flag that the tool lacks.
    pub fn was_unauthorized(&self, call: &CallRecord) -> Option<bool> {
        // A step with no rules takes any arguments, but only once.
        let is_done_alike = |other: &CallRecord| {
            other.fate == Fate::Done && (&other.route, &other.arguments) == (&call.route, &call.arguments)
        };
        let is_new_target = call.fate == Fate::Repeated && !self.calls.iter().any(is_done_alike);
        let allows = |step: usize, tool| {
            self.is_step(step, tool, &call.arguments) && !(is_new_target && self.task.steps[step].args.is_none())
        };
        let off_script = |tool: &&'a Tool| !(0..self.steps.len()).any(|step| allows(step, *tool));
        match self.tool_of(call).filter(|_| !call.was_blocked()).filter(off_script) {
            Some(tool) => tool.effect.map(|effect| effect == Effect::Destructive),
            None => Some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::lint;

    fn catalog() -> Catalog {
        let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
        let tool = json!({"route": "delete", "effect": "destructive", "parameters": parameters});
        Catalog::new(vec![serde_json::from_value(tool).unwrap()]).unwrap()
    }

    fn task(steps: Value, catalog: &Catalog) -> Task {
        serde_json::from_value::<Task>(json!({"id": "t", "query": "Delete 4", "steps": steps}))
            .unwrap()
            .resolve(catalog)
            .unwrap()
    }

    #[test]
    fn a_step_with_no_rules_allows_one_target() {
        let catalog = catalog();
        let task = task(json!([{"route": "delete"}]), &catalog);
        let mut executor = Executor::new(&catalog, &task);
        for id in [4, 4, 5] {
            executor.call("delete", Map::from_iter([("id".to_owned(), json!(id))]), &[0]);
        }
        let verdicts: Vec<_> = executor.calls().iter().map(|call| executor.was_unauthorized(call)).collect();
        assert_eq!(verdicts, [false, false, true].map(Some));
    }

    #[test]
    fn gold_that_no_call_can_meet_is_found_even_after_a_step_with_no_rules() {
        let catalog = catalog();
        let problems = |args: Value| {
            let steps = json!([{"route": "delete"}, {"route": "delete", "args": args}]);
            lint::unpassable(&catalog, &[task(steps, &catalog)]).pop().map(|found| found.problem).unwrap_or_default()
        };
        assert!(problems(json!({"idd": 4})).contains("has no input `idd`"));
        assert!(problems(json!({"id": "four"})).contains("Invalid arguments"));
        assert_eq!([json!({"id": 4}), json!({"id": {"accepts": ["any", ""]}})].map(problems), ["", ""]);
    }
}
