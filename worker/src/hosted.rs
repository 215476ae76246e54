//! A model as one worker serves it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rtin_core::manifest::ModelSpec;
use rtin_core::model::{Model, Price};
use rtin_core::study::RuntimeTable;
use rtin_telemetry::metrics::WORKER;
use tokio::sync::{RwLock, Semaphore};

use crate::SpendCap;
use crate::device::Claim;
use crate::meter::PromptCounts;
use crate::peaks::Peaks;

pub struct Hosted {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) slots: u32,
    pub(crate) free_slots: Semaphore,
    pub(crate) price: Option<Price>,
    pub(crate) gpu_hour_usd: Option<f64>,
    pub(crate) cap: Option<Arc<SpendCap>>,
    pub(crate) claim: Claim,
    pub(crate) traffic: Arc<Traffic>,
}

/// The calls that this process has in flight to one model.
#[derive(Default)]
pub(crate) struct Traffic {
    /// A call that must run alone takes it for writing.
    pub turn: RwLock<()>,
    pub prompt_counts: tokio::sync::Mutex<PromptCounts>,
    in_flight: Mutex<(u64, Peaks)>,
}

pub(crate) struct InFlight<'a> {
    traffic: &'a Traffic,
    reading: u64,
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
        }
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
