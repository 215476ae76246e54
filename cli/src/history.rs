//! This machine's record of its studies and runs. It is a cluster chain in the state folder, so it outlasts bundles.

use std::path::Path;

use rtin_ledger::cluster::ClusterLog;
use rtin_ledger::event::Summary;
use rtin_ledger::note::Basis;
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

    /// Does nothing for a run that is listed. A listing's `submission` is here the bundle's folder.
    pub fn list(&mut self, run_id: &str, basis: Basis, folder: &Path) -> anyhow::Result<()> {
        if self.log.state().runs.iter().any(|listing| listing.run_id == run_id) {
            return Ok(());
        }
        let submission = std::path::absolute(folder)?.display().to_string();
        self.record(Event::RunListed { run_id: run_id.to_owned(), submission, priority: 0, basis: Some(basis.into()) })
    }

    /// Does nothing for a run that was not made here.
    pub fn finish(&mut self, summary: Option<Summary>) -> anyhow::Result<()> {
        let is_news = |summary: &Summary| {
            self.log
                .state()
                .runs
                .iter()
                .any(|own| own.run_id == summary.run_id && own.summary.as_ref() != Some(summary))
        };
        summary.filter(is_news).map_or(Ok(()), |summary| self.record(Event::RunFinished(summary.into())))
    }
}
