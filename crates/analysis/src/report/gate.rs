//! The gate: whether a run should let a change through. `--gate`, the summary and the JUnit file all ask it.

use rtin_core::row::OutcomeCounts;
use rtin_core::text::{counted, grouped};
use rtin_ledger::event::Ending;

use super::Report;
use crate::receipt::ResultState;
use crate::verdict::Verdict;

const MOST_PERCENT_IN_ERROR: u64 = 5;

/// A gate with nothing to test could never fail.
pub const NO_HYPOTHESIS: &str = "the study has no hypothesis, so the gate has nothing to test; add a [[hypothesis]]";

pub struct GateCheck {
    pub name: String,
    pub has_passed: bool,
    pub detail: String,
}

/// Says so, if more rows ended in error than a usable run has.
pub fn too_many_errors(rows: &OutcomeCounts) -> Option<String> {
    let needed = rows.planned() - rows.skipped;
    (rows.error * 100 > needed * MOST_PERCENT_IN_ERROR).then(|| {
        format!(
            "{} of {} rows ended in error, which is over {MOST_PERCENT_IN_ERROR}%; the same `run` command, or \
             `rtinctl retry`, tries them again",
            rows.error, needed
        )
    })
}

impl Report {
    fn fault_of_run(&self) -> Option<String> {
        if self.ending != Some(Ending::Finished) || self.result_state == ResultState::Invalid || self.uses_fixture() {
            return Some(self.result_reason.clone());
        }
        let has_none = self.findings.hypotheses.is_empty();
        too_many_errors(&self.findings.rows).or(has_none.then(|| NO_HYPOTHESIS.to_owned()))
    }

    /// One check of the run, and one of each hypothesis. The gate passes if all do.
    pub fn gate(&self) -> Vec<GateCheck> {
        let (fault, rows) = (self.fault_of_run(), &self.findings.rows);
        let counts = format!("{}, {} in error", counted(rows.results(), "result"), grouped(rows.error));
        let name = "The run is finished and valid".to_owned();
        let mut checks = vec![GateCheck { name, has_passed: fault.is_none(), detail: fault.unwrap_or(counts) }];
        for (number, judgement) in (1..).zip(&self.findings.hypotheses) {
            let name = format!("Hypothesis {number}: {}", self.statement(&judgement.hypothesis));
            checks.push(match self.result_state {
                ResultState::Invalid => {
                    GateCheck { name, has_passed: false, detail: "An invalid run shows nothing.".to_owned() }
                }
                _ => GateCheck {
                    name,
                    has_passed: judgement.verdict == Verdict::Holds,
                    detail: self.verdict_in_words(judgement),
                },
            });
        }
        checks
    }
}
