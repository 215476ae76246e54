//! What a command's processes use together. The kernel's own limits bind only one process or one file.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rtin_core::sandbox::{Limits, Resource};
use rustix::process::Pid;

/// What an empty file is charged, so that their number is bounded too.
const LEAST_FILE_BYTES: u64 = 4096;

pub struct Watch<'a> {
    pub group: Pid,
    pub limits: Limits,
    pub folders: &'a [PathBuf],
    pub outputs: &'a [PathBuf],
}

fn bytes_on_disk(file: &Metadata) -> u64 {
    (file.blocks() * 512).max(LEAST_FILE_BYTES)
}

/// Far cheaper than reading each process's status. rustix cannot return the group 0 of a kernel thread.
#[allow(unsafe_code, reason = "it takes and returns an integer")]
fn is_in_group(process: i32, group: Pid) -> bool {
    unsafe { libc::getpgid(process) == group.as_raw_nonzero().get() }
}

impl Watch<'_> {
    fn fills_disk(&self, bytes: u64) -> bool {
        bytes >= u64::from(self.limits.disk_mib) << 20
    }

    pub fn exceeded_by_processes(&self) -> Option<Resource> {
        let all = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let members = all.filter(|id| is_in_group(*id, self.group));
        let members: Vec<_> = members.filter_map(|id| Stat::from_file(format!("/proc/{id}/stat")).ok()).collect();
        if members.iter().map(|stat| stat.num_threads).sum::<i64>() > self.limits.processes.into() {
            return Some(Resource::Processes);
        }
        if members.iter().map(|stat| stat.rss).sum::<u64>() * rustix::param::page_size() as u64
            > u64::from(self.limits.memory_mib) << 20
        {
            return Some(Resource::Memory);
        }
        // A deleted file takes room for as long as it is open.
        let open = members.iter().flat_map(|stat| fs::read_dir(format!("/proc/{}/fd", stat.pid))).flatten().flatten();
        let deleted = open.flat_map(|entry| fs::metadata(entry.path())).filter(|file| file.nlink() == 0);
        let deleted: HashMap<_, _> = deleted.map(|file| (file.ino(), bytes_on_disk(&file))).collect();
        self.fills_disk(deleted.values().sum()).then_some(Resource::Disk)
    }

    pub fn exceeded_by_files(&self) -> Option<Resource> {
        let printed: u64 = self.outputs.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
        if printed > u64::from(self.limits.output_kib) << 10 {
            return Some(Resource::Output);
        }
        let mut total = 0;
        for entry in self.folders.iter().flat_map(walkdir::WalkDir::new) {
            total += match entry.and_then(|entry| entry.metadata()) {
                Ok(file) => bytes_on_disk(&file),
                Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => 0,
                // A folder that cannot be read could hide any amount.
                Err(_) => return Some(Resource::Disk),
            };
            if self.fills_disk(total) {
                return Some(Resource::Disk);
            }
        }
        None
    }
}
