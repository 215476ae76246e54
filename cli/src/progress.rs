//! Progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use rtin_core::row::OutcomeCounts;
use rtin_core::text::{counted, grouped};
use rtin_proto::v1::{RunPhase, RunStatus};
use rtin_runtime::hub::Progress;

use rtin_suite::console::{BARS, say};

const LINE_EVERY: Duration = Duration::from_secs(10);
const RATE_WINDOW: Duration = Duration::from_secs(300);
/// A note that passes as quickly as workers join is not worth a line.
const NOTE_AFTER: Duration = Duration::from_secs(2);

/// Shows a fraction and a message, in whichever way suits stderr.
struct Gauge {
    bar: ProgressBar,
    last_line: Option<Instant>,
}

impl Gauge {
    fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: BARS.add(ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear)),
            last_line: None,
        }
    }

    fn show(&mut self, done: u64, total: u64, message: String) {
        if !self.bar.is_hidden() {
            self.bar.set_length(total);
            self.bar.set_position(done);
            self.bar.set_message(message);
        } else if self.last_line.is_none_or(|last| last.elapsed() >= LINE_EVERY) {
            self.last_line = Some(Instant::now());
            say(message);
        }
    }
}

pub fn downloads() -> Progress {
    counting(|name, done, size| {
        format!("downloading {}: {} of {}", name.escape_debug(), HumanBytes(done), HumanBytes(size))
    })
}

pub fn embeddings() -> Progress {
    counting(|_, done, texts| format!("embedding for the retriever: {} of {}", grouped(done), counted(texts, "text")))
}

fn counting(message: fn(&str, u64, u64) -> String) -> Progress {
    let gauge = Mutex::new(None);
    Arc::new(move |name, done, total| {
        let mut gauge = gauge.lock().unwrap_or_else(PoisonError::into_inner);
        if done >= total {
            *gauge = None;
        } else {
            gauge.get_or_insert_with(Gauge::new).show(done, total, message(name, done, total));
        }
    })
}

pub fn row_counts(status: &RunStatus) -> OutcomeCounts {
    status.rows.unwrap_or_default().into()
}

pub struct RunProgress {
    gauge: Gauge,
    /// When the count of ended rows changed, and to what.
    history: VecDeque<(Instant, u64)>,
    /// The current notes, since when, and whether they have been printed.
    notes: Vec<(String, Instant, bool)>,
}

impl RunProgress {
    pub fn new() -> Self {
        Self { gauge: Gauge::new(), history: VecDeque::new(), notes: Vec::new() }
    }

    /// Rows a second of late. Time spent waiting for a first worker does not count.
    fn rate(&mut self, status: &RunStatus) -> Option<f64> {
        let (now, ended) = (Instant::now(), row_counts(status).ended());
        if status.workers == 0 && self.history.len() == 1 {
            self.history.clear();
        }
        if self.history.back().is_none_or(|(_, last)| *last != ended) {
            self.history.push_back((now, ended));
        }
        while self.history.len() > 10 && now - self.history.front()?.0 > RATE_WINDOW {
            self.history.pop_front();
        }
        let (since, before) = *self.history.front()?;
        (ended > before).then(|| (ended - before) as f64 / (now - since).as_secs_f64())
    }

    pub fn update(&mut self, status: &RunStatus) {
        let rows = row_counts(status);
        let mut message = format!("{}/{} rows", grouped(rows.ended()), grouped(rows.planned()));
        if rows.error > 0 {
            message += &format!(" ({})", counted(rows.error, "error"));
        }
        if rows.skipped > 0 {
            message += &format!(" ({} not needed)", grouped(rows.skipped));
        }
        match self.rate(status).filter(|_| rows.skipped == 0) {
            Some(rate) if rate >= 1.0 => message += &format!(", {rate:.1} rows/s{}", time_left(status, rate)),
            Some(rate) => message += &format!(", {:.1} rows/min{}", rate * 60.0, time_left(status, rate)),
            None => {}
        }
        match status.phase() {
            RunPhase::Finished => say(message),
            RunPhase::Sealing => self.gauge.show(rows.ended(), rows.planned(), message + ", making the receipt"),
            _ => self.gauge.show(rows.ended(), rows.planned(), message),
        }

        self.notes.retain(|(note, ..)| status.notes.contains(note));
        for note in &status.notes {
            match self.notes.iter_mut().find(|(known, ..)| known == note) {
                None => self.notes.push((note.clone(), Instant::now(), false)),
                Some((_, since, printed @ false)) if since.elapsed() >= NOTE_AFTER => {
                    say(note);
                    *printed = true;
                }
                Some(_) => {}
            }
        }
    }
}

fn time_left(status: &RunStatus, rate: f64) -> String {
    let left = Duration::try_from_secs_f64(row_counts(status).missing as f64 / rate).ok();
    let left = left.filter(|_| status.phase() == RunPhase::Running);
    left.map_or(String::new(), |left| format!(", about {} left", HumanDuration(left)))
}
