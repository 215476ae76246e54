//! `retrieval`, and the `corpus` commands for tool-use corpora.

mod args;
mod corpus;
mod import;
mod retrieval;

use async_trait::async_trait;
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use rtin_eval::templates::PromptFiles;
use rtin_suite::command::corpus_source;
use rtin_suite::{Host, Suite, SuiteSchemas};

use self::args::{Command, Corpus, Show, Validate};
use crate::{HeldoutSuite, ID, prompts};

#[async_trait(?Send)]
impl Suite for HeldoutSuite {
    fn examples(&self) -> &'static [(&'static str, &'static str)] {
        rtin_suite::examples!["heldout.toml", "heldout-dev.toml"]
    }

    fn prompts(&self) -> (&'static str, PromptFiles) {
        ("heldout-prompts", prompts::builtin_prompts())
    }

    fn schemas(&self) -> SuiteSchemas {
        SuiteSchemas::of::<crate::plan::keys::Keys, crate::settings::Settings, crate::corpus::Task>()
    }

    fn add_commands(&self, rtinctl: clap::Command) -> clap::Command {
        Command::augment_subcommands(rtinctl).mut_subcommand("corpus", |corpus| {
            let corpus = corpus.mut_subcommand("show", Show::augment_args);
            Corpus::augment_subcommands(corpus.mut_subcommand("validate", Validate::augment_args))
        })
    }

    async fn run_command(&self, matches: &ArgMatches, host: &dyn Host) -> Option<anyhow::Result<()>> {
        if let Ok(Command::Retrieval(args)) = Command::from_arg_matches(matches) {
            return Some(retrieval::retrieval(args, host).await);
        }
        let matches = matches.subcommand_matches("corpus")?;
        Some(match (Corpus::from_arg_matches(matches), matches.subcommand()?) {
            (Ok(Corpus::Scaffold), _) => corpus::scaffold(),
            (Ok(Corpus::Import(args)), _) => import::import(args),
            (Ok(Corpus::Freeze(args)), _) => corpus::freeze(args, host).await,
            (_, ("show", flags)) => corpus::show(corpus_source(flags, ID)?, Show::from_arg_matches(flags).ok()?),
            (_, ("validate", flags)) => {
                corpus::validate(corpus_source(flags, ID)?, Validate::from_arg_matches(flags).ok()?, host).await
            }
            _ => return None,
        })
    }
}
