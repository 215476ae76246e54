//! The worker's loop. Rows go on running while the coordinator is away.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rtin_core::Digest;
use rtin_core::text::counted;
use rtin_proto::v1::session_request::Message;
use rtin_proto::v1::{Goodbye, Heartbeat, Hello, LeaseRef, Notice, UploadAnswer, UploadVerdict, session_response};
use rtin_telemetry::metrics::WORKER;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::attempt::{self, AttemptError, Job, Signed};
use crate::backlog::Backlog;
use crate::session::{Session, is_refusal};
use crate::shutdown::Shutdown;
use crate::spool::Spool;
use crate::{Config, Hosted, WorkerError, hardware};

const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long a stopping worker waits for the coordinator's answers, after its rows have had their time.
const FAREWELL: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// Tasks that fail in a row, beyond a few for each slot, show that the study or the server is at fault.
const FAULT_STREAK: usize = 30;

enum Link {
    Opening(Pin<Box<dyn Future<Output = Result<Session, WorkerError>> + Send>>),
    Open(Box<Session>),
}

enum LinkEvent {
    Opened(Box<Result<Session, WorkerError>>),
    Heard(Result<Option<session_response::Message>, Status>),
}

impl Link {
    async fn next(&mut self) -> LinkEvent {
        match self {
            Self::Opening(opening) => LinkEvent::Opened(Box::new(opening.await)),
            Self::Open(session) => LinkEvent::Heard(session.exchange().await),
        }
    }

    /// Without a session the message is dropped. The next session begins by stating all that matters.
    fn send(&mut self, message: Message) {
        if let Self::Open(session) = self {
            session.send(message);
        }
    }
}

struct Worker {
    config: Arc<Config>,
    shutdown: Arc<Shutdown>,
    hello: Hello,
    link: Link,
    backlog: Backlog,
    spool: Spool,
    /// The job and shared chunks of each spooled row that this process ran.
    unanswered: HashMap<u64, (Job, Vec<Digest>)>,
    tasks: JoinSet<Result<Signed, AttemptError>>,
    running: HashMap<task::Id, (Job, AbortHandle)>,
    rows_at_once: usize,
    /// It was idle, and its first rows may not have their slots yet. More rows would race them for those, and leave two
    /// leases half begun where another worker could have taken one.
    is_starting: bool,
    /// Results in each of the last heartbeats, newest first.
    pace: [u32; 5],
    /// The leases in which a first attempt has failed since the last result.
    fault_streak: HashSet<LeaseRef>,
    /// Why a server is away, as of the last heartbeat.
    outage: Option<String>,
    probes: JoinSet<()>,
    said_goodbye: bool,
}

/// Works until `stop` is cancelled. Rows that have begun are then reported, and the others handed back.
pub async fn run(config: Config, stop: CancellationToken) -> Result<(), WorkerError> {
    // The loop writes the spool, so it has a thread of its own. Rows run on the runtime.
    let (runtime, stop) = (tokio::runtime::Handle::current(), stop.child_token());
    let _stops_when_dropped = stop.clone().drop_guard();
    tokio::task::spawn_blocking(move || runtime.block_on(work(config, stop))).await.map_err(std::io::Error::from)?
}

