//! The one binary. It reads flags and settings, wires the crates together and prints.

mod args;
mod commands;
mod datasets;
mod embedder;
mod exit;
mod gate;
mod history;
mod kubernetes;
mod logging;
mod loopback;
mod models;
mod open_files;
mod progress;
mod remote;
mod reuse;
mod schemas;
mod settings;
mod signals;
mod suites;

use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};
use rtin_core::pin::Build;
use tracing::Level;

use crate::args::{Command, LogFormat};
use crate::commands::{
    benchmarks, bundle, credentials, doctor, eval, fetch, init, manual, plan, rate, reproduce, rescore, run, runs,
    serve, storage, studies, submit, view,
};

/// Rows are made on one thread and freed on another, which costs the system's allocator a sixth of a fast run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn this_build() -> Build {
    Build { version: env!("CARGO_PKG_VERSION").to_owned(), commit: option_env!("RTIN_BUILD_COMMIT").map(str::to_owned) }
}

async fn perform(matches: &ArgMatches) -> anyhow::Result<()> {
    for suite in suites::ALL {
        if let Some(result) = suite.run_command(matches, &suites::Program).await {
            return result;
        }
    }
    match Command::from_arg_matches(matches)? {
        Command::Init(args) => init::init(args),
        Command::Benchmarks(json) => benchmarks::list(json.wanted),
        Command::Eval(args) => eval::eval(*args).await,
        Command::Plan(args) => plan::plan(args),
        Command::Doctor(args) => doctor::doctor(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Report(args) => bundle::report(args),
        Command::View(args) => view::view(args).await,
        Command::Register(args) => studies::register(args),
        Command::Review(args) => studies::review(args),
        Command::Publish(args) => bundle::publish(args),
        Command::Compare(args) => bundle::compare(args),
        Command::Reproduce(args) => reproduce::reproduce(args).await,
        Command::Rescore(args) => rescore::rescore(args).await,
        Command::Rate(args) => rate::rate(args).await,
        Command::Show(args) => bundle::show(args),
        Command::Trace(args) => bundle::trace(args),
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
        Command::Reference { schema: None } => manual::reference(),
        Command::Reference { schema: Some(kind) } => Ok(rtin_suite::console::print_json(&schemas::of(kind))?),
    }
}

fn main() -> ExitCode {
    if let Some(code) = rtin_worker::sandbox::play_part().or_else(rtin_runtime::server::play_part) {
        return code;
    }
    let matches = args::command_line().get_matches();
    let (level, service) = match matches.subcommand_name() {
        Some("coordinator") => (Level::INFO, Some("rtin-coordinator")),
        Some("worker") => (Level::INFO, Some("rtin-worker")),
        Some("run" | "eval" | "reproduce") => (Level::WARN, Some("rtinctl")),
        _ => (Level::WARN, None),
    };
    let log_format = matches.get_one("log_format").copied().unwrap_or(LogFormat::Text);
    rtin_runtime::install_tls_provider();
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let _entered = runtime.enter();
        logging::start(level, log_format, service);
        open_files::raise_limit();
        let result = runtime.block_on(perform(&matches));
        rtin_telemetry::traces::finish();
        // An abandoned model load need not finish.
        runtime.shutdown_background();
        result
    });
    exit::conclude(result)
}
