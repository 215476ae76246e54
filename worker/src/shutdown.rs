//! The signals by which a worker stops.

use std::sync::OnceLock;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Shutdown {
    /// No new row starts.
    pub draining: CancellationToken,
    /// Calls in flight are abandoned.
    pub interrupted: CancellationToken,
    /// Rows that are waiting for their server give up.
    pub benched: Notify,
    cause: OnceLock<String>,
}

impl Shutdown {
    /// Stops the worker for a cause that no row is to blame for.
    pub fn halt(&self, cause: &str) {
        self.cause.get_or_init(|| cause.to_owned());
        self.draining.cancel();
    }

    pub fn cause(&self) -> Option<&String> {
        self.cause.get()
    }
}
