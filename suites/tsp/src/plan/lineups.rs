//! Which conditions run on which models: the sweep, role ablations and the reference.

use std::collections::BTreeMap;

use rtin_core::manifest::{self, Lineup};
use rtin_core::study::{ConditionTable, Study, StudyError};
use rtin_core::text::suggest;
use rtin_planner::questions::general_condition;

use super::keys::{AblationTable, Keys, ReferenceTable};
use crate::Condition;
use crate::settings::Settings;

pub const REFERENCE: &str = "C6";

pub struct Design {
    pub conditions: Vec<manifest::Condition>,
    pub lineups: Vec<Lineup>,
}

fn known(key: String, id: &str, others: &[&str]) -> Result<Condition, StudyError> {
    Condition::from_id(id).filter(|known| *known != Condition::Program).ok_or_else(|| {
        // Zero and the letter O are the likeliest confusion.
        let likely = if id.len() == 2 { id.replace(['O', 'o'], "0") } else { id.to_owned() };
        StudyError::at(
            key,
            format!("unknown condition \"{id}\"; {}", suggest(&likely, &[&Condition::ids(), others].concat())),
        )
    })
}

fn require_model(key: String, name: &str, study: &Study) -> Result<(), StudyError> {
    let models = study.named_models();
    let names: Vec<_> = models.iter().map(|model| model.name.as_str()).collect();
    let problem = || format!("the study has no [models.{name}]; {}", suggest(name, &names));
    if names.contains(&name) { Ok(()) } else { Err(StudyError::at(key, problem())) }
}

fn ablated(label: &str, table: &AblationTable, study: &Study) -> Result<Condition, StudyError> {
    let key = format!("ablations.{label}");
    if Condition::from_id(label).is_some() || label.starts_with(REFERENCE) {
        return Err(StudyError::at(key, "a built-in condition has this name; choose another"));
    }
    if !study.conditions.iter().any(|table| table.solver() == label) {
        return Err(StudyError::at(key, "add its name to `conditions`, or remove it"));
    }
    let condition = known(format!("{key}.condition"), &table.condition, &[])?;
    for (role, model) in &table.roles {
        let (key, roles) = (format!("{key}.roles.{role}"), condition.roles());
        if !roles.contains(&role.as_str()) {
            let fix = if roles.is_empty() { "it is one call".to_owned() } else { suggest(role, &roles) };
            return Err(StudyError::at(key, format!("{} has no such role; {fix}", table.condition)));
        }
        require_model(key, model, study)?;
    }
    Ok(condition)
}

/// The ids that C6 runs.
fn reference_ids<'a>(table: &'a ReferenceTable, study: &Study) -> Result<[&'a str; 2], StudyError> {
    require_model("reference.model".into(), &table.model, study)?;
    if study.model.as_ref().is_some_and(|main| main.id == table.model) {
        return Err(StudyError::at("reference.model", "this is the model under study; name a stronger one"));
    }
    if known("reference.condition".into(), &table.condition, &[])? == Condition::OneCall {
        return Err(StudyError::at("reference.condition", "C6 always runs C0; name the best structured condition"));
    }
    Ok(["C0", &table.condition])
}

/// `others` are the names that a misspelt solver might mean, besides TSP's.
fn frozen(
    table: &ConditionTable,
    study: &Study,
    keys: &Keys,
    settings: &Settings,
    others: &[&str],
) -> Result<manifest::Condition, StudyError> {
    let condition = match general_condition(table, study) {
        Some(general) => general,
        None => {
            let id = keys.ablations.get(table.solver()).map_or(table.solver(), |ablation| &ablation.condition);
            table.frozen(id, known(table.key_of("solver"), id, others)?.max_calls(settings))
        }
    };
    if Condition::from_id(&condition.id).is_some() && (table.system.is_some() || table.fewshot > 0) {
        let key = table.key_of(if table.fewshot > 0 { "fewshot" } else { "system" });
        return Err(StudyError::at(key, "TSP's solvers have their own; change them with `prompts` and [protocol]"));
    }
    Ok(condition)
}

pub fn design(study: &Study, keys: &Keys, settings: &Settings) -> Result<Design, StudyError> {
    for (label, table) in &keys.ablations {
        ablated(label, table, study)?;
    }
    for label in study.programs.keys() {
        if Condition::ids().contains(&label.as_str())
            || label.starts_with(REFERENCE)
            || keys.ablations.contains_key(label)
        {
            return Err(StudyError::at(format!("programs.{label}"), "another condition has this name; choose another"));
        }
    }
    if let Some(n) = study.baselines.iter().position(|label| label == REFERENCE) {
        return Err(StudyError::at(format!("baselines[{n}]"), "C6 is only a reference; name another condition"));
    }
    let mut others: Vec<_> = keys.ablations.keys().chain(study.programs.keys()).map(String::as_str).collect();
    others.extend([REFERENCE].into_iter().chain(rtin_eval::solvers::names()));

    let mut compared = study.clone();
    compared.conditions.retain(|table| table.solver() != REFERENCE);
    let (mut conditions, mut roles) = (Vec::new(), BTreeMap::new());
    for table in &compared.conditions {
        conditions.push(frozen(table, study, keys, settings, &others)?);
        roles.extend(keys.ablations.get(table.solver()).map(|ablation| (table.name.clone(), ablation.roles.clone())));
    }
    let in_roles = keys.ablations.values().flat_map(|table| table.roles.values());
    let assisting: Vec<_> =
        in_roles.chain(keys.reference.iter().map(|table| &table.model)).map(String::as_str).collect();
    let mut lineups = rtin_planner::lineups::of(&compared, &roles, &assisting);

    match (study.conditions.iter().position(|table| table.solver() == REFERENCE), &keys.reference) {
        (None, None) => {}
        (None, Some(_)) => return Err(StudyError::at("reference", "add \"C6\" to `conditions`, or remove it")),
        (Some(0), _) => return Err(StudyError::at("conditions[0]", "C6 is only a reference; put the baseline first")),
        (Some(n), None) => {
            let problem = "C6 needs a [reference] table, with the stronger `model` and the best structured `condition`";
            return Err(StudyError::at(&study.conditions[n].key, problem));
        }
        (Some(_), Some(table)) => {
            let mut labels = Vec::new();
            for id in reference_ids(table, study)? {
                let label = format!("{REFERENCE}-{id}");
                let max_calls = known("reference.condition".into(), id, &[])?.max_calls(settings);
                conditions.push(manifest::Condition {
                    label: label.clone(),
                    id: id.to_owned(),
                    max_calls,
                    ..Default::default()
                });
                labels.push(label);
            }
            lineups.push(Lineup {
                model: table.model.clone(),
                roles: BTreeMap::new(),
                conditions: labels,
                reference: true,
            });
        }
    }
    if lineups.iter().all(|lineup| lineup.reference) {
        return Err(StudyError::at(
            "model",
            "every model takes a role or is the reference; add [model] as the one under study",
        ));
    }
    Ok(Design { conditions, lineups })
}
