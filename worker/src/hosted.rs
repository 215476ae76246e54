//! A model as one worker serves it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rtin_core::Digest;
use rtin_core::manifest::ModelSpec;
use rtin_core::model::{Completion, Model, ModelError, Price, Request, Usage};
use rtin_core::study::RuntimeTable;
use rtin_telemetry::metrics::WORKER;
use tokio::sync::{RwLock, Semaphore};

use crate::SpendCap;
use crate::device::Claim;
use crate::health::Health;
use crate::meter::PromptCounts;
use crate::peaks::Peaks;

/// What a chat template may add to one message.
const FRAMING_TOKENS: usize = 8;

pub struct Hosted {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) slots: u32,
    pub(crate) free_slots: Semaphore,
    pub(crate) price: Option<Price>,
    pub(crate) gpu_hour_usd: Option<f64>,
    pub(crate) cap: Option<Arc<SpendCap>>,
    pub(crate) claim: Claim,
    pub(crate) traffic: Arc<Traffic>,
    /// The same for workers that call one server.
    pub(crate) server: Digest,
    /// How long an outage is waited out. `None` for a model in this process, which has none.
    pub(crate) patience: Option<Duration>,
}

/// The calls that this process has in flight to one model.
#[derive(Default)]
pub(crate) struct Traffic {
    /// A call that must run alone takes it for writing.
    pub turn: RwLock<()>,
    pub health: Health,
    pub prompt_counts: tokio::sync::Mutex<PromptCounts>,
    in_flight: Mutex<(u64, Peaks)>,
}

pub(crate) struct InFlight<'a> {
    traffic: &'a Traffic,
    reading: u64,
}

/// Each machine has a loopback address of its own, and a model without a `url` is nobody else's.
fn server_of(runtime: &RuntimeTable) -> Digest {
    let Some(url) = runtime.url.as_deref().and_then(|url| url::Url::parse(url).ok()) else {
        return Digest::of(rtin_core::keys::random_hex(16).unwrap_or_default());
    };
    let is_local = matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "0.0.0.0" | "[::1]"));
    let machine = crate::host_name().filter(|_| is_local).unwrap_or_default();
    Digest::of_parts([machine.as_str(), &url.origin().ascii_serialization(), url.path()])
}

/// A token holds at least a byte. An estimate would let the calls in flight pass a spending cap together.
fn most_prompt_tokens(request: &Request) -> u64 {
    let schema = request.schema.as_ref().map_or(0, |schema| schema.to_string().len());
    request.prompt.parts().map(|part| part.len() + FRAMING_TOKENS).fold(schema, usize::saturating_add) as u64
}

/// `None` when nobody knows what the call cost.
pub(crate) fn usage_of(result: &Result<Completion, ModelError>) -> Option<Usage> {
    match result {
        Ok(Completion { usage, .. }) | Err(ModelError::Failed { usage, .. }) => *usage,
        Err(ModelError::Crashed(_)) => None,
        Err(_) => Some(Usage::NOTHING),
    }
}

fn count(result: &Result<Completion, ModelError>, took: Duration) {
    WORKER.calls.of(if result.is_ok() { "completed" } else { "failed" }).inc();
    WORKER.call_seconds.observe(took.as_secs_f64());
    let Some(usage) = usage_of(result) else { return };
    for (kind, tokens) in
        [("input", Some(usage.input_tokens)), ("output", Some(usage.output_tokens)), ("cached", usage.cached_tokens)]
    {
        tokens.map(|tokens| WORKER.tokens.of(kind).inc_by(tokens));
    }
}

impl Hosted {
    /// Workers in one process may share `cap`.
    pub fn new(model: Arc<dyn Model>, runtime: &RuntimeTable, claim: Claim, cap: Option<Arc<SpendCap>>) -> Self {
        let (slots, price, gpu_hour_usd) =
            (runtime.slots(), runtime.price_per_million_tokens, runtime.price_per_gpu_hour);
        Self {
            model,
            slots,
            free_slots: Semaphore::new(slots as usize),
            price,
            gpu_hour_usd,
            cap,
            claim,
            traffic: Arc::default(),
            server: server_of(runtime),
            patience: (runtime.url.is_some() || runtime.launches()).then(|| runtime.patience()),
        }
    }

    /// One request, within the spending cap. `sent` is set when it leaves. The caller holds a slot.
    pub(crate) async fn call(&self, request: &Request, sent: &mut Option<Instant>) -> Result<Completion, ModelError> {
        let reservation = match self.cap.as_ref().zip(self.price) {
            Some((cap, price)) => {
                let most = price.at_most(most_prompt_tokens(request), request.max_tokens.into());
                Some((cap.reserve(most).await.map_err(ModelError::Unavailable)?, price))
            }
            None => None,
        };
        let sent = *sent.insert(Instant::now());
        let result = self.model.complete(request).await;
        count(&result, sent.elapsed());
        if let (Some((reservation, price)), Some(usage)) = (reservation, usage_of(&result)) {
            reservation.settle(price.of(usage));
        }
        if self.patience.is_some() {
            self.traffic.health.on_reply(request, sent, &result);
        }
        result
    }

    /// Why no call can succeed at the moment, if none can.
    pub(crate) fn outage(&self) -> Option<String> {
        self.model.serving().delay.or_else(|| self.traffic.health.outage())
    }

    /// The first that fits, which is also how the coordinator chooses.
    pub(crate) fn serving<'a>(models: &'a [Self], spec: &ModelSpec) -> Option<&'a Self> {
        models.iter().find(|hosted| hosted.model.pin().objection_to(spec).is_none())
    }

    /// The same model, with slots of its own.
    pub fn for_another_worker(&self) -> Self {
        let Self { model, cap, claim, traffic, .. } = self;
        let free_slots = Semaphore::new(self.slots as usize);
        Self {
            model: model.clone(),
            free_slots,
            cap: cap.clone(),
            claim: claim.clone(),
            traffic: traffic.clone(),
            ..*self
        }
    }
}

impl Traffic {
    fn counts(&self) -> MutexGuard<'_, (u64, Peaks)> {
        self.in_flight.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enter(&self) -> InFlight<'_> {
        let (calls, peaks) = &mut *self.counts();
        *calls += 1;
        WORKER.calls_in_flight.inc();
        InFlight { traffic: self, reading: peaks.push(*calls) }
    }
}

impl InFlight<'_> {
    /// The most calls that have been in flight at once, with this one.
    pub fn peak(&self) -> u64 {
        self.traffic.counts().1.since(self.reading).unwrap_or(1)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.traffic.counts().0 -= 1;
        WORKER.calls_in_flight.dec();
    }
}
