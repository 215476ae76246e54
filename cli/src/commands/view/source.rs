//! Where a viewed run's rows come from: its own folder, or a copy that is kept up to date from its coordinator.

use std::path::Path;

use anyhow::anyhow;
use rtin_analysis::Bundle;
use rtin_proto::address::Coordinators;
use rtin_proto::v1::{ListWorkersRequest, RunStatus};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::args::View;
use crate::commands::fetch::download;
use crate::commands::runs::worker_state;
use crate::remote::{self, explain};
use crate::{settings, suites};

struct Cluster {
    coordinators: Coordinators,
    run_id: String,
    /// As of the last download.
    copied: Option<RunStatus>,
    _folder: TempDir,
}

pub struct Source {
    pub bundle: Bundle,
    cluster: Option<Cluster>,
}

/// What only a coordinator knows.
#[derive(Default)]
pub struct News {
    pub notes: Vec<String>,
    pub workers: Option<Vec<Value>>,
}

/// Whether a run may be about to begin there. `eval` writes its study first.
fn awaits_run(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|entries| entries.flatten().all(|entry| entry.file_name() == "study.toml"))
}

impl Source {
    pub async fn open(args: &View) -> anyhow::Result<Self> {
        // `fetch` names a folder after its run, and the coordinator has the newer rows.
        let is_run_id = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_digit())
                && !name.contains('/')
                && (!Path::new(name).exists() || args.address.coordinator.is_some())
        };
        if let Some(folder) = args.run.as_deref().filter(|name| !is_run_id(name)).map(Path::new) {
            let bundle = if awaits_run(folder) {
                Bundle::at(folder, suites::analysers())
            } else {
                Bundle::open(folder, suites::analysers())?
            };
            return Ok(Self { bundle, cluster: None });
        }
        let coordinators = settings::coordinators(&args.address)?;
        let connected = remote::connect(&coordinators).await;
        let mut client =
            connected.map_err(|error| anyhow!("{error}\nTo view a run of this machine, name its folder."))?;
        let run_id = remote::find_run(&mut client, args.run.clone()).await?.run_id;
        let folder = tempfile::tempdir()?;
        let bundle = Bundle::at(folder.path(), suites::analysers());
        Ok(Self { bundle, cluster: Some(Cluster { coordinators, run_id, copied: None, _folder: folder }) })
    }

    /// Brings the bundle up to date.
    pub async fn update(&mut self) -> anyhow::Result<News> {
        let Some(cluster) = &mut self.cluster else { return Ok(News::default()) };
        let mut client = remote::connect(&cluster.coordinators).await?;
        let status = remote::find_run(&mut client, Some(cluster.run_id.clone())).await?;
        let listed = client.list_workers(ListWorkersRequest {}).await.map_err(explain)?.into_inner().workers;
        let notes = status.notes.clone();
        if cluster.copied.as_ref().is_none_or(|copied| (copied.rows, copied.phase) != (status.rows, status.phase)) {
            download(&cluster.coordinators, &cluster.run_id, &self.bundle).await?;
            cluster.copied = Some(status);
        }
        let mut workers = Vec::new();
        for worker in &listed {
            workers
                .push(json!({"name": worker.name, "state": worker_state(worker), "leased_rows": worker.leased_rows}));
        }
        Ok(News { notes, workers: Some(workers) })
    }
}
