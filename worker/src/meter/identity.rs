//! Holds a run to one model, by the name with which its server answers.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// One run's, by the model's name in the manifest.
#[derive(Default)]
pub struct ServedNames(Mutex<BTreeMap<String, String>>);

#[derive(Debug, thiserror::Error)]
#[error(
    "the server of {model} now answers as {now}, and this run began on {before}; serve {before} again to resume it, or \
     start a new run"
)]
pub struct OtherModel {
    model: String,
    now: String,
    before: String,
}

impl ServedNames {
    fn names(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The ledger's names outrank those that this worker has seen.
    pub fn adopt(&self, committed: impl IntoIterator<Item = (String, String)>) {
        self.names().extend(committed);
    }

    /// The first name binds the rest.
    pub fn check(&self, model: &str, now: &str) -> Result<(), OtherModel> {
        let mut names = self.names();
        let before = names.entry(model.to_owned()).or_insert_with(|| now.to_owned());
        if before == now {
            Ok(())
        } else {
            Err(OtherModel { model: model.into(), now: now.into(), before: before.clone() })
        }
    }
}
