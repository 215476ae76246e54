//! What this machine is.

use rtin_core::pin::Hardware;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub fn host_name() -> Option<String> {
    System::host_name().ok()
}

/// The bytes that this process could still take.
pub fn available_memory() -> Option<u64> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram())).ok()?;
    let within_container = system.cgroup_limits().map(|limits| limits.total_memory);
    Some(within_container.unwrap_or(u64::MAX).min(system.available_memory())).filter(|bytes| *bytes > 0)
}

pub fn describe(accelerators: Vec<String>) -> Hardware {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
    let cpu = system.as_ref().and_then(|system| system.cpus().first()).map(|cpu| cpu.brand().trim().to_owned());
    Hardware {
        os: std::env::consts::OS.to_owned(),
        architecture: std::env::consts::ARCH.to_owned(),
        cpu: cpu.filter(|brand| !brand.is_empty()),
        cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u32),
        memory_bytes: system.map(|system| system.total_memory()).filter(|bytes| *bytes > 0),
        accelerators,
    }
}
