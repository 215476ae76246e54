//! Brings a server up, watches it, and brings it back a bounded number of times with the same pin.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rtin_core::keys::random_hex;
use rtin_core::pin::Pin;
use rtin_core::text::counted;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Recipe;
use super::api::Api;
use super::flags::Launch;
use super::pinning::Described;
use super::process::Process;
use crate::RuntimeError;
use crate::openai::client::{Client, Trouble};

const START_TIMEOUT_SECONDS: u32 = 1800;
const MAX_RESTARTS: u32 = 5;
/// Waiting for a server that someone else restarts costs nothing.
const MAX_RETURNS: u32 = 1000;
const RESTART_WINDOW: Duration = Duration::from_secs(3600);
const START_POLL: Duration = Duration::from_millis(200);
const HEALTH_POLL: Duration = Duration::from_secs(2);
/// A server that is unhealthy for this long, or for `timeout_seconds` if that is less, is taken to hang.
const LONGEST_ILLNESS: Duration = Duration::from_secs(60);
const REMINDER: Duration = Duration::from_secs(60);

/// One start of the server.
pub struct Live {
    pub api: Api,
    pub start: u32,
    pub process_group: Option<u32>,
    /// Cancelled when this start is over, by the supervisor or by a call that finds it so.
    pub over: CancellationToken,
}

#[derive(Clone)]
pub enum State {
    Up(Arc<Live>),
    Restarting(String),
    GivenUp(String),
}

pub struct Supervisor {
    recipe: Arc<Recipe>,
    process: Option<Process>,
    starts: u32,
}

async fn ended(process: &mut Option<Process>) -> String {
    match process {
        Some(process) => process.ended().await,
        None => std::future::pending().await,
    }
}

