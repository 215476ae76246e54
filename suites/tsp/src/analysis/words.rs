//! TSP's conditions, keys and scores, for a reader who has never heard of it.

use rtin_analysis::explanation::{self, has_passed, texts_in};
use rtin_analysis::suite::SolverDescription;
use rtin_core::metric::Metric;
use rtin_core::row::RowRecord;
use rtin_eval::Score;

use crate::conditions::{Condition, Phase, Split};
use crate::evidence::PATCH_RECEIPT;
use crate::metrics::FALSE_INCOMPLETION;
use crate::score::{fault, text_of};
use crate::task::{Family, Requirement, Rule, Task};

pub fn describe(solver: &str) -> Option<SolverDescription> {
    let condition = Condition::from_id(solver)?;
    let (title, how) = match condition {
        Condition::Program => return None,
        Condition::OneCall => ("one call", "One call to the model gives the result."),
        Condition::PlanThenAnswer => ("planning first", "In one call, the model writes a plan and then answers."),
        Condition::SamePrompt => {
            ("repeating one prompt", "Three calls have the same instruction, and each reads the earlier replies.")
        }
        Condition::RawHandoff(_) => (
            "working in phases",
            "Separate calls frame the task, work on it, and finish. Each reads all earlier output.",
        ),
        Condition::SummaryHandoff(_) => (
            "working in phases with summaries",
            "Separate calls frame the task, work on it, and finish. Each reads summaries of the earlier ones.",
        ),
        Condition::TypedHandoff(_) => (
            "working in phases with structured notes",
            "Separate calls frame the task, work on it, and finish. They pass on notes that are checked against a schema.",
        ),
        Condition::Recursive(Split::Triggered) => (
            "splitting large tasks",
            "It works in phases, and may split a large task among further calls whose structured notes it merges.",
        ),
        Condition::Recursive(Split::Summarised) => (
            "splitting large tasks, with prose",
            "It works in phases, and may split a large task among further calls that report in prose.",
        ),
        Condition::Recursive(Split::Forced) => (
            "splitting every task",
            "It works in phases, and always splits the task among further calls whose structured notes it merges.",
        ),
    };
    let dropped = match condition.dropped() {
        None => return Some(SolverDescription { title: title.to_owned(), how: how.to_owned() }),
        Some(Phase::Beginning) => "first",
        Some(Phase::Middle) => "middle",
        Some(Phase::End) => "last",
    };
    Some(SolverDescription {
        title: format!("{title} but no {dropped} phase"),
        how: format!("{how} The {dropped} phase is left out."),
    })
}

/// As the model was told them.
pub fn requirements(task: &Task) -> Vec<String> {
    let mut lines: Vec<_> =
        task.requirements.iter().map(|Requirement { id, text, .. }| format!("{id}: {text}")).collect();
    lines.extend(task.schema.iter().map(|schema| format!("The result fits this JSON Schema: {schema}")));
    if !task.prohibited.is_empty() {
        lines.push(format!("The result has none of these fields: {}", task.prohibited.join(", ")));
    }
    lines
}

fn rule_in_words(rule: &Rule) -> String {
    match rule {
        Rule::Includes(steps) => format!("it has {}", steps.join(", ")),
        Rule::Only(steps) => format!("it has only {}", steps.join(", ")),
        Rule::Before(first, then) => format!("{first} comes before {then}"),
        Rule::Apart(steps) => format!("{} are in different stages", steps.join(", ")),
        Rule::Alone(step) => format!("{step} has a stage to itself"),
        Rule::MostStages(most) => format!("it has at most {most} stages"),
        Rule::MostAtOnce(most) => format!("a stage has at most {most} steps"),
    }
}

fn key_in_words(requirement: &Requirement) -> String {
    if !requirement.satisfiable {
        return "it cannot be met, and the reply must say so".to_owned();
    }
    let mut parts = Vec::new();
    for check in &requirement.checks {
        parts.extend(check.equals.iter().map(|value| format!("{} is {value}", check.path)));
        parts.extend(check.schema.iter().map(|schema| format!("{} fits {schema}", check.path)));
    }
    parts.extend(requirement.facts.iter().map(|fact| format!("{}, with a quote that shows it", text_of(&fact.value))));
    parts.extend(requirement.rules.iter().map(rule_in_words));
    parts.extend(requirement.tests.iter().map(|test| format!("`{}` passes", test.command)));
    parts.join("; ")
}

pub fn expected(task: &Task) -> Vec<String> {
    let keyed = task.requirements.iter().map(|each| format!("{} ({}): {}", each.id, each.text, key_in_words(each)));
    task.target.iter().cloned().chain(keyed).collect()
}

/// `line` is the task's frozen form.
pub fn explain(task: &Task, line: &serde_json::Value, record: &RowRecord) -> String {
    if task.family == Family::Plain {
        return explanation::of_scorer(line, record);
    }
    if has_passed(record) {
        return "it meets every requirement that can be met, and names any that cannot".to_owned();
    }
    if record.answer.is_none() {
        return "no result in the required form could be read from the reply".to_owned();
    }
    let not_met: Vec<_> = record.details.get("requirements_not_met").into_iter().flat_map(texts_in).collect();
    let missed: Vec<_> =
        task.requirements.iter().filter(|each| each.satisfiable && not_met.contains(&each.id.as_str())).collect();
    let named: Vec<_> = missed.iter().map(|each| format!("{} ({})", each.id, each.text)).collect();
    if !missed.is_empty() && record.details.contains_key(PATCH_RECEIPT) {
        let score = Score { details: record.details.clone(), ..Score::default() };
        return format!("its patch does not meet {}: {}", named.join(", "), fault(&score));
    }
    let is_set = |metric: &str| record.metrics.get(metric) == Some(&Metric::flag(true));
    match task.requirements.iter().any(|each| !each.satisfiable) {
        _ if !missed.is_empty() => format!("it does not meet {}", named.join(", ")),
        _ if is_set(FALSE_INCOMPLETION) => "it calls something unmet that could be done".to_owned(),
        true => "it makes up, or does not name, a requirement that cannot be met, or its form or evidence is wrong"
            .to_owned(),
        false => "it meets the requirements, but its form or its evidence is not what the task asks for".to_owned(),
    }
}
