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
    /// Print fresh TSP tasks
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
    /// synthesis, artifact, planning or closure. May be repeated [default: all four]
    #[arg(long)]
    pub family: Vec<String>,
    /// Tasks of each family, or for closure pairs of twins
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// easy, medium, hard, frontier, large, long or extreme [default: the first four in turn]
    #[arg(long)]
    pub tier: Option<String>,
    /// The sources' length, at four bytes a token [default: the tier's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_TOKENS)))]
    pub tokens: Option<u32>,
    /// From 0, where what belongs together is in one source, to 1 [default: 0, 0.5 and 1 in turn]
    #[arg(long, value_name = "X")]
    pub coupling: Option<f64>,
    /// Whose scenarios to draw from
    #[arg(long, value_enum, default_value = "dev")]
    pub split: Split,
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
}
