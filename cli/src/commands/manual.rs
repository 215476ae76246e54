//! `completions` and `reference`: the command line's own description of itself.

use clap::{Arg, Command};
use clap_complete::Shell;

use rtin_suite::console::print;

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::args::command_line(), "rtinctl", &mut script);
    Ok(print(String::from_utf8(script)?.trim_end())?)
}

fn line(argument: &Arg) -> String {
    let mut said = Vec::from_iter(argument.get_help().map(ToString::to_string));
    if argument.get_action().takes_values() {
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        said.extend((!values.is_empty()).then(|| format!("One of {}", values.join(", "))));
        said.extend(argument.get_default_values().iter().map(|value| format!("Default: `{}`", value.display())));
    }
    said.extend(argument.get_env().map(|name| format!("Variable: `{}`", name.display())));
    format!("- `{argument}` {}", said.join(". ")).trim_end().to_owned()
}

/// The commands that can be run, at or below this one.
fn leaves(command: &Command) -> Vec<&Command> {
    if command.has_subcommands() { command.get_subcommands().flat_map(leaves).collect() } else { vec![command] }
}

fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help")
}

/// A flag in `shared` is only named, since the page's top explains it.
fn section(command: &Command, shared: &[String]) -> String {
    let usage = command.clone().render_usage().to_string();
    let name = command.get_bin_name().unwrap_or_default().trim_start_matches("rtinctl ");
    let (usage, about) = (usage.trim_start_matches("Usage: rtinctl "), command.get_about().unwrap_or_default());
    let (mut lines, mut named) = (Vec::new(), Vec::new());
    for argument in own_arguments(command) {
        match argument.get_long().filter(|_| shared.contains(&line(argument))) {
            Some(long) => named.push(format!("`--{long}`")),
            None => lines.push(line(argument)),
        }
    }
    lines.extend((!named.is_empty()).then(|| format!("- {}", named.join(", "))));
    format!("### {name}\n\n`{}`: {about}.\n\n{}", usage.replace(" [OPTIONS]", ""), lines.join("\n"))
        .trim_end()
        .to_owned()
}

pub fn reference() -> anyhow::Result<()> {
    let mut root = crate::args::command_line().disable_help_subcommand(true);
    root.build();
    let flags: Vec<_> =
        leaves(&root).into_iter().flat_map(own_arguments).filter(|argument| !argument.is_positional()).collect();
    let mut shared = Vec::new();
    for flag in &flags {
        let is_repeated = flags.iter().filter(|other| line(other) == line(flag)).count() > 1;
        let is_name_taken = shared.iter().any(|listed: &&Arg| listed.get_long() == flag.get_long());
        if is_repeated && !is_name_taken {
            shared.push(*flag);
        }
    }
    let shared: Vec<_> = shared.into_iter().map(line).collect();
    let mut parts =
        vec!["# Command reference\n\n`rtinctl reference` prints this page. Every command takes:".to_owned()];
    parts.extend(root.get_arguments().filter(|argument| argument.is_global_set()).map(line));
    parts.extend(["Where a command only names a flag, it means this:".to_owned(), shared.join("\n")]);
    for (heading, commands) in crate::args::groups::grouped(&root) {
        parts.push(format!("## {heading}"));
        parts.extend(commands.into_iter().flat_map(leaves).map(|command| section(command, &shared)));
    }
    Ok(print(parts.join("\n\n"))?)
}
