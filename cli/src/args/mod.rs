//! The command line.

mod cluster;
mod findings;
pub mod groups;

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use rtin_suite::command::{Json, corpus_command};

pub use self::cluster::*;
pub use self::findings::*;

/// With each suite's commands.
pub fn command_line() -> clap::Command {
    let ids: Vec<_> = crate::suites::ALL.iter().map(|suite| suite.id()).collect();
    let mut rtinctl = Cli::command().subcommand(corpus_command(&ids));
    for suite in crate::suites::ALL {
        rtinctl = suite.add_commands(rtinctl);
    }
    groups::with_grouped_help(rtinctl)
}

const FIRST_STEPS: &str =
    "Start with `rtinctl init`, then `rtinctl run quickstart.toml`. `rtinctl help COMMAND` explains a command.";

#[derive(Parser)]
#[command(name = "rtinctl", version, about, after_help = FIRST_STEPS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How to write warnings and a server's log, on stderr
    #[arg(long, global = true, env = "RTIN_LOG_FORMAT", value_enum, default_value = "text", display_order = 100)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Score or compare models on a benchmark, with no study file
    Eval(Box<Eval>),
    /// List the benchmarks that a study or `eval` can name
    Benchmarks(Json),
    /// Write the example studies into a folder
    Init(Init),
    /// Check a study, and show what it will cost and can detect. Calls no model
    Plan(Plan),
    /// Check GPUs, model fit, sandbox and coordinator. Says how to mend each
    Doctor(Doctor),
    /// Record a study's hypotheses on this machine, before any run
    Register(Register),
    /// Sign a review of a frozen study
    Review(Review),
    /// Run a study on this machine. The same command resumes it
    Run(Run),
    /// Print a run's result, and write its page to DIR/report.html
    Report(PrintReport),
    /// Serve a run's page on this machine, live while the run goes on
    View(View),
    /// Print one row's prompts, replies and scores
    Show(ShowRow),
    /// Draw one row's trace as a waterfall
    Trace(Trace),
    /// Check a bundle's signatures, rows and figures, offline
    Verify(Verify),
    /// Write a bundle's rows, its tables, or a summary for CI
    Export(Export),
    /// Write a bundle's page into a folder, with its rows and receipts
    Publish(Publish),
    /// Compare two runs on the tasks that they share. Lists what differs in their settings
    Compare(Compare),
    /// Run a bundle's frozen study again, and judge whether the runs agree
    Reproduce(Reproduce),
    /// Score a bundle's stored replies again. Calls no model but a judge
    Rescore(Rescore),
    /// Rate a bundle's answers blind, in a browser
    Rate(Rate),
    /// Serve runs to workers
    Coordinator(Box<Coordinator>),
    /// Host a model, and run a coordinator's rows on it
    Worker(Worker),
    /// Send a study to a coordinator, and print the run's id
    Submit(Submit),
    /// Show a run's progress, and why any work is waiting
    Status(OneRun),
    /// Follow a run until it ends
    Watch(OneRun),
    /// End a run. Its open rows become `missing`
    Cancel(Cancel),
    /// Open a finished run's `error` and `missing` rows again, on the record
    Retry(Retry),
    /// List a coordinator's runs or, with no coordinator, this machine's
    Runs(Runs),
    /// List a coordinator's workers
    Workers(Query),
    /// Download a run's bundle
    Fetch(Fetch),
    /// Refuse a worker's key from now on
    Revoke(Revoke),
    /// Make a cluster's certificates, tokens and signing key
    Credentials(Credentials),
    /// Remember a cluster's address, token and certificate authority
    Login(Login),
    /// Restore etcd's heads from the object store, after etcd was lost
    Rebuild(Storage),
    /// Print the script that completes commands and flags in a shell
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Print every command and flag, as Markdown
    Reference {
        /// Print this JSON Schema instead
        #[arg(long, value_enum, value_name = "KIND")]
        schema: Option<crate::schemas::Kind>,
    },
}

