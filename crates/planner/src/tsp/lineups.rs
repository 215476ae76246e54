//! Which conditions run on which models: the sweep, role ablations and the reference.

use std::collections::BTreeMap;

use rtin_core::manifest::{self, Lineup};
use rtin_core::program;
use rtin_core::study::{AblationTable, ProgramTable, ReferenceTable, Study, StudyError};
use rtin_core::text::suggest;
use rtin_suites::tsp::{Condition, Settings};

const REFERENCE: &str = "C6";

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
    if !study.conditions.iter().any(|listed| listed == label) {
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

fn check_program(label: &str, table: &ProgramTable, study: &Study) -> Result<(), StudyError> {
    if Condition::ids().contains(&label) || label.starts_with(REFERENCE) || study.ablations.contains_key(label) {
        return Err(StudyError::at(format!("programs.{label}"), "another condition has this name; choose another"));
    }
    let foreign =
        || StudyError::at(format!("programs.{label}.tools"), "only the heldout suite has this key; remove it");
    table.tools.as_ref().map_or(Ok(()), |_| Err(foreign()))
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

pub fn design(study: &Study, settings: &Settings) -> Result<Design, StudyError> {
    let frozen = |label: &str, id: &str, known: Condition| manifest::Condition {
        label: label.to_owned(),
        id: id.to_owned(),
        max_calls: known.max_calls(settings),
    };
    study.ablations.iter().try_for_each(|(label, table)| ablated(label, table, study).map(drop))?;
    study.programs.iter().try_for_each(|(label, table)| check_program(label, table, study))?;
    let others: Vec<_> =
        study.ablations.keys().chain(study.programs.keys()).map(String::as_str).chain([REFERENCE]).collect();
    let mut conditions = Vec::new();
    // The labels that run with each assignment of roles. Those of one assignment share their shards.
    let mut casts: Vec<(BTreeMap<String, String>, Vec<String>)> = Vec::new();
    for (n, label) in study.conditions.iter().enumerate().filter(|(_, label)| *label != REFERENCE) {
        let ablation = study.ablations.get(label);
        let id = ablation.map_or(label, |table| &table.condition);
        conditions.push(match study.programs.get(label) {
            Some(own) => {
                manifest::Condition { label: label.clone(), id: program::ID.into(), max_calls: own.max_calls() }
            }
            None => frozen(label, id, known(format!("conditions[{n}]"), id, &others)?),
        });
        let roles = ablation.map(|table| table.roles.clone()).unwrap_or_default();
        match casts.iter_mut().find(|(own, _)| *own == roles) {
            Some((_, labels)) => labels.push(label.clone()),
            None => casts.push((roles, vec![label.clone()])),
        }
    }

    let in_roles = study.ablations.values().flat_map(|table| table.roles.values());
    let assisting: Vec<_> = in_roles.chain(study.reference.iter().map(|table| &table.model)).collect();
    let swept =
        study.named_models().into_iter().filter(|model| model.key == "model" || !assisting.contains(&&model.name));
    let mut lineups = Vec::new();
    for model in swept {
        let lineup = |(roles, conditions)| Lineup { model: model.name.clone(), roles, conditions, reference: false };
        lineups.extend(casts.iter().cloned().map(lineup));
    }
    match (study.conditions.iter().position(|label| label == REFERENCE), &study.reference) {
        (None, None) => {}
        (None, Some(_)) => return Err(StudyError::at("reference", "add \"C6\" to `conditions`, or remove it")),
        (Some(0), _) => return Err(StudyError::at("conditions[0]", "C6 is only a reference; put the baseline first")),
        (Some(n), None) => {
            let problem = "C6 needs a [reference] table, with the stronger `model` and the best structured `condition`";
            return Err(StudyError::at(format!("conditions[{n}]"), problem));
        }
        (Some(_), Some(table)) => {
            let mut labels = Vec::new();
            for id in reference_ids(table, study)? {
                let label = format!("{REFERENCE}-{id}");
                conditions.push(frozen(&label, id, known("reference.condition".into(), id, &[])?));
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

/// Empty when the first condition is the only one.
pub fn baselines(study: &Study) -> Result<Vec<String>, StudyError> {
    let listed: Vec<_> = study.conditions.iter().map(String::as_str).filter(|label| *label != REFERENCE).collect();
    for (n, label) in study.baselines.iter().enumerate() {
        let problem = match listed.contains(&label.as_str()) {
            false => format!("`conditions` has no \"{label}\" to compare with; {}", suggest(label, &listed)),
            true if study.baselines[..n].contains(label) => format!("{label} is listed twice"),
            true if n == 0 && listed.first() != Some(&label.as_str()) => {
                "begin with the first of `conditions`".to_owned()
            }
            true => continue,
        };
        return Err(StudyError::at(format!("baselines[{n}]"), problem));
    }
    Ok(if study.baselines.len() > 1 { study.baselines.clone() } else { Vec::new() })
}
