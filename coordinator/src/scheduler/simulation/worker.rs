//! A worker as the protocol sees it: leases, rows in flight, a spool, and a link that delays messages.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rtin_core::Digest;
use rtin_core::row::RowRecord;

use crate::scheduler::{LeaseId, Order, Profile};

pub const SLOTS: usize = 2;

#[derive(Clone)]
pub struct Job {
    pub lease: LeaseId,
    pub index: u32,
    pub attempt: u32,
}

pub enum Up {
    /// With whether the worker's server is away.
    Heartbeat(Vec<LeaseId>, bool),
    Upload(u64, Box<RowRecord>),
    Release(LeaseId),
    Goodbye,
}

pub enum Down {
    Order(Order),
    Answer(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Sound,
    /// It fails every attempt, and answers probes.
    Failing,
    /// It calls every other row too long.
    Lying,
    /// It answers nothing, so that rows wait.
    Away,
}

pub struct SimulatedWorker {
    pub profile: Profile,
    pub key: Digest,
    pub server: Server,
    pub is_connected: bool,
    pub up: VecDeque<Up>,
    pub down: VecDeque<Down>,
    /// Each lease's unanswered rows, and whether any has started.
    leases: BTreeMap<LeaseId, (usize, bool)>,
    queue: VecDeque<Job>,
    /// Leases whose queued rows were dropped.
    returning: BTreeSet<LeaseId>,
    pub running: Vec<Job>,
    /// A row from before a restart belongs to no lease that the worker holds.
    pub spool: BTreeMap<u64, (RowRecord, Option<LeaseId>)>,
    uploads: u64,
}

impl SimulatedWorker {
    pub fn new(profile: Profile, server: Server) -> Self {
        let (up, down, leases, queue, running, spool) = Default::default();
        let key = profile.enrolment.key.fingerprint();
        Self {
            profile,
            key,
            server,
            returning: BTreeSet::new(),
            is_connected: false,
            up,
            down,
            leases,
            queue,
            running,
            spool,
            uploads: 0,
        }
    }

    pub fn connect(&mut self) {
        self.disconnect();
        self.is_connected = true;
        self.up.extend(self.spool.iter().map(|(id, (record, _))| Up::Upload(*id, record.clone().into())));
        self.heartbeat();
    }

    pub fn disconnect(&mut self) {
        (self.is_connected, self.up, self.down) = Default::default();
    }

    fn send(&mut self, message: Up) {
        self.up.extend(self.is_connected.then_some(message));
    }

    pub fn heartbeat(&mut self) {
        self.send(Up::Heartbeat(self.leases.keys().cloned().collect(), self.server == Server::Away));
    }

    /// The process ends, and another starts with its folder.
    pub fn restart(&mut self) {
        (self.leases, self.queue, self.running) = Default::default();
        self.spool.values_mut().for_each(|(_, lease)| *lease = None);
    }

    pub fn say_goodbye(&mut self) {
        self.send(Up::Goodbye);
        self.restart();
    }

    pub fn start_rows(&mut self) {
        while let Some(job) = self.queue.pop_front_if(|_| self.running.len() < SLOTS) {
            self.leases.entry(job.lease.clone()).and_modify(|(_, is_started)| *is_started = true);
            self.running.push(job);
        }
    }

    pub fn finish(&mut self, job: Job, record: RowRecord) {
        self.uploads += 1;
        self.send(Up::Upload(self.uploads, record.clone().into()));
        self.spool.insert(self.uploads, (record, Some(job.lease)));
    }

    fn drop_leases(&mut self, is_dropped: impl Fn(&LeaseId) -> bool) {
        self.leases.retain(|id, _| !is_dropped(id));
        self.queue.retain(|job| !is_dropped(&job.lease));
    }

    fn close_answered_leases(&mut self) {
        let answered: Vec<_> = self.leases.extract_if(.., |_, (unanswered, _)| *unanswered == 0).collect();
        for (lease, _) in answered {
            if self.returning.remove(&lease) {
                self.send(Up::Release(lease));
            }
        }
    }

    pub fn hear(&mut self, message: Down) {
        match message {
            Down::Order(Order::Lease { id, rows, .. }) => {
                self.leases.insert(id.clone(), (rows.len(), false));
                self.queue.extend(rows.into_iter().map(|(index, attempt)| Job { lease: id.clone(), index, attempt }));
            }
            Down::Order(Order::Recall(id)) if self.leases.get(&id).is_some_and(|(_, is_started)| !is_started) => {
                self.drop_leases(|held| *held == id);
                self.send(Up::Release(id));
            }
            Down::Order(Order::Recall(_)) => {}
            Down::Order(Order::Bench(_)) => {
                for job in std::mem::take(&mut self.queue) {
                    self.leases.entry(job.lease.clone()).and_modify(|(unanswered, _)| *unanswered -= 1);
                    self.returning.insert(job.lease);
                }
                self.close_answered_leases();
            }
            Down::Order(Order::Revoke(id)) => self.drop_leases(|held| *held == id),
            Down::Order(Order::RunClosed(run_id)) => {
                self.drop_leases(|held| held.0 == run_id);
                self.running.retain(|job| job.lease.0 != run_id);
            }
            Down::Order(Order::Dismiss | Order::Expel) => self.disconnect(),
            Down::Answer(id) => {
                let Some((_, Some(lease))) = self.spool.remove(&id) else { return };
                self.leases.entry(lease).and_modify(|(unanswered, _)| *unanswered -= 1);
                self.close_answered_leases();
            }
        }
    }
}
