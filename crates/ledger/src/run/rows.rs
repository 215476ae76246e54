//! Whether a signed attempt is admitted, and what it then means for its row.

use rtin_core::Digest;
use rtin_core::envelope::{Envelope, ROW_TYPE};
use rtin_core::keys::PublicKey;
use rtin_core::metric::{self, Metric, MetricSpec};
use rtin_core::row::{Outcome, ROW_FORMAT, Retry, RowRecord};

use super::{RunState, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The attempt ends its row.
    Won,
    /// The attempt failed, and the row stays open.
    Failed,
    /// The attempt would have ended its row as failed, and another server is to try first.
    Doubted,
    /// The row had already ended. The attempt is kept, and counts only as waste.
    Superseded,
}

#[derive(Debug, thiserror::Error)]
pub enum RowRefusal {
    #[error("the row's signature does not match its key")]
    Signature,
    #[error("the row is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the row has format {0}, and this rtinctl reads format {ROW_FORMAT}")]
    Format(u32),
    #[error("the row's key is not enrolled, or is revoked")]
    Key,
    #[error("the row belongs to another run or configuration")]
    OtherRun,
    #[error("no such attempt was leased to the row's key")]
    NotLeased,
    #[error("the row was made under another pin than the run's")]
    Pin,
    #[error("the row was answered by {now}, and the run's earlier rows by {before}")]
    OtherModel { now: String, before: String },
    #[error("the row is inconsistent: {0}")]
    Inconsistent(&'static str),
    #[error("the row's transcript lacks the chunk {0}")]
    MissingChunk(Digest),
    #[error("the attempt is already recorded")]
    Repeated,
    #[error("the run is sealed")]
    Sealed,
}

/// Each model of a result, with the name that its server answered with.
fn served_names(record: &RowRecord) -> impl Iterator<Item = (&String, &String)> {
    let served = record.served_as.iter().filter(|_| record.outcome.is_result());
    served.filter_map(|(model, served)| Some((model, served.name.as_ref()?)))
}

impl RunState {
    /// Checks the signature over the stored bytes, then reads them. It needs no state, so it can run on any thread.
    pub fn open_row(envelope: &Envelope, key: &PublicKey) -> Result<RowRecord, RowRefusal> {
        if !envelope.is_signed_by(ROW_TYPE, key) {
            return Err(RowRefusal::Signature);
        }
        Ok(serde_json::from_slice(&envelope.payload)?)
    }

    /// Applies an attempt that `key` signed. The first result under any lease once granted to that key wins, even a
    /// lease that has since been lost. An error changes nothing.
    pub fn apply_row(&mut self, key: Digest, record: &RowRecord, doubted: bool) -> Result<Standing, RowRefusal> {
        let (lease, position) = self.admit(key, record)?;
        if doubted && !record.refused && record.outcome != Outcome::Error {
            return Err(RowRefusal::Inconsistent("a sound result cannot be doubted"));
        }
        let lease = &mut self.fold.leases[lease];
        let row = &mut self.fold.rows[record.index as usize];
        match std::mem::replace(&mut lease.rows[position].slot, Slot::Reported) {
            Slot::Open => {
                lease.open -= 1;
                row.held -= 1;
                self.fold.leased_rows -= 1;
            }
            Slot::Released => row.attempts += 1,
            Slot::Lost | Slot::Reported => {}
        }
        row.excused += u32::from(doubted || record.retry == Some(Retry::Free));
        if row.outcome.is_some() {
            return Ok(Standing::Superseded);
        }
        if doubted {
            return Ok(Standing::Doubted);
        }
        row.faults += u32::from(record.retry == Some(Retry::Counted));
        if record.retry.is_some() && row.faults < self.layout.manifest().max_attempts {
            return Ok(Standing::Failed);
        }
        for (model, name) in served_names(record) {
            self.fold.served_names.entry(model.clone()).or_insert_with(|| name.clone());
        }
        self.end_row(record.index, record.outcome, record.reason.as_ref());
        Ok(Standing::Won)
    }

    /// Whether [`Self::apply_row`] would take the attempt.
    pub fn check_row(&self, key: Digest, record: &RowRecord) -> Result<(), RowRefusal> {
        self.admit(key, record).map(drop)
    }

    /// Returns the lease's position, and the row's within it.
    fn admit(&self, key: Digest, record: &RowRecord) -> Result<(usize, usize), RowRefusal> {
        if record.format != ROW_FORMAT {
            return Err(RowRefusal::Format(record.format));
        }
        if record.run_id != self.fold.run_id || record.configuration_digest != self.fold.configuration_digest {
            return Err(RowRefusal::OtherRun);
        }
        if self.enrolment(key).is_none() || self.is_revoked(key) {
            return Err(RowRefusal::Key);
        }
        let lease = self.lease(record.lease).filter(|lease| lease.key == key).ok_or(RowRefusal::NotLeased)?;
        let position = lease.rows.binary_search_by_key(&record.index, |row| row.index).ok();
        let position = position.filter(|at| lease.rows[*at].attempt == record.attempt).ok_or(RowRefusal::NotLeased)?;
        let row = self.layout.row(record.index).filter(|row| row.key() == record.row).ok_or(RowRefusal::NotLeased)?;
        let models = self.manifest().models_of(row.lineup);
        let is_bound =
            |model: &&str| self.fold.pins.get(*model).is_some_and(|(pin, _)| record.pins.get(*model) == Some(pin));
        if record.pins.len() != models.len() || !models.iter().all(is_bound) {
            return Err(RowRefusal::Pin);
        }
        if lease.rows[position].slot == Slot::Reported {
            return Err(RowRefusal::Repeated);
        }
        if self.fold.ending.is_some() {
            return Err(RowRefusal::Sealed);
        }
        for (model, now) in served_names(record) {
            if let Some(before) = self.fold.served_names.get(model).filter(|before| *before != now) {
                return Err(RowRefusal::OtherModel { now: now.clone(), before: before.clone() });
            }
        }
        self.check_consistency(record).map_err(RowRefusal::Inconsistent)?;
        Ok((record.lease as usize, position))
    }

    fn check_consistency(&self, record: &RowRecord) -> Result<(), &'static str> {
        let passed = record.metrics.get(metric::PASSED).and_then(Metric::count);
        let is_unjudged = matches!(record.metrics.get(metric::PASSED), Some(Metric::Unknown(_)));
        let in_range = record.metrics.iter().all(|(name, metric)| {
            let spec = || self.manifest().metrics.iter().find(|spec| spec.name == *name);
            let fits =
                |value: f64, spec: &MetricSpec| !spec.scale.is_rate() && (0.0..=u64::MAX as f64).contains(&value);
            metric
                .value()
                .is_none_or(|value| (0.0..=1.0).contains(&value) || spec().is_none_or(|spec| fits(value, spec)))
        });
        let rules = [
            (
                !matches!(record.outcome, Outcome::Missing | Outcome::Skipped),
                "a worker cannot report `missing` or `skipped`",
            ),
            (record.retry.is_none() || record.outcome == Outcome::Error, "a result cannot be retried"),
            (record.reason.is_some() || record.outcome != Outcome::Error, "an error needs a reason"),
            (passed.is_some() || is_unjudged || record.outcome != Outcome::Completed, "a completed row needs `passed`"),
            (passed != Some(1) || record.outcome == Outcome::Completed, "only a completed row can pass"),
            (in_range, "a metric is out of range"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, broken)| Err(broken))
    }
}
