//! Gives up all that a test does not need, and then becomes the test's command.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use landlock::{
    ABI, Access, AccessFs, AccessNet, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use rtin_core::sandbox::Limits;
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

use super::filter;

pub const FLAG: &str = "--sandbox-confine";
/// The first that can keep signals inside the sandbox. An older kernel enforces what it knows of it.
const LANDLOCK: ABI = ABI::V6;
const OPEN_FILES: u64 = 1024;
const MOST_TASKS_ON_LINUX: u64 = 1 << 22;
/// What a shell gives for a program that it cannot find.
const NOT_RUN: u8 = 127;

type Failure = Box<dyn Error>;

#[derive(Serialize, Deserialize)]
pub struct Cell {
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Those of stdout and stderr, which a shell opens again as /dev/stderr.
    pub outputs: [PathBuf; 2],
    pub limits: Limits,
    pub is_trial: bool,
    pub stdin: PathBuf,
    pub has_endpoint: bool,
    /// Threads that this user's other jobs may start meanwhile.
    pub neighbours: u64,
}

/// Its stdin is a pipe to the supervisor, for the reason why the command cannot run here.
pub fn main() -> ExitCode {
    let Ok(supervisor) = io::stdin().as_fd().try_clone_to_owned() else { return ExitCode::FAILURE };
    become_command().unwrap_or_else(|reason| {
        let _ = write!(File::from(supervisor), "{reason}");
        ExitCode::FAILURE
    })
}

fn become_command() -> Result<ExitCode, Failure> {
    let cell: Cell = serde_json::from_str(&std::env::args().nth(2).unwrap_or_default())?;
    confine(&cell).map_err(|error| format!("this machine has no sandbox: {error}"))?;
    let (program, arguments) = cell.command.split_first().ok_or("a test has no command")?;
    let is_in_tree = program.contains('/') && !program.starts_with('/');
    let search = std::env::split_paths(cell.environment.get("PATH").map_or("", String::as_str));
    // One that cannot be read is not passed over, since the next of that name is another toolchain's.
    match search.map(|folder| folder.join(program)).find(|path| path.symlink_metadata().is_ok()) {
        _ if is_in_tree => {}
        None => {
            return Err(format!("the sandbox has no `{program}`; install it, or add its folder under [sandbox]").into());
        }
        Some(path) => drop(File::open(&path).map_err(|_| {
            format!(
                "the sandbox cannot read {}; add the folder that it lies in, or leads to, under [sandbox]",
                path.display()
            )
        })?),
    }
    if cell.is_trial {
        return Ok(ExitCode::SUCCESS);
    }
    let error = Command::new(program)
        .args(arguments)
        .env_clear()
        .envs(&cell.environment)
        .stdin(File::open(&cell.stdin)?)
        .exec();
    // A program of the tree's own is the patch's to break.
    if is_in_tree {
        writeln!(io::stderr(), "{program}: {error}")?;
        return Ok(NOT_RUN.into());
    }
    Err(format!("the sandbox cannot run `{program}`: {error}").into())
}

fn confine(cell: &Cell) -> Result<(), Failure> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::umask(Mode::RWXG | Mode::RWXO);
    limit_resources(cell.limits, cell.neighbours)?;
    let all = AccessFs::from_all(LANDLOCK);
    let status = Ruleset::default()
        .handle_access(all)?
        .handle_access(AccessNet::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(cell.readable.iter().chain([&cell.stdin]), AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(cell.writable.iter().chain(&cell.outputs), all))?
        .add_rules(path_beneath_rules(["/dev/null"], all))?
        .restrict_self()?;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. } if status.ruleset != RulesetStatus::NotEnforced => {
            filter::apply(effective_abi >= LANDLOCK, cell.has_endpoint)
        }
        _ => Err("it needs Landlock, which Linux has had since 5.13, to be turned on and not filtered out".into()),
    }
}

fn limit_resources(limits: Limits, neighbours: u64) -> io::Result<()> {
    let processes = u64::from(limits.processes);
    // The supervisor enforces the stated limits. These only bound what can happen between two of its looks.
    let bounds = [
        (Resource::Nproc, tasks_of_this_user()? + neighbours + 2 * processes),
        (Resource::Cpu, u64::from(limits.seconds) * processes + 1),
        (Resource::Data, u64::from(limits.memory_mib) << 21),
        (Resource::Fsize, (u64::from(limits.disk_mib) << 20).max((u64::from(limits.output_kib) << 10) + 1)),
        (Resource::Nofile, OPEN_FILES),
        (Resource::Core, 0),
    ];
    bounds.into_iter().try_for_each(|(resource, bound)| {
        let bound = Some(bound.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        Ok(process::setrlimit(resource, Rlimit { current: bound, maximum: bound })?)
    })
}

/// The kernel's limit counts this user's threads in every container, which /proc does not show. So this finds the
/// lowest limit under which one more can start.
fn tasks_of_this_user() -> io::Result<u64> {
    let maximum = process::getrlimit(Resource::Nproc).maximum;
    let (mut too_low, mut enough) = (0, maximum.unwrap_or(u64::MAX).min(MOST_TASKS_ON_LINUX));
    while too_low + 1 < enough {
        let limit = too_low.midpoint(enough);
        process::setrlimit(Resource::Nproc, Rlimit { current: Some(limit), maximum })?;
        let has_started = std::thread::Builder::new().spawn(|| ()).is_ok_and(|thread| thread.join().is_ok());
        *(if has_started { &mut enough } else { &mut too_low }) = limit;
    }
    Ok(enough)
}
