//! The cluster chain, which lists a coordinator's runs and the keys that have joined it.

use std::collections::HashMap;
use std::sync::Arc;

use rtin_core::Digest;

use crate::event::Enrolment;
use crate::run::FoldError;
use crate::{Chain, Event, LedgerError, Store};

pub struct ClusterLog {
    chain: Chain,
    /// Run ids with their submission ids, oldest first.
    runs: Vec<(String, String)>,
    keys: HashMap<Digest, Enrolment>,
}

impl ClusterLog {
    pub fn open(store: Arc<dyn Store>) -> Result<Self, LedgerError> {
        let (mut runs, mut keys) = (Vec::new(), HashMap::new());
        let chain = Chain::read(store, "cluster", |_, segment| {
            for (position, event) in segment.events.into_iter().enumerate() {
                match event {
                    Event::RunListed { run_id, submission } => runs.push((run_id, submission)),
                    Event::KeyEnrolled(enrolment) => drop(keys.insert(enrolment.key.fingerprint(), *enrolment)),
                    _ => {
                        return Err(LedgerError::Event {
                            segment: segment.reference,
                            position,
                            problem: FoldError::OutOfPlace,
                        });
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { chain, runs, keys })
    }

    pub fn run_ids(&self) -> impl Iterator<Item = &str> {
        self.runs.iter().map(|(run_id, _)| run_id.as_str())
    }

    pub fn run_of_submission(&self, submission: &str) -> Option<&str> {
        self.runs.iter().find(|(_, listed)| listed == submission).map(|(run_id, _)| run_id.as_str())
    }

    pub fn list_run(&mut self, run_id: &str, submission: &str) -> Result<(), LedgerError> {
        self.chain.commit(&[Event::RunListed { run_id: run_id.into(), submission: submission.into() }], Vec::new())?;
        self.runs.push((run_id.into(), submission.into()));
        Ok(())
    }

    /// Records the key, unless it is already on record with the same details.
    pub fn enrol(&mut self, enrolment: &Enrolment) -> Result<(), LedgerError> {
        let key = enrolment.key.fingerprint();
        if self.keys.get(&key) != Some(enrolment) {
            self.chain.commit(&[Event::KeyEnrolled(Box::new(enrolment.clone()))], Vec::new())?;
            self.keys.insert(key, enrolment.clone());
        }
        Ok(())
    }
}
