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

fn sections(command: &Command, into: &mut Vec<String>) {
    for command in command.get_subcommands() {
        if command.has_subcommands() {
            sections(command, into);
            continue;
        }
        let usage = command.clone().render_usage().to_string();
        let arguments =
            command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help");
        into.extend([
            format!("## {}", command.get_bin_name().unwrap_or_default().trim_start_matches("rtinctl ")),
            format!("`{}`\n\n{}.", usage.trim_start_matches("Usage: "), command.get_about().unwrap_or_default()),
            arguments.map(line).collect::<Vec<_>>().join("\n"),
        ]);
    }
}

pub fn reference() -> anyhow::Result<()> {
    let mut root = crate::args::command_line().disable_help_subcommand(true);
    root.build();
    let mut parts =
        vec!["# Command reference\n\n`rtinctl reference` prints this page. Every command also takes:".to_owned()];
    parts.extend(root.get_arguments().filter(|argument| argument.is_global_set()).map(line));
    sections(&root, &mut parts);
    parts.retain(|part| !part.is_empty());
    Ok(print(parts.join("\n\n"))?)
}
