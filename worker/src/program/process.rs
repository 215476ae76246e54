//! A program in the sandbox, with its endpoint. A Python script's stays up between rows as `warm.py`, so that its
//! libraries are imported once. Any other is started for each row.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::response::Response;
use rtin_core::meter::Stop;
use rtin_core::program::{Program, TASK_FILE};
use rtin_core::sandbox::{Ending, File, Job, Ran, Sandbox, SandboxError};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::{Endpoint, IncomingRequest, json_reply};

const WARM: &str = include_str!("warm.py");
const WARM_ROUTE: &str = "POST /warm";

/// What a process is started from.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub program: &'a Program,
    pub secrets: &'a BTreeMap<String, String>,
    pub model: &'a str,
    pub sandbox: &'a Arc<dyn Sandbox>,
}

pub struct Process {
    endpoint: Endpoint,
    job: AbortOnDropHandle<Result<Vec<Ran>, SandboxError>>,
    time_is_up: CancellationToken,
    /// The connection that `warm.py` made before any row ran. No other can speak for it.
    warm_peer: Option<SocketAddr>,
    /// Its request for a row.
    waiting: Option<oneshot::Sender<Response>>,
}

pub enum Event {
    Request(IncomingRequest),
    Ended(Result<Ran, Stop>),
}

/// The first line of what `warm.py` sends. A row's stdout and stderr follow.
#[derive(Deserialize)]
struct Report {
    status: Option<i32>,
    stdout_bytes: usize,
    is_clean: bool,
    folder: String,
}

/// One program's processes that wait for a row.
#[derive(Default)]
pub struct WarmPool(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    idle: Vec<Process>,
    is_unsuited: bool,
}

/// `None` unless the command is a plain Python script's.
fn warm_command(program: &Program) -> Option<Vec<String>> {
    let (python, rest) = program.command.split_first()?;
    let (flags, arguments) = rest.split_at(rest.iter().position(|word| !["-u", "-B"].contains(&word.as_str()))?);
    let is_script =
        python.starts_with("python") && arguments[0].ends_with(".py") && program.files.contains_key(&arguments[0]);
    is_script.then(|| [std::slice::from_ref(python), flags, &["-c".to_owned(), WARM.to_owned()], arguments].concat())
}

impl Recipe<'_> {
    async fn start(self, command: Vec<String>, task: Option<String>, stdin: &str) -> Result<Process, Stop> {
        let endpoint =
            Endpoint::open().await.map_err(|error| Stop::Fault(format!("the program has no endpoint: {error}")))?;
        let Program { mut environment, limits, files: mut tree, .. } = self.program.clone();
        environment.extend(self.secrets.clone());
        tree.extend(task.map(|task| (TASK_FILE.to_owned(), File::Text(task))));
        let (port, key) = (endpoint.port.to_string(), endpoint.key.as_str());
        let (origin, url) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{port}/v1"));
        let variables = [
            ("OPENAI_BASE_URL", &*url),
            ("OPENAI_API_KEY", key),
            ("OPENAI_MODEL", self.model),
            ("ANTHROPIC_BASE_URL", &origin),
            ("ANTHROPIC_API_KEY", key),
            ("RTIN_PORT", &port),
            // It has nowhere to send them, and would try for some seconds.
            ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
        ];
        environment.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let job = Job {
            tree,
            environment,
            limits,
            commands: vec![command],
            stdin: stdin.to_owned(),
            endpoint: Some(endpoint.port),
            ..Job::default()
        };
        let (sandbox, time_is_up) = (Arc::clone(self.sandbox), CancellationToken::new());
        let deadline = Box::pin(time_is_up.clone().cancelled_owned());
        let job = AbortOnDropHandle::new(tokio::spawn(async move { sandbox.run_until(job, deadline).await }));
        Ok(Process { endpoint, job, time_is_up, warm_peer: None, waiting: None })
    }

    /// `None` if the program cannot run so, whatever the reason. A plain start then shows any fault of its own.
    async fn warm_up(self) -> Option<Process> {
        let mut process = self.start(warm_command(self.program)?, None, "").await.ok()?;
        match tokio::time::timeout(Duration::from_secs(self.program.limits.seconds.into()), process.next())
            .await
            .ok()?
        {
            Event::Request(first) if first.route == WARM_ROUTE => {
                Some(Process { warm_peer: Some(first.peer), waiting: Some(first.reply), ..process })
            }
            _ => None,
        }
    }
}

impl Process {
    pub fn stop(&self) {
        self.time_is_up.cancel();
    }

    fn read_report(&mut self, IncomingRequest { body, reply, .. }: IncomingRequest) -> Option<Ran> {
        let (line, outputs) = body.split_at(body.iter().position(|byte| *byte == b'\n')? + 1);
        let Report { status, stdout_bytes, is_clean, folder } = serde_json::from_slice(line).ok()?;
        let [stdout, stderr] = <[_; 2]>::from(outputs.split_at_checked(stdout_bytes)?)
            .map(|bytes| String::from_utf8_lossy(bytes).replace(&folder, "/sandbox"));
        self.waiting = is_clean.then_some(reply);
        Some(Ran { ending: if status? < 0 { Ending::Signal(-status?) } else { Ending::Exit(status?) }, stdout, stderr })
    }

    /// It must not be called again after [`Event::Ended`].
    pub async fn next(&mut self) -> Event {
        tokio::select! {
        biased;
        ended = &mut self.job => {
        let ran = ended.map_err(|error| Stop::Fault(error.to_string())).and_then(|ran| Ok(ran?));
        Event::Ended(ran.and_then(|mut ran| ran.pop().ok_or_else(|| Stop::Fault("the sandbox ran no command".into()))))
        }
        request = self.endpoint.next() => match self.warm_peer == Some(request.peer) {
        true => Event::Ended(self.read_report(request).ok_or_else(|| Stop::Fault("the program's output was lost".into()))),
        false => Event::Request(request),
        },
        }
    }
}

impl WarmPool {
    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A process that has begun on the task.
    pub async fn begin(&self, recipe: Recipe<'_>, task: String, stdin: &str) -> Result<Process, Stop> {
        let (mut warm, is_unsuited) = {
            let mut pool = self.pool();
            pool.idle.retain(|process| !process.job.is_finished());
            (pool.idle.pop(), pool.is_unsuited)
        };
        if warm.is_none() && !is_unsuited {
            warm = recipe.warm_up().await;
            self.pool().is_unsuited |= warm.is_none();
        }
        if let Some(mut process) = warm
            && let Some(Ok(())) =
                process.waiting.take().map(|waiting| waiting.send(json_reply(json!({"task": task, "stdin": stdin}))))
        {
            return Ok(process);
        }
        recipe.start(recipe.program.command.clone(), Some(task), stdin).await
    }

    /// Keeps a process that can take another row.
    pub fn give_back(&self, process: Process) {
        if process.waiting.is_some() && !process.time_is_up.is_cancelled() {
            self.pool().idle.push(process);
        }
    }
}
