//! Numbers as a report shows them.

use rtin_core::text::grouped;

use crate::findings::Comparison;
use crate::statistics::Method;

pub const UNKNOWN: &str = "-";

pub fn or_unknown(value: Option<f64>, show: fn(f64) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

pub fn percent(rate: f64) -> String {
    format!("{:.1}%", rate * 100.0)
}

/// A difference of rates, in percentage points.
pub fn points(difference: f64) -> String {
    // Adding zero turns a negative zero into a positive one.
    format!("{:+.1}", (difference * 1000.0).round() / 10.0 + 0.0)
}

pub fn amount(value: f64) -> String {
    match value.abs() {
        size if size >= 100.0 => format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(size.round() as u64)),
        size if size >= 1.0 || size == 0.0 => format!("{value:.1}"),
        _ => format!("{value:.4}"),
    }
}

pub fn bytes(value: f64) -> String {
    bytesize::ByteSize(value as u64).to_string()
}

pub fn interval(low: Option<f64>, high: Option<f64>, show: fn(f64) -> String) -> String {
    match low.zip(high) {
        None => UNKNOWN.to_owned(),
        // A point would read as certainty.
        Some((low, high)) if low == high => "no variation".to_owned(),
        Some((low, high)) => format!("{} to {}", show(low), show(high)),
    }
}

pub fn interval_by(method: Method, low: Option<f64>, high: Option<f64>, show: fn(f64) -> String) -> String {
    if method == Method::TooFewClusters { "too few tasks".to_owned() } else { interval(low, high, show) }
}

pub fn worded_interval(found: &Comparison, show: fn(f64) -> String) -> String {
    interval_by(found.method, found.ci_low, found.ci_high, show)
}

pub fn standing(found: &Comparison) -> &'static str {
    if found.exploratory { "exploratory" } else { "registered" }
}
