//! This machine's record of its studies and runs. It is a cluster chain in the state folder, so it outlasts bundles.

use std::path::Path;

use rtin_analysis::verdict::Reason;
use rtin_core::manifest::Manifest;
use rtin_ledger::basis::Basis;
use rtin_ledger::cluster::ClusterLog;
use rtin_ledger::event::Summary;
use rtin_ledger::note::{picked_from, try_number, tuned_on};
use rtin_ledger::{Event, FolderArchive};

use crate::settings;

pub struct History {
    pub log: ClusterLog,
    /// Other processes wait for it, so it is held only for a moment.
    _turn: fs_err::File,
}

impl History {
    pub fn open() -> anyhow::Result<Self> {
        let folder = settings::state_folder()?.join("history");
        fs_err::create_dir_all(&folder)?;
        let turn = fs_err::File::create(folder.join("turn"))?;
        turn.file().lock()?;
        let log = ClusterLog::open(&FolderArchive::Cluster(folder.clone()))
            .map_err(|error| anyhow::anyhow!("the history in {} cannot be read: {error}", folder.display()))?;
        Ok(Self { log, _turn: turn })
    }

    pub fn record(&mut self, event: Event) -> anyhow::Result<()> {
        self.log.record(event)?;
        Ok(self.log.commit()?)
    }

    /// Notes that a run begins or resumes. A listing's `submission` is here the bundle's folder.
    pub fn begin(&mut self, run_id: &str, basis: Basis, folder: &Path, is_fixture: bool) -> anyhow::Result<()> {
        let run_id = run_id.to_owned();
        match self.log.state().runs.iter().find(|listing| listing.run_id == run_id) {
            Some(listing) if listing.is_idle && listing.summary.is_none() => {
                self.log.record(Event::RunReopened { run_id: run_id.clone() })?
            }
            Some(_) => {}
            None => {
                let submission = std::path::absolute(folder)?.display().to_string();
                self.log.record(Event::RunListed {
                    run_id: run_id.clone(),
                    submission,
                    priority: 0,
                    basis: Some(basis.into()),
                })?;
            }
        }
        if is_fixture {
            self.log.record(Event::RunIdle { run_id })?;
        }
        Ok(self.log.commit()?)
    }

    /// What earlier runs mean for a new run of a real model, which is better known before it is paid for.
    pub fn warnings_for(&self, manifest: &Manifest) -> Vec<String> {
        let (earlier, mut warnings) = (self.log.state().runs_before(&Basis::of(manifest)), Vec::new());
        if let Some(run) = tuned_on(&manifest.corpus, &earlier).filter(|_| !manifest.discloses(6)) {
            warnings.push(format!(
                "{} has changed since run {} had these held-out tasks, so this run will be INVALID; tune on dev tasks, \
                 or add \"Check 6: …\" to the study's `disclosures`",
                run.changed.as_deref().unwrap_or("a prompt"),
                run.run_id
            ));
        }
        if let Some(run) = picked_from(&earlier).filter(|_| !manifest.hypotheses.is_empty()) {
            warnings.push(Reason::PickedTasks { run_id: run.run_id.clone() }.to_string());
        }
        for (position, claim) in manifest.hypotheses.iter().enumerate() {
            let tries = u64::from(try_number(&earlier, position));
            if tries > 1 && !manifest.corpus.is_for_tuning() && !claim.is_regression_check() {
                warnings.push(format!(
                    "this is try {tries} at the hypothesis on {}, so it will be judged at 0.05/{}; iterate on dev \
                     tasks, where tries are free",
                    claim.condition,
                    tries * (tries - 1)
                ));
            }
        }
        warnings
    }

    /// Does nothing for a run that was not made here.
    pub fn finish(&mut self, summary: Option<Summary>) -> anyhow::Result<()> {
        let is_news = |summary: &Summary| {
            self.log
                .state()
                .runs
                .iter()
                .any(|listing| listing.run_id == summary.run_id && listing.summary.as_ref() != Some(summary))
        };
        summary.filter(is_news).map_or(Ok(()), |summary| self.record(Event::RunFinished(summary.into())))
    }
}
