//! Opens the models that a file names, and hosts them for workers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::ModelSpec;
use rtin_core::model::{Cache, Model};
use rtin_core::study::{BudgetTable, NamedModel, from_table};
use rtin_planner::TomlFile;
use rtin_runtime::RuntimeError;
use rtin_runtime::server::{Gpu, Placement};
use rtin_worker::device::{Claim, ClaimError, Monitor, Node};
use rtin_worker::{Hosted, SpendCap};
use serde::Deserialize;
use tokio::task::JoinSet;

use crate::progress;

/// What to open, and for whom.
pub struct Wanted<'a> {
    pub file: &'a TomlFile,
    pub models: &'a [NamedModel],
    /// A manifest's, with the commits that it has frozen and what it needs of a server. Without one, the tables' own.
    pub specs: &'a [ModelSpec],
    pub workers: usize,
    /// For the logs of launched servers.
    pub logs: PathBuf,
    pub waits_for_sidecar: bool,
    /// Whether the models have served this study before, or are a worker's.
    pub is_patient: bool,
}

/// One model as it is running. Tables that differ only in sampling or limits share it.
struct Instance {
    /// `None` when every worker shares it, as all do but a launched server.
    worker: Option<usize>,
    named: NamedModel,
    model: Arc<dyn Model>,
    claim: Claim,
}

#[derive(Default)]
pub struct Opened {
    instances: Vec<Instance>,
    /// The model behind each table, by the table's name.
    pub by_name: BTreeMap<String, Arc<dyn Model>>,
    node: Node,
}

pub struct Hosting {
    /// For each worker.
    pub models: Vec<Vec<Hosted>>,
    pub monitor: Arc<Monitor>,
}

pub fn blame(file: &TomlFile, named: &NamedModel, error: RuntimeError) -> anyhow::Error {
    match error {
        RuntimeError::Setting { key, problem } => file.error_at(format!("{}.{key}", named.key), problem).into(),
        error if error.is_bad_input() => file.error_at(format!("{}.id", named.key), error.to_string()).into(),
        error => error.into(),
    }
}

/// The largest memory limit of a file that is a study, if each of its budgets has one.
fn memory_limit(file: &TomlFile) -> Option<u64> {
    #[derive(Deserialize)]
    struct Budgets {
        budget: Vec<BudgetTable>,
    }
    let Budgets { budget } = from_table(&file.table, "").ok()?;
    budget.iter().map(|budget| Some(budget.peak_memory?.0)).collect::<Option<Vec<_>>>()?.into_iter().max()
}

