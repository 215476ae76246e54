//! Runs a study's own program in the sandbox, with the row's meter as its endpoint.

mod chat;
mod conversation;
mod endpoint;
mod messages;
mod process;
mod rehearsal;
mod responses;
#[cfg(test)]
mod tests;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rtin_core::bank::SampleCost;
use rtin_core::manifest::Row;
use rtin_core::meter::{Call, Meter, Reply, Room, Spent, Stop};
use rtin_core::metric::Metric;
use rtin_core::model::Prompt;
use rtin_core::program::{Exit, FAILURE_RATE, Program, ProgramRequest};
use rtin_core::sandbox::{Ending, Ran, Sandbox};
use rtin_core::secret::Redactor;
use rtin_eval::RowResult;
use serde::Serialize;

use self::conversation::{Conversation, SampleState};
pub use self::process::WarmPool;
use self::process::{Event, Process, Recipe};
pub use self::rehearsal::{RehearsalError, rehearse};
use crate::material::Opened;
use crate::meter::RowMeter;

const FAILED: &str = "program";
/// Further ones wait their turn.
const REQUESTS_AT_ONCE: usize = 32;
const STDERR_BYTES: usize = 900;

/// What a row's record says of its program.
#[derive(Default, Serialize)]
struct Remarks {
    /// The names that it gave as `model`, other than the study's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    ignored_models: BTreeSet<String>,
    /// The keys of its requests that only the study may set.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    ignored_keys: BTreeSet<&'static str>,
    /// What was wrong with the latest request that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused_request: Option<String>,
    /// How the latest start that failed did so.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
    /// The end of the last sample's.
    stderr: String,
    #[serde(skip)]
    starts: u64,
    #[serde(skip)]
    failures: u64,
}

pub(crate) struct Host<'a, 'row> {
    program: &'a Program,
    sandbox: &'a Arc<dyn Sandbox>,
    /// All that the worker offers.
    secrets: &'a BTreeMap<String, String>,
    /// `None` in a rehearsal, which ends at the first call.
    meter: Option<&'a RowMeter<'row>>,
}

/// A host with its row.
struct Hosting<'a, 'row> {
    host: Host<'a, 'row>,
    label: &'a str,
    pool: &'a WarmPool,
    model: &'a str,
    seed: u64,
    /// The program's own secrets, and what strikes them from all that it says.
    secrets: BTreeMap<String, String>,
    redactor: Redactor,
    remarks: Mutex<Remarks>,
}

impl<'a, 'row> Host<'a, 'row> {
    pub fn new(
        program: &'a Program,
        sandbox: &'a Arc<dyn Sandbox>,
        secrets: &'a BTreeMap<String, String>,
        meter: Option<&'a RowMeter<'row>>,
    ) -> Self {
        Self { program, sandbox, secrets, meter }
    }

    fn program_secrets(&self) -> Result<(BTreeMap<String, String>, Redactor), Stop> {
        let refuse = |message| Stop::Unrunnable { code: FAILED, message };
        let mut secrets = BTreeMap::new();
        for name in &self.program.secrets {
            let unset =
                || format!("the secret {name} is not set; export it and, for a worker, list it in --program-secrets");
            secrets.insert(name.clone(), self.secrets.get(name).ok_or_else(|| refuse(unset()))?.clone());
        }
        let redactor = Redactor::new(secrets.values())
            .map_err(|_| refuse("a secret is too long to keep out of the row".into()))?;
        Ok((secrets, redactor))
    }

    pub async fn run_row(self, opened: &'a Opened, task: &str, row: Row<'a>) -> RowResult {
        let manifest = opened.layout.manifest();
        let (secrets, redactor) = match self.program_secrets() {
            Ok(found) => found,
            Err(stop) => return stop.into(),
        };
        let unpooled = WarmPool::default();
        let hosting = Hosting {
            pool: opened.warm.get(&row.condition.label).unwrap_or(&unpooled),
            seed: self.meter.map_or(0, RowMeter::seed),
            host: self,
            label: &row.condition.label,
            model: manifest.model(&row.lineup.model).map_or("", |spec| &spec.id),
            secrets,
            redactor,
            remarks: Mutex::default(),
        };
        let mut result = opened.runner.run(task, row, &hosting).await.unwrap_or_else(RowResult::from);
        let remarks = hosting.remarks();
        result.details.insert("program".to_owned(), serde_json::json!(*remarks));
        result.metrics.insert(FAILURE_RATE.to_owned(), Metric::Ratio(remarks.failures, remarks.starts));
        result
    }
}

