//! NVIDIA's management library, which is loaded at run time if the machine has it.

use std::collections::BTreeSet;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

#[derive(Clone, Debug)]
pub struct Gpu {
    /// As `nvidia-smi` numbers it.
    pub position: u32,
    /// Of a MIG instance, within that GPU.
    instance: Option<u32>,
    pub uuid: String,
    pub name: String,
    pub total_bytes: Option<u64>,
}

/// Each figure is `None` where the device does not give it.
#[derive(Default)]
pub struct Reading {
    pub used_bytes: Option<u64>,
    /// Since the driver was loaded.
    pub millijoules: Option<u64>,
    /// Inside a container these are the host's ids, so they are only ever compared with each other.
    pub processes: Option<BTreeSet<u32>>,
}

pub struct Driver {
    nvml: Nvml,
    pub version: Option<String>,
    pub gpus: Vec<Gpu>,
}

fn describe(device: &Device<'_>, position: u32, instance: Option<u32>) -> Result<Gpu, NvmlError> {
    let (uuid, name) = (device.uuid()?, device.name()?);
    Ok(Gpu { position, instance, uuid, name, total_bytes: device.memory_info().ok().map(|memory| memory.total) })
}

/// A GPU in MIG mode is usable only as its instances.
fn list(nvml: &Nvml) -> Result<Vec<Gpu>, NvmlError> {
    let mut gpus = Vec::new();
    for position in 0..nvml.device_count()? {
        let device = match nvml.device_by_index(position) {
            Err(NvmlError::NoPermission) => continue,
            device => device?,
        };
        if device.mig_mode().is_ok_and(|mode| mode.current != 0) {
            for instance in 0..device.mig_device_count()? {
                let handle = device.mig_device_by_index(instance).ok();
                gpus.extend(handle.map(|handle| describe(&handle, position, Some(instance))).transpose()?);
            }
        } else {
            gpus.push(describe(&device, position, None)?);
        }
    }
    Ok(gpus)
}

impl Driver {
    /// The error says why the machine shows no GPU.
    pub fn load() -> Result<Self, String> {
        let explain = |error| match error {
            NvmlError::LibloadingError(_) => "NVIDIA's driver library, libnvidia-ml.so.1, is not installed".to_owned(),
            other => format!("NVIDIA's driver does not answer: {other}"),
        };
        let nvml = Nvml::init().map_err(explain)?;
        Ok(Self { version: nvml.sys_driver_version().ok(), gpus: list(&nvml).map_err(explain)?, nvml })
    }

    pub fn read(&self, gpu: &Gpu) -> Reading {
        let whole = self.nvml.device_by_index(gpu.position);
        let device = whole
            .and_then(|whole| gpu.instance.map(|instance| whole.mig_device_by_index(instance)).unwrap_or(Ok(whole)));
        let Ok(device) = device else { return Reading::default() };
        let processes = device.running_compute_processes().ok();
        Reading {
            used_bytes: device.memory_info().ok().map(|memory| memory.used),
            // The counter is the whole card's, of which an instance has only a part.
            millijoules: device.total_energy_consumption().ok().filter(|_| gpu.instance.is_none()),
            processes: processes.map(|processes| processes.iter().map(|process| process.pid).collect()),
        }
    }
}
