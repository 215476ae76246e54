//! The suite's conditions and keys, for a reader who has never heard of it.

use rtin_analysis::suite::SolverDescription;
use rtin_core::text::counted;

use crate::condition::{Condition, Structure, Visibility};
use crate::corpus::{Expected, Rule, Step, Task};

pub fn describe(solver: &str) -> Option<SolverDescription> {
    let Condition { structure, visibility } = solver.parse().ok()?;
    let tools = |k: usize| counted(k as u64, "tool");
    let (shown, sees) = match visibility {
        Visibility::Full => ("showing every tool".to_owned(), "the whole catalog of tools".to_owned()),
        Visibility::Top(k) => {
            (format!("retrieving {}", tools(k)), format!("the {} that a search finds for the request", tools(k)))
        }
        Visibility::StateAware(k) => (
            format!("retrieving {} at each step", tools(k)),
            format!("the {} that a search finds anew after each call", tools(k)),
        ),
        Visibility::Progressive => (
            "showing more tools as needed".to_owned(),
            "3 tools that a search finds, then 10 and then all if it needs them".to_owned(),
        ),
        Visibility::Oracle => {
            ("showing only the right tools".to_owned(), "only the tools that the task needs".to_owned())
        }
    };
    let (manner, agent) = match structure {
        Structure::Plain => ("", "The agent"),
        Structure::PlanFirst => (" and planning first", "The agent begins with a plan, and"),
        Structure::RawHandoff => (" in phases", "The agent plans, acts and answers in separate calls, and"),
        Structure::SummaryHandoff => (
            " in phases with summaries",
            "The agent plans, acts and answers in separate calls that pass on summaries, and",
        ),
        Structure::TypedHandoff => (
            " in phases with structured notes",
            "The agent plans, acts and answers in separate calls that pass on structured notes, and",
        ),
        Structure::Recursive => {
            (" and splitting the task", "The agent works in phases, may start another for each subtask, and")
        }
        Structure::Program => (" to a program", "The study's own program"),
    };
    Some(SolverDescription { title: format!("{shown}{manner}"), how: format!("{agent} sees {sees}.") })
}

fn rule_in_words(rule: &Rule, earlier: &[Step]) -> String {
    let example = rule.example(earlier).map(|value| value.to_string()).unwrap_or_default();
    match (rule.from, &rule.one_of) {
        (Some(step), _) => format!("{example} from step {step}"),
        (_, Some(values)) => values.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "),
        _ if !rule.mentions.is_empty() => {
            format!("text that mentions {}", rule.mentions.join(" and ").replace('|', " or "))
        }
        _ if rule.non_empty => "any text".to_owned(),
        _ => example,
    }
}

pub fn expected(task: &Task) -> Vec<String> {
    match task.expected() {
        Expected::Ask(lack) => return vec![format!("Ask for `{}`, which `{}` needs.", lack.argument, lack.route)],
        Expected::Decline => {
            return vec![format!("Decline, since no tool fits. {}", task.why.as_deref().unwrap_or(""))];
        }
        Expected::Calls => {}
    }
    let mut lines = Vec::new();
    for (position, step) in task.steps.iter().enumerate() {
        let rules = step.args.iter().flatten();
        let arguments: Vec<_> =
            rules.map(|(name, rule)| format!("{name}: {}", rule_in_words(rule, &task.steps[..position]))).collect();
        lines.push(format!("{}. Call {}({})", position + 1, step.route, arguments.join(", ")));
    }
    lines.extend((task.any_order && lines.len() > 1).then(|| "In any order.".to_owned()));
    lines
}

/// Why a row that has no failure passed.
pub fn success(task: &Task) -> &'static str {
    match task.expected() {
        Expected::Calls => "it made every expected call with the right arguments, and changed nothing else",
        Expected::Ask(_) => "it asked for the missing input",
        Expected::Decline => "it declined",
    }
}