async fn work(config: Config, stop: CancellationToken) -> Result<(), WorkerError> {
    let mut worker = Worker::new(config)?;
    let (shutdown, monitor) = (Arc::clone(&worker.shutdown), Arc::clone(&worker.config.monitor));
    let mut heartbeats = tokio::time::interval(HEARTBEAT);
    heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut draining_since: Option<Instant> = None;
    loop {
        worker.start_rows();
        if let Some(since) = draining_since {
            let drain = worker.config.drain;
            if since.elapsed() >= drain {
                shutdown.interrupted.cancel();
            }
            let is_idle = worker.running.is_empty();
            // A spool may not outlive its machine, so the worker waits for a leader that is on its way.
            let has_nothing_to_say = worker.said_goodbye || worker.spool.bytes() == 0;
            if since.elapsed() >= drain + FAREWELL
                || (is_idle && has_nothing_to_say && matches!(worker.link, Link::Opening(_)))
            {
                break;
            }
            if is_idle && matches!(worker.link, Link::Open(_)) && !std::mem::replace(&mut worker.said_goodbye, true) {
                worker.link.send(Message::Goodbye(Goodbye { cause: shutdown.cause().cloned().unwrap_or_default() }));
            }
        }
        tokio::select! {
            alarm = monitor.alarm(), if !shutdown.interrupted.is_cancelled() => {
                shutdown.halt(alarm);
                shutdown.interrupted.cancel();
            }
            () = stop.cancelled(), if !shutdown.draining.is_cancelled() => shutdown.draining.cancel(),
            () = shutdown.draining.cancelled(), if draining_since.is_none() => draining_since = Some(Instant::now()),
            _ = heartbeats.tick() => worker.on_heartbeat(),
            Some(ended) = worker.tasks.join_next_with_id() => worker.on_row_ended(ended),
            event = worker.link.next() => worker.on_link_event(event)?,
        }
    }
    shutdown.cause().map_or(Ok(()), |cause| Err(WorkerError::Halted(cause.clone())))
}

impl Worker {
    fn new(config: Config) -> Result<Self, WorkerError> {
        let slots: u32 = config.models.iter().map(|hosted| hosted.slots).sum();
        let gpus = config.models.iter().flat_map(|hosted| &hosted.claim.gpus);
        let gpus: BTreeMap<_, _> = gpus.map(|gpu| (&gpu.uuid, config.monitor.describe(gpu))).collect();
        // A row that is waiting for its GPU's energy counter must not keep the last slot empty.
        let spare_rows = if gpus.is_empty() { slots / 8 } else { slots.div_ceil(8) };
        let hello = Hello {
            name: config.name.clone(),
            public_key: config.key.public().as_bytes().to_vec(),
            build: Some(config.build.clone().into()),
            hardware: Some(hardware::describe(gpus.into_values().collect()).into()),
            suites: config.suites.versions(),
            models: config.models.iter().map(|hosted| hosted.model.pin().clone().into()).collect(),
            slots,
            proof: Vec::new(),
            runs_programs: config.runs_programs,
            server: Digest::of_parts(config.models.iter().map(|hosted| hosted.server.0)).to_string(),
        };
        WORKER.slots.set(slots.into());
        let config = Arc::new(config);
        Ok(Self {
            link: Link::Opening(Box::pin(Session::open(Arc::clone(&config), hello.clone(), Duration::ZERO))),
            spool: Spool::open(config.spool.clone())?,
            config,
            shutdown: Arc::default(),
            hello,
            backlog: Backlog::default(),
            unanswered: HashMap::new(),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            // A few rows more than slots, so that a call is ready while others are scored and signed.
            rows_at_once: (slots + spare_rows) as usize,
            is_starting: true,
            pace: [0; _],
            fault_streak: HashSet::new(),
            outage: None,
            probes: JoinSet::new(),
            said_goodbye: false,
        })
    }

    fn takes_rows(&self) -> bool {
        !self.shutdown.draining.is_cancelled() && !self.spool.is_full() && self.outage.is_none()
    }

    fn start_rows(&mut self) {
        self.is_starting |= self.running.is_empty();
        let most = if self.is_starting { self.hello.slots as usize } else { self.rows_at_once };
        while self.running.len() < most && self.takes_rows() {
            let Some(job) = self.backlog.start_next() else { return };
            // The future is large, and spawning would copy it several times.
            let attempt = Box::pin(attempt::run(job.clone(), Arc::clone(&self.config), Arc::clone(&self.shutdown)));
            let task = self.tasks.spawn(attempt);
            self.running.insert(task.id(), (job, task));
        }
    }

    /// Enough to fill every slot twice, and to last a second at the recent pace.
    fn wanted_rows(&self) -> u32 {
        if self.takes_rows() { 2 * self.rows_at_once as u32 + self.pace.iter().sum::<u32>() } else { 0 }
    }

