//! The suite's commands and flags.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use rtin_suite::command::Json;

#[derive(Subcommand)]
pub enum Command {
    /// Measure a heldout study's retriever beside plain BM25. Calls no language model
    Retrieval(Retrieval),
}

#[derive(Subcommand)]
pub enum Corpus {
    /// Print the 780 empty slots of the held-out population
    Scaffold,
    /// Make a corpus of your own catalog, or of BFCL's single-turn files
    Import(Import),
    /// Print the digests of all that a study freezes before inference
    Freeze(Freeze),
}

#[derive(Args)]
pub struct Validate {
    /// For heldout: look for near-duplicates without the embedding model, and so not across languages
    #[arg(long)]
    pub wording_only: bool,
}

#[derive(Args)]
pub struct Show {
    /// For heldout: print the tools instead of the tasks
    #[arg(long, conflicts_with = "catalog_size")]
    pub tools: bool,
    /// For heldout: add to each task the routes of its catalog of this size
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub catalog_size: Option<u32>,
}

#[derive(Args)]
pub struct Retrieval {
    /// The study file, or a corpus to measure with the default retriever
    pub study: PathBuf,
    #[command(flatten)]
    pub json: Json,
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
