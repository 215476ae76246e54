//! A scratch folder in which the real binary runs, with no settings or keys of the user's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::eventually;

pub struct Machine {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Machine {
    /// The folder is on the build's disk, since /tmp may be memory, where a sync costs nothing.
    pub fn new() -> Self {
        Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), variables: Vec::new() }
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    pub fn variable(&self, name: &str) -> String {
        self.variables.iter().rfind(|(own, _)| own == name).unwrap().1.clone()
    }

    pub fn unset_variable(&mut self, name: &str) {
        self.variables.retain(|(own, _)| own != name);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, text.replacen(old, new, 1));
    }

    /// Every file below the folder, by the name that `write` takes.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let files = files_below(&self.path(folder)).into_iter();
        files.map(|(name, bytes)| (format!("{folder}/{name}"), bytes)).collect()
    }

    /// `arguments` are parted at spaces.
    pub fn start(&self, arguments: &str) -> Process {
        self.spawn(Command::new(env!("CARGO_BIN_EXE_rtinctl")), arguments)
    }

    pub fn start_program(&self, command: &str) -> Process {
        let (program, arguments) = command.split_once(' ').unwrap();
        self.spawn(Command::new(program), arguments)
    }

    /// `script` is a shell's, in which `$0` is the binary.
    pub fn start_in_shell(&self, script: &str) -> Process {
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", script, env!("CARGO_BIN_EXE_rtinctl")]);
        self.spawn(shell, "--")
    }

    /// For this process alone, `folder` is a disk of 4 MiB. Returns that disk's path as others see it.
    pub fn start_on_small_disk(&self, folder: &str, arguments: &str) -> (Process, PathBuf) {
        fs::create_dir_all(self.path(folder)).unwrap();
        let mut command = Command::new("unshare");
        let mount = format!("mount -t tmpfs -o size=4m tmpfs {folder} && exec \"$0\" \"$@\"");
        command.args(["--map-root-user", "--mount", "sh", "-c", &mount, env!("CARGO_BIN_EXE_rtinctl")]);
        let process = self.spawn(command, arguments);
        let disk = format!("/proc/{}/cwd/{folder}", process.id()).into();
        (process, disk)
    }

    fn spawn(&self, mut command: Command, arguments: &str) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        for (name, _) in std::env::vars_os()
            .filter(|(name, _)| ["RTIN_", "OTEL_", "AWS_"].iter().any(|own| name.to_string_lossy().starts_with(own)))
        {
            command.env_remove(name);
        }
        command
            .args(arguments.split(' '))
            .current_dir(self.folder.path())
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env("RTIN_STATE_DIR", self.path("state"))
            .env("RTIN_SETTINGS", "/dev/null")
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        Process { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// A coordinator on a free port, which later commands on this machine use.
    pub fn start_coordinator(&mut self, flags: &str) -> Process {
        let mut coordinator =
            self.start(format!("coordinator --listen 127.0.0.1:0 --data coordinator {flags}").trim_end());
        let line = coordinator.wait_for_log("listening on ");
        self.set_variable("RTIN_COORDINATOR", line.split(' ').next().unwrap());
        coordinator
    }

    pub fn wait_for_status(&self, text: &str) {
        super::wait_until(text, || self.ok("status").stdout.contains(text));
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).wait()
    }

    pub fn ok(&self, arguments: &str) -> Ended {
        self.run(arguments).exits(0)
    }

    pub fn rows(&self, bundle: &str) -> Vec<Value> {
        self.ok(&format!("export {bundle}")).json_lines()
    }

    pub fn report(&self, bundle: &str) -> Value {
        self.ok(&format!("report {bundle} --json --no-html")).json()
    }

    /// The ids of the tasks with a completed row in the ledger so far.
    pub fn completed_tasks(&self, bundle: &str) -> Vec<String> {
        let rows = if self.path(bundle).join("ledger").exists() { self.rows(bundle) } else { Vec::new() };
        let completed = rows.iter().filter(|row| row["outcome"] == "completed");
        completed.map(|row| row["task_id"].as_str().unwrap().to_owned()).collect()
    }
}

/// Writes to the disk until it refuses. Returns the file to remove.
pub fn fill(disk: &Path) -> PathBuf {
    let refusal = fs::write(disk.join("filler"), vec![0; 8 << 20]).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::StorageFull);
    disk.join("filler")
}

/// What two runs of one study must agree on.
pub fn without_place_and_time(mut rows: Vec<Value>) -> Vec<Value> {
    const OWN: [&str; 5] = ["worker", "attempts", "trace_id", "peak_host_bytes", "peak_concurrent_calls"];
    for row in &mut rows {
        row.as_object_mut().unwrap().retain(|name, _| !OWN.contains(&name.as_str()) && !name.ends_with("_time_ms"));
    }
    rows
}

pub fn files_below(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(
                files_below(&entry.path()).into_iter().map(|(inner, bytes)| (format!("{name}/{inner}"), bytes)),
            );
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// The rest of the first line on stderr that has this text.
    pub fn wait_for_log(&mut self, text: &str) -> String {
        eventually(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let log = fs::read_to_string(&self.stderr).unwrap();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || !has_ended, "it ended without saying `{text}`:\n{log}");
            rest.map(|(rest, _)| rest.to_owned())
        })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn id(&self) -> u64 {
        self.child.id().into()
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    /// kill -9, which must find the process alive.
    pub fn kill(self) {
        self.signal("KILL");
        assert_eq!(self.wait().code, None);
    }

    /// The most memory that it has held, in bytes. `None` once it has ended.
    pub fn peak_bytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    }

    pub fn wait(mut self) -> Ended {
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| fs::read_to_string(file).unwrap());
        Ended { code: status.code(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.stderr).unwrap_or_default();
            eprintln!("{}", &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}

pub struct Ended {
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
