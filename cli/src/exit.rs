//! Exit codes: 0 done, 1 the run or check failed, 2 bad input, 130 interrupted.

use std::io;
use std::process::ExitCode;

use rtin_analysis::AnalysisError;
use rtin_planner::InputError;

use rtin_suite::command::BadInput;
use rtin_suite::console;

/// The user stopped the command. The text says how to go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interrupted(pub String);

pub const INTERRUPTED: u8 = 130;

pub fn conclude(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let io_error = match error.downcast_ref() {
        Some(AnalysisError::Io(error)) => Some(error),
        _ => error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()),
    };
    // The reader has all that it wants, as with `| head`.
    if io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if error.is::<Interrupted>() {
        console::say(&error);
        return INTERRUPTED.into();
    }
    console::say(format_args!("error: {error}"));
    let is_bad_input = error.is::<BadInput>()
        || error.is::<InputError>()
        || matches!(error.downcast_ref(), Some(rtin_planner::suite::CompletionError::Input(_)))
        || matches!(error.downcast_ref(), Some(AnalysisError::NotABundle(_) | AnalysisError::Unsuited(_)));
    ExitCode::from(if is_bad_input { 2 } else { 1 })
}
