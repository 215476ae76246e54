//! The one binary. It reads flags and settings, wires the crates together and prints.

mod args;
mod commands;
mod console;
mod embedder;
mod exit;
mod history;
mod kubernetes;
mod models;
mod open_files;
mod progress;
mod remote;
mod settings;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use rtin_core::pin::Build;
use tracing::Level;

use crate::args::{Cli, Command, Corpus, Suite};
use crate::commands::{
    bundle, corpus, credentials, doctor, fetch, import, init, manual, plan, rate, reproduce, rescore, retrieval, run,
    runs, serve, storage, studies, submit, tasks,
};

/// Rows are made on one thread and freed on another, which costs the system's allocator a sixth of a fast run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn this_build() -> Build {
    Build { version: env!("CARGO_PKG_VERSION").to_owned(), commit: option_env!("RTIN_BUILD_COMMIT").map(str::to_owned) }
}

async fn perform(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Init(args) => init::init(args),
        Command::Plan(args) => plan::plan(args),
        Command::Doctor(args) => doctor::doctor(args).await,
        Command::Retrieval(args) => retrieval::retrieval(args).await,
        Command::Corpus(Corpus::Scaffold) => corpus::scaffold(),
        Command::Corpus(Corpus::Generate(args)) => tasks::generate(args),
        Command::Corpus(Corpus::Validate(args)) if args.suite == Suite::Tsp => tasks::validate(&args.source).await,
        Command::Corpus(Corpus::Show(args)) if args.suite == Suite::Tsp => tasks::show(args),
        Command::Corpus(Corpus::Validate(args)) => corpus::validate(args).await,
        Command::Corpus(Corpus::Show(args)) => corpus::show(args),
        Command::Corpus(Corpus::Import(args)) => import::import(args),
        Command::Corpus(Corpus::Freeze(args)) => corpus::freeze(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Report(args) => bundle::report(args),
        Command::Register(args) => studies::register(args),
        Command::Review(args) => studies::review(args),
        Command::Publish(args) => bundle::publish(args),
        Command::Compare(args) => bundle::compare(args),
        Command::Reproduce(args) => reproduce::reproduce(args).await,
        Command::Rescore(args) => rescore::rescore(args).await,
        Command::Rate(args) => rate::rate(args).await,
        Command::Show(args) => bundle::show(args),
        Command::Trace(args) => bundle::trace(args),
        Command::Tune(args) => bundle::tune(args),
        Command::Verify(args) => bundle::verify(args),
        Command::Export(args) => bundle::export(args),
        Command::Coordinator(args) => serve::coordinator(*args).await,
        Command::Worker(args) => serve::worker(args).await,
        Command::Submit(args) => submit::submit(args).await,
        Command::Status(args) => runs::status(args).await,
        Command::Watch(args) => runs::watch(args).await,
        Command::Cancel(args) => runs::cancel(args).await,
        Command::Retry(args) => runs::retry(args).await,
        Command::Revoke(args) => runs::revoke(args).await,
        Command::Credentials(args) => credentials::credentials(args).await,
        Command::Login(args) => credentials::login(args).await,
        Command::Rebuild(args) => storage::rebuild(args).await,
        Command::Runs(args) => runs::runs(args).await,
        Command::Workers(args) => runs::workers(args).await,
        Command::Fetch(args) => fetch::fetch(args).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Reference => manual::reference(),
    }
}

fn main() -> ExitCode {
    if let Some(code) = rtin_worker::sandbox::play_part().or_else(rtin_runtime::server::play_part) {
        return code;
    }
    let Cli { command, log_format } = Cli::parse();
    let (level, service) = match command {
        Command::Coordinator(_) => (Level::INFO, Some("rtin-coordinator")),
        Command::Worker(_) => (Level::INFO, Some("rtin-worker")),
        Command::Run(_) | Command::Reproduce(_) => (Level::WARN, Some("rtinctl")),
        _ => (Level::WARN, None),
    };
    console::start_logging(level, log_format);
    open_files::raise_limit();
    rtin_runtime::install_tls_provider();
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let _entered = runtime.enter();
        service.into_iter().for_each(rtin_telemetry::traces::start);
        let result = runtime.block_on(perform(command));
        rtin_telemetry::traces::finish();
        // An abandoned model load need not finish.
        runtime.shutdown_background();
        result
    });
    exit::conclude(result)
}
