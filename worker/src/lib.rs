//! Takes leases from a coordinator, runs their rows through the meter, and signs, spools and uploads the results.

mod attempt;
mod backlog;
pub mod device;
mod hardware;
mod health;
mod hosted;
mod material;
mod meter;
mod peaks;
pub mod program;
pub mod sandbox;
mod session;
mod shutdown;
mod spend_cap;
mod spool;
mod worker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rtin_core::keys::SecretKey;
use rtin_core::pin::Build;
use rtin_core::sandbox::Sandbox;
use rtin_proto::address::Coordinators;

pub use crate::hardware::{available_memory, host_name};
pub use crate::hosted::Hosted;
pub use crate::meter::Judge;
pub use crate::spend_cap::SpendCap;
pub use crate::worker::run;

pub struct Config {
    pub name: String,
    pub key: SecretKey,
    pub build: Build,
    pub coordinators: Coordinators,
    /// A folder for rows that await the coordinator's answer. No other worker may use it.
    pub spool: PathBuf,
    /// With none, the worker only uploads its spool.
    pub models: Vec<Hosted>,
    pub monitor: Arc<device::Monitor>,
    pub sandbox: Arc<dyn Sandbox>,
    pub suites: rtin_eval::runner::Runners,
    /// Whether to run conditions that are a study's own programs.
    pub runs_programs: bool,
    /// The variables that a program may ask for by name, with their values.
    pub program_secrets: BTreeMap<String, String>,
    /// Takes the place of the study's seed, in a reproduction.
    pub fresh_seed: Option<u64>,
    /// How long rows in flight get to finish once the worker is told to stop.
    pub drain: std::time::Duration,
    /// Whether to tell the coordinator what the worker warns of. There is no need where both print to one terminal.
    pub sends_notices: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// No row can succeed until a person acts. Every row was reported or handed back first.
    #[error("{0}")]
    Halted(String),
    #[error("the coordinator refused this worker: {0}")]
    Refused(String),
}
