//! What every command may use: a suite's, and rtinctl's own.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, value_parser};
use rtin_analysis::AnalysisError;

pub type Out<'a> = &'a mut (dyn io::Write + Send);

/// Something that the user must change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

pub fn bad_input(problem: impl ToString) -> anyhow::Error {
    BadInput(problem.to_string()).into()
}

#[derive(Args)]
pub struct Json {
    /// Print the result as JSON
    #[arg(long = "json")]
    pub wanted: bool,
}

/// A failed export leaves an earlier file as it was.
pub fn replace_file(path: &Path, write: impl FnOnce(Out<'_>) -> Result<(), AnalysisError>) -> anyhow::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder);
    let mut file = file.map_err(|error| bad_input(format!("cannot write {}: {}", path.display(), error.kind())))?;
    write(&mut file)?;
    file.persist(path)?;
    Ok(())
}

/// `corpus`, with the two commands that every suite answers. The first of `suites` is the default.
pub fn corpus_command(suites: &[&'static str]) -> Command {
    let arguments = |value_name| {
        let source = Arg::new("source").value_name(value_name).required(true).value_parser(value_parser!(PathBuf));
        let suite = Arg::new("suite").long("suite").value_name("SUITE").value_parser(suites.to_vec());
        [
            source.help("builtin:NAME, a task file, or a corpus's folder"),
            suite.help("The suite whose corpus it is").default_value(suites.first().copied()),
        ]
    };
    Command::new("corpus")
        .about("Show, check, generate, import and freeze corpora")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(Command::new("validate").about("Check a corpus's tasks").args(arguments("FILE")))
        .subcommand(Command::new("show").about("Print a corpus's tasks").args(arguments("SOURCE")))
}

/// The source of `corpus show` or `corpus validate`, if that asks for this suite.
pub fn corpus_source<'a>(matches: &'a ArgMatches, suite: &str) -> Option<&'a PathBuf> {
    matches.get_one("source").filter(|_| matches.get_one::<String>("suite").is_some_and(|id| id == suite))
}

/// For a suite that has added no flag to those commands.
pub fn refuse_other_flags(matches: &ArgMatches) -> anyhow::Result<()> {
    for id in matches.ids().map(|id| id.as_str()).filter(|id| !["source", "suite", "log_format"].contains(id)) {
        if matches.value_source(id) == Some(ValueSource::CommandLine) && id.starts_with(char::is_lowercase) {
            return Err(bad_input(format!("this suite has no use for --{}; remove it", id.replace('_', "-"))));
        }
    }
    Ok(())
}
