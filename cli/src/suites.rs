//! The suites of this build. Nothing else in the general code names one.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use rtin_analysis::suite::{Analysers, SuiteAnalysis};
use rtin_core::embedder::Embedder;
use rtin_core::sandbox::Sandbox;
use rtin_eval::runner::{Runners, SuiteRunner};
use rtin_planner::TomlFile;
use rtin_planner::suite::{EmbedderChoice, Planners, SuitePlanner};
use rtin_suite::{Host, Suite};

/// The first is the one whose corpora `corpus` reads by default.
pub static ALL: &[&dyn Suite] = &[&rtin_heldout::HeldoutSuite, &rtin_tsp::TspSuite];

pub fn planners() -> Planners {
    static LIST: LazyLock<Vec<&dyn SuitePlanner>> = LazyLock::new(|| ALL.iter().map(|suite| *suite as _).collect());
    Planners { suites: &LIST, download: Some(crate::datasets::download) }
}

pub fn runners() -> Runners {
    static LIST: LazyLock<Vec<&dyn SuiteRunner>> = LazyLock::new(|| ALL.iter().map(|suite| *suite as _).collect());
    Runners(&LIST)
}

pub fn analysers() -> Analysers {
    static LIST: LazyLock<Vec<&dyn SuiteAnalysis>> = LazyLock::new(|| ALL.iter().map(|suite| *suite as _).collect());
    Analysers(&LIST)
}

/// What the suites' commands may use of this program.
pub struct Program;

#[async_trait(?Send)]
impl Host for Program {
    fn planners(&self) -> Planners {
        planners()
    }

    fn sandbox(&self) -> anyhow::Result<Arc<dyn Sandbox>> {
        Ok(crate::settings::sandbox(&[])?)
    }

    async fn embedder(&self, choice: &EmbedderChoice, study: Option<&TomlFile>) -> anyhow::Result<Box<dyn Embedder>> {
        crate::embedder::open(choice, study).await
    }
}
