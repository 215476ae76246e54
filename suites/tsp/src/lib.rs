//! The TSP protocol: does phased inference beat one pass? `suites/tsp/README.md` describes it.

mod analysis;
mod brief;
mod commands;
mod conditions;
mod corpus;
mod document;
mod evidence;
mod examples;
mod metrics;
mod mining;
mod packets;
mod parts;
mod plan;
mod prompts;
mod protocol;
mod quotes;
mod recursion;
mod review;
mod run;
mod schemas;
mod score;
mod settings;
mod task;
#[cfg(test)]
mod tests;

use rtin_core::manifest::SuiteName;

use self::conditions::Condition;
use self::metrics::metric_specs;
use self::protocol::Tsp;
use self::task::{Family, Task};

const ID: &str = "tsp";

pub struct TspSuite;

impl SuiteName for TspSuite {
    fn id(&self) -> &'static str {
        ID
    }

    fn version(&self) -> &'static str {
        "2"
    }
}
