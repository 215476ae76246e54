//! What the scheduler knows of a worker.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::manifest::Lineup;
use rtin_core::pin::Pin;
use rtin_ledger::RunState;
use rtin_ledger::event::Enrolment;

use super::LeaseId;

/// What a worker said of itself on joining.
#[derive(Clone, Debug)]
pub struct Profile {
    pub enrolment: Enrolment,
    /// Versions by suite id.
    pub suites: BTreeMap<String, String>,
    pub pins: Vec<Pin>,
    pub slots: u32,
    pub runs_programs: bool,
    /// The same for workers that call the same model servers.
    pub server: Digest,
}

impl Profile {
    /// The pin that would serve each of the lineup's models, by name, or why this worker cannot run the lineup.
    pub(super) fn pins_for<'a>(&'a self, run: &RunState, lineup: &Lineup) -> Result<Vec<(String, &'a Pin)>, String> {
        let suite = &run.manifest().suite;
        match self.suites.get(&suite.id) {
            Some(version) if suite.runs_on(version) => {}
            Some(version) => return Err(format!("its {} suite is version {version}, not {}", suite.id, suite.version)),
            None => return Err(format!("it has no {} suite", suite.id)),
        }
        if !self.runs_programs && lineup.conditions.iter().any(|label| run.manifest().is_program(label)) {
            return Err("it was started without --allow-programs, and the study has a program".to_owned());
        }
        if run.is_revoked(self.enrolment.key.fingerprint()) {
            return Err("its key is revoked".to_owned());
        }
        run.manifest()
            .models_of(lineup)
            .into_iter()
            .map(|name| Ok((name.to_owned(), self.pin_for(run, name)?)))
            .collect()
    }

    /// The first pin that fits the manifest, which is also how the worker chooses.
    fn pin_for(&self, run: &RunState, name: &str) -> Result<&Pin, String> {
        let spec = run.manifest().model(name).ok_or("the manifest lacks the model")?;
        let Some(pin) = self.pins.iter().find(|pin| pin.objection_to(spec).is_none()) else {
            let nearest = self.pins.iter().find(|pin| pin.model_id == spec.id).or(self.pins.first());
            return Err(nearest.and_then(|pin| pin.objection_to(spec)).unwrap_or_else(|| "it serves no model".into()));
        };
        let difference = run.pin(name).and_then(|bound| pin.objection_to_joining(bound, spec));
        difference.map_or(Ok(pin), Err)
    }
}

/// What a worker wants `status` to say.
#[derive(Clone, Debug)]
pub struct Notice {
    /// Empty when it concerns every run.
    pub run_id: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    /// It is uploading its spool, and has not yet said which leases it holds.
    Joining,
    Ready,
    Broken,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Holding {
    /// No row of the lease is known to have started.
    pub is_recallable: bool,
    pub is_recalled: bool,
}

/// A worker's model server is not serving.
pub(super) struct Outage {
    pub since: u64,
    pub why: String,
    /// Whether others serve meanwhile.
    pub is_benched: bool,
}

pub(super) struct Worker {
    pub profile: Profile,
    pub link: Link,
    pub last_heard: u64,
    pub wanted_rows: u32,
    /// Leases with unreported rows.
    pub leases: BTreeMap<LeaseId, Holding>,
    /// The prompt prefix of the last shard that it was given.
    pub warm_prefix: Option<u32>,
    pub reported_rows: u64,
    /// How long its latest rows took, as a moving mean.
    pub row_seconds: Option<f64>,
    /// Another serves its model far faster, so it holds no rows beyond its slots.
    pub is_straggler: bool,
    pub notices: Vec<Notice>,
    pub last_result: Option<u64>,
    pub outage: Option<Outage>,
}

impl Worker {
    pub fn on_row(&mut self, record: &rtin_core::row::RowRecord, now: u64) {
        (self.last_heard, self.reported_rows) = (now, self.reported_rows + 1);
        if let Some(finished) = record.finished_at.filter(|_| record.outcome.is_result()) {
            let seconds = finished.duration_since(record.started_at).as_secs_f64();
            self.row_seconds = Some(0.9 * self.row_seconds.unwrap_or(seconds) + 0.1 * seconds);
        }
    }

    /// Whether a row would end sooner in the other's queue than in a free slot here.
    pub fn is_far_slower_than(&self, other: &Self) -> bool {
        self.row_seconds.zip(other.row_seconds).is_some_and(|(here, there)| here > 3.0 * there)
    }

    /// Also true if it has yet to end a row, while the other has filled its slots three times.
    pub fn trails(&self, other: &Self) -> bool {
        let is_lapped = self.reported_rows == 0 && other.reported_rows >= 3 * u64::from(other.profile.slots);
        is_lapped || self.is_far_slower_than(other)
    }

    pub fn most_rows(&self) -> u32 {
        if self.is_straggler { self.wanted_rows.min(self.profile.slots) } else { self.wanted_rows }
    }

    pub fn absent(enrolment: Enrolment, now: u64) -> Self {
        Self {
            profile: Profile {
                enrolment,
                suites: BTreeMap::new(),
                pins: Vec::new(),
                slots: 0,
                runs_programs: false,
                server: Digest::ZERO,
            },
            last_result: None,
            outage: None,
            link: Link::Broken,
            last_heard: now,
            wanted_rows: 0,
            leases: BTreeMap::new(),
            warm_prefix: None,
            reported_rows: 0,
            row_seconds: None,
            is_straggler: false,
            notices: Vec::new(),
        }
    }
}