impl<'row> Hosting<'_, 'row> {
    fn meter(&self) -> Result<&RowMeter<'row>, Stop> {
        self.host.meter.ok_or_else(|| Stop::Interrupted("the rehearsal is over".into()))
    }

    fn remarks(&self) -> MutexGuard<'_, Remarks> {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn begin(&self, start: &mut ProgramRequest<'_>) -> Result<Process, Stop> {
        let mut task = start.task.take();
        task["text"] = start.text.into();
        task["budget"] = self.host.meter.map_or_else(rehearsal::allowance, RowMeter::allowance);
        task["seed"] = (rtin_core::Digest::of(format!("{}/{}", self.seed, start.sample)).seed() >> 33).into();
        let recipe = Recipe {
            program: self.host.program,
            secrets: &self.secrets,
            model: self.model,
            sandbox: self.host.sandbox,
        };
        self.pool.begin(recipe, task.to_string(), start.text).await
    }

    async fn interrupted(&self) -> Stop {
        match self.host.meter {
            Some(meter) => meter.interrupted().await,
            None => std::future::pending().await,
        }
    }

    /// A program that gives up after the meter refused its call has met that refusal, as a built-in condition would.
    /// One that fails before it has done anything most likely lacks something on this worker, so that is no result.
    fn conclude(&self, Ran { ending, stdout, stderr }: Ran, state: SampleState) -> Result<Exit, Stop> {
        let (stdout, stderr) = (self.redactor.redact(&stdout).into_owned(), self.redactor.redact(&stderr));
        let (stderr, mut remarks) = (stderr.trim_end(), self.remarks());
        let stderr = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..];
        (remarks.stderr, remarks.starts) = (stderr.to_owned(), remarks.starts + 1);
        let (has_acted, is_silent) = (state.has_used_tools || self.spent().invocations > 0, stdout.trim().is_empty());
        let is_cut_off = state.cut_off_replies.iter().any(|reply| stdout.trim_end().ends_with(reply));
        let exit = |printed| Ok(Exit { printed, is_cut_off, has_overflowed: state.has_overflowed });
        let how = match (ending, state.refusal, &remarks.refused_request) {
            (Ending::Exit(code), Some(refusal), _) if code != 0 || is_silent => return Err(refusal),
            (Ending::Exit(0), _, Some(problem)) if is_silent && !has_acted => format!("HTTP 400: {problem}"),
            (Ending::Exit(0), ..) => return exit(Some(stdout)),
            (ending, ..) => ending.to_string(),
        };
        let failure = |log: &str| format!("{} failed ({how}). {log}", self.label).trim_end().to_owned();
        if self.host.meter.is_none() {
            return Err(Stop::Unrunnable { code: FAILED, message: failure(stderr) });
        }
        tracing::warn!("{} failed in a row ({how}); `rtinctl show` prints the row's stderr", self.label);
        // A traceback ends with its cause.
        let message = failure(stderr.lines().last().unwrap_or(""));
        (remarks.failure, remarks.failures) = (Some(message.clone()), remarks.failures + 1);
        if has_acted { exit(None) } else { Err(Stop::Unrunnable { code: FAILED, message }) }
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

    fn cost_of_sample(&self, sample: u32) -> SampleCost {
        self.host.meter.map(|meter| meter.cost_of_sample(sample)).unwrap_or_default()
    }

    fn judge(&self) -> Option<&dyn Meter> {
        self.host.meter?.judge()
    }

    async fn room_for(&self, role: &str, prompt: &Prompt) -> Result<Room, Stop> {
        self.meter()?.room_for(role, prompt).await
    }

    async fn run_program(&self, mut start: ProgramRequest<'_>) -> Result<Exit, Stop> {
        let mut process = tokio::select! {
        stop = self.interrupted() => return Err(stop),
        process = self.begin(&mut start) => process?,
        };
        let conversation = Conversation::new(self, start);
        let (mut serving, mut is_stopped) = (FuturesUnordered::new(), false);
        // Waiting on the model is not the program's time.
        let mut time_left = Duration::from_secs(self.host.program.limits.seconds.into());
        let ran = loop {
            let (since, is_its_time) = (Instant::now(), serving.is_empty());
            tokio::select! {
            biased;
            stop = self.interrupted() => return Err(stop),
            Some(served) = serving.next() => served?,
            () = tokio::time::sleep(time_left), if is_its_time && !is_stopped => {
            process.stop();
            is_stopped = true;
            }
            event = process.next(), if serving.len() < REQUESTS_AT_ONCE => match event {
            Event::Request(request) => serving.push(conversation.serve(request)),
            Event::Ended(ran) => break ran?,
            },
            }
            if is_its_time {
                time_left = time_left.saturating_sub(since.elapsed());
            }
        };
        // A call that it did not wait for is charged too.
        while let Some(served) = serving.next().await {
            served?;
        }
        self.pool.give_back(process);
        self.conclude(ran, conversation.take_state())
    }
}
