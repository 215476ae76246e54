//! Ordinary tasks, the solvers that answer them, and the scorers that judge the answers. `docs/extending.md` shows how
//! to add one of either. Nothing here knows a suite, and a model is reached only through a meter.

// So that a file written as `docs/extending.md` shows compiles here too.
extern crate self as rtin_eval;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/extending.md")]
struct ExamplesCompile;

pub mod bank;
pub mod benchmark;
mod instructions;
pub mod json_reply;
mod math;
pub mod objects;
pub mod question;
pub mod reading;
pub mod row;
pub mod runner;
pub mod scorers;
pub mod solvers;
pub mod task;
pub mod templates;
pub mod vote;

use rtin_core::meter::Stop;
use rtin_core::metric::MetricGroup::{Diagnostic, Verdict};
use rtin_core::metric::Scale::{Amount, BadRate, GoodRate};
use rtin_core::metric::{self, MetricSpec};

pub use self::question::Question;
pub use self::row::RowResult;
pub use self::scorers::{Score, Scorer};
pub use self::solvers::{Sample, Solver};
pub use self::task::{Task, TaskError};

/// Raise this with any change to what a solver sends or how a reply is scored, and with it the version of each suite
/// that uses them. A verdict never rests on two versions.
pub const VERSION: &str = "1";

/// The row cannot be run, because its `what` is unusable.
pub fn unrunnable(what: &'static str, cause: impl std::fmt::Display) -> Stop {
    Stop::Unrunnable { code: what, message: format!("the {what} cannot be used: {cause}") }
}

/// Every metric of an ordinary row, but for those that its scorer adds.
pub fn metric_specs() -> Vec<MetricSpec> {
    let mut specs = vec![
        MetricSpec::new(metric::PASSED, Verdict, GoodRate, "the row has no result"),
        MetricSpec::new(metric::UNPARSABLE_RATE, Diagnostic, BadRate, "the row has no reply"),
        MetricSpec::new(metric::SAMPLES, Diagnostic, Amount, "the row has no result"),
        MetricSpec::new(metric::SPLIT_VOTE_RATE, Diagnostic, BadRate, "the row drew one sample"),
    ];
    specs.extend(metric::meter_metrics());
    specs
}
