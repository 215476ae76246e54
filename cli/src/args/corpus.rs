//! The `corpus` commands' flags.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use rtin_suites::tsp::corpus::MOST_TOKENS;

#[derive(Subcommand)]
pub enum Corpus {
    /// Print the 780 empty slots of the held-out population
    Scaffold,
    /// Check a file's tasks against the scaffold, or lint a whole corpus
    Validate(Validate),
    /// Print a corpus's tasks or tools
    Show(Show),
    /// Print fresh TSP tasks
    Generate(Generate),
    /// Make a corpus of your own catalog, or of BFCL's single-turn files
    Import(Import),
    /// Print the digests of all that a study freezes before inference
    Freeze(Freeze),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    Heldout,
    Tsp,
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
    /// easy, medium, hard or frontier [default: each in turn]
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

#[derive(Args)]
pub struct Validate {
    /// With tsp, every task's reference result must pass and its wrong ones fail
    #[arg(long, value_enum, default_value = "heldout")]
    pub suite: Suite,
    /// A JSON Lines file, for identity alone; or a corpus's folder or builtin:NAME, for the lint too
    #[arg(value_name = "FILE")]
    pub source: PathBuf,
    /// Look for near-duplicates without the embedding model, and so not across languages
    #[arg(long)]
    pub wording_only: bool,
}

#[derive(Args)]
pub struct Show {
    /// builtin:NAME; or a tool-use corpus's folder, or a TSP task file
    pub source: PathBuf,
    #[arg(long, value_enum, default_value = "heldout")]
    pub suite: Suite,
    /// Print the tools instead of the tasks
    #[arg(long, conflicts_with = "catalog_size")]
    pub tools: bool,
    /// Add to each task the routes of its catalog of this size
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub catalog_size: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ImportFormat {
    /// The `tools` of OpenAI's API
    Openai,
    /// The reply to MCP's `tools/list`
    Mcp,
    /// OpenAPI 3, in JSON or YAML
    Openapi,
    /// BFCL's single-turn questions
    Bfcl,
}

#[derive(Args)]
pub struct Import {
    #[arg(long, value_enum, value_name = "FORMAT")]
    pub from: ImportFormat,
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// BFCL's possible answers. May be repeated
    #[arg(long, value_name = "FILE")]
    pub answers: Vec<PathBuf>,
    /// Your tasks, to check against the catalog and copy into DIR
    #[arg(long, value_name = "FILE")]
    pub tasks: Option<PathBuf>,
    /// The corpus's folder
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Mark the routes that match, such as '*delete*', as destructive. May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub destructive: Vec<String>,
    /// Mark the routes that match as read-only. May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub read_only: Vec<String>,
    /// Mark the routes that match, and have no effect yet, as writes that can be undone. May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub write: Vec<String>,
    /// Overwrite files in DIR that differ
    #[arg(long)]
    pub replace: bool,
}

#[derive(Args)]
pub struct Freeze {
    /// The study file, or a corpus to freeze under the protocol's conditions
    #[arg(default_value = "builtin:heldout")]
    pub study: PathBuf,
    /// Print the candidate sets instead, as a rankings file
    #[arg(long)]
    pub candidates: bool,
}
