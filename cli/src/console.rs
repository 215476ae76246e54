//! Results go to stdout, and all else to stderr. Neither passes on a control character.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::MultiProgress;
use rtin_core::text::printable;
use serde::Serialize;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::args::LogFormat;

const REPEAT_AFTER: Duration = Duration::from_secs(60);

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

fn say_at(time: Option<jiff::Timestamp>, line: String) {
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

/// Prints the libraries' events. A warning that many calls raise together is printed once.
struct Log {
    timestamps: bool,
    recent_warnings: Mutex<HashMap<String, Instant>>,
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message += &format!("{value:?}"));
        if *event.metadata().level() <= Level::WARN {
            message.insert_str(0, "warning: ");
            let mut recent = self.recent_warnings.lock().unwrap_or_else(PoisonError::into_inner);
            recent.retain(|_, printed| printed.elapsed() < REPEAT_AFTER);
            if recent.contains_key(&message) {
                return;
            }
            recent.insert(message.clone(), Instant::now());
        }
        say_at(self.timestamps.then(jiff::Timestamp::now), message);
    }
}

/// Servers log at `INFO`, with the time.
pub fn start_logging(level: Level, format: LogFormat) {
    LOGS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    let log = Log { timestamps: level == Level::INFO, recent_warnings: Mutex::default() };
    let subscriber = tracing_subscriber::registry().with(Targets::new().with_target("rtin", level)).with(log);
    // It fails only if one is set already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}
