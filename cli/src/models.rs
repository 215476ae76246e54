//! Opens the models that a file names, and hosts them for workers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::model::Model;
use rtin_core::study::NamedModel;
use rtin_planner::TomlFile;
use rtin_runtime::RuntimeError;
use rtin_worker::{Hosted, SpendCap};

use crate::progress;

pub struct Opened {
    pub named: NamedModel,
    pub model: Arc<dyn Model>,
}

/// One for each of `models`. Tables that differ only in sampling or limits share a model. `commits` holds, by name,
/// those that a manifest has frozen.
pub async fn open(
    file: &TomlFile,
    models: &[NamedModel],
    commits: &BTreeMap<String, String>,
) -> anyhow::Result<Vec<Opened>> {
    let mut opened: Vec<Opened> = Vec::new();
    for named in models {
        let blame = |error: RuntimeError| -> anyhow::Error {
            match error {
                RuntimeError::Setting { key, problem } => file.error_at(format!("{}.{key}", named.key), problem).into(),
                error if error.is_bad_input() => file.error_at(format!("{}.id", named.key), error.to_string()).into(),
                error => error.into(),
            }
        };
        let model = match opened.iter().find(|earlier| earlier.named.table.is_same_model(&named.table)) {
            Some(earlier) => Arc::clone(&earlier.model),
            None => {
                let commit = commits.get(&named.name).map(String::as_str);
                rtin_runtime::open(&named.table, file.folder(), commit, progress::downloads()).await.map_err(blame)?
            }
        };
        if let Some(objection) = model.pin().objection_to(&named.table.frozen(&named.name, None)) {
            return Err(file.error_at(&named.key, objection).into());
        }
        opened.push(Opened { named: named.clone(), model });
    }
    Ok(opened)
}

/// Each distinct model, for each of `workers` workers. They share the model and its spending cap, whose account is
/// kept in `folder`. `spent_usd` is what a ledger shows, by the model's name.
pub fn host(
    opened: &[Opened],
    workers: usize,
    folder: &Path,
    spent_usd: &BTreeMap<String, f64>,
) -> std::io::Result<Vec<Vec<Hosted>>> {
    let mut hosted = vec![Vec::new(); workers];
    for (position, Opened { named, model }) in opened.iter().enumerate() {
        if opened[..position].iter().any(|earlier| Arc::ptr_eq(&earlier.model, model)) {
            continue;
        }
        let runtime = &named.table.runtime;
        let account = folder.join(format!("spent-usd-{}", Digest::of(&named.name).short()));
        let sharers = opened.iter().filter(|other| Arc::ptr_eq(&other.model, model));
        let known_usd = sharers.filter_map(|sharer| spent_usd.get(&sharer.named.name)).sum();
        let cap =
            runtime.max_spend_usd.map(|limit| SpendCap::open(&account, limit, known_usd)).transpose()?.map(Arc::new);
        for models in &mut hosted {
            models.push(Hosted::new(Arc::clone(model), runtime.slots(), runtime.price_per_million_tokens, cap.clone()));
        }
    }
    Ok(hosted)
}