impl Supervisor {
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe: Arc::new(recipe), process: None, starts: 0 }
    }

    fn name(&self) -> String {
        format!("{} for {}", self.recipe.table.runtime.kind.name(), self.recipe.table.id)
    }

    fn patience(&self) -> Duration {
        self.recipe.table.runtime.timeout().min(LONGEST_ILLNESS)
    }

    /// Returns the server's last words, as a further sentence.
    async fn stop(&mut self) -> String {
        match self.process.take() {
            Some(process) => format!(". {}", process.stop().await),
            None => String::new(),
        }
    }

    pub async fn start(&mut self) -> Result<(Arc<Live>, Pin), RuntimeError> {
        let recipe = Arc::clone(&self.recipe);
        let Described { pin, shape } =
            tokio::task::spawn_blocking(move || recipe.describe()).await.map_err(std::io::Error::from)??;
        let Recipe { table, base, files, placement } = &*self.recipe;
        let client = match files.as_ref().zip(shape.as_ref()).filter(|_| table.runtime.launches()) {
            Some((files, shape)) => {
                let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
                // Should another server take the port first, the key keeps this worker from using it.
                let key = random_hex(16).map_err(std::io::Error::other)?;
                let order = Launch { table, base, model: &files.path(), shape, placement }.order(port, &key)?;
                self.process = Some(Process::launch(&order, &placement.log, &key).await?);
                tracing::info!("launched {}; its log is {}", self.name(), placement.log.display());
                Client::new(&format!("http://127.0.0.1:{port}"), Some(key), table.runtime.timeout())?
            }
            None => Client::of(&table.runtime)?,
        };
        let api = Api { kind: table.runtime.kind, model_id: table.id.clone(), client };
        if let Err(cause) = self.wait_for_health(&api).await {
            return Err(RuntimeError::Server(format!("{} did not start: {cause}{}", self.name(), self.stop().await)));
        }
        match self.recipe.examine(&api, pin).await {
            Ok(pin) => {
                self.starts += 1;
                let process_group = self.process.as_ref().map(|process| process.group);
                Ok((Arc::new(Live { api, start: self.starts, process_group, over: CancellationToken::new() }), pin))
            }
            Err(cause) => {
                Err(RuntimeError::Server(format!("{} cannot be used: {cause}{}", self.name(), self.stop().await)))
            }
        }
    }

    async fn wait_for_health(&mut self, api: &Api) -> Result<(), String> {
        let placement = &self.recipe.placement;
        let stated = self.recipe.table.runtime.start_timeout_seconds;
        let is_outage = self.process.is_none() && self.starts > 0;
        let limit = match stated {
            None if is_outage => self.recipe.table.runtime.patience(),
            stated => Duration::from_secs(stated.unwrap_or(START_TIMEOUT_SECONDS).into()),
        };
        // A sidecar is waited for. Otherwise silence at a stated URL is likelier a mistake than a slow start.
        let is_expected = self.process.is_some() || placement.waits_for_sidecar || stated.is_some() || is_outage;
        let limit_on_silence = if is_expected { limit } else { Duration::from_secs(3) };
        let (began, name, patience) = (Instant::now(), self.name(), self.patience());
        let poll = async {
            let mut reminded = began;
            loop {
                let cause = match api.client.is_healthy(patience).await {
                    Ok(true) => return Ok(()),
                    Err(silence @ Trouble::Unreachable(_)) if began.elapsed() >= limit_on_silence => {
                        api.client.explain(silence).to_string()
                    }
                    _ if began.elapsed() >= limit => "it was not healthy in time".to_owned(),
                    _ => {
                        if reminded.elapsed() >= REMINDER {
                            tracing::warn!("{name} is still starting, after {} s", began.elapsed().as_secs());
                            reminded = Instant::now();
                        }
                        tokio::time::sleep(START_POLL).await;
                        continue;
                    }
                };
                return Err(format!("{cause}; to wait longer, raise `start_timeout_seconds`"));
            }
        };
        tokio::select! {
            healthy = poll => healthy,
            how = ended(&mut self.process) => Err(how),
        }
    }

    /// Returns how this start ended.
    async fn watch(&mut self, live: &Live) -> String {
        let (patience, is_attached) = (self.patience(), self.process.is_none());
        let health = async {
            let mut last_healthy = Instant::now();
            loop {
                tokio::time::sleep(HEALTH_POLL).await;
                match live.api.client.is_healthy(patience).await {
                    Ok(true) => last_healthy = Instant::now(),
                    Err(_) if is_attached => return "it stopped answering".to_owned(),
                    _ if last_healthy.elapsed() >= patience + HEALTH_POLL => {
                        return "it failed its health checks".to_owned();
                    }
                    _ => {}
                }
            }
        };
        tokio::select! {
            how = ended(&mut self.process) => how,
            how = health => how,
            () = live.over.cancelled() => "it dropped a connection".to_owned(),
        }
    }

    /// Returns only on giving up, with the reason.
    async fn keep_up(&mut self, mut live: Arc<Live>, pin: &Pin, state: &watch::Sender<State>) -> String {
        let runtime = &self.recipe.table.runtime;
        let most = runtime.max_restarts.unwrap_or(if runtime.launches() { MAX_RESTARTS } else { MAX_RETURNS });
        let mut restarts = VecDeque::new();
        loop {
            let mut cause = format!("{} is down: {}", self.name(), self.watch(&live).await);
            state.send_replace(State::Restarting(cause.clone()));
            live.over.cancel();
            let mut last_words = self.stop().await;
            live = loop {
                restarts.retain(|when: &Instant| when.elapsed() < RESTART_WINDOW);
                if restarts.len() >= most as usize {
                    return format!(
                        "`max_restarts` allows {} an hour, and {cause}{last_words}",
                        counted(most.into(), "restart")
                    );
                }
                restarts.push_back(Instant::now());
                let remedy = if self.recipe.table.runtime.launches() { "starting it again" } else { "waiting for it" };
                let note = format!("{}; {remedy} ({} of {most})", cause.lines().next().unwrap_or(""), restarts.len());
                tracing::warn!("{note}");
                state.send_replace(State::Restarting(note));
                match self.start().await {
                    Ok((live, new)) => match new.difference_from(pin) {
                        Some(difference) => return format!("{} came back changed: {difference}", self.name()),
                        None => break live,
                    },
                    Err(error) if self.recipe.table.runtime.launches() && !error.is_bad_input() => {
                        (cause, last_words) = (error.to_string(), String::new());
                        // The GPU may not have let go of the last process's memory.
                        tokio::time::sleep(Duration::from_secs(restarts.len() as u64)).await;
                    }
                    Err(error) => return error.to_string(),
                }
            };
            state.send_replace(State::Up(Arc::clone(&live)));
        }
    }

    pub async fn run(mut self, live: Arc<Live>, pin: Pin, state: watch::Sender<State>, closing: CancellationToken) {
        let reason = closing.run_until_cancelled(self.keep_up(live, &pin, &state)).await;
        state.send_replace(State::GivenUp(reason.unwrap_or_else(|| "the worker is stopping".into())));
        self.stop().await;
    }
}
