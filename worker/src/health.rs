//! Tells a server's outage from one request's fault, and says how long to wait the outage out.
//!
//! The evidence is another request: any that was sent after the failure and succeeded, or else a probe. The probe is
//! the cheapest request that the server has answered before.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rtin_core::model::{Absence, Completion, Message, ModelError, Request, Speaker};

use crate::Hosted;

/// For a study that has had no reply yet, and for what only a person can mend.
const SHORT_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(8);
const REMINDER: Duration = Duration::from_secs(60);
const GREETING_TOKENS: u32 = 16;

#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
    /// Calls that fail together share one probe.
    probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// With its size in bytes, prompt and reply together.
    known_good: Option<(usize, Request)>,
    /// When the newest request that succeeded was sent.
    answered: Option<Instant>,
    /// The first failure since then.
    failing_since: Option<Instant>,
    /// Whether a run that this server serves has results, from any worker.
    study_has_begun: bool,
    outage: Option<Outage>,
    busy_calls: u64,
}

struct Outage {
    began: Instant,
    error: ModelError,
    /// The one that failed first.
    request: Request,
    probes: u32,
    /// `None` while one is under way.
    next_probe: Option<Instant>,
    last_warned: Instant,
}

/// Doubles with each try, up to half a minute.
pub fn pause_before(tries: u32) -> Duration {
    FIRST_PAUSE * (1 << tries.min(7))
}

pub fn rest_asked_by(error: &ModelError) -> Duration {
    match error {
        ModelError::TurnedAway { cause: Absence::Busy(Some(rest)), .. } => (*rest).min(Duration::from_secs(1 << 30)),
        _ => Duration::ZERO,
    }
}

/// A probe for a server that has answered nothing yet: the same settings, and nothing of the task.
fn greeting(like: &Request) -> Request {
    Request {
        prompt: vec![Message::new(Speaker::User, "Say OK.")].into(),
        schema: None,
        max_tokens: like.max_tokens.min(GREETING_TOKENS),
        stop: Vec::new(),
        tool_choice: None,
        settings: like.settings.clone(),
        ..*like
    }
}

/// Counts a call for as long as it waits on a busy server, even if it is abandoned.
pub struct BusyCall<'a>(&'a Health);

impl Drop for BusyCall<'_> {
    fn drop(&mut self) {
        self.0.state().busy_calls -= 1;
    }
}

impl Health {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn on_study_begun(&self) {
        self.state().study_has_begun = true;
    }

    pub fn on_reply(&self, request: &Request, sent: Instant, result: &Result<Completion, ModelError>) {
        let mut state = self.state();
        let Ok(reply) = result else {
            state.failing_since.get_or_insert_with(Instant::now);
            return;
        };
        (state.answered, state.failing_since) = (state.answered.max(Some(sent)), None);
        let written = reply.text.len() + reply.reasoning.as_ref().map_or(0, String::len);
        let size = written + request.prompt.parts().map(|part| part.len()).sum::<usize>();
        if state.known_good.as_ref().is_none_or(|(smallest, _)| size < *smallest) {
            state.known_good = Some((size, request.clone()));
        }
        if state.outage.take_if(|outage| outage.began <= sent).is_some() {
            tracing::warn!("the model's server answers again");
        }
    }

    pub fn begin_outage(&self, request: &Request, error: &ModelError) {
        let (mut state, now) = (self.state(), Instant::now());
        if state.outage.is_none() {
            tracing::warn!("waiting for the model's server, which fails every call: {error}");
            let next_probe = Some(now + rest_asked_by(error).max(FIRST_PAUSE));
            let (error, request) = (error.clone(), request.clone());
            state.outage = Some(Outage { began: now, error, request, probes: 0, next_probe, last_warned: now });
        }
    }

    /// The latest failure, during an outage.
    pub fn outage(&self) -> Option<String> {
        self.state().outage.as_ref().map(|outage| outage.error.to_string())
    }

