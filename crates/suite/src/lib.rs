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
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

#[async_trait(?Send)]
pub trait Suite: SuitePlanner + SuiteRunner + SuiteAnalysis {
    /// The studies that `init` writes: each one's path, and its text.
    fn examples(&self) -> &'static [(&'static str, &'static str)];

    /// The folder that `init --prompts` writes, and its files.
    fn prompts(&self) -> (&'static str, PromptFiles);

    fn schemas(&self) -> SuiteSchemas;

    fn add_commands(&self, rtinctl: Command) -> Command;

    /// `None` when the command is not this suite's.
    async fn run_command(&self, matches: &ArgMatches, host: &dyn Host) -> Option<anyhow::Result<()>>;
}

/// A suite's share of the JSON Schemas.
pub struct SuiteSchemas {
    /// Its own study keys.
    pub keys: Value,
    /// Its `[protocol]` table.
    pub protocol: Value,
    pub task: Value,
}

/// With no references, so that schemas can be merged.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().into()
}

impl SuiteSchemas {
    pub fn of<Keys: JsonSchema, Protocol: JsonSchema, Task: JsonSchema>() -> Self {
        Self { keys: schema_of::<Keys>(), protocol: schema_of::<Protocol>(), task: schema_of::<Task>() }
    }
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