    fn notices(&self) -> Vec<Notice> {
        let Config { models, monitor, .. } = &*self.config;
        let mut of_models = Vec::new();
        for hosted in models {
            if let calls @ 1.. = hosted.traffic.health.busy_calls() {
                of_models.push(format!("its server is busy, with {} waiting to try again", counted(calls, "call")));
            }
            of_models.extend(monitor.notices(&hosted.claim.devices));
        }
        let of_runs = self
            .backlog
            .runs()
            .flat_map(|run| run.cut_offs.notices().into_iter().map(|text| (run.run_id.clone(), text)));
        of_models
            .into_iter()
            .map(|text| (String::new(), text))
            .chain(of_runs)
            .map(|(run_id, text)| Notice { run_id, text })
            .collect()
    }

    fn heartbeat(&self, held: Vec<LeaseRef>) -> Message {
        let notices = if self.config.sends_notices { self.notices() } else { Vec::new() };
        let outage = self.outage.clone().unwrap_or_default();
        Message::Heartbeat(Heartbeat { wanted_rows: self.wanted_rows(), held, notices, outage })
    }

    /// Probes each server that is away, and stops the worker when one will not come back.
    fn watch_servers(&mut self) {
        while self.probes.try_join_next().is_some() {}
        for (position, hosted) in self.config.models.iter().enumerate() {
            let health = &hosted.traffic.health;
            if let Some(cause) = hosted.model.serving().failure.or_else(|| health.lost_patience(hosted.patience?)) {
                self.shutdown.halt(&cause);
            } else if let Some(request) = health.due_probe() {
                let config = Arc::clone(&self.config);
                self.probes.spawn(async move { config.models[position].probe(request).await });
            }
        }
        self.outage = self.config.models.iter().find_map(Hosted::outage);
        if self.outage.is_some() && self.shutdown.draining.is_cancelled() {
            self.shutdown.benched.notify_waiters();
        }
    }

    /// A run that has results is worth waiting for.
    fn be_patient(&self) {
        self.config.models.iter().for_each(|hosted| hosted.traffic.health.on_study_begun());
    }

    fn on_heartbeat(&mut self) {
        self.watch_servers();
        self.link.send(self.heartbeat(Vec::new()));
        WORKER.spool_bytes.set(self.spool.bytes() as i64);
        // Others can begin on these while the rows in flight finish.
        if self.shutdown.draining.is_cancelled() && matches!(self.link, Link::Open(_)) {
            self.backlog.unstarted().into_iter().for_each(|lease| self.release(lease));
        }
        self.is_starting &= !self.running.values().any(|(job, _)| job.is_under_way.load(Ordering::Relaxed));
        self.pace.rotate_right(1);
        self.pace[0] = 0;
    }

    fn release(&mut self, lease: LeaseRef) {
        self.backlog.drop_lease(&lease);
        self.link.send(Message::Release(lease));
    }

    fn reconnect(&mut self) {
        let opening = Session::open(Arc::clone(&self.config), self.hello.clone(), RECONNECT_PAUSE);
        self.link = Link::Opening(Box::pin(opening));
    }

    /// Gives up a lease whose row cannot be reported. A new session that does not list it counts it as lost, which
    /// bounds how often the row comes back.
    fn forfeit(&mut self, job: &Job, cause: &str) {
        tracing::warn!("row {} of run {} is given up: {cause}", job.index, job.material.run_id);
        job.material.committed_chunks().clear();
        self.backlog.drop_lease(&job.lease_ref());
        self.reconnect();
    }

