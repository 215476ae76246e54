//! Samples the process's GPUs and host memory, on a thread of its own.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rtin_core::model::{Model, Serving};
use rtin_core::text::sized;
use rtin_telemetry::metrics::WORKER;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::claim::{Claim, Held, Node};
use super::host::HostMemory;
use super::nvml::{Driver, Gpu, Reading};
use super::shares::Shares;
use crate::peaks::Peaks;

const SAMPLE_EVERY: Duration = Duration::from_millis(50);
const STRANGER: &str = "another process was on the GPU";
const NO_MEMORY: &str = "the GPU gave no memory reading";
pub(super) const UNSEEN: &str = "NVML cannot see the server's GPUs";

pub(super) struct Device {
    pub held: Held,
    pub shares: Shares,
    pub memory: Peaks,
    /// The last memory reading that cannot be used, and why.
    pub doubt: Option<(u64, &'static str)>,
    /// The servers' processes, and the starts in which they were noted.
    own: (BTreeSet<u32>, Vec<u32>),
    is_shared: bool,
}

#[derive(Default)]
pub(super) struct Gauges {
    pub devices: Vec<Device>,
    pub host: Peaks,
    pub rows_begun: u64,
}

pub struct Monitor {
    driver: Option<Arc<Driver>>,
    models: Vec<(Arc<dyn Model>, Vec<usize>)>,
    gauges: Mutex<Gauges>,
    pub(super) began: Instant,
    pub(super) sampled: Notify,
    alarm: OnceLock<String>,
    alarmed: CancellationToken,
}

impl Device {
    /// Whatever is on the GPU once its servers are up, and was not there before, is theirs.
    fn note_processes(&mut self, processes: BTreeSet<u32>, starts: Option<Vec<u32>>) {
        let strangers = &mut self.held.strangers;
        strangers.retain(|id| processes.contains(id));
        match starts {
            Some(starts) if starts == self.own.1 => strangers.extend(processes.difference(&self.own.0)),
            Some(starts) => self.own = (processes.difference(strangers).copied().collect(), starts),
            None => {}
        }
        let was_shared = std::mem::replace(&mut self.is_shared, !self.held.strangers.is_empty());
        self.notice().filter(|_| !was_shared).inspect(|notice| tracing::warn!("{notice}"));
    }

    fn notice(&self) -> Option<String> {
        let gpu = self.held.gpu.as_ref().filter(|_| self.is_shared)?;
        Some(format!("another process is on GPU {}, so GPU memory and energy are null until it leaves", gpu.position))
    }

    /// Returns the alarm, if the reading passes the ceiling.
    fn note(&mut self, reading: Reading, starts: Option<Vec<u32>>, now: Duration) -> Option<String> {
        reading
            .processes
            .into_iter()
            .zip([starts])
            .for_each(|(processes, starts)| self.note_processes(processes, starts));
        let doubt = self.is_shared.then_some(STRANGER).or(self.held.gpu.is_none().then_some(UNSEEN));
        self.shares.on_counter(reading.millijoules, doubt, now);
        let number = self.memory.push(reading.used_bytes.unwrap_or(0));
        self.doubt =
            doubt.or(reading.used_bytes.is_none().then_some(NO_MEMORY)).map(|why| (number, why)).or(self.doubt);
        let (used, ceiling) =
            reading.used_bytes.zip(self.held.ceiling_bytes).filter(|(used, ceiling)| used > ceiling)?;
        let fix =
            if self.is_shared { "end the other process on it" } else { "raise that, or lower `kv_cache` or `slots`" };
        let position = self.held.gpu.as_ref()?.position;
        Some(format!(
            "GPU {position} holds {}, over its `gpu_memory_ceiling` of {}; {fix}",
            sized(used),
            sized(ceiling)
        ))
    }
}

impl Monitor {
    /// It holds the node's GPUs, and samples until it is dropped.
    pub fn start(node: Node, models: Vec<(Arc<dyn Model>, Claim)>) -> std::io::Result<Arc<Self>> {
        let has_gpus = node.held.iter().any(|held| held.gpu.is_some());
        let driver = has_gpus.then(|| node.driver().ok().cloned()).flatten();
        let device = |held| {
            let (shares, memory, own) = Default::default();
            Device { held, shares, memory, doubt: None, own, is_shared: false }
        };
        let monitor = Arc::new(Self {
            driver,
            models: models.into_iter().map(|(model, claim)| (model, claim.devices)).collect(),
            gauges: Mutex::new(Gauges { devices: node.held.into_iter().map(device).collect(), ..Gauges::default() }),
            began: Instant::now(),
            sampled: Notify::new(),
            alarm: OnceLock::new(),
            alarmed: CancellationToken::new(),
        });
        let (mut host, weak) = (HostMemory::new(), Arc::downgrade(&monitor));
        monitor.sample(&mut host);
        std::thread::Builder::new().name("monitor".into()).spawn(move || {
            while weak.upgrade().map(|monitor| monitor.sample(&mut host)).is_some() {
                std::thread::sleep(SAMPLE_EVERY);
            }
        })?;
        Ok(monitor)
    }

    pub(super) fn gauges(&self) -> MutexGuard<'_, Gauges> {
        self.gauges.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// NVML can take milliseconds to answer, so no lock is held while it does.
    fn sample(&self, host: &mut HostMemory) {
        let serving: Vec<Serving> = self.models.iter().map(|(model, _)| model.serving()).collect();
        let gpus: Vec<_> = self.gauges().devices.iter().map(|device| device.held.gpu.clone()).collect();
        for (position, gpu) in gpus.iter().enumerate() {
            let reading = self.driver.as_ref().zip(gpu.as_ref()).map(|(driver, gpu)| driver.read(gpu));
            if let Some((gpu, reading)) = gpu.as_ref().zip(reading.as_ref()) {
                reading.used_bytes.map(|bytes| WORKER.gpu_memory_bytes.of(&gpu.uuid).set(bytes as i64));
                let energy =
                    reading.millijoules.map(|energy| (WORKER.gpu_energy_joules.of(&gpu.uuid), energy as f64 / 1000.0));
                energy.inspect(|(counter, joules)| counter.inner().store(joules.to_bits(), Ordering::Relaxed));
            }
            let here = self.models.iter().zip(&serving).filter(|((_, devices), _)| devices.contains(&position));
            let starts = here.map(|(_, serving)| serving.start).collect();
            let alarm = self.gauges().devices[position].note(reading.unwrap_or_default(), starts, self.began.elapsed());
            if let Some(alarm) = alarm {
                self.alarm.get_or_init(|| alarm);
                self.alarmed.cancel();
            }
        }
        if let Some(bytes) = host.read(serving.iter().filter_map(|serving| serving.process_group).collect()) {
            self.gauges().host.push(bytes);
        }
        self.sampled.notify_waiters();
    }

    /// Waits until a device passes its ceiling, and says which.
    pub(crate) async fn alarm(&self) -> &str {
        self.alarmed.cancelled().await;
        self.alarm.get().map_or("", String::as_str)
    }

    pub(crate) fn notices(&self, devices: &[usize]) -> Vec<String> {
        let gauges = self.gauges();
        devices.iter().filter_map(|device| gauges.devices[*device].notice()).collect()
    }

    /// For the record of a worker's hardware.
    pub(crate) fn describe(&self, gpu: &Gpu) -> String {
        let driver =
            self.driver.as_ref().and_then(|driver| driver.version.as_ref()).map(|version| format!("driver {version}"));
        [Some(gpu.name.clone()), gpu.total_bytes.map(sized), driver]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }
}
