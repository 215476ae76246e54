//! The signals by which a worker stops.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock, PoisonError};

use tokio_util::sync::CancellationToken;

/// So many rows that fail with no result between them show the server to be at fault.
const ROWS_IN_AN_OUTAGE: usize = 8;

#[derive(Default)]
pub struct Brakes {
    /// No new row starts.
    pub draining: CancellationToken,
    /// Calls in flight are abandoned.
    pub interrupted: CancellationToken,
    cause: OnceLock<String>,
    failing: Mutex<Failing>,
}

#[derive(Default)]
struct Failing {
    rows: HashSet<(String, u32)>,
    has_had_a_result: bool,
}

impl Brakes {
    /// Stops the worker for a cause that no row is to blame for.
    pub fn halt(&self, cause: &str) {
        self.cause.get_or_init(|| cause.to_owned());
        self.draining.cancel();
    }

    pub fn on_result(&self) {
        *self.failing.lock().unwrap_or_else(PoisonError::into_inner) =
            Failing { rows: HashSet::new(), has_had_a_result: true };
    }

    /// Returns whether the fault is part of an outage, and so should cost the row nothing. Rows that fail by themselves
    /// gather at the end of a run, so later attempts are no sign of one.
    pub fn on_fault(&self, run_id: &str, row: u32, attempt: u32) -> bool {
        let mut failing = self.failing.lock().unwrap_or_else(PoisonError::into_inner);
        if attempt == 1 || !failing.has_had_a_result {
            failing.rows.insert((run_id.to_owned(), row));
        }
        failing.rows.len() >= ROWS_IN_AN_OUTAGE
    }

    pub fn cause(&self) -> Option<&String> {
        self.cause.get()
    }
}