    fn on_row_ended(&mut self, ended: Result<(task::Id, Result<Signed, AttemptError>), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some((job, _)) = self.running.remove(&id) else { return };
        job.is_under_way.store(true, Ordering::Relaxed);
        self.is_starting = false;
        let Signed { upload, shared_chunks, fault, is_sound } = match ended {
            Ok((_, Ok(signed))) => signed,
            Ok((_, Err(AttemptError::NotStarted))) => return,
            Ok((_, Err(error))) => return self.forfeit(&job, &error.to_string()),
            Err(error) => return self.forfeit(&job, &error.to_string()),
        };
        if is_sound {
            self.pace[0] += 1;
            self.fault_streak.clear();
        } else if let Some(fault) = fault {
            tracing::warn!("a row failed: {fault}");
            // Rows that fail by themselves gather at the end of a run, so later attempts are no sign.
            self.fault_streak.extend((job.attempt == 1).then(|| job.lease_ref()));
            if self.fault_streak.len() >= FAULT_STREAK + 3 * self.rows_at_once {
                self.shutdown
                    .halt(&format!("{} tasks in a row failed, the last with: {fault}", self.fault_streak.len()));
            }
        }
        let id = self.spool.add(upload);
        self.unanswered.insert(id, (job, shared_chunks));
        if let (Link::Open(session), Some(upload)) = (&mut self.link, self.spool.get(id)) {
            session.upload(upload.clone());
        }
    }

    fn on_link_event(&mut self, event: LinkEvent) -> Result<(), WorkerError> {
        match event {
            LinkEvent::Opened(session) => {
                let mut session = (*session)?;
                // The ledger may have been restored from a backup that lacks them.
                self.backlog.runs().for_each(|run| run.committed_chunks().clear());
                self.spool.ids().filter_map(|id| self.spool.get(id)).for_each(|upload| session.upload(upload.clone()));
                session.send(self.heartbeat(self.backlog.held()));
                self.link = Link::Open(Box::new(session));
            }
            LinkEvent::Heard(Ok(Some(message))) => self.on_message(message),
            LinkEvent::Heard(Err(status)) if is_refusal(&status) => {
                return Err(WorkerError::Refused(status.message().to_owned()));
            }
            LinkEvent::Heard(_) => {
                // A goodbye that the coordinator heard is followed by the answer to every upload.
                self.said_goodbye &= self.spool.bytes() == 0;
                if !self.said_goodbye {
                    tracing::warn!("lost the coordinator; rows go on, and are kept until it is back");
                }
                self.reconnect();
            }
        }
        Ok(())
    }

    fn on_message(&mut self, message: session_response::Message) {
        match message {
            session_response::Message::Benched(why) => {
                tracing::warn!("this worker is benched, since others succeed where it fails: {why}");
                self.be_patient();
                self.fault_streak.clear();
                self.shutdown.benched.notify_waiters();
                self.backlog.give_back().into_iter().for_each(|lease| self.release(lease));
            }
            session_response::Message::Lease(lease) => {
                if lease.run_has_results {
                    self.be_patient();
                }
                if let Err(error) = self.backlog.accept(lease, &self.config) {
                    self.shutdown.halt(&format!("the coordinator sent a malformed lease: {error}"));
                }
            }
            session_response::Message::Answer(answer) => self.on_answer(answer),
            session_response::Message::Recall(lease) => {
                if self.backlog.can_go_back(&lease) {
                    self.running
                        .extract_if(|_, (job, _)| job.lease_ref() == lease)
                        .for_each(|(_, (_, task))| task.abort());
                    self.release(lease);
                }
            }
            session_response::Message::Revoke(lease) => self.backlog.drop_lease(&lease),
            session_response::Message::RunClosed(run_id) => {
                self.backlog.drop_run(&run_id);
                let closed = self.running.extract_if(|_, (job, _)| job.material.run_id == run_id);
                closed.for_each(|(_, (_, task))| task.abort());
            }
        }
    }

    fn on_answer(&mut self, answer: UploadAnswer) {
        self.spool.remove(answer.id);
        match (answer.verdict(), self.unanswered.remove(&answer.id)) {
            (UploadVerdict::Refused, Some((job, _))) => self.forfeit(&job, &answer.reason),
            (UploadVerdict::Refused, None) => tracing::warn!("a spooled row was refused: {}", answer.reason),
            (verdict, Some((job, shared_chunks))) => {
                if verdict == UploadVerdict::Committed {
                    job.material.committed_chunks().extend(shared_chunks);
                }
                if self.backlog.on_answered(&job.lease_ref()) {
                    self.release(job.lease_ref());
                }
            }
            (_, None) => {}
        }
    }
}