    pub fn count_busy_call(&self) -> BusyCall<'_> {
        self.state().busy_calls += 1;
        BusyCall(self)
    }

    pub fn busy_calls(&self) -> u64 {
        self.state().busy_calls
    }

    /// How long this failure may last, given the `configured` patience.
    pub fn patience_with(&self, error: &ModelError, configured: Duration) -> Duration {
        let state = self.state();
        let has_answered = state.answered.is_some();
        let cause = if let ModelError::TurnedAway { cause, .. } = error { Some(*cause) } else { None };
        let short = SHORT_PATIENCE.min(configured);
        match cause {
            _ if matches!(error, ModelError::Unavailable(_)) => Duration::ZERO,
            Some(Absence::Denied) if has_answered => short,
            Some(Absence::Denied) => Duration::ZERO,
            _ if has_answered => configured,
            // This worker's own `url` or `id` may be mistyped, whatever others have done.
            Some(Absence::NotFound) if state.study_has_begun => short,
            Some(Absence::NotFound) => Duration::ZERO,
            _ if state.study_has_begun => configured,
            _ => short,
        }
    }

    /// Why the worker must stop, once an outage has outlasted its patience or is sure to.
    pub fn lost_patience(&self, configured: Duration) -> Option<String> {
        let state = self.state();
        let outage = state.outage.as_ref()?;
        let (error, waited) = (outage.error.clone(), state.failing_since.unwrap_or(outage.began).elapsed());
        drop(state);
        let (patience, rest) = (self.patience_with(&error, configured), rest_asked_by(&error));
        let advice = if patience == configured { "; to wait longer, raise `patience_seconds`" } else { "" };
        if waited >= patience {
            return Some(format!("every call has failed for {} s, the last with: {error}{advice}", waited.as_secs()));
        }
        (rest > patience).then(|| format!("{error}; it asks for {} s of rest{advice}", rest.as_secs()))
    }

    /// The request to send now, if an outage is due a probe. [`Hosted::probe`] must follow.
    pub fn due_probe(&self) -> Option<Request> {
        let State { outage, known_good, .. } = &mut *self.state();
        let outage = outage.as_mut()?;
        outage.next_probe.take_if(|due| *due <= Instant::now())?;
        outage.probes += 1;
        Some(match known_good {
            Some((_, request)) => request.clone(),
            // Neither is known to be good, so they take turns.
            None if outage.probes % 2 == 1 => outage.request.clone(),
            None => greeting(&outage.request),
        })
    }
}

impl Hosted {
    async fn try_request(&self, request: &Request) -> Result<Completion, ModelError> {
        let _slot = self.free_slots.acquire().await;
        let _turn = self.traffic.turn.read().await;
        self.call(request, &mut None).await
    }

    /// Whether the server has answered another request since `request` failed. If not, an outage has begun.
    pub(crate) async fn answers_others(&self, request: &Request, failed: Instant) -> bool {
        let health = &self.traffic.health;
        let _only_probe = health.probing.lock().await;
        let probe = {
            let state = health.state();
            if state.outage.is_some() || state.answered >= Some(failed) {
                return state.outage.is_none();
            }
            state.known_good.as_ref().map_or_else(|| greeting(request), |(_, known_good)| known_good.clone())
        };
        let result = self.try_request(&probe).await;
        result.inspect_err(|error| health.begin_outage(request, error)).is_ok()
    }

    /// A reply ends the outage.
    pub(crate) async fn probe(&self, request: Request) {
        let Err(error) = self.try_request(&request).await else { return };
        let Some(outage) = &mut self.traffic.health.state().outage else { return };
        let pause = pause_before(outage.probes).min(LONGEST_PROBE_PAUSE).max(rest_asked_by(&error));
        if outage.last_warned.elapsed() >= REMINDER {
            tracing::warn!(
                "still waiting for the model's server, after {} s: {error}",
                outage.began.elapsed().as_secs()
            );
            outage.last_warned = Instant::now();
        }
        (outage.next_probe, outage.error) = (Some(Instant::now() + pause), error);
    }
}
