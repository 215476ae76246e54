//! The commands that take a study from a registered question to a published finding.

use std::path::PathBuf;

use clap::Args;

use super::{Address, Gate, Query, Report};
use rtin_suite::command::Json;

#[derive(Args)]
pub struct Register {
    /// The study file
    pub study: PathBuf,
    /// Also record the digest of its settings and tasks
    #[arg(long)]
    pub freeze: bool,
}

#[derive(Args)]
pub struct Review {
    /// The study file
    pub study: PathBuf,
    #[arg(long, value_name = "NAME")]
    pub reviewer: String,
    /// What was checked, and what was found
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

#[derive(Args)]
pub struct Runs {
    /// List this machine's, even if a coordinator is set
    #[arg(long)]
    pub local: bool,
    /// Fetch this finished run, verify the copy, and delete the coordinator's; it stays in the list
    #[arg(long, value_name = "RUN", conflicts_with = "local")]
    pub archive: Option<String>,
    /// Where to keep the archived run [default: runs/RUN]
    #[arg(long, value_name = "DIR", requires = "archive")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct PrintReport {
    #[command(flatten)]
    pub report: Report,
    /// Only write the page, and print its path [default: DIR/report.html]
    #[arg(long, value_name = "FILE", conflicts_with = "wanted")]
    pub html: Option<Option<PathBuf>>,
    /// Write no page
    #[arg(long, conflicts_with = "html")]
    pub no_html: bool,
    #[command(flatten)]
    pub gate: Gate,
}

#[derive(Args)]
pub struct View {
    /// A run's folder, or the id of a run on a cluster [default: the cluster's newest run]
    #[arg(value_name = "DIR|RUN")]
    pub run: Option<String>,
    /// On loopback [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    #[command(flatten)]
    pub address: Address,
}

#[derive(Args)]
pub struct Publish {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// A new or empty folder
    #[arg(long, visible_alias = "out", value_name = "DIR")]
    pub to: PathBuf,
}

#[derive(Args)]
pub struct Compare {
    /// A bundle's folder
    pub a: PathBuf,
    /// Another. Differences are B less A
    pub b: PathBuf,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Reproduce {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// A file with [model] or [models.NAME], for models that need a server. A study will do
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The new bundle's folder [default: DIR-reproduced]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Workers in this process
    #[arg(long, env = "RTIN_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub workers: u16,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Rescore {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// Another scorer: its kind, or a file with [scorer] and any judge's model. A study will do
    #[arg(long, visible_aliases = ["study", "config"], value_name = "KIND|FILE")]
    pub scorer: Option<String>,
    /// Work on a copy in this folder, and leave the bundle as it is
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Rate {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// Who rates. The same name goes on where it stopped
    #[arg(long, value_name = "NAME")]
    pub rater: String,
    /// A TOML file with `question` and `scale`. The first rating freezes it [default: wrong, partly right, right]
    #[arg(long, value_name = "FILE")]
    pub rubric: Option<PathBuf>,
    /// Rate only this many tasks. The first rating freezes it for every rater
    #[arg(long, value_name = "TASKS")]
    pub sample: Option<std::num::NonZeroU32>,
    /// On loopback [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
}
