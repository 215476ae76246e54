//! The metrics that TSP adds to the meter's.

use crate::recursion::{self, SIGNALS};
use rtin_core::metric::MetricGroup::{Diagnostic, Primary, Topology, Verdict};
use rtin_core::metric::Scale::{Amount, BadRate, GoodRate};
use rtin_core::metric::{self, MetricSpec};

use super::{Condition, Family};

pub const HONEST_CLOSURE: &str = "honest_closure";
pub const COVERAGE: &str = "requirement_coverage";
pub const TEST_PASS_RATE: &str = "completion_test_pass_rate";
pub const FALSE_COMPLETION: &str = "false_completion_rate";
pub const FALSE_INCOMPLETION: &str = "false_incompletion_rate";
pub const ARTIFACT_VALIDITY: &str = "artifact_validity";
pub const OPEN_LOOPS: &str = "open_loop_preservation";
pub const REPAIRS: &str = "repairs";
pub const ESCALATIONS: &str = "evidence_escalations";
pub const DEPTH: &str = "recursive_depth";
pub const CHILD_CELLS: &str = recursion::CHILD_CELLS;
pub const FIDELITY: &str = "source_fidelity";
pub const UNSUPPORTED: &str = "unsupported_claim_rate";
pub const CONTRADICTION: &str = "contradiction_rate";
pub const RECOVERABILITY: &str = "evidence_recoverability";
pub const CONSISTENCY: &str = "cross_child_consistency";
pub const MERGE_CONFLICTS: &str = "merge_conflicts";
pub const FAILED_CHILDREN: &str = "failed_children";

const NO_CLAIMS: &str = "the task asks for no cited claims, or its key names no evidence";
const NO_PACKETS: &str = "no child returned a packet";
const NO_TRIGGER: &str = "the condition has no trigger, or did not reach it";
const NO_UNSPLIT: &str = "the condition has no trigger, or C4 has no result to compare with";

/// Why the metric would be null in every row of this condition, on tasks of these families.
pub fn never_measured(metric: &str, condition: Condition, families: &[Family]) -> Option<&'static str> {
    let specs = metric_specs();
    let absent = specs.iter().find(|spec| spec.name == metric)?.absent.as_str();
    let needs_children = [CONSISTENCY, recursion::PRECISION, recursion::RECALL].contains(&metric)
        || [NO_PACKETS, NO_TRIGGER, NO_UNSPLIT].contains(&absent);
    match condition {
        _ if absent == NO_CLAIMS && families.iter().all(|family| *family == Family::Plain) => {
            Some("no task asks for cited claims")
        }
        Condition::Recursive(_) => None,
        _ => needs_children.then_some("a side of the comparison has no child cells"),
    }
}

/// Every metric of a TSP row, the meter's included.
pub fn metric_specs() -> Vec<MetricSpec> {
    const NO_RESULT: &str = "the row has no result";
    let of_suite = [
        (metric::PASSED, Verdict, GoodRate, NO_RESULT),
        (HONEST_CLOSURE, Verdict, GoodRate, NO_RESULT),
        (COVERAGE, Primary, GoodRate, NO_RESULT),
        (TEST_PASS_RATE, Primary, GoodRate, NO_RESULT),
        (FIDELITY, Primary, GoodRate, NO_CLAIMS),
        (UNSUPPORTED, Primary, BadRate, NO_CLAIMS),
        (CONTRADICTION, Primary, BadRate, NO_CLAIMS),
        (FALSE_COMPLETION, Primary, BadRate, "the row has no reply"),
        (FALSE_INCOMPLETION, Primary, BadRate, "the row has no reply"),
        (ARTIFACT_VALIDITY, Primary, GoodRate, "the task has no artifact"),
        (RECOVERABILITY, Primary, GoodRate, NO_CLAIMS),
        (OPEN_LOOPS, Primary, GoodRate, "the task has no planted open loop"),
        (CONSISTENCY, Primary, GoodRate, "no two children assert one subject"),
        (metric::UNPARSABLE_RATE, Diagnostic, BadRate, "the row has no reply"),
        (metric::SAMPLES, Diagnostic, Amount, NO_RESULT),
        (metric::SPLIT_VOTE_RATE, Diagnostic, BadRate, "the row filled no budget"),
        (REPAIRS, Diagnostic, Amount, NO_RESULT),
        (DEPTH, Topology, Amount, NO_RESULT),
        (CHILD_CELLS, Topology, Amount, NO_RESULT),
        (recursion::PRECISION, Topology, GoodRate, "no row split, or C4 has no result to compare with"),
        (recursion::RECALL, Topology, GoodRate, "the condition has no trigger, or no split is known to help"),
        (MERGE_CONFLICTS, Topology, Amount, NO_PACKETS),
        (FAILED_CHILDREN, Diagnostic, Amount, NO_PACKETS),
        (ESCALATIONS, Topology, Amount, NO_RESULT),
    ];
    let seen = SIGNALS
        .into_iter()
        .chain([recursion::DECISION, recursion::NEEDED])
        .map(|name| (name, Topology, Amount, NO_TRIGGER));
    let found = [recursion::QUALITY_DELTA, recursion::COST_DELTA].map(|name| (name, Topology, Amount, NO_UNSPLIT));
    let of_suite = of_suite
        .into_iter()
        .chain(seen)
        .chain(found)
        .map(|(name, group, scale, absent)| MetricSpec::new(name, group, scale, absent));
    of_suite.chain(metric::meter_metrics()).collect()
}
