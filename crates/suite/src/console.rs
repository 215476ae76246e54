//! Results go to stdout, and all else to stderr. Neither passes on a control character.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::MultiProgress;
use rtin_core::text::printable;
use serde::Serialize;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static LOGS_JSON: AtomicBool = AtomicBool::new(false);

fn write_line(line: String) {
    // With stderr gone there is nowhere to complain.
    let _ = BARS.suspend(|| io::stderr().write_all((line + "\n").as_bytes()));
}

/// Writes a line to stderr, above any progress bar.
pub fn say(line: impl Display) {
    say_at(None, line.to_string());
}

pub fn log_as_json(wanted: bool) {
    LOGS_JSON.store(wanted, Ordering::Relaxed);
}

pub fn say_at(time: Option<jiff::Timestamp>, line: String) {
    if !LOGS_JSON.load(Ordering::Relaxed) {
        return write_line(printable(&time.map_or(line.clone(), |time| format!("{time:.0} {line}"))));
    }
    let marked = [("error: ", "error"), ("warning: ", "warn")]
        .into_iter()
        .find_map(|(mark, level)| Some((level, line.strip_prefix(mark)?)));
    let (level, message) = marked.unwrap_or(("info", &line));
    write_line(
        serde_json::json!({"time": format!("{:.3}", jiff::Timestamp::now()), "level": level, "message": message})
            .to_string(),
    );
}

pub fn warn_of(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
}

pub fn print(result: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(result.to_string().trim_end()))
}

pub fn print_json(result: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(result)?)
}

pub fn print_json_lines<T: Serialize>(lines: impl IntoIterator<Item = T>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", serde_json::to_string(&line)?))?;
    out.flush()
}
