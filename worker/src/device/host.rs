//! The resident memory of this process and of the servers that it launched.

use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Finding a server's children means listing every process, so it is done less often than reading them.
const SEARCH_EVERY: Duration = Duration::from_secs(2);

pub struct HostMemory {
    system: Option<System>,
    family: Vec<Pid>,
    /// When the family was found, and for which servers.
    searched: Option<(Instant, Vec<u32>)>,
}

impl HostMemory {
    pub fn new() -> Self {
        Self { system: System::new().ok(), family: Vec::new(), searched: None }
    }

    /// `servers` are process ids. Pages that processes share count once for each.
    pub fn read(&mut self, servers: Vec<u32>) -> Option<u64> {
        let (system, nothing) = (self.system.as_mut()?, ProcessRefreshKind::nothing().without_tasks());
        let is_fresh = |(when, known): &(Instant, Vec<u32>)| *known == servers && when.elapsed() < SEARCH_EVERY;
        if !self.searched.as_ref().is_some_and(is_fresh) {
            self.family = servers.iter().copied().map(Pid::from_u32).collect();
            if !servers.is_empty() {
                system.refresh_processes_specifics(ProcessesToUpdate::All, true, nothing);
            }
            let mut next = 0;
            while let Some(parent) = self.family.get(next).copied() {
                let children = system.processes().values().filter(|process| process.parent() == Some(parent));
                let found: Vec<_> = children.map(|child| child.pid()).filter(|id| !self.family.contains(id)).collect();
                self.family.extend(found);
                next += 1;
            }
            self.family.push(Pid::from_u32(std::process::id()));
            self.searched = Some((Instant::now(), servers));
        }
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.family), true, nothing.with_memory());
        let bytes: u64 = self.family.iter().filter_map(|id| system.process(*id)).map(|process| process.memory()).sum();
        (bytes > 0).then_some(bytes)
    }
}
