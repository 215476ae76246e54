//! Numbers and tables as a report shows them.

use comfy_table::{Table, presets};
use rtin_core::text::{grouped, printable};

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
        // Three digits of a cost such as $0.000024.
        size => format!("{value:.*}", (2.0 - size.log10().floor()).clamp(4.0, 12.0) as usize),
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

/// Aligned columns with no borders. Cells may hold anyone's text.
pub fn plain_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| printable(cell)));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A margin keeps a model's text from passing for the report's.
pub fn quoted(text: &str) -> String {
    text.trim_end().split('\n').map(|line| format!("    | {line}")).collect::<Vec<_>>().join("\n")
}

/// Writes nothing without items.
pub fn section<T>(
    out: &mut String,
    title: &str,
    items: &[T],
    write: impl Fn(&mut String, &T) -> std::fmt::Result,
) -> std::fmt::Result {
    if !items.is_empty() {
        *out += &format!("\n{title}\n");
    }
    items.iter().try_for_each(|item| write(out, item))
}