impl Wanted<'_> {
    /// The first table of each model.
    pub fn distinct(&self) -> impl Iterator<Item = &NamedModel> {
        let is_first = |named: &&NamedModel| self.sharers(named).next().is_some_and(|first| first.name == named.name);
        self.models.iter().filter(is_first)
    }

    fn sharers(&self, named: &NamedModel) -> impl Iterator<Item = &NamedModel> {
        self.models.iter().filter(|other| other.table.is_same_model(&named.table))
    }

    pub fn spec(&self, named: &NamedModel) -> ModelSpec {
        self.specs
            .iter()
            .find(|spec| spec.name == named.name)
            .cloned()
            .unwrap_or_else(|| named.table.frozen(&named.name, None))
    }

    /// Takes the model's GPUs.
    pub fn place(&self, named: &NamedModel, worker: usize, node: &mut Node) -> anyhow::Result<(Claim, Placement)> {
        let claim = node.claim(&named.table.runtime, worker).map_err(|error| match error {
            ClaimError::Unmet(problem) => self.file.error_at(format!("{}.runtime.gpus", named.key), problem).into(),
            error => anyhow::Error::from(error),
        })?;
        let placement = Placement {
            gpus: claim.gpus.iter().map(|gpu| Gpu { uuid: gpu.uuid.clone(), total_bytes: gpu.total_bytes }).collect(),
            gpu_count: claim.count,
            is_cpu_only: claim.is_cpu_only,
            context_tokens: self.sharers(named).filter_map(|sharer| self.spec(sharer).context_tokens).max(),
            is_warm: self.sharers(named).any(|sharer| sharer.table.cache != Some(Cache::Cold)),
            memory_limit_bytes: memory_limit(self.file),
            waits_for_sidecar: self.waits_for_sidecar,
            is_patient: self.is_patient,
            most_tools: self.sharers(named).filter_map(|sharer| self.spec(sharer).most_tools).max(),
            log: self.logs.join(format!("server-{}-{}.log", Digest::of(&named.name).short(), worker + 1)),
        };
        Ok((claim, placement))
    }

    pub async fn open(&self) -> anyhow::Result<Opened> {
        let served = self
            .distinct()
            .map(|named| &named.table.runtime)
            .filter(|runtime| runtime.url.is_some() || runtime.launches());
        crate::open_files::require_room_for(
            served.map(|runtime| u64::from(runtime.slots()) * self.workers as u64).sum(),
        )?;
        let mut opened = Opened::default();
        match self.open_into(&mut opened).await {
            Ok(()) => Ok(opened),
            Err(error) => {
                opened.close().await;
                Err(error)
            }
        }
    }

    async fn open_into(&self, opened: &mut Opened) -> anyhow::Result<()> {
        // Every GPU is claimed before any download, so that too few is found out at once.
        let mut placed = Vec::new();
        for named in self.distinct() {
            let copies = if named.table.runtime.launches() { self.workers } else { 1 };
            let places = (0..copies).map(|worker| self.place(named, worker, &mut opened.node));
            placed.push((named, places.collect::<anyhow::Result<Vec<_>>>()?));
        }
        for (named, places) in placed {
            let (mut starting, mut commit) = (JoinSet::new(), self.spec(named).commit);
            for (worker, (claim, placement)) in places.into_iter().enumerate() {
                let (to_open, base, own_commit) = (named.clone(), self.file.folder().to_owned(), commit.clone());
                starting.spawn(async move {
                    let model = rtin_runtime::open(
                        &to_open.table,
                        &base,
                        own_commit.as_deref(),
                        placement,
                        progress::downloads(),
                    )
                    .await?;
                    Ok(Instance {
                        worker: to_open.table.runtime.launches().then_some(worker),
                        named: to_open,
                        model,
                        claim,
                    })
                });
                // The first downloads and hashes for all, and the others then start together.
                if worker == 0 {
                    self.collect(named, &mut starting, opened).await?;
                    commit = opened.by_name.get(&named.name).and_then(|model| model.pin().commit.clone());
                }
            }
            self.collect(named, &mut starting, opened).await?;
        }
        Ok(())
    }

    async fn collect(
        &self,
        named: &NamedModel,
        starting: &mut JoinSet<Result<Instance, RuntimeError>>,
        opened: &mut Opened,
    ) -> anyhow::Result<()> {
        while let Some(started) = starting.join_next().await {
            let model = &opened.instances.push_mut(started?.map_err(|error| blame(self.file, named, error))?).model;
            for sharer in self.sharers(named) {
                // A stored run's commit is the resume's to compare, with its own advice.
                if let Some(objection) = model.pin().objection_to(&ModelSpec { commit: None, ..self.spec(sharer) }) {
                    return Err(self.file.error_at(&sharer.key, objection).into());
                }
                opened.by_name.entry(sharer.name.clone()).or_insert_with(|| Arc::clone(model));
            }
        }
        Ok(())
    }
}

impl Opened {
    /// Workers share each model's spending cap, whose account is kept in `folder`. `spent_usd` is what a ledger shows,
    /// by the model's name.
    pub fn host(
        &mut self,
        workers: usize,
        folder: &Path,
        spent_usd: &BTreeMap<String, f64>,
    ) -> std::io::Result<Hosting> {
        let mut models: Vec<Vec<Hosted>> = (0..workers).map(|_| Vec::new()).collect();
        let mut caps = BTreeMap::new();
        for Instance { worker, named, model, claim } in &self.instances {
            let runtime = &named.table.runtime;
            if let Some(limit) = runtime.max_spend_usd.filter(|_| !caps.contains_key(&named.name)) {
                let account = folder.join(format!("spent-usd-{}", Digest::of(&named.name).short()));
                let sharers = self.by_name.iter().filter(|(_, other)| Arc::ptr_eq(other, model));
                let known_usd = sharers.filter_map(|(name, _)| spent_usd.get(name)).sum();
                caps.insert(&named.name, Arc::new(SpendCap::open(&account, limit, known_usd)?));
            }
            let hosted = Hosted::new(Arc::clone(model), runtime, claim.clone(), caps.get(&named.name).cloned());
            let of_workers =
                models.iter_mut().enumerate().filter(|(position, _)| worker.is_none_or(|only| only == *position));
            of_workers.for_each(|(_, models)| models.push(hosted.for_another_worker()));
        }
        let watched =
            self.instances.iter().map(|instance| (Arc::clone(&instance.model), instance.claim.clone())).collect();
        Ok(Hosting { models, monitor: Monitor::start(std::mem::take(&mut self.node), watched)? })
    }

    /// Ends the servers that were launched.
    pub async fn close(&self) {
        let models = self.instances.iter().map(|instance| Arc::clone(&instance.model));
        models.map(async |model| model.close().await).collect::<JoinSet<_>>().join_all().await;
    }
}
