//! A suite is a protocol with its own tasks, solvers, scorers, report sections and commands. `docs/extending.md`
//! describes the parts. Nothing else in rtinctl names one, but for the list in `cli/src/suites.rs`.

pub mod command;
pub mod console;

use std::sync::Arc;

use async_trait::async_trait;
use clap::{ArgMatches, Command};
use rtin_analysis::suite::SuiteAnalysis;
use rtin_core::embedder::Embedder;
use rtin_core::sandbox::Sandbox;
use rtin_eval::runner::SuiteRunner;
use rtin_eval::templates::PromptFiles;
use rtin_planner::TomlFile;
use rtin_planner::suite::{EmbedderChoice, Planners, SuitePlanner};

#[async_trait(?Send)]
pub trait Suite: SuitePlanner + SuiteRunner + SuiteAnalysis {
    /// The studies that `init` writes: each one's path, and its text.
    fn examples(&self) -> &'static [(&'static str, &'static str)];

    /// The folder that `init --prompts` writes, and its files.
    fn prompts(&self) -> (&'static str, PromptFiles);

    fn add_commands(&self, rtinctl: Command) -> Command;

    /// `None` when the command is not this suite's.
    async fn run_command(&self, matches: &ArgMatches, host: &dyn Host) -> Option<anyhow::Result<()>>;
}

/// What a suite's commands can ask of the program around them.
#[async_trait(?Send)]
pub trait Host {
    fn planners(&self) -> Planners;

    fn sandbox(&self) -> anyhow::Result<Arc<dyn Sandbox>>;

    /// Downloads the model if need be. `study` is the file that names it.
    async fn embedder(&self, choice: &EmbedderChoice, study: Option<&TomlFile>) -> anyhow::Result<Box<dyn Embedder>>;
}

/// The named files of `examples/`, for [`Suite::examples`] in a crate that lies in `suites/`.
#[macro_export]
macro_rules! examples {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/", $name)))),+]
    };
}
