//! The choices that any study could tune on its tasks. Each suite adds its prompts and settings.

use rtin_core::budget::Spend;
use rtin_core::manifest::Manifest;
use serde_json::json;

/// Settings of `[protocol]` that depend on what a model's server can do.
const SERVER_SETTINGS: [&str; 2] = ["constrain", "calling"];

/// Sampling is noted for each model, since running another model on a benchmark is no tuning. Limits, budgets and
/// views are left out: a withheld verdict may ask for them to be changed.
pub fn add_general(manifest: &mut Manifest) {
    let mut chosen = Vec::new();
    for (_, program) in manifest.programs() {
        chosen.push(("a program".to_owned(), program.short()));
    }
    let mut sampled: Vec<_> = Vec::new();
    for lineup in &manifest.lineups {
        for name in lineup.roles.values() {
            sampled.extend(manifest.model(name).map(|spec| (spec.clone(), &[][..])));
        }
        for condition in lineup.conditions.iter().filter_map(|label| manifest.condition(label)) {
            let spec = manifest.model(&lineup.model).map(|spec| condition.sampling.applied_to(spec));
            sampled.extend(spec.map(|spec| (spec, &condition.sampling.stop[..])));
        }
    }
    for (spec, stop) in &sampled {
        let (id, settings) = (&spec.id, &spec.settings);
        let sampling = json!([
            spec.temperature,
            settings.top_p,
            settings.top_k,
            settings.reasoning_effort,
            settings.chat_template_args,
            stop
        ]);
        chosen.push((format!("the sampling of {id}"), sampling.to_string()));
        chosen.push((format!("the `seed` for {id}"), manifest.seed.to_string()));
        for budget in manifest.budgets.iter().filter(|budget| budget.spend == Spend::Fill) {
            chosen.push((format!("`fill_temperature` for {id}"), budget.fill_temperature.to_string()));
        }
        for key in SERVER_SETTINGS {
            chosen.extend(
                manifest.protocol.get(key).map(|value| (format!("`protocol.{key}` for {id}"), value.to_string())),
            );
        }
    }
    for (name, value) in chosen {
        manifest.choices.entry(name).or_default().insert(value);
    }
}
