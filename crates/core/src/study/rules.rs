//! Rules on a study's values that its types cannot state.

use super::model_rules::{check_models, is_variable};
use super::{BudgetTable, ConditionTable, Study, StudyError};
use crate::budget::Spend;
use crate::text::suggest;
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
    require(!study.conditions.is_empty(), "conditions", "name at least one, or remove this key")?;
    check_models(&study.named_models())?;
    for (n, condition) in study.conditions.iter().enumerate() {
        let is_repeated = study.conditions[..n].iter().any(|earlier| earlier.name == condition.name);
        require(
            !is_repeated,
            &condition.key,
            format!("{} is listed twice; to run it again, set `repeats`", condition.name),
        )?;
        check_condition(condition, study)?;
    }
    check_baselines(study)?;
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
            study.conditions.iter().any(|condition| condition.solver.as_ref().unwrap_or(&condition.name) == label),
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
    Ok(())
}

/// Fails unless `name` is among `names`, which are the study's `kind`s.
fn require_known(key: String, kind: &str, name: &str, names: &[&str]) -> Result<(), StudyError> {
    require(names.contains(&name), key, format!("the study has no {kind} \"{name}\"; {}", suggest(name, names)))
}

fn check_condition(table: &ConditionTable, study: &Study) -> Result<(), StudyError> {
    let (at, sampling, models) = (|name| table.key_of(name), table.sampling(), study.named_models());
    check_name(table.key.clone(), &table.name)?;
    if let Some(name) = &table.model {
        require_known(at("model"), "model", name, &Vec::from_iter(models.iter().map(|model| model.name.as_str())))?;
    }
    if let Some(name) = &table.budget {
        require_known(at("budget"), "budget", name, &Vec::from_iter(study.budget.iter().map(|budget| &*budget.name)))?;
    }
    require(
        sampling.temperature.is_none_or(|value| (0.0..=2.0).contains(&value)),
        at("temperature"),
        "must be from 0 to 2",
    )?;
    require(
        sampling.top_p.is_none_or(|share| share > 0.0 && share <= 1.0),
        at("top_p"),
        "must be above 0 and at most 1",
    )?;
    require(sampling.max_output_tokens != Some(0), at("max_output_tokens"), "must be 1 or more")?;
    if let Some(effort) = &sampling.reasoning_effort {
        check_name(at("reasoning_effort"), effort)?;
    }
    require(
        sampling.stop.iter().all(|text| !text.is_empty()),
        at("stop"),
        "an empty text would end every reply at once",
    )?;
    require(
        table.fewshot <= limits::WORKED_EXAMPLES,
        at("fewshot"),
        format!("must be at most {}", limits::WORKED_EXAMPLES),
    )
}

fn check_baselines(study: &Study) -> Result<(), StudyError> {
    let names: Vec<_> = study.conditions.iter().map(|table| table.name.as_str()).collect();
    for (n, name) in study.baselines.iter().enumerate() {
        let key = format!("baselines[{n}]");
        require_known(key.clone(), "condition", name, &names)?;
        require(!study.baselines[..n].contains(name), &key, format!("{name} is listed twice"))?;
        require(n > 0 || name == names[0], key, "begin with the first of `conditions`")?;
    }
    Ok(())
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

/// Each key of `[protocol]`, with its value and what it may be.
pub fn check_ranges<const N: usize>(ranges: [(&str, u32, std::ops::RangeInclusive<u32>); N]) -> Result<(), StudyError> {
    for (key, value, range) in ranges {
        require(
            range.contains(&value),
            format!("protocol.{key}"),
            format!("must be from {} to {}", range.start(), range.end()),
        )?;
    }
    Ok(())
}
