//! Chooses a model's GPUs, and holds them against the node's other workers.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::sync::{Arc, LazyLock};

use rtin_core::study::{GpuChoice, GpuName, RuntimeKind, RuntimeTable};
use rtin_core::text::counted;

use super::nvml::{Driver, Gpu};

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    /// The `gpus` key cannot be met.
    #[error("{0}")]
    Unmet(String),
    #[error("a GPU's lock cannot be taken in the temporary folder: {0}")]
    Io(#[from] std::io::Error),
}

/// The GPUs of one model on one worker.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub gpus: Vec<Gpu>,
    /// More than `gpus` where NVML cannot see them.
    pub count: usize,
    pub is_cpu_only: bool,
    /// Positions among the node's held devices.
    pub(crate) devices: Vec<usize>,
}

pub(super) struct Held {
    /// `None` for an attached server's GPU that NVML cannot see. Only its time is measured.
    pub gpu: Option<Gpu>,
    pub ceiling_bytes: Option<u64>,
    /// Processes that were there before any server was launched.
    pub strangers: BTreeSet<u32>,
    worker: usize,
    _lock: Option<File>,
}

/// The machine's GPUs. NVML is loaded only when a model may use one.
pub struct Node {
    driver: LazyLock<Result<Arc<Driver>, String>>,
    pub(super) held: Vec<Held>,
}

impl Default for Node {
    fn default() -> Self {
        Self { driver: LazyLock::new(|| Driver::load().map(Arc::new)), held: Vec::new() }
    }
}

/// Whether `name` is the GPU's number or starts its UUID.
fn is_named(gpu: &Gpu, name: &str) -> bool {
    name.parse()
        .map_or(name.len() > "GPU-".len() && gpu.uuid.starts_with(name), |position: u32| gpu.position == position)
}

