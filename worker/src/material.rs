//! A run's frozen material, fetched from the coordinator as rows need it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rtin_core::manifest::{Layout, Manifest, ManifestError};
use rtin_core::program::{Program, blob_name};
use rtin_core::sandbox::Sandbox;
use rtin_core::{Digest, limits, reuse};
use rtin_eval::runner::{OpenError, Runner, Runners};
use rtin_proto::address::Coordinators;
use rtin_proto::connection::Connection;
use rtin_proto::pieces::Joiner;
use rtin_proto::v1::GetBlobRequest;
use tokio::sync::OnceCell;
use tonic::{Code, Status};

use crate::meter::{CutOffs, ServedNames};

/// A leader that has only just begun may not have the run yet.
const REFUSALS_BORNE: u32 = 5;
const PAGES_KEPT: usize = 32;
const CHUNKS_REMEMBERED: usize = 1 << 18;

#[derive(Debug, thiserror::Error)]
pub enum MaterialError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Suite(#[from] OpenError),
    #[error("the manifest has no such row or task")]
    NoSuchRow,
    #[error("the coordinator cannot give the run's material: {0}")]
    Gone(String),
}

pub struct Opened {
    pub layout: Layout,
    pub runner: Arc<dyn Runner>,
    /// This build's, if it is not the manifest's.
    pub suite_version: Option<String>,
    /// By the condition's label.
    pub programs: BTreeMap<String, Program>,
    pub warm: BTreeMap<String, crate::program::WarmPool>,
    pub reused: reuse::Replies,
}

impl Opened {
    /// `blobs` holds the content of the manifest's named blobs.
    pub fn new(
        layout: Layout,
        blobs: &BTreeMap<String, Vec<u8>>,
        sandbox: &Arc<dyn Sandbox>,
        suites: Runners,
    ) -> Result<Self, OpenError> {
        let read = |(label, _): (&str, _)| {
            Ok((label.to_owned(), serde_json::from_slice(blobs.get(&blob_name(label)).map_or(&[], Vec::as_slice))?))
        };
        let programs = layout.manifest().programs().map(read).collect::<Result<_, OpenError>>()?;
        let warm = layout.manifest().programs().map(|(label, _)| (label.to_owned(), Default::default())).collect();
        let (runner, suite) = (suites.open(layout.manifest(), blobs, Arc::clone(sandbox))?, &layout.manifest().suite);
        let suite_version = suites.versions().remove(&suite.id).filter(|version| *version != suite.version);
        let reused = serde_json::from_slice(blobs.get(reuse::BLOB).map_or(b"{}", Vec::as_slice))?;
        Ok(Self { layout, runner, suite_version, programs, warm, reused })
    }
}

/// The lines of one page of tasks.
type Page = Arc<OnceCell<Vec<Arc<str>>>>;

pub struct Material {
    pub run_id: String,
    pub configuration_digest: Digest,
    pub cut_offs: CutOffs,
    pub served_names: ServedNames,
    coordinators: Coordinators,
    /// Shared by all fetches, until one fails.
    connection: tokio::sync::Mutex<Option<Connection>>,
    opened: OnceCell<Opened>,
    /// The most recently used is last.
    pages: Mutex<VecDeque<(Digest, Page)>>,
    committed_chunks: Mutex<HashSet<Digest>>,
}

impl Material {
    pub fn new(run_id: String, configuration_digest: Digest, coordinators: Coordinators) -> Self {
        let (cut_offs, served_names, connection, opened, pages, committed_chunks) = Default::default();
        Self {
            run_id,
            configuration_digest,
            cut_offs,
            served_names,
            coordinators,
            connection,
            opened,
            pages,
            committed_chunks,
        }
    }

    pub async fn open(&self, sandbox: &Arc<dyn Sandbox>, suites: Runners) -> Result<&Opened, MaterialError> {
        let open = || async {
            let layout = Manifest::open(&self.fetch(self.configuration_digest).await?)?;
            let mut blobs = BTreeMap::new();
            for (name, digest) in &layout.manifest().blobs {
                blobs.insert(name.clone(), self.fetch(*digest).await?);
            }
            Ok(Opened::new(layout, &blobs, sandbox, suites)?)
        };
        self.opened.get_or_try_init(open).await
    }

    /// The task of the row with this index.
    pub async fn task(&self, layout: &Layout, row: u32) -> Result<Arc<str>, MaterialError> {
        let task_index = layout.row(row).ok_or(MaterialError::NoSuchRow)?.task_index;
        let page = layout.manifest().corpus.page_of(task_index).ok_or(MaterialError::NoSuchRow)?;
        let cell = self.page_cell(page.digest);
        let read = || async {
            let bytes = self.fetch(page.digest).await?;
            Ok::<_, MaterialError>(str::from_utf8(&bytes).unwrap_or("").lines().map(Arc::from).collect())
        };
        let lines = cell.get_or_try_init(read).await?;
        lines.get((task_index - page.first_task) as usize).cloned().ok_or(MaterialError::NoSuchRow)
    }

    fn page_cell(&self, digest: Digest) -> Page {
        let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = pages.iter().rposition(|(kept, _)| *kept == digest).and_then(|position| pages.remove(position));
        let page = kept.map(|(_, page)| page).unwrap_or_default();
        if pages.len() == PAGES_KEPT {
            pages.pop_front();
        }
        pages.push_back((digest, Arc::clone(&page)));
        page
    }

    /// Outlasts an outage. The row is dropped, and this with it, when its run closes or the worker stops.
    async fn fetch(&self, digest: Digest) -> Result<Vec<u8>, MaterialError> {
        let mut refusals = 0;
        loop {
            let status = match Box::pin(self.fetch_once(digest)).await {
                Ok(bytes) => return Ok(bytes),
                Err(status) => status,
            };
            refusals += u32::from(matches!(status.code(), Code::NotFound | Code::DataLoss | Code::InvalidArgument));
            if refusals >= REFUSALS_BORNE {
                return Err(MaterialError::Gone(status.message().to_owned()));
            }
            tracing::warn!("cannot fetch material of run {}: {}", self.run_id, status.message());
            *self.connection.lock().await = None;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn fetch_once(&self, digest: Digest) -> Result<Vec<u8>, Status> {
        let mut kept = self.connection.lock().await;
        let connection = match &*kept {
            Some(connection) => connection.clone(),
            None => kept.insert(self.coordinators.connect().await?).clone(),
        };
        drop(kept);
        let request = GetBlobRequest { run_id: self.run_id.clone(), digest: digest.to_string() };
        let mut pieces = connection.work().get_blob(request).await?.into_inner();
        let mut joiner = Joiner::new(limits::BLOB_BYTES);
        while let Some(piece) = pieces.message().await? {
            if let Some(bytes) = joiner.push(piece)?.filter(|bytes| Digest::of(bytes) == digest) {
                return Ok(bytes);
            }
        }
        Err(Status::data_loss("the bytes that came do not have the digest asked for"))
    }

    /// Transcript chunks that the run's ledger holds, which need not be sent again.
    pub fn committed_chunks(&self) -> MutexGuard<'_, HashSet<Digest>> {
        let mut chunks = self.committed_chunks.lock().unwrap_or_else(PoisonError::into_inner);
        if chunks.len() > CHUNKS_REMEMBERED {
            chunks.clear();
        }
        chunks
    }
}
