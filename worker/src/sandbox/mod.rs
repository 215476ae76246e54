//! Runs a model's code, or a study's, with no privilege, namespace or daemon, so that it also works in a restricted pod.
//!
//! The worker starts this program again as a supervisor, which starts it once more for each command. That last process
//! confines itself and becomes the command. `docs/sandbox.md` lists what it can and cannot do.

#[cfg(target_os = "linux")]
mod confine;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod supervise;
#[cfg(target_os = "linux")]
mod switchboard;
#[cfg(target_os = "linux")]
mod usage;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rtin_core::sandbox::{Deadline, Job, Ran, Sandbox, SandboxError};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

/// It still names this program after an upgrade has replaced the file.
const THIS_PROGRAM: &str = "/proc/self/exe";
const SUPERVISE: &str = "--sandbox-supervise";
/// The kernel's limit on threads counts a user's jobs together, and one must not fail because others have started.
const PROGRAM_THREADS: u64 = 8192;
const SYSTEM: [&str; 21] = [
    "/bin",
    "/lib",
    "/lib64",
    "/sbin",
    "/usr",
    "/etc/alternatives",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/ssl/openssl.cnf",
    // Root certificates, which HTTP clients load even for plain text.
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
];

/// The `[sandbox]` table of the settings file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Folders that jobs may read and run, besides the system's.
    pub read: Vec<PathBuf>,
    /// Folders to put first in `PATH`.
    pub path: Vec<PathBuf>,
    /// Jobs of tests at once.
    pub slots: Option<NonZeroU16>,
}

impl SandboxSettings {
    /// With the active one, if any, and the Python that it was made from.
    fn with_virtual_environment(mut self) -> Self {
        let active =
            ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(std::env::var_os).find(|value| !value.is_empty());
        if let Some(root) = active.map(PathBuf::from) {
            let python = root.join("bin/python").canonicalize().ok();
            self.path.push(root.join("bin"));
            self.read.extend(python.as_deref().and_then(|python| python.ancestors().nth(2)).map(Path::to_owned));
            self.read.push(root);
        }
        self
    }

    fn readable(&self) -> impl Iterator<Item = &Path> {
        SYSTEM.iter().map(Path::new).chain(self.read.iter().chain(&self.path).map(PathBuf::as_path))
    }
}

/// What a supervisor is sent.
#[derive(Serialize, Deserialize)]
struct Order {
    job: Job,
    settings: SandboxSettings,
    scratch: PathBuf,
    neighbours: u64,
}

type Answer = Result<Vec<Ran>, SandboxError>;

/// What one kind of job may read.
struct Reach {
    settings: SandboxSettings,
    /// Why no such job may run.
    refusal: Option<String>,
}

impl Reach {
    fn new(settings: SandboxSettings, private: &[&Path]) -> Self {
        let scratch = std::env::temp_dir();
        let exposure = |private: &Path| {
            let real = private.canonicalize().ok()?;
            let open = settings.readable().find(|open| open.canonicalize().is_ok_and(|open| real.starts_with(open)))?;
            Some(format!("jobs may read {}, and so could read {}; move one", open.display(), private.display()))
        };
        let refusal = match cfg!(target_os = "linux") {
            true => private.iter().copied().chain([scratch.as_path()]).find_map(exposure),
            false => Some("the sandbox needs Linux".to_owned()),
        };
        Self { settings, refusal }
    }
}

pub struct LocalSandbox {
    tests: Reach,
    programs: Reach,
    free_slots: Semaphore,
    has_run_programs: AtomicBool,
}

impl LocalSandbox {
    /// No job runs if it could read one of the `private` paths, or other jobs' files.
    pub fn new(settings: SandboxSettings, private: &[&Path]) -> Self {
        let free_slots = Semaphore::new(settings.slots.map_or(1, NonZeroU16::get).into());
        let programs = Reach::new(settings.clone().with_virtual_environment(), private);
        Self { tests: Reach::new(settings, private), programs, free_slots, has_run_programs: false.into() }
    }

    async fn ask_supervisor(
        &self,
        job: Job,
        settings: SandboxSettings,
        time_is_up: Deadline<'_>,
    ) -> std::io::Result<Answer> {
        let neighbours = if self.has_run_programs.load(Ordering::Relaxed) { PROGRAM_THREADS } else { 0 };
        let mut order = serde_json::to_vec(&Order { job, settings, scratch: std::env::temp_dir(), neighbours })?;
        order.push(b'\n');
        let mut supervisor = tokio::process::Command::new(THIS_PROGRAM)
            .arg(SUPERVISE)
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        // The supervisor stops its job when this closes, as it does if the row is dropped or the worker is killed.
        let mut lifeline = supervisor.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        lifeline.write_all(&order).await?;
        let mut ended = std::pin::pin!(supervisor.wait_with_output());
        let output = tokio::select! {
            output = &mut ended => output,
            () = time_is_up => {
                drop(lifeline);
                ended.await
            }
        };
        Ok(serde_json::from_slice(&output?.stdout)?)
    }
}

#[async_trait]
impl Sandbox for LocalSandbox {
    async fn run(&self, job: Job) -> Answer {
        self.run_until(job, Box::pin(std::future::pending())).await
    }

    async fn run_until(&self, job: Job, time_is_up: Deadline<'_>) -> Answer {
        let is_program = job.endpoint.is_some();
        let Reach { settings, refusal } = if is_program { &self.programs } else { &self.tests };
        if let Some(refusal) = refusal {
            return Err(SandboxError::Unavailable(refusal.clone()));
        }
        self.has_run_programs.fetch_or(is_program, Ordering::Relaxed);
        let _slot = if is_program { None } else { Some(self.free_slots.acquire().await) };
        self.ask_supervisor(job, settings.clone(), time_is_up)
            .await
            .map_err(|error| SandboxError::Failed(error.to_string()))?
    }
}

/// Plays a supervisor or a command, if the arguments ask for it. `main` must call this before it starts a thread.
pub fn play_part() -> Option<ExitCode> {
    #[cfg(target_os = "linux")]
    match std::env::args_os().nth(1)?.to_str()? {
        SUPERVISE => return Some(supervise::main()),
        confine::FLAG => return Some(confine::main()),
        _ => {}
    }
    None
}
