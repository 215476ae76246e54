//! Takes the looks of runs that may stop early. A look reads the ledger, so it has a thread of its own.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rtin_analysis::AnalysisError;
use rtin_analysis::stopping::take_looks;
use tokio::sync::mpsc;

use super::{Engine, Input};
use crate::CoordinatorError;

/// The runs that are being looked at, each with how often it had been reopened.
pub type Looking = HashMap<String, usize>;

impl Engine {
    /// Just after a commit, when the ledger has every row that has ended.
    pub(super) fn begin_looks(&mut self, inputs: &mpsc::WeakSender<Input>) {
        for state in self.scheduler.runs() {
            if self.looking.contains_key(state.run_id())
                || !state.coming_looks().first().is_some_and(|tasks| state.has_ended_up_to(*tasks))
            {
                continue;
            }
            let Some(inputs) = inputs.upgrade() else { return };
            let (run_id, store, suites) =
                (state.run_id().to_owned(), self.archive.store(state.run_id()), self.runs.suites);
            self.looking.insert(run_id.clone(), state.reopened().len());
            std::thread::spawn(move || {
                let looks = catch_unwind(AssertUnwindSafe(|| take_looks(store, suites)));
                let looks = looks.unwrap_or_else(|_| Err(AnalysisError::Unsuited("the analysis crashed".into())));
                let _ = inputs.blocking_send(Input::Looked(run_id, looks));
            });
        }
    }

    pub(super) fn on_looked(
        &mut self,
        run_id: String,
        looks: Result<Vec<(u32, bool)>, AnalysisError>,
    ) -> Result<(), CoordinatorError> {
        let reopenings = self.looking.remove(&run_id);
        if self.scheduler.state_of(&run_id).map(|state| state.reopened().len()) != reopenings {
            return Ok(());
        }
        match looks {
            Ok(looks) => self.scheduler.on_looked(&run_id, &looks)?,
            Err(cause) if self.cluster.is_some() && crate::is_damage(&cause) => {
                self.on_damaged(run_id, &cause.to_string())
            }
            Err(cause) => return Err(CoordinatorError::of_run(&run_id, cause)),
        }
        Ok(())
    }
}
