//! A model as one worker serves it, and the signals by which a worker stops.

use std::sync::{Arc, OnceLock};

use rtin_core::model::{Model, Price};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::SpendCap;

#[derive(Clone)]
pub struct Hosted {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) slots: u32,
    pub(crate) free_slots: Arc<Semaphore>,
    pub(crate) price: Option<Price>,
    pub(crate) cap: Option<Arc<SpendCap>>,
}

impl Hosted {
    /// Workers in one process may share `model` and `cap`. `slots` bounds this worker's calls in flight.
    pub fn new(model: Arc<dyn Model>, slots: u32, price: Option<Price>, cap: Option<Arc<SpendCap>>) -> Self {
        Self { model, slots, free_slots: Arc::new(Semaphore::new(slots as usize)), price, cap }
    }
}

#[derive(Default)]
pub struct Brakes {
    /// No new row starts.
    pub draining: CancellationToken,
    /// Calls in flight are abandoned.
    pub interrupted: CancellationToken,
    cause: OnceLock<String>,
}

impl Brakes {
    /// Stops the worker for a cause that no row is to blame for.
    pub fn halt(&self, cause: &str) {
        self.cause.get_or_init(|| cause.to_owned());
        self.draining.cancel();
    }

    pub fn cause(&self) -> Option<&String> {
        self.cause.get()
    }
}
