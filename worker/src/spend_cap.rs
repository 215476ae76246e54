//! A limit on money, which holds across restarts.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

pub struct SpendCap {
    limit_usd: f64,
    path: PathBuf,
    account: Mutex<Account>,
    settled: Notify,
}

struct Account {
    file: std::fs::File,
    /// Settled costs, and the most that each call in flight can cost. After a crash, all of it counts as spent.
    committed_usd: f64,
    calls_in_flight: u32,
}

impl Account {
    fn add(&mut self, usd: f64) -> io::Result<()> {
        self.committed_usd += usd;
        // A fixed width lets one write replace the last.
        self.file.write_all_at(format!("{:24.9}\n", self.committed_usd).as_bytes(), 0)
    }
}

/// The most that one call can cost. Unless it is settled for less, all of it is spent.
pub struct Reservation<'a> {
    cap: &'a SpendCap,
    usd: f64,
}

impl SpendCap {
    /// The file at `path` holds the dollars spent so far. `known_usd` is a floor, for when that file was lost.
    pub fn open(path: &Path, limit_usd: f64, known_usd: f64) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().write(true).create(true).truncate(false).open(path)?.into_file();
        let committed_usd = match fs_err::read_to_string(path)?.trim() {
            "" => 0.0,
            text => text.parse().map_err(|_| io::Error::other(format!("{} holds no amount", path.display())))?,
        };
        let account = Mutex::new(Account { file, committed_usd: known_usd.max(committed_usd), calls_in_flight: 0 });
        Ok(Self { limit_usd, path: path.to_owned(), account, settled: Notify::new() })
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits while calls in flight may still leave room. The error says why no call can be made.
    pub(crate) async fn reserve(&self, usd: f64) -> Result<Reservation<'_>, String> {
        loop {
            let settled = self.settled.notified();
            {
                let mut account = self.account();
                if account.committed_usd + usd <= self.limit_usd {
                    account.add(usd).map_err(|error| format!("cannot write {}: {error}", self.path.display()))?;
                    account.calls_in_flight += 1;
                    return Ok(Reservation { cap: self, usd });
                }
                if account.calls_in_flight == 0 {
                    let (spent, limit) = (account.committed_usd, self.limit_usd);
                    return Err(format!(
                        "the spending cap is reached: ${spent:.4} of ${limit} is spent, and the next call could cost \
                         ${usd:.4}; raise `max_spend_usd` to go on"
                    ));
                }
            }
            settled.await;
        }
    }
}

impl Reservation<'_> {
    pub fn settle(self, usd: f64) {
        if let Err(error) = self.cap.account().add(usd - self.usd) {
            tracing::warn!("cannot write {}: {error}", self.cap.path.display());
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.cap.account().calls_in_flight -= 1;
        self.cap.settled.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_waits_for_room_and_spending_outlives_the_process() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spent");
        let cap = SpendCap::open(&path, 1.0, 0.0).unwrap();
        let first = cap.reserve(0.75).await.unwrap();
        let (second, ()) = tokio::join!(cap.reserve(0.5), async { first.settle(0.25) });
        drop(second.unwrap());

        let reopened = SpendCap::open(&path, 1.0, 0.0).unwrap();
        assert!(reopened.reserve(0.5).await.is_err_and(|cause| cause.contains("$0.7500 of $1")));
        assert!(reopened.reserve(0.25).await.is_ok());
    }
}
