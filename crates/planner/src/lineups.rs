//! Which conditions run on which models.

use std::collections::BTreeMap;

use rtin_core::manifest::Lineup;
use rtin_core::study::{NamedModel, Study};

/// Models' names, by role.
pub type Roles = BTreeMap<String, String>;

/// A condition that names a model runs there alone. The others run on `[model]`, and on each model that is not named
/// by a condition, the judge or `assisting`. `roles` has those of some conditions, by label.
pub fn of(study: &Study, roles: &BTreeMap<String, Roles>, assisting: &[&str]) -> Vec<Lineup> {
    let is_swept = |model: &NamedModel| {
        let is_named = study.conditions.iter().any(|table| table.model.as_ref() == Some(&model.name));
        let is_judge = rtin_core::manifest::judge_of(&study.scorer) == Some(&model.name);
        model.key == "model" || !(is_named || is_judge || assisting.contains(&model.name.as_str()))
    };
    let mut lineups: Vec<Lineup> = Vec::new();
    for model in study.named_models() {
        for table in &study.conditions {
            if !table.model.as_ref().map_or(is_swept(&model), |name| *name == model.name) {
                continue;
            }
            // The conditions of one lineup share their shards.
            let (label, roles) = (table.name.clone(), roles.get(&table.name).cloned().unwrap_or_default());
            match lineups.iter_mut().find(|lineup| lineup.model == model.name && lineup.roles == roles) {
                Some(lineup) => lineup.conditions.push(label),
                None => {
                    lineups.push(Lineup { model: model.name.clone(), roles, conditions: vec![label], reference: false })
                }
            }
        }
    }
    lineups
}
