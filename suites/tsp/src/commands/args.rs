//! The suite's commands and flags.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use rtin_suite::command::Json;

use crate::corpus::MOST_TOKENS;

#[derive(Subcommand)]
pub enum Command {
    /// Choose the recursion trigger's thresholds from a dev run of C4 and C5-forced
    Tune(Tune),
}

#[derive(Subcommand)]
pub enum Corpus {
    /// Print fresh TSP tasks, or mine a git clone for repository tasks
    Generate(Generate),
}

#[derive(Args)]
pub struct Tune {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Split {
    Dev,
    Heldout,
}

#[derive(Args)]
pub struct Generate {
    /// synthesis, artifact, planning or closure, or with --git repository. May be repeated [default: the first four]
    #[arg(long)]
    pub family: Vec<String>,
    /// Tasks of each family, or for closure pairs of twins; with --git, the most
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// easy, medium, hard, frontier, large, long or extreme [default: the first four in turn]
    #[arg(long)]
    pub tier: Option<String>,
    /// The sources' length, at four bytes a token [default: the tier's, or with --git up to 64000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_TOKENS)))]
    pub tokens: Option<u32>,
    /// From 0, where what belongs together is in one source, to 1 [default: 0, 0.5 and 1 in turn]
    #[arg(long, value_name = "X")]
    pub coupling: Option<f64>,
    /// Whose scenarios to draw from, or with --git the tasks' split
    #[arg(long, value_enum, default_value = "dev")]
    pub split: Split,
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// A clone to mine, newest commit first. It is only read
    #[arg(long, value_name = "DIR", conflicts_with_all = ["tier", "coupling", "seed"])]
    pub git: Option<PathBuf>,
    /// A command that runs the clone's tests [default: each Python test, by pytest or else unittest]
    #[arg(long, value_name = "COMMAND", requires = "git")]
    pub test: Option<String>,
    /// The limit on one run of its tests [default: 120]
    #[arg(long, value_name = "N", requires = "git", value_parser = clap::value_parser!(u32).range(1..=3600))]
    pub seconds: Option<u32>,
    /// Show the model how the commit changes the tests
    #[arg(long, requires = "git")]
    pub show_tests: bool,
}
