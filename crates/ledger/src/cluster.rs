//! The cluster chain, which lists a coordinator's runs and the keys that have joined it.

use std::collections::{BTreeMap, BTreeSet};

use rtin_core::Digest;
use serde::{Deserialize, Serialize};

use crate::basis::Basis;
use crate::checkpoint::{self, Checkpoint};
use crate::event::{Enrolment, Registration, Summary};
use crate::note::{EarlierRun, Note, Review};
use crate::run::FoldError;
use crate::store::{Archive, CLUSTER};
use crate::{Chain, Event, LedgerError};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub run_id: String,
    pub submission: String,
    pub priority: i32,
    /// `None` until the run has a receipt.
    pub summary: Option<Summary>,
    pub basis: Option<Box<Basis>>,
    /// Whether it has ever had results of a real model.
    #[serde(default)]
    pub showed_results: bool,
    /// Whether it is known to be getting none.
    #[serde(default)]
    pub is_idle: bool,
    #[serde(default)]
    pub is_archived: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ClusterState {
    /// Oldest first.
    pub runs: Vec<Listing>,
    pub keys: BTreeMap<Digest, Enrolment>,
    pub revoked: BTreeSet<Digest>,
    pub signer: Option<Digest>,
    /// The latest of each name.
    #[serde(default)]
    pub studies: Vec<Registration>,
    #[serde(default)]
    pub reviews: Vec<Review>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored(#[serde(with = "checkpoint::as_json")] ClusterState);

pub struct ClusterLog {
    chain: Chain,
    state: Stored,
    /// Applied to the state and not yet committed.
    events: Vec<Event>,
}

impl ClusterState {
    fn listing(&mut self, run_id: &str) -> Result<&mut Listing, FoldError> {
        self.runs.iter_mut().rfind(|listing| listing.run_id == run_id).ok_or(FoldError::Broken("the run is not listed"))
    }

    fn set_summary(&mut self, run_id: &str, summary: Option<Summary>) -> Result<(), FoldError> {
        let listing = self.listing(run_id)?;
        listing.showed_results |=
            summary.as_ref().is_some_and(|summary| !summary.uses_fixture && summary.rows.results() > 0);
        (listing.summary, listing.is_idle) = (summary, false);
        Ok(())
    }

    fn apply(&mut self, event: Event) -> Result<(), FoldError> {
        match event {
            Event::RunListed { run_id, submission, priority, basis } => {
                self.runs.push(Listing { run_id, submission, priority, basis, ..Listing::default() })
            }
            Event::StudyRegistered(study) => {
                self.studies.retain(|earlier| earlier.name != study.name);
                self.studies.push(*study);
            }
            Event::StudyReviewed(review) => self.reviews.push(*review),
            Event::RunFinished(summary) => self.set_summary(&summary.run_id.clone(), Some(*summary))?,
            Event::RunPaused { run_id } => self.listing(&run_id)?.showed_results = true,
            Event::RunIdle { run_id } => self.listing(&run_id)?.is_idle = true,
            Event::RunArchived { run_id } => self.listing(&run_id)?.is_archived = true,
            Event::RunReopened { run_id } => self.set_summary(&run_id, None)?,
            Event::KeyEnrolled(enrolment) => drop(self.keys.insert(enrolment.key.fingerprint(), *enrolment)),
            Event::KeyRevoked { key } => drop(self.revoked.insert(key)),
            Event::SignerChanged { key } => self.signer = Some(key),
            _ => return Err(FoldError::OutOfPlace),
        }
        Ok(())
    }

    /// The runs that had the same tasks, oldest first.
    pub fn runs_before(&self, basis: &Basis) -> Vec<EarlierRun> {
        let mut runs = Vec::new();
        for listing in &self.runs {
            let Some(earlier) = listing.basis.as_ref().filter(|earlier| basis.has_tasks_of(earlier)) else { continue };
            let (summary, changed) = (listing.summary.as_ref(), basis.change_from(earlier));
            let is_known = listing.showed_results || listing.is_idle || summary.is_some();
            runs.push(EarlierRun {
                run_id: listing.run_id.clone(),
                name: earlier.name.clone(),
                result_state: summary.map_or("AWAITING_LOCAL_RUN", |summary| &summary.result_state).to_owned(),
                other_prompts: changed.is_some(),
                changed,
                held_out: earlier.is_held_out,
                picked_from: basis.replays_a_pick_of(earlier),
                tried: basis.tried_by(earlier),
                showed_results: is_known.then_some(listing.showed_results),
            });
        }
        runs
    }

    /// What a new run records of all that came before it.
    pub fn notes_for(&self, basis: &Basis) -> Vec<Note> {
        let reviews = self.reviews.iter().filter(|review| review.material == basis.material);
        let history = Note::History { runs: self.runs_before(basis) };
        let registered = self.studies.iter().find(|study| study.name == basis.name).cloned().map(Note::Registered);
        [history]
            .into_iter()
            .chain(registered)
            .chain(reviews.map(|review| Note::Reviewed(Box::new(review.clone()))))
            .collect()
    }

    /// An empty submission id matches none.
    pub fn run_of_submission(&self, submission: &str) -> Option<&str> {
        self.runs
            .iter()
            .rfind(|listing| !submission.is_empty() && listing.submission == submission)
            .map(|listing| listing.run_id.as_str())
    }
}

impl ClusterLog {
    pub fn open(archive: &dyn Archive) -> Result<Self, LedgerError> {
        archive.recover(CLUSTER)?;
        let fresh = || (Chain::new(archive.store(CLUSTER), CLUSTER), Stored::default());
        let (chain, mut state) = checkpoint::restore(archive, CLUSTER)?.unwrap_or_else(fresh);
        let chain = chain.catch_up(false, |_, segment| {
            let blame = |position, problem| LedgerError::Event { segment: segment.reference, position, problem };
            let mut events = segment.events.into_iter().enumerate();
            events.try_for_each(|(position, event)| state.0.apply(event).map_err(|problem| blame(position, problem)))
        })?;
        Ok(Self { chain, state, events: Vec::new() })
    }

    pub fn state(&self) -> &ClusterState {
        &self.state.0
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    pub fn record(&mut self, event: Event) -> Result<(), FoldError> {
        self.state.0.apply(event.clone())?;
        self.events.push(event);
        Ok(())
    }

    /// Makes all that was recorded durable.
    pub fn commit(&mut self) -> Result<(), LedgerError> {
        if self.events.is_empty() { Ok(()) } else { self.chain.commit(&std::mem::take(&mut self.events), Vec::new()) }
    }

    /// `None` while anything is uncommitted.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.events.is_empty().then(|| Checkpoint::take(&self.chain, &self.state))?
    }
}
