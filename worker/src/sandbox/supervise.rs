//! Lays out a job's tree, runs its commands, stops one that passes a limit, and leaves nothing behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rtin_core::sandbox::{Ending, Ran, Resource, SandboxError, is_tree_path};
use rustix::process::{self, Gid, Pid, Signal, Uid, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::confine::{self, Cell};
use super::usage::Watch;
use super::{Answer, Order, THIS_PROGRAM, switchboard};

const NOBODY: u32 = 65534;
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
const EXIT_POLL: Duration = Duration::from_millis(2);
const USAGE_POLL: Duration = Duration::from_millis(50);
/// Jobs with an endpoint run by the dozen, so each is looked at less often.
const CROWD_SLOWDOWN: u32 = 5;

static LIFELINE_IS_CUT: AtomicBool = AtomicBool::new(false);

pub fn main() -> ExitCode {
    let answer = serve().unwrap_or_else(|error| Err(SandboxError::Failed(error.to_string())));
    if serde_json::to_writer(io::stdout(), &answer).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve() -> io::Result<Answer> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let unavailable = |what: String| Ok(Err(SandboxError::Unavailable(what)));
    if let Err(error) = give_up_root(order.job.endpoint.is_some() && order.settings.readable().any(is_closed_to_others))
    {
        return unavailable(format!("the sandbox cannot give up root ({error}); run the worker as another user"));
    }
    process::set_child_subreaper(Some(process::getpid()))?;
    std::thread::Builder::new().spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        LIFELINE_IS_CUT.store(true, Ordering::Relaxed);
    })?;
    if let Err(error) = order.job.endpoint.map_or(Ok(()), switchboard::install) {
        return unavailable(format!(
            "the sandbox cannot lead a program to its endpoint ({error}); it needs seccomp's notifications"
        ));
    }
    let private = Permissions::from_mode(0o700);
    let folder = match tempfile::Builder::new().prefix("rtinctl-job-").permissions(private).tempdir_in(&order.scratch) {
        Ok(folder) => folder,
        Err(error) => {
            return unavailable(format!(
                "the sandbox has no folder to work in ({error}); set TMPDIR to a folder in which any user can write"
            ));
        }
    };
    let answer = run_job(&order, folder.path());
    open_up(folder.path());
    answer
}

fn is_closed_to_others(path: &Path) -> bool {
    path.ancestors().flat_map(fs::metadata).any(|about| about.is_dir() && about.permissions().mode() & 1 == 0)
}

/// This acts on one thread, so it comes before there are others. `keeps_search` is for a toolchain in root's home: the
/// job may then pass through any folder, and Landlock alone decides what it reads.
fn give_up_root(keeps_search: bool) -> io::Result<()> {
    if !process::geteuid().is_root() {
        return Ok(());
    }
    let search = CapabilitySet::DAC_READ_SEARCH;
    let keeps_search = keeps_search && thread::capabilities(None)?.permitted.contains(search);
    let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    thread::set_keep_capabilities(keeps_search)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    if keeps_search {
        thread::set_capabilities(None, CapabilitySets { effective: search, permitted: search, inheritable: search })?;
        thread::configure_capability_in_ambient_set(search, true)?;
    }
    Ok(())
}

/// A job may have made folders that their owner cannot empty.
fn open_up(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
}

