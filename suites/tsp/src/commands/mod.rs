//! `tune`, and the `corpus` commands for TSP's tasks.

mod args;
mod corpus;
mod mine;

use async_trait::async_trait;
use clap::{ArgMatches, FromArgMatches, Subcommand};
use rtin_analysis::Bundle;
use rtin_analysis::suite::Analysers;
use rtin_eval::templates::PromptFiles;
use rtin_suite::command::{corpus_source, refuse_other_flags};
use rtin_suite::console::{print, print_json};
use rtin_suite::{Host, Suite, SuiteSchemas};

use self::args::{Command, Corpus, Tune};
use crate::{ID, TspSuite, analysis, prompts};

#[async_trait(?Send)]
impl Suite for TspSuite {
    fn examples(&self) -> &'static [(&'static str, &'static str)] {
        rtin_suite::examples![
            "tsp/q1-phases.toml",
            "tsp/q1-phases-mmlu-pro.toml",
            "tsp/q2-typed-state.toml",
            "tsp/q2-typed-state-mmlu-pro.toml",
            "tsp/q3-recursion.toml",
            "tsp/q3-recursion-longbench-v2.toml",
            "tsp/q4-evidence.toml",
            "tsp/small.toml",
            "tsp/suite-1-baselines.toml",
            "tsp/suite-2-raw-handoff.toml",
            "tsp/suite-3-summary-handoff.toml",
            "tsp/suite-4-typed-handoff.toml",
            "tsp/suite-5-recursion.toml",
            "tsp/suite-6-matched-compute.toml",
            "tsp/suite-7-matched-memory.toml",
            "tsp/suite-8-challenge.toml",
            "tsp/suite-9-roles.toml",
            "tsp/tune-trigger.toml",
        ]
    }

    fn prompts(&self) -> (&'static str, PromptFiles) {
        ("prompts", prompts::builtin_prompts())
    }

    fn schemas(&self) -> SuiteSchemas {
        SuiteSchemas::of::<crate::plan::keys::Keys, crate::settings::Settings, crate::Task>()
    }

    fn add_commands(&self, rtinctl: clap::Command) -> clap::Command {
        Command::augment_subcommands(rtinctl).mut_subcommand("corpus", Corpus::augment_subcommands)
    }

    async fn run_command(&self, matches: &ArgMatches, host: &dyn Host) -> Option<anyhow::Result<()>> {
        if let Ok(Command::Tune(args)) = Command::from_arg_matches(matches) {
            return Some(tune(args));
        }
        let matches = matches.subcommand_matches("corpus")?;
        if let Ok(Corpus::Generate(args)) = Corpus::from_arg_matches(matches) {
            return Some(match &args.git {
                Some(folder) => mine::mine(folder, &args, host).await,
                None => corpus::generate(args),
            });
        }
        let (name, matches) = matches.subcommand().filter(|(name, _)| ["show", "validate"].contains(name))?;
        let source = corpus_source(matches, ID)?;
        Some(match refuse_other_flags(matches) {
            Ok(()) if name == "show" => corpus::show(source),
            Ok(()) => corpus::validate(source, host).await,
            refusal => refusal,
        })
    }
}

fn tune(args: Tune) -> anyhow::Result<()> {
    let settings = analysis::tune::tune(&Bundle::open(&args.bundle, Analysers(&[&TspSuite]))?)?;
    // A study has one such table, so those for other models and budgets are comments.
    let table = |(n, tuned): (usize, _)| ToString::to_string(tuned).replace('\n', if n == 0 { "\n" } else { "\n# " });
    let tables = || format!("\n{}", settings.iter().enumerate().map(table).collect::<Vec<_>>().join("\n"));
    Ok(if args.json.wanted { print_json(&settings) } else { print(tables()) }?)
}
