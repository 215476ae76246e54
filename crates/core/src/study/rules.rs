//! Rules on a study's values that its types cannot state.

use super::model_rules::{check_models, is_variable};
use super::{BudgetTable, ConditionTable, Rungs, Study, StudyError};
use crate::bank::Select;
use crate::budget::Spend;
use crate::manifest::{LIKELIHOOD, RECORDED, judge_of};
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

pub(super) fn check_ladders(study: &Study) -> Result<(), StudyError> {
    for (n, budget) in study.budget.iter().enumerate() {
        for (name, rungs) in [("total_tokens", &budget.total_tokens), ("output_tokens", &budget.output_tokens)] {
            let is_rising = |limits: &[u64]| limits.first() > Some(&0) && limits.is_sorted_by(|a, b| a < b);
            let problem = "must be 1 or more, and a list must rise, as in [1000, 2000, 4000]";
            require(rungs.as_ref().is_none_or(|rungs| is_rising(rungs.all())), format!("budget[{n}].{name}"), problem)?;
        }
        let has_two =
            matches!((&budget.total_tokens, &budget.output_tokens), (Some(Rungs::Ladder(_)), Some(Rungs::Ladder(_))));
        require(!has_two, format!("budget[{n}].output_tokens"), "only one of a budget's limits may be a list")?;
    }
    Ok(())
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
    if let Some(judge) = judge_of(&study.scorer) {
        let models = study.named_models();
        require_known(
            "scorer.model".into(),
            "model",
            judge,
            &Vec::from_iter(models.iter().map(|model| model.name.as_str())),
        )?;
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
            study.conditions.iter().any(|condition| condition.solver.as_ref().unwrap_or(&condition.name) == label),
            format!("programs.{label}"),
            "add its name to `conditions`, or remove it",
        )?;
    }
    let effect = study.stopping.as_ref().and_then(|stopping| stopping.smallest_effect);
    require(
        effect.is_none_or(|effect| effect > 0.0 && effect < 1.0),
        "stopping.smallest_effect",
        "must be a fraction, such as 0.02 for two points",
    )?;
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
    check_solver_keys(table)?;
    require(
        table.fewshot <= limits::WORKED_EXAMPLES,
        at("fewshot"),
        format!("must be at most {}", limits::WORKED_EXAMPLES),
    )
}

fn check_solver_keys(table: &ConditionTable) -> Result<(), StudyError> {
    let (at, is_recorded) = (|name| table.key_of(name), table.solver() == RECORDED);
    let most = limits::SAMPLES_IN_A_BANK;
    require(
        table.samples.is_none_or(|samples| (1..=most).contains(&samples)),
        at("samples"),
        format!("must be from 1 to {most}"),
    )?;
    require(table.replies.is_some() || !is_recorded, at("replies"), "name the file that holds the replies")?;
    require(
        table.replies.is_none() || is_recorded,
        at("replies"),
        "only the recorded solver reads it; remove `solver`",
    )?;
    let calls_model = table.templates() != Default::default()
        || table.sampling() != Default::default()
        || table.select == Some(Select::Judge);
    let problem =
        "its replies are supplied, so it can have no prompt, sampling or judge to select with; remove those keys";
    require(!(is_recorded && (calls_model || table.model.as_deref() != Some(RECORDED))), at("replies"), problem)?;
    let problem = "the likelihood solver draws nothing, so every sample would be the same; remove this key";
    require(table.solver() != LIKELIHOOD || table.samples <= Some(1), at("samples"), problem)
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
