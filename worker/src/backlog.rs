//! The leases that a worker holds, and their rows that have not started.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rtin_core::digest::DigestError;
use rtin_proto::v1::{Lease, LeaseRef};
use tokio_util::task::AbortOnDropHandle;

use crate::Config;
use crate::attempt::Job;
use crate::material::Material;

struct Held {
    /// Rows that are queued, running, or waiting for the coordinator's answer.
    unanswered: usize,
    started: bool,
    is_under_way: Arc<AtomicBool>,
    /// Its queued rows were dropped, and go back once the others are answered.
    is_returning: bool,
    /// Fetches the task while the lease waits, so that no slot waits for it.
    _fetching: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
pub struct Backlog {
    runs: HashMap<String, Arc<Material>>,
    leases: HashMap<LeaseRef, Held>,
    queue: VecDeque<Job>,
}

impl Job {
    pub fn lease_ref(&self) -> LeaseRef {
        LeaseRef { run_id: self.material.run_id.clone(), lease: self.lease }
    }
}

impl Backlog {
    pub fn accept(&mut self, lease: Lease, config: &Arc<Config>) -> Result<(), DigestError> {
        let Lease { run_id, lease, configuration_digest, rows, served_names, .. } = lease;
        let digest = configuration_digest.parse()?;
        let new = || Arc::new(Material::new(run_id.clone(), digest, config.coordinators.clone()));
        let material = self.runs.entry(run_id.clone()).or_insert_with(new);
        material.served_names.adopt(served_names);
        let (task, is_under_way) = (Arc::default(), Arc::default());
        let job = |index, attempt| Job {
            material: Arc::clone(material),
            lease,
            index,
            attempt,
            task: Arc::clone(&task),
            is_under_way: Arc::clone(&is_under_way),
        };
        let fetching = rows.first().map(|row| {
            let (job, config) = (job(row.index, row.attempt), Arc::clone(config));
            AbortOnDropHandle::new(tokio::spawn(async move { drop(job.prepare(&config).await) }))
        });
        self.queue.extend(rows.iter().map(|row| job(row.index, row.attempt)));
        self.leases.insert(
            LeaseRef { run_id, lease },
            Held { unanswered: rows.len(), started: false, is_under_way, is_returning: false, _fetching: fetching },
        );
        Ok(())
    }

    pub fn start_next(&mut self) -> Option<Job> {
        let job = self.queue.pop_front()?;
        if let Some(held) = self.leases.get_mut(&job.lease_ref()) {
            held.started = true;
        }
        Some(job)
    }

    /// Returns whether the lease must now be released.
    pub fn on_answered(&mut self, lease: &LeaseRef) -> bool {
        let Some(held) = self.leases.get_mut(lease) else { return false };
        held.unanswered -= 1;
        held.unanswered == 0 && self.leases.remove(lease).is_some_and(|held| held.is_returning)
    }

    /// Drops every row that has not started. Returns the leases that can be released at once.
    pub fn give_back(&mut self) -> Vec<LeaseRef> {
        for job in self.queue.drain(..) {
            if let Some(held) = self.leases.get_mut(&job.lease_ref()) {
                (held.unanswered, held.is_returning) = (held.unanswered - 1, true);
            }
        }
        self.leases.extract_if(|_, held| held.unanswered == 0).map(|(lease, _)| lease).collect()
    }

    /// Rows that only wait for a slot have cost nothing.
    pub fn can_go_back(&self, lease: &LeaseRef) -> bool {
        self.leases.get(lease).is_some_and(|held| !held.is_under_way.load(Ordering::Relaxed))
    }

    pub fn unstarted(&self) -> Vec<LeaseRef> {
        self.leases.iter().filter(|(_, held)| !held.started).map(|(lease, _)| lease.clone()).collect()
    }

    pub fn drop_lease(&mut self, lease: &LeaseRef) {
        self.leases.remove(lease);
        self.queue.retain(|job| job.lease != lease.lease || job.material.run_id != lease.run_id);
    }

    pub fn drop_run(&mut self, run_id: &str) {
        self.runs.remove(run_id);
        self.leases.retain(|lease, _| lease.run_id != run_id);
        self.queue.retain(|job| job.material.run_id != run_id);
    }

    pub fn runs(&self) -> impl Iterator<Item = &Material> {
        self.runs.values().map(Arc::as_ref)
    }

    pub fn held(&self) -> Vec<LeaseRef> {
        self.leases.keys().cloned().collect()
    }
}
