//! The commands by purpose, with the everyday ones first, for `--help` and the reference.

use clap::Command;
use clap::builder::Styles;

/// A command that is not listed is a suite's, and stands under the heading with no names.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Everyday", &["init", "plan", "run", "eval", "report", "view", "benchmarks"]),
    (
        "Work with a result",
        &["verify", "export", "show", "compare", "rate", "rescore", "reproduce", "publish", "trace"],
    ),
    ("Use a cluster", &["login", "submit", "status", "watch", "fetch", "cancel", "retry", "runs", "workers"]),
    ("Operate a cluster", &["doctor", "coordinator", "worker", "credentials", "revoke", "rebuild"]),
    ("Put a study on record", &["register", "review"]),
    ("The built-in suites", &[]),
    ("Help", &["completions", "reference", "help"]),
];

pub fn grouped(root: &Command) -> Vec<(&'static str, Vec<&Command>)> {
    let is_listed = |command: &Command| GROUPS.iter().any(|(_, names)| names.contains(&command.get_name()));
    let mut groups = Vec::new();
    for (heading, names) in GROUPS {
        let commands = match names {
            [] => root.get_subcommands().filter(|command| !is_listed(command)).collect(),
            names => names.iter().filter_map(|name| root.find_subcommand(name)).collect(),
        };
        groups.push((heading, commands));
    }
    groups
}

/// clap lists subcommands under one heading, so the list is written into its template.
pub fn with_grouped_help(root: Command) -> Command {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (heading, commands) in grouped(&root).into_iter().filter(|(_, commands)| !commands.is_empty()) {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for command in commands {
            let about = command.get_about().unwrap_or_default().to_string();
            let first_sentence = about.split(". ").next().unwrap_or_default();
            template += &format!("  {literal}{:<12}{literal:#} {first_sentence}\n", command.get_name());
        }
    }
    root.help_template(format!("{template}\n{header}Options:{header:#}\n{{options}}{{after-help}}"))
}