#[derive(Args, Clone, Copy)]
pub struct Gate {
    /// Exit 0 only if the run is finished and valid, and every hypothesis holds
    #[arg(long = "gate")]
    pub is_on: bool,
}

#[derive(Args)]
pub struct Eval {
    /// A benchmark's name, a benchmark's TOML file, a task file, or an hf://datasets/ address
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<String>,
    /// A model's id. Give it again for each model to compare with the first
    #[arg(long = "model", value_name = "ID", required = true)]
    pub models: Vec<String>,
    /// An OpenAI-compatible server: one for all models, or one for each [default: a hosted model's own service, or this process]
    #[arg(long = "url", value_name = "URL")]
    pub urls: Vec<String>,
    /// The variable that holds a server's key: one for all models, or one for each
    #[arg(long = "key-env", value_name = "NAME")]
    pub key_variables: Vec<String>,
    /// The judge's id, for a benchmark that needs one. It is on the first model's server
    #[arg(long, value_name = "ID")]
    pub judge: Option<String>,
    /// [default: the benchmark's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_output_tokens: Option<u32>,
    /// By how much a model must beat the first. With -0.02, it may be up to two points worse
    #[arg(long, value_name = "FRACTION", allow_negative_numbers = true)]
    pub margin: Option<f64>,
    /// Run a seeded sample of this many tasks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Score every task, even once the comparison is decided
    #[arg(long)]
    pub full: bool,
    /// The benchmark's published file or folder, in place of its download
    #[arg(long, value_name = "PATH")]
    pub file: Option<PathBuf>,
    /// The bundle's folder. Several sources each get a folder in it [default: runs/ and the source's name]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub gate: Gate,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Init {
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: PathBuf,
    /// Also write each suite's prompts into a folder of DIR, to edit
    #[arg(long)]
    pub prompts: bool,
}

#[derive(Args)]
pub struct Plan {
    /// The study file
    pub study: PathBuf,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Doctor {
    /// A file with [model] or [models.NAME]. A study will do
    #[arg(long, env = "RTIN_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Also download and start each model, probe its server, and print its pin
    #[arg(long, requires = "config")]
    pub start: bool,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Run {
    /// The study file
    pub study: PathBuf,
    /// The bundle's folder [default: runs/ and the study file's name]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Workers in this process. They share each model, and each has the study's `slots`
    #[arg(long, env = "RTIN_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub workers: u16,
    /// Take replies from this finished run wherever the request is the same, and pay only for the rest
    #[arg(long, value_name = "DIR", conflicts_with = "fixture")]
    pub reuse: Option<PathBuf>,
    /// Rehearse with scripted replies in place of every model
    #[arg(long)]
    pub fixture: bool,
    #[command(flatten)]
    pub gate: Gate,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Report {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct ShowRow {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// The row's number, as `export` has it, or TASK/CONDITION
    pub row: String,
    /// Print every message of every prompt
    #[arg(long)]
    pub prompts: bool,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Trace {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// The row's number, as `export` has it, or TASK/CONDITION
    pub row: String,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Verify {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    /// Require this signer: a public key's PEM file, or its sha256: fingerprint. May be repeated
    #[arg(long, value_name = "KEY")]
    pub trust: Vec<String>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExportFormat {
    Jsonl,
    Csv,
    Parquet,
    /// A JSON log for Inspect
    Inspect,
    /// A summary for a pull request, with the report's tables
    Markdown,
    /// The tables, for the booktabs package
    Latex,
    /// The gate's checks, as JUnit XML
    Junit,
}

#[derive(Args)]
pub struct Export {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    pub bundle: PathBuf,
    #[arg(long, value_enum, default_value = "jsonl")]
    pub format: ExportFormat,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "PATH")]
    pub to: Option<PathBuf>,
    /// Include every prompt and reply (jsonl only)
    #[arg(long)]
    pub transcripts: bool,
}
