//! A launched server, as its worker sees it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rtin_core::text::excerpt;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::supervise::{Order, SUPERVISE, this_program};

const LINES_QUOTED: usize = 12;
const LONGEST_LINE: u64 = 16 << 10;
/// The log is then moved aside, in place of the one before.
const LOG_BYTES: u64 = 32 << 20;
/// A process that is stuck in the GPU's driver cannot be killed.
const LONGEST_STOP: Duration = Duration::from_secs(30);

pub struct Process {
    pub group: u32,
    supervisor: Child,
    /// The supervisor stops the server when this closes.
    lifeline: Option<ChildStdin>,
    reports: Lines<BufReader<ChildStdout>>,
    copying: JoinHandle<()>,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    log: PathBuf,
}

/// A log that cannot be written must not stop the server, so its output is read to the end regardless.
async fn copy_log(output: ChildStderr, path: PathBuf, key: String, last_lines: Arc<Mutex<VecDeque<String>>>) {
    let open = || std::fs::File::options().create(true).append(true).open(&path).ok();
    let (mut output, mut file, mut bytes) = (BufReader::new(output), open(), Vec::new());
    let mut written = std::fs::metadata(&path).map_or(0, |about| about.len());
    while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await.is_ok_and(|count| count > 0) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).replace(&key, "[key]");
        if written > LOG_BYTES {
            let _ = std::fs::rename(&path, path.with_extension("old"));
            (file, written) = (open(), 0);
        }
        written += line.len() as u64;
        let _ = file.as_mut().map(|file| file.write_all(line.as_bytes()));
        let mut last_lines = last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        last_lines.extend(Some(line.trim_end()).filter(|line| !line.is_empty()).map(|line| excerpt(line, 300)));
        if last_lines.len() > LINES_QUOTED {
            last_lines.pop_front();
        }
    }
}

impl Process {
    /// The server's output is added to `log`, without `key`.
    pub async fn launch(order: &Order, log: &Path, key: &str) -> io::Result<Self> {
        log.parent().into_iter().try_for_each(fs_err::create_dir_all)?;
        let mut supervisor = Command::new(this_program()?)
            .arg(SUPERVISE)
            // Ctrl-C is for the worker, which lets its rows finish.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = supervisor.stdin.take().zip(supervisor.stdout.take()).zip(supervisor.stderr.take());
        let ((mut lifeline, reports), output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let last_lines = Arc::default();
        let copying = tokio::spawn(copy_log(output, log.to_owned(), key.to_owned(), Arc::clone(&last_lines)));
        lifeline.write_all(format!("{}\n", serde_json::to_string(order)?).as_bytes()).await?;
        let mut reports = BufReader::new(reports).lines();
        let group = reports.next_line().await?.and_then(|line| line.parse().ok());
        let group = group.ok_or_else(|| io::Error::other("the server's supervisor did not start"))?;
        Ok(Self { group, supervisor, lifeline: Some(lifeline), reports, copying, last_lines, log: log.to_owned() })
    }

    /// Waits until the server ends, and says how. Dropping the future loses nothing.
    pub async fn ended(&mut self) -> String {
        let status = self.reports.next_line().await.ok().flatten();
        status.map_or_else(|| "it lost its supervisor".to_owned(), |status| format!("it ended ({status})"))
    }

    /// Returns the server's last words, and where the rest are.
    pub async fn stop(mut self) -> String {
        self.lifeline = None;
        let waited = tokio::time::timeout(LONGEST_STOP, self.supervisor.wait()).await;
        if !matches!(waited, Ok(Ok(status)) if status.success()) {
            let _ = Pid::from_raw(self.group as i32).map(|group| kill_process_group(group, Signal::KILL));
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), &mut self.copying).await;
        let last_lines = self.last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        let quoted: String = last_lines.iter().map(|line| format!("\n  {line}")).collect();
        format!("Its log is {}, which ends:{quoted}", self.log.display())
    }
}
