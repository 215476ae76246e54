//! The limit on open files, which a shell often sets far below what the system allows.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use rtin_suite::command::bad_input;

/// Ledgers, spools, logs and the coordinator's connections.
const BESIDE_CALLS: u64 = 128;
/// macOS takes no more than this when the hard limit is infinite.
const WITHOUT_A_HARD_LIMIT: u64 = 10_240;

/// Where this fails, [`require_room_for`] says so.
pub fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current.map(|current| current.max(maximum.unwrap_or(WITHOUT_A_HARD_LIMIT)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: raised, maximum });
}

/// Each call in flight holds a connection.
pub fn require_room_for(calls: u64) -> anyhow::Result<()> {
    let needed = calls + calls / 4 + BESIDE_CALLS;
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < needed => Err(bad_input(format!(
            "{calls} slots need {needed} open files, and the limit is {limit}; lower `slots`, or raise `ulimit -Hn`"
        ))),
        _ => Ok(()),
    }
}
