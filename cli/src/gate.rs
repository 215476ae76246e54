//! `--gate`: the exit code says whether every hypothesis holds.

use anyhow::bail;
use rtin_analysis::report::Report;
use rtin_analysis::report::gate::NO_HYPOTHESIS;
use rtin_planner::Draft;
use rtin_suite::command::bad_input;
use rtin_suite::console::say;

use crate::args::Gate;

impl Gate {
    /// Refuses a study that could never pass, before anything is spent on it.
    pub fn admit(self, draft: &Draft) -> anyhow::Result<()> {
        if self.is_on && draft.layout().manifest().hypotheses.is_empty() {
            return Err(bad_input(NO_HYPOTHESIS));
        }
        Ok(())
    }

    pub fn check(self, report: &Report) -> anyhow::Result<()> {
        if !self.is_on {
            return Ok(());
        }
        let mut failures = String::new();
        for check in report.gate().iter().filter(|check| !check.has_passed) {
            failures += &format!("\n  Not shown: {}.\n    {}", check.name, check.detail);
        }
        if !failures.is_empty() {
            bail!("the gate fails for {}{failures}", report.name);
        }
        say(format_args!("The gate passes for {}.", report.name));
        Ok(())
    }
}
