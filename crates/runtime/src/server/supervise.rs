//! The process between a worker and its server. It ends the server's whole process group when the worker lets go of
//! it, as a worker does even by being killed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

pub(super) const SUPERVISE: &str = "--server-supervise";
const BECOME: &str = "--server-become";
const ORDER: &str = "RTIN_SERVER_ORDER";
/// How long a server has to free its shared memory.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

/// On Linux it still names this program after an upgrade has replaced the file.
pub(super) fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Plays a supervisor or a server, if the arguments ask for it. `main` must call this before it starts a thread.
pub fn play_part() -> Option<ExitCode> {
    let played = match std::env::args_os().nth(1)?.to_str()? {
        SUPERVISE => supervise(),
        BECOME => become_server(),
        _ => return None,
    };
    Some(played.map_or_else(
        |error| {
            let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// Reads the order from stdin. Prints the server's process id and, if it ends by itself, how.
fn supervise() -> io::Result<()> {
    let mut order = String::new();
    io::stdin().read_line(&mut order)?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut server = Command::new(this_program()?)
        .arg(BECOME)
        .env(ORDER, order)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .spawn()?;
    let group = Pid::from_child(&server);
    let tell = |line: String| drop(io::Write::write_all(&mut io::stdout(), line.as_bytes()));
    tell(format!("{}\n", server.id()));

    let (lifeline, cut) = mpsc::channel::<()>();
    std::thread::Builder::new().spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        drop(lifeline);
    })?;
    let mut told_to_stop: Option<Instant> = None;
    loop {
        if let Some(status) = server.try_wait()? {
            tell(format!("{status}\n"));
            break;
        }
        match told_to_stop {
            Some(since) if since.elapsed() >= GRACE => break,
            Some(_) => std::thread::sleep(POLL),
            None if cut.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) => {}
            None => {
                let _ = process::kill_process_group(group, Signal::TERM);
                told_to_stop = Some(Instant::now());
            }
        }
    }
    let _ = process::kill_process_group(group, Signal::KILL);
    while process::wait(WaitOptions::NOHANG).is_ok() {
        strays().for_each(|stray| _ = process::kill_process(stray, Signal::KILL));
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Processes that left the server's group come to the supervisor when their parents die. Only Linux lists them.
fn strays() -> impl Iterator<Item = Pid> {
    let listed =
        std::fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id())).unwrap_or_default();
    listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect::<Vec<_>>().into_iter()
}

fn become_server() -> io::Result<()> {
    // For when the supervisor is killed together with the worker.
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let order: Order = serde_json::from_str(&std::env::var(ORDER).map_err(io::Error::other)?)?;
    let mut server = Command::new(&order.program);
    // llama-server reads any of its flags from the environment, where no pin would see it.
    let is_withheld = |name: &str| name.starts_with("RTIN_") || name.starts_with("LLAMA_ARG_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_withheld)) {
        server.env_remove(name);
    }
    let error = server.args(&order.args).envs(&order.environment).exec();
    Err(io::Error::other(format!("{} cannot be run: {error}", order.program.display())))
}
