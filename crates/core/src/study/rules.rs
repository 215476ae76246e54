//! Rules on a study's values that its types cannot state.

use super::model_rules::{check_models, is_variable};
use super::{BudgetTable, Study, StudyError};
use crate::budget::Spend;
use crate::{limits, secret};

pub(super) fn require(holds: bool, key: impl Into<String>, problem: impl Into<String>) -> Result<(), StudyError> {
    if holds { Ok(()) } else { Err(StudyError::at(key, problem)) }
}

pub(super) fn check_name(key: String, name: &str) -> Result<(), StudyError> {
    let usable =
        !name.trim().is_empty() && name.chars().count() <= limits::NAME_CHARS && !name.contains(char::is_control);
    require(usable, key, format!("give a name of 1 to {} characters on one line", limits::NAME_CHARS))
}

pub(super) fn check_study(study: &Study) -> Result<(), StudyError> {
    check_name("name".into(), &study.name)?;
    require(!study.conditions.is_empty(), "conditions", "name at least one, such as [\"C0\"]")?;
    for (n, condition) in study.conditions.iter().enumerate() {
        let problem = format!("{condition} is listed twice; to run it again, set `repeats`");
        require(!study.conditions[..n].contains(condition), format!("conditions[{n}]"), problem)?;
    }
    for (label, program) in &study.programs {
        for (n, name) in program.secrets.iter().enumerate() {
            let problem = "give the name of a variable on the worker, such as \"SEARCH_API_KEY\", not its value";
            require(
                is_variable(name) && !secret::is_secret("", name),
                format!("programs.{label}.secrets[{n}]"),
                problem,
            )?;
        }
        check_name(format!("programs.{label}"), label)?;
        require(
            study.conditions.contains(label),
            format!("programs.{label}"),
            "add its name to `conditions`, or remove it",
        )?;
    }
    require(study.repeats > 0, "repeats", "must be 1 or more")?;
    require(study.tasks.limit != Some(0), "tasks.limit", "must be 1 or more; remove it to run every task")?;
    for (n, budget) in study.budget.iter().enumerate() {
        let taken = study.budget[..n].iter().any(|earlier| earlier.name == budget.name);
        require(!taken, format!("budget[{n}].name"), "another budget has this name; give each its own")?;
        check_budget(&format!("budget[{n}]"), budget)?;
    }
    for (n, hypothesis) in study.hypothesis.iter().enumerate() {
        require(hypothesis.margin.is_finite(), format!("hypothesis[{n}].margin"), "must be a finite number")?;
    }
    check_models(&study.named_models())
}

fn check_budget(key: &str, table: &BudgetTable) -> Result<(), StudyError> {
    let at = |name: &str| format!("{key}.{name}");
    let budget = table.frozen();
    check_name(at("name"), &budget.name)?;
    require(budget.total_tokens != Some(0), at("total_tokens"), "must be 1 or more")?;
    require(budget.model_invocations != Some(0), at("model_invocations"), "must be 1 or more")?;
    require(budget.peak_memory_bytes != Some(0), at("peak_memory"), "must be more than 0, such as \"2 GiB\"")?;
    let limits_something = budget.limits_compute() || budget.peak_memory_bytes.is_some();
    require(limits_something, key, "sets no limit; add `total_tokens`, `model_invocations` or `peak_memory`")?;
    let can_fill = budget.spend == Spend::Cap || budget.limits_compute();
    require(can_fill, at("spend"), "\"fill\" needs a limit to fill; add `total_tokens` or `model_invocations`")?;
    let varies = budget.fill_temperature > 0.0 && budget.fill_temperature <= 2.0;
    require(varies, at("fill_temperature"), "must be above 0 and at most 2: at 0, every sample would be the same")?;
    require((0.0..1.0).contains(&budget.tolerance), at("tolerance"), "must be a fraction below 1, such as 0.1 for 10%")
}
