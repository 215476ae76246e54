//! `corpus generate --git`: prints the tasks that a clone yields, and counts the commits that were passed over.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::bail;
use rtin_core::text::{counted, excerpt, grouped};
use rtin_eval::scorers::Scorers;
use rtin_suite::Host;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print_json_lines, say};

use super::args::{Generate, Split};
use crate::Family;
use crate::mining::{History, Miner, MiningError, Options, Reason};
use crate::task::Test;

const SECONDS: u32 = 120;
/// Leaves room for the replies in a context of 128,000.
const SHOWN_TOKENS: u32 = 64_000;

/// The commits that were passed over for one reason.
#[derive(Default)]
struct Tally {
    commits: u64,
    /// The newest one that had a detail, with that.
    example: Option<String>,
}

fn options(args: &Generate) -> anyhow::Result<Options> {
    if let Some(other) = args.family.iter().find(|name| *name != Family::Repository.name()) {
        return Err(bad_input(format!("--git gives repository tasks alone; remove --family {other}")));
    }
    let test = args.test.clone().map(|command| Test { command, prints: None });
    if let Some(problem) = test.as_ref().and_then(Test::objection) {
        return Err(bad_input(format!("--test: {problem}")));
    }
    Ok(Options {
        command: args.test.clone(),
        seconds: args.seconds.unwrap_or(SECONDS),
        tokens: args.tokens.unwrap_or(SHOWN_TOKENS),
        shows_tests: args.show_tests,
        split: if args.split == Split::Dev { "dev" } else { "heldout" },
    })
}

pub async fn mine(folder: &Path, args: &Generate, host: &dyn Host) -> anyhow::Result<()> {
    let options = options(args)?;
    let history = History::open(folder).map_err(bad_input)?;
    let (sandbox, scorers) = (host.sandbox()?, Scorers::new(&Default::default())?);
    let mut miner = Miner::new(&history, &*sandbox, &scorers, options).await?;
    let all = history.commits.len() as u64;
    say(format_args!("Mining {} of {}, with tests run by {}.", counted(all, "commit"), history.name, miner.tester()));

    let (mut tasks, mut examined, mut passed_over) = (0, 0, BTreeMap::<Reason, Tally>::new());
    for commit in &history.commits {
        if tasks == u64::from(args.count) {
            break;
        }
        examined += 1;
        match miner.mine(commit).await {
            Ok(task) => {
                say(format_args!("{}: a task", commit.short_id()));
                print_json_lines([task])?;
                tasks += 1;
            }
            Err(MiningError::PassedOver(reason, detail)) => {
                let tally = passed_over.entry(reason).or_default();
                tally.commits += 1;
                if tally.example.is_none() && !detail.is_empty() {
                    tally.example = Some(format!(" (as {}: {})", commit.short_id(), excerpt(&detail, 200)));
                }
            }
            Err(error) => return Err(error.into()),
        }
    }

    let (found, rest) = (counted(tasks, "task"), grouped(examined - tasks));
    say(format_args!("{found} from {}; {rest} passed over.", counted(examined, "commit")));
    for (reason, Tally { commits, example }) in passed_over {
        say(format_args!("{:>7}  {reason}{}", grouped(commits), example.unwrap_or_default()));
    }
    if examined < all {
        say(format_args!("Raise --count to look at the other {}.", counted(all - examined, "commit")));
    }
    if tasks == 0 {
        bail!("no commit of {} gave a task", folder.display());
    }
    Ok(())
}
