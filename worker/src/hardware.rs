//! What this machine is.

use rtin_core::pin::Hardware;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub fn host_name() -> Option<String> {
    System::host_name().ok()
}

pub fn describe() -> Hardware {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
    let cpu = system.as_ref().and_then(|system| system.cpus().first()).map(|cpu| cpu.brand().trim().to_owned());
    Hardware {
        os: std::env::consts::OS.to_owned(),
        architecture: std::env::consts::ARCH.to_owned(),
        cpu: cpu.filter(|brand| !brand.is_empty()),
        cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u32),
        memory_bytes: system.map(|system| system.total_memory()).filter(|bytes| *bytes > 0),
        accelerators: Vec::new(),
    }
}
