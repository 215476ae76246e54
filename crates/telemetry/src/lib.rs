//! What a process tells those who watch it: traces over OTLP, and metrics and health over HTTP.

pub mod http;
pub mod metrics;
mod names;
pub mod spans;
pub mod traces;