/// `None` when another process holds it. The lock goes when the process does.
fn lock(gpu: &Gpu) -> std::io::Result<Option<File>> {
    let name: String = gpu.uuid.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').collect();
    let path = std::env::temp_dir().join(format!("rtinctl-{name}.lock"));
    // It may be another user's, which can still be locked for reading.
    let file = File::create_new(&path).or_else(|_| fs_err::File::open(&path).map(fs_err::File::into_file))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Node {
    /// The error says why the machine shows no GPU.
    pub fn driver(&self) -> Result<&Arc<Driver>, &String> {
        self.driver.as_ref()
    }

    /// NVML lists every GPU, whatever a scheduler has put in `CUDA_VISIBLE_DEVICES`.
    pub fn visible(&self) -> Vec<Gpu> {
        let allowed = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let is_allowed =
            |gpu: &&Gpu| allowed.as_ref().is_none_or(|names| names.split(',').any(|name| is_named(gpu, name.trim())));
        self.driver().iter().flat_map(|driver| &driver.gpus).filter(is_allowed).cloned().collect()
    }

    fn processes_on(&self, gpu: &Gpu) -> BTreeSet<u32> {
        self.driver().ok().and_then(|driver| driver.read(gpu).processes).unwrap_or_default()
    }

    /// Returns the GPU's position among those held, unless another worker has it.
    fn hold(&mut self, gpu: &Gpu, runtime: &RuntimeTable, worker: usize) -> Result<Option<usize>, ClaimError> {
        let ceiling_bytes = runtime.gpu_memory_ceiling.map(|ceiling| ceiling.0);
        if let Some(position) = self.position_of(gpu) {
            let held = &mut self.held[position];
            held.ceiling_bytes = held.ceiling_bytes.into_iter().chain(ceiling_bytes).min();
            return Ok((held.worker == worker).then_some(position));
        }
        let Some(lock) = lock(gpu)? else { return Ok(None) };
        let strangers = if runtime.launches() { self.processes_on(gpu) } else { BTreeSet::new() };
        self.held.push(Held { gpu: Some(gpu.clone()), ceiling_bytes, strangers, worker, _lock: Some(lock) });
        Ok(Some(self.held.len() - 1))
    }

    fn position_of(&self, gpu: &Gpu) -> Option<usize> {
        self.held.iter().position(|held| held.gpu.as_ref().is_some_and(|held_gpu| held_gpu.uuid == gpu.uuid))
    }

    /// Models of one `worker` share a GPU only where both list it.
    pub fn claim(&mut self, runtime: &RuntimeTable, worker: usize) -> Result<Claim, ClaimError> {
        let choice = match &runtime.gpus {
            Some(choice) if runtime.kind != RuntimeKind::Fixture => choice,
            None if runtime.launches() => &GpuChoice::Count(1),
            _ => return Ok(Claim::default()),
        };
        if choice.count() == 0 {
            return Ok(Claim { is_cpu_only: true, ..Claim::default() });
        }
        let visible = self.visible();
        let devices = match choice {
            _ if visible.is_empty() => return self.claim_unseen(runtime, worker),
            GpuChoice::Listed(names) => self.hold_listed(names, &visible, runtime, worker)?,
            GpuChoice::Count(_) if !runtime.launches() && visible.len() != choice.count() => {
                return Err(ClaimError::Unmet("list the GPUs that the server at `url` has, such as [0]".into()));
            }
            GpuChoice::Count(_) => self.hold_any(choice.count(), visible, runtime, worker)?,
        };
        let gpus = devices.iter().filter_map(|device| self.held[*device].gpu.clone()).collect();
        Ok(Claim { gpus, count: devices.len(), is_cpu_only: false, devices })
    }

    fn claim_unseen(&mut self, runtime: &RuntimeTable, worker: usize) -> Result<Claim, ClaimError> {
        let why = self.driver().err().map_or("no GPU is visible", String::as_str).to_owned();
        let count = runtime.gpus.as_ref().map_or(0, GpuChoice::count);
        if matches!(runtime.gpus, Some(GpuChoice::Listed(_))) || runtime.gpu_memory_ceiling.is_some() {
            let fix = "give a number of GPUs and no `gpu_memory_ceiling`, or mend the driver";
            return Err(ClaimError::Unmet(format!("{why}, so none can be chosen or watched; {fix}")));
        }
        if count > 0 || runtime.price_per_gpu_hour.is_some() {
            tracing::warn!(
                "{why}, so GPU memory and energy will be null, and so will GPU time and its cost if the server is launched"
            );
        }
        let first = self.held.len();
        let unseen = || Held { gpu: None, ceiling_bytes: None, strangers: BTreeSet::new(), worker, _lock: None };
        self.held.extend(std::iter::repeat_with(unseen).take(if runtime.launches() { 0 } else { count }));
        Ok(Claim { count, devices: (first..self.held.len()).collect(), ..Claim::default() })
    }

    fn hold_listed(
        &mut self,
        names: &[GpuName],
        visible: &[Gpu],
        runtime: &RuntimeTable,
        worker: usize,
    ) -> Result<Vec<usize>, ClaimError> {
        let mut devices = Vec::new();
        for name in names {
            let name = match name {
                GpuName::Position(position) => position.to_string(),
                GpuName::Text(text) => text.trim().to_owned(),
            };
            let [gpu] = visible.iter().filter(|gpu| is_named(gpu, &name)).collect::<Vec<_>>()[..] else {
                let all: Vec<_> = visible.iter().map(|gpu| format!("{} ({})", gpu.position, gpu.uuid)).collect();
                return Err(ClaimError::Unmet(format!(
                    "{name} does not name one GPU; this worker sees {}",
                    all.join(", ")
                )));
            };
            match self.hold(gpu, runtime, worker)? {
                Some(device) if devices.contains(&device) => {
                    return Err(ClaimError::Unmet(format!("GPU {name} is listed twice")));
                }
                Some(device) => devices.push(device),
                None => {
                    return Err(ClaimError::Unmet(format!(
                        "another worker has GPU {name}; list another, or give a number of GPUs"
                    )));
                }
            }
        }
        Ok(devices)
    }

    /// Idle GPUs come first.
    fn hold_any(
        &mut self,
        count: usize,
        mut visible: Vec<Gpu>,
        runtime: &RuntimeTable,
        worker: usize,
    ) -> Result<Vec<usize>, ClaimError> {
        let (all, mut devices) = (visible.len(), Vec::new());
        visible.retain(|gpu| self.position_of(gpu).is_none());
        visible.sort_by_cached_key(|gpu| !self.processes_on(gpu).is_empty());
        for gpu in &visible {
            devices.extend(self.hold(gpu, runtime, worker)?);
            if devices.len() == count {
                return Ok(devices);
            }
        }
        Err(ClaimError::Unmet(format!(
            "the model takes {}, and {} of the {all} here are free of other workers and models; use fewer, or let two models \
             share a GPU by listing it for both",
            counted(count as u64, "GPU"),
            devices.len()
        )))
    }
}
