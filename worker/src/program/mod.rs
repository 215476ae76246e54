//! Runs a study's own program in the sandbox, with the row's meter as its OpenAI endpoint.
//!
//! Its calls are served one at a time. No limit then depends on their timing, and its peak memory is its largest call's.

mod chat;
mod endpoint;
mod rehearsal;
mod responses;
#[cfg(test)]
mod tests;
mod visit;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rtin_core::manifest::Row;
use rtin_core::meter::{Call, Meter, Reply, Room, Spent, Stop};
use rtin_core::model::Prompt;
use rtin_core::program::{Errand, Program, TASK_FILE};
use rtin_core::sandbox::{Ending, File, Job, Ran, Resource, Sandbox};
use rtin_suites::Verdict;
use serde::Serialize;

use self::endpoint::Endpoint;
pub use self::rehearsal::{RehearsalError, rehearse};
use self::visit::Conversation;
use crate::material::Opened;
use crate::meter::RowMeter;

const FAILED: &str = "program";
const STDERR_BYTES: usize = 900;

/// What a row's record says of its program.
#[derive(Default, Serialize)]
struct Remarks {
    /// The names that it gave as `model`, other than the study's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    ignored_models: BTreeSet<String>,
    /// The end of the last sample's.
    stderr: String,
}

pub(crate) struct Host<'a, 'row> {
    program: &'a Program,
    sandbox: &'a dyn Sandbox,
    /// `None` in a rehearsal, which ends at the first call.
    meter: Option<&'a RowMeter<'row>>,
}

/// A host with its row.
struct Hosting<'a, 'row> {
    host: Host<'a, 'row>,
    label: &'a str,
    model: &'a str,
    seed: u64,
    remarks: Mutex<Remarks>,
}

impl<'a, 'row> Host<'a, 'row> {
    pub fn new(program: &'a Program, sandbox: &'a dyn Sandbox, meter: Option<&'a RowMeter<'row>>) -> Self {
        Self { program, sandbox, meter }
    }

    pub async fn run_row(self, opened: &'a Opened, task: &str, row: Row<'a>) -> Verdict {
        let manifest = opened.layout.manifest();
        let hosting = Hosting {
            host: self,
            label: &row.condition.label,
            model: manifest.model(&row.lineup.model).map_or("", |spec| &spec.id),
            seed: row.key().seed(manifest.seed),
            remarks: Mutex::default(),
        };
        let mut verdict = opened.protocol.run(task, row, &hosting).await;
        verdict.details.insert("program".to_owned(), serde_json::json!(*hosting.remarks()));
        verdict
    }
}

impl<'row> Hosting<'_, 'row> {
    fn meter(&self) -> Result<&RowMeter<'row>, Stop> {
        self.host.meter.ok_or_else(|| Stop::Interrupted("the rehearsal is over".into()))
    }

    fn remarks(&self) -> MutexGuard<'_, Remarks> {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn job(&self, errand: &mut Errand<'_>, endpoint: &Endpoint) -> Job {
        let Program { command, mut environment, limits, files: mut tree } = self.host.program.clone();
        let mut task = errand.task.take();
        task["text"] = errand.text.into();
        task["budget"] = self.host.meter.map_or_else(rehearsal::allowance, RowMeter::allowance);
        task["seed"] = (rtin_core::Digest::of(format!("{}/{}", self.seed, errand.sample)).seed() >> 33).into();
        tree.insert(TASK_FILE.to_owned(), File::Text(task.to_string()));
        let url = format!("http://127.0.0.1:{}/v1", endpoint.port);
        let variables = [("OPENAI_BASE_URL", &*url), ("OPENAI_API_KEY", &endpoint.key), ("OPENAI_MODEL", self.model)];
        environment.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let (stdin, endpoint) = (errand.text.to_owned(), Some(endpoint.port));
        Job { tree, environment, limits, commands: vec![command], stdin, endpoint, ..Job::default() }
    }

    async fn interrupted(&self) -> Stop {
        match self.host.meter {
            Some(meter) => meter.interrupted().await,
            None => std::future::pending().await,
        }
    }

    /// A program that gives up after the meter refused its call has met that refusal, as a built-in condition would.
    fn conclude(&self, Ran { ending, stdout, stderr }: Ran, refusal: Option<Stop>) -> Result<String, Stop> {
        let stderr = stderr.trim_end();
        let stderr = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..];
        self.remarks().stderr = stderr.to_owned();
        match (ending, refusal) {
            (Ending::Exit(0), Some(refusal)) if stdout.trim().is_empty() => Err(refusal),
            (Ending::Exit(0), _) => Ok(stdout),
            (Ending::Exit(_), Some(refusal)) => Err(refusal),
            (ending, _) => {
                let mut shown = stderr;
                if self.host.meter.is_some() {
                    tracing::warn!("{} failed in a row ({ending}); `rtinctl show` prints the row's stderr", self.label);
                    // A report quotes the start of a reason, and a traceback ends with its cause.
                    shown = stderr.lines().last().unwrap_or("");
                }
                let message = format!("{} failed ({ending}). {shown}", self.label).trim_end().to_owned();
                Err(Stop::Unrunnable { code: FAILED, message })
            }
        }
    }
}

#[async_trait]
impl Meter for Hosting<'_, '_> {
    async fn call(&self, call: Call) -> Result<Reply, Stop> {
        self.meter()?.call(call).await
    }

    fn spent(&self) -> Spent {
        self.host.meter.map(RowMeter::spent).unwrap_or_default()
    }

    async fn room_for(&self, role: &str, prompt: &Prompt) -> Result<Room, Stop> {
        self.meter()?.room_for(role, prompt).await
    }

    async fn run_program(&self, mut errand: Errand<'_>) -> Result<String, Stop> {
        let mut endpoint =
            Endpoint::open().await.map_err(|error| Stop::Fault(format!("the program has no endpoint: {error}")))?;
        let mut running = self.host.sandbox.run(self.job(&mut errand, &endpoint));
        let mut conversation = Conversation::new(self, errand);
        // Waiting on the model is not the program's time.
        let mut time_left = Duration::from_secs(self.host.program.limits.seconds.into());
        let ran = loop {
            let since = Instant::now();
            let visit = tokio::select! {
                biased;
                stop = self.interrupted() => return Err(stop),
                ran = &mut running => break ran?.pop(),
                () = tokio::time::sleep(time_left) => break None,
                visit = endpoint.next() => visit,
            };
            time_left = time_left.saturating_sub(since.elapsed());
            conversation.serve(visit).await?;
        };
        let late = || Ran { ending: Ending::Stopped(Resource::Time), stdout: String::new(), stderr: String::new() };
        self.conclude(ran.unwrap_or_else(late), conversation.refusal)
    }
}
