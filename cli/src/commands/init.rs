//! `init`: the example studies.

use std::path::PathBuf;

use rtin_suites::{heldout, tsp};

use crate::args::Init;
use crate::console::{print, say};
use crate::exit::bad_input;

macro_rules! examples {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../../examples/", $name)))),+] };
}

pub fn init(Init { folder, prompts }: Init) -> anyhow::Result<()> {
    let examples = examples![
        "quickstart.toml",
        "quickstart-tasks.jsonl",
        "fixture.toml",
        "fixture-replies.toml",
        "endpoint.toml",
        "agent.toml",
        "agent.py",
        "gpu.toml",
        "heldout.toml",
        "heldout-dev.toml",
        "tsp/q1-phases.toml",
        "tsp/q2-typed-state.toml",
        "tsp/q3-recursion.toml",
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
        "tsp/tune-trigger.toml"
    ];
    let mut files: Vec<(PathBuf, String)> = examples.map(|(name, text)| (folder.join(name), text.to_owned())).into();
    for (name, suite) in [("prompts", tsp::builtin_prompts()), ("heldout-prompts", heldout::builtin_prompts())] {
        files.extend(suite.into_iter().filter(|_| prompts).map(|(file, text)| (folder.join(name).join(file), text)));
    }
    for (path, text) in files {
        if !path.exists() {
            path.parent().into_iter().try_for_each(fs_err::create_dir_all).map_err(bad_input)?;
            fs_err::write(&path, text).map_err(bad_input)?;
            print(path.display())?;
        } else if fs_err::read(&path)? != text.as_bytes() {
            say(format_args!("kept your {}", path.display()));
        }
    }
    let [fixture, quickstart] = ["fixture.toml", "quickstart.toml"].map(|name| folder.join(name).display().to_string());
    say(format_args!(
        "Try `rtinctl run {fixture}` for scripted replies, or `rtinctl run {quickstart}` for a real model."
    ));
    Ok(())
}
