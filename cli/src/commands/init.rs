//! `init`: the example studies.

use std::path::PathBuf;

use rtin_suites::tsp::builtin_prompts;

use crate::args::Init;
use crate::console::{print, say};
use crate::exit::bad_input;

macro_rules! examples {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../../examples/", $name)))),+] };
}

pub fn init(Init { folder, prompts }: Init) -> anyhow::Result<()> {
    let examples =
        examples!["quickstart.toml", "quickstart-tasks.jsonl", "fixture.toml", "fixture-replies.toml", "endpoint.toml"];
    let mut files: Vec<(PathBuf, String)> = examples.map(|(name, text)| (folder.join(name), text.to_owned())).into();
    if prompts {
        files.extend(builtin_prompts().into_iter().map(|(name, text)| (folder.join("prompts").join(name), text)));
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
