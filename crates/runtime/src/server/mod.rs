//! vLLM, SGLang and llama-server: launched and supervised by the worker, or attached to.

mod api;
mod attention;
pub(crate) mod files;
pub(crate) mod flags;
mod gguf;
mod pinning;
mod probe;
mod process;
mod restarts;
pub(crate) mod shape;
mod supervise;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request, Serving};
use rtin_core::pin::Pin;
use rtin_core::study::ModelTable;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::files::Files;
use self::restarts::{Live, State, Supervisor};
pub use self::supervise::play_part;
use crate::RuntimeError;
use crate::hub::Progress;
use crate::openai::client::Trouble;

const VERDICT_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct Gpu {
    pub uuid: String,
    pub total_bytes: Option<u64>,
}

/// Where a server runs, and what the studies at hand ask of it. Other runtimes pass it over.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Empty where NVML lists none. The server then finds its own devices.
    pub gpus: Vec<Gpu>,
    pub gpu_count: usize,
    pub is_cpu_only: bool,
    /// What a study or the worker's configuration states.
    pub context_tokens: Option<u32>,
    pub is_warm: bool,
    /// The largest, when every budget has one.
    pub memory_limit_bytes: Option<u64>,
    pub waits_for_sidecar: bool,
    /// Whether a server that is busy at the start is waited for as in an outage.
    pub is_patient: bool,
    /// The most native tools that a request will list.
    pub most_tools: Option<u32>,
    pub log: PathBuf,
}

/// All that it takes to bring the server up again.
struct Recipe {
    table: ModelTable,
    base: PathBuf,
    /// `None` for an attached server whose files the worker cannot see.
    files: Option<Files>,
    placement: Placement,
}

pub(crate) struct Server {
    pin: Pin,
    state: watch::Receiver<State>,
    closing: DropGuard,
    supervisor: TaskTracker,
}

impl Server {
    pub async fn open(
        table: &ModelTable,
        base: &Path,
        commit: Option<&str>,
        placement: Placement,
        progress: &Progress,
    ) -> Result<Self, RuntimeError> {
        let mut files = Files::local(table, base)?;
        if table.runtime.launches() {
            flags::check_args(&table.runtime)?;
            crate::inspect::find_program(&table.runtime, base)?;
            if files.is_none() {
                files = Some(Files::download(table, commit, progress).await?);
            }
        }
        let mut supervisor = Supervisor::new(Recipe { table: table.clone(), base: base.to_owned(), files, placement });
        let (live, pin) = supervisor.start().await?;
        let (states, state) = watch::channel(State::Up(Arc::clone(&live)));
        let (closing, tracker) = (CancellationToken::new(), TaskTracker::new());
        tracker.spawn(supervisor.run(live, pin.clone(), states, closing.clone()));
        tracker.close();
        Ok(Self { pin, state, closing: closing.drop_guard(), supervisor: tracker })
    }

    async fn live(&self) -> Result<Arc<Live>, ModelError> {
        let is_settled = |state: &State| match state {
            State::Up(live) => !live.over.is_cancelled(),
            State::Restarting(_) => false,
            State::GivenUp(_) => true,
        };
        match self.state.clone().wait_for(is_settled).await.as_deref() {
            Ok(State::Up(live)) => Ok(Arc::clone(live)),
            Ok(State::GivenUp(reason)) => Err(ModelError::Unavailable(reason.clone())),
            _ => Err(ModelError::Unavailable("the server's supervisor has stopped".into())),
        }
    }
}

impl Live {
    /// Waits until the server has either proved healthy or been given up.
    async fn has_survived(&self) -> bool {
        let healthy = async {
            // A server that is going down may answer a moment longer.
            tokio::time::sleep(VERDICT_POLL).await;
            while !matches!(self.api.client.is_healthy(Duration::from_secs(30)).await, Ok(true)) {
                tokio::time::sleep(VERDICT_POLL).await;
            }
        };
        self.over.run_until_cancelled(healthy).await.is_some()
    }

    /// Tells a failure of the request from a death of the server. `None` when the request never reached a server that
    /// is gone.
    async fn judge<T>(&self, request: impl Future<Output = Result<T, Trouble>>) -> Option<Result<T, ModelError>> {
        let crashed = || Some(Err(ModelError::Crashed("the server went down with this call in flight".into())));
        let trouble = match self.over.run_until_cancelled(request).await {
            None => return crashed(),
            Some(Ok(answer)) => return Some(Ok(answer)),
            Some(Err(trouble)) => trouble,
        };
        // Only a sidecar's port shows that it went away, and what answers there next must be examined anew.
        if self.process_group.is_none() && matches!(trouble, Trouble::Unreachable(_)) {
            self.over.cancel();
        }
        let may_have_died =
            !matches!(&trouble, Trouble::Answered(error) if !matches!(error, ModelError::Failed { .. }));
        match trouble {
            Trouble::Unreachable(message) if self.has_survived().await => {
                Some(Err(ModelError::Failed { message, usage: None }))
            }
            Trouble::Unreachable(_) => None,
            _ if may_have_died && !self.has_survived().await => crashed(),
            trouble => Some(Err(self.api.client.explain(trouble))),
        }
    }
}

#[async_trait]
impl Model for Server {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        loop {
            let live = self.live().await?;
            match live.judge(live.api.count(input)).await {
                None | Some(Err(ModelError::Crashed(_))) => {}
                Some(counted) => return counted.map(PromptSize::Exact),
            }
        }
    }

    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let began = std::time::Instant::now();
        loop {
            let live = self.live().await?;
            let waited = began.elapsed();
            if let Some(result) = live.judge(live.api.complete(request)).await {
                return result.map(|completion| Completion { waited: waited + completion.waited, ..completion });
            }
        }
    }

    fn serving(&self) -> Serving {
        match &*self.state.borrow() {
            State::Up(live) => {
                Serving { start: Some(live.start), process_group: live.process_group, ..Serving::default() }
            }
            State::Restarting(note) => Serving { delay: Some(note.clone()), ..Serving::default() },
            State::GivenUp(reason) => Serving { failure: Some(reason.clone()), ..Serving::default() },
        }
    }

    async fn ready(&self) -> Result<(), ModelError> {
        self.live().await.map(drop)
    }

    async fn close(&self) {
        self.closing.token().cancel();
        self.supervisor.wait().await;
    }
}
