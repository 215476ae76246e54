//! `init`: the example studies.

use std::path::PathBuf;

use crate::args::Init;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, say};

macro_rules! examples {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../../../examples/", $name)))),+] };
}

pub fn init(Init { folder, prompts }: Init) -> anyhow::Result<()> {
    let examples = examples![
        "quickstart.toml",
        "curve.toml",
        "capitals.csv",
        "quickstart-tasks.jsonl",
        "fixture.toml",
        "fixture-replies.toml",
        "endpoint.toml",
        "agent.toml",
        "agent.py",
        "gpu.toml",
    ];
    let mut files: Vec<(PathBuf, String)> = examples.map(|(name, text)| (folder.join(name), text.to_owned())).into();
    for suite in crate::suites::ALL {
        files.extend(suite.examples().iter().map(|(name, text)| (folder.join(name), (*text).to_owned())));
        let (name, texts) = suite.prompts();
        files.extend(texts.into_iter().filter(|_| prompts).map(|(file, text)| (folder.join(name).join(file), text)));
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
        "Try `rtinctl run {quickstart}` for a small real model, or `rtinctl run {fixture}` for scripted replies."
    ));
    Ok(())
}
