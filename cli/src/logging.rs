//! Prints the libraries' warnings, and a server's log.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rtin_suite::console::{log_as_json, say_at};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::args::LogFormat;

const REPEAT_AFTER: Duration = Duration::from_secs(60);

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

/// Servers log at `INFO`, with the time. With a `service`, spans go to an OTLP collector if one is set.
pub fn start(level: Level, format: LogFormat, service: Option<&'static str>) {
    log_as_json(format == LogFormat::Json);
    let log = Log { timestamps: level == Level::INFO, recent_warnings: Mutex::default() };
    let started = service.map(rtin_telemetry::traces::start).transpose();
    let log = log.with_filter(Targets::new().with_target("rtin", level));
    let subscriber = tracing_subscriber::registry().with(log).with(rtin_telemetry::traces::layer());
    // It fails only if one is set already.
    let _ = tracing::subscriber::set_global_default(subscriber);
    if let Err(error) = started {
        tracing::warn!("{error}");
    }
}
