//! The Prometheus metrics of a coordinator and of a worker. `docs/observability.md` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
pub use prometheus_client::registry::Registry;

/// Metrics that differ in one label.
pub struct Labelled<M> {
    label: &'static str,
    family: Family<[(&'static str, String); 1], M>,
    known: Mutex<BTreeSet<String>>,
}

impl<M: Default + Clone> Labelled<M> {
    fn by(label: &'static str) -> Self {
        Self { label, family: Family::default(), known: Mutex::default() }
    }

    pub fn of(&self, value: &str) -> M {
        // The encoder writes a label's value as it is.
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        self.family.get_or_create_owned(&[(self.label, escaped)])
    }
}

impl Labelled<Gauge> {
    /// Any label that is not given reads 0 from here on. It does not vanish, which an autoscaler would take for a fault.
    pub fn replace<'a>(&self, values: impl IntoIterator<Item = (&'a str, i64)>) {
        let mut values: BTreeMap<_, _> = values.into_iter().map(|(label, value)| (label.to_owned(), value)).collect();
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(values.keys().cloned());
        known.iter().for_each(|label| _ = self.of(label).set(values.remove(label).unwrap_or(0)));
    }
}

pub struct Coordinator {
    pub leader: Gauge,
    pub terms: Counter,
    pub open_rows: Labelled<Gauge>,
    pub leased_rows: Gauge,
    pub workers: Labelled<Gauge>,
    pub attempts: Labelled<Counter>,
    pub refused_uploads: Counter,
    pub lost_leases: Counter,
    pub commit_seconds: Histogram,
}

pub struct Worker {
    pub slots: Gauge,
    pub calls_in_flight: Gauge,
    pub calls: Labelled<Counter>,
    pub call_seconds: Histogram,
    pub tokens: Labelled<Counter>,
    pub spool_bytes: Gauge,
    pub gpu_memory_bytes: Labelled<Gauge>,
    pub gpu_energy_joules: Labelled<Counter<f64, AtomicU64>>,
}

pub static COORDINATOR: LazyLock<Coordinator> = LazyLock::new(|| Coordinator {
    leader: Gauge::default(),
    terms: Counter::default(),
    open_rows: Labelled::by("model"),
    leased_rows: Gauge::default(),
    workers: Labelled::by("state"),
    attempts: Labelled::by("outcome"),
    refused_uploads: Counter::default(),
    lost_leases: Counter::default(),
    commit_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 14)),
});

pub static WORKER: LazyLock<Worker> = LazyLock::new(|| Worker {
    slots: Gauge::default(),
    calls_in_flight: Gauge::default(),
    calls: Labelled::by("result"),
    call_seconds: Histogram::new(exponential_buckets(0.05, 2.0, 14)),
    tokens: Labelled::by("kind"),
    spool_bytes: Gauge::default(),
    gpu_memory_bytes: Labelled::by("gpu"),
    gpu_energy_joules: Labelled::by("gpu"),
});

pub fn of_coordinator() -> Registry {
    let (mut registry, metrics) = (Registry::with_prefix("rtin"), &*COORDINATOR);
    registry.register("leader", "1 while this coordinator leads", metrics.leader.clone());
    registry.register("terms", "Times that this coordinator took the lead", metrics.terms.clone());
    registry.register("open_rows", "Rows that have not ended, by model id", metrics.open_rows.family.clone());
    registry.register("leased_rows", "Unreported rows that workers hold", metrics.leased_rows.clone());
    registry.register("workers", "Workers, by state", metrics.workers.family.clone());
    registry.register("attempts", "Committed attempts, by outcome", metrics.attempts.family.clone());
    registry.register("refused_uploads", "Attempts that were refused as invalid", metrics.refused_uploads.clone());
    registry.register("lost_leases", "Leases that ended with rows unreported", metrics.lost_leases.clone());
    registry.register("commit_seconds", "The time that a commit takes", metrics.commit_seconds.clone());
    registry
}

pub fn of_worker() -> Registry {
    let (mut registry, metrics) = (Registry::with_prefix("rtin_worker"), &*WORKER);
    registry.register("slots", "Calls that may be in flight", metrics.slots.clone());
    registry.register("calls_in_flight", "Calls that a model is serving", metrics.calls_in_flight.clone());
    registry.register("calls", "Model calls, by result", metrics.calls.family.clone());
    registry.register("call_seconds", "The time that a model call takes", metrics.call_seconds.clone());
    registry.register("tokens", "Tokens as charged; input includes cached", metrics.tokens.family.clone());
    registry.register("spool_bytes", "Signed rows that await the coordinator", metrics.spool_bytes.clone());
    registry.register("gpu_memory_bytes", "Memory in use, by GPU", metrics.gpu_memory_bytes.family.clone());
    registry.register(
        "gpu_energy_joules",
        "The driver's energy counter, by GPU",
        metrics.gpu_energy_joules.family.clone(),
    );
    registry
}