fn run_job(Order { job, settings, neighbours, .. }: &Order, folder: &Path) -> io::Result<Answer> {
    let (tree, home) = (folder.join("tree"), folder.join("home"));
    let within = |path: &String| match is_tree_path(path) {
        true => Ok(tree.join(path)),
        false => Err(io::Error::other(format!("{path:?} is not a path within the tree"))),
    };
    let writable = job.writable.iter().map(within).chain([Ok(home.clone())]).collect::<io::Result<Vec<_>>>()?;
    writable.iter().chain([&tree]).try_for_each(fs::create_dir_all)?;
    for (path, file) in &job.tree {
        let path = within(path)?;
        path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(&path, file.bytes().map_err(io::Error::other)?)?;
        fs::set_permissions(&path, Permissions::from_mode(if file.is_executable() { 0o755 } else { 0o644 }))?;
    }

    let search = settings.path.iter().cloned().chain(SYSTEM_PATH.map(PathBuf::from));
    let search = std::env::join_paths(search).map_err(io::Error::other)?.to_string_lossy().into_owned();
    let home = home.to_string_lossy().into_owned();
    let fixed = [("PATH", &*search), ("HOME", &home), ("TMPDIR", &home), ("LANG", "C.UTF-8"), ("PYTHONHASHSEED", "0")];
    let fixed = fixed.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let mut cell = Cell {
        command: Vec::new(),
        environment: fixed.into_iter().chain(job.environment.clone()).collect(),
        readable: settings.readable().chain([tree.as_path()]).map(Path::to_owned).collect(),
        writable,
        outputs: ["stdout", "stderr"].map(|name| folder.join(name)),
        limits: job.limits,
        is_trial: job.is_trial,
        stdin: folder.join("stdin"),
        has_endpoint: job.endpoint.is_some(),
        neighbours: *neighbours,
    };
    fs::write(&cell.stdin, &job.stdin)?;
    let mut results = Vec::new();
    for command in &job.commands {
        cell.command = command.clone();
        match run_command(&cell, &tree, folder)? {
            Ok(ran) => results.push(ran),
            Err(refusal) => return Ok(Err(refusal)),
        }
    }
    Ok(Ok(results))
}

fn run_command(cell: &Cell, tree: &Path, folder: &Path) -> io::Result<Result<Ran, SandboxError>> {
    let (outputs, log) = (&cell.outputs, |path| File::options().create(true).append(true).open(path));
    let (mut complaints, complain) = io::pipe()?;
    let mut child = Command::new(THIS_PROGRAM)
        .args([confine::FLAG, &serde_json::to_string(cell)?])
        .current_dir(tree)
        .process_group(0)
        .stdin(complain)
        .stdout(log(&outputs[0])?)
        .stderr(log(&outputs[1])?)
        .spawn()?;
    let group = Pid::from_child(&child);
    // The pipe closes when the command begins, so nothing in it comes from the model's code.
    let mut complaint = String::new();
    let watch = Watch { group, limits: cell.limits, folders: &cell.writable, outputs };
    let ending = complaints.read_to_string(&mut complaint).and_then(|_| follow(&mut child, &watch, cell.has_endpoint));
    // No process can leave the group, and orphans come to this one.
    let _ = process::kill_process_group(group, Signal::KILL);
    while process::wait(WaitOptions::empty()).is_ok() {}
    if !complaint.is_empty() {
        return Ok(Err(SandboxError::Unavailable(complaint)));
    }
    let ending = watch.exceeded_by_files().map_or(ending?, Ending::Stopped);
    let [stdout, stderr] = outputs.each_ref().map(|path| -> io::Result<String> {
        let mut bytes = Vec::new();
        File::open(path)?.take(u64::from(cell.limits.output_kib) << 10).read_to_end(&mut bytes)?;
        fs::remove_file(path)?;
        Ok(String::from_utf8_lossy(&bytes).replace(&*folder.to_string_lossy(), "/sandbox"))
    });
    Ok(Ok(Ran { ending, stdout: stdout?, stderr: stderr? }))
}

fn follow(child: &mut Child, watch: &Watch<'_>, has_endpoint: bool) -> io::Result<Ending> {
    let pace = if has_endpoint { CROWD_SLOWDOWN } else { 1 };
    let began = Instant::now();
    let mut measured = began;
    loop {
        if let Some(status) = child.try_wait()? {
            let ending = status.code().map_or(Ending::Signal(status.signal().unwrap_or(0)), Ending::Exit);
            return Ok(watch.exceeded_by_processes().map_or(ending, Ending::Stopped));
        }
        if LIFELINE_IS_CUT.load(Ordering::Relaxed) {
            // The worker keeps a program's time. In any other case it no longer listens.
            return if has_endpoint {
                Ok(Ending::Stopped(Resource::Time))
            } else {
                Err(io::ErrorKind::BrokenPipe.into())
            };
        }
        if !has_endpoint && began.elapsed().as_secs() >= watch.limits.seconds.into() {
            return Ok(Ending::Stopped(Resource::Time));
        }
        if measured.elapsed() >= USAGE_POLL * pace {
            if let Some(resource) = watch.exceeded_by_processes().or_else(|| watch.exceeded_by_files()) {
                return Ok(Ending::Stopped(resource));
            }
            measured = Instant::now();
        }
        std::thread::sleep(EXIT_POLL * pace);
    }
}
