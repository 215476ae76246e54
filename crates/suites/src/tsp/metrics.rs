//! The metrics that TSP adds to the meter's.

use rtin_core::metric::MetricGroup::{Diagnostic, Primary, Topology, Verdict};
use rtin_core::metric::Scale::{Amount, BadRate, GoodRate};
use rtin_core::metric::{self, MetricSpec};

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
pub const CHILD_CELLS: &str = "child_cells";

const NO_CLAIMS: &str = "the task asks for no cited claims";
const NO_CHILDREN: &str = "the condition has no child cells";

/// Whether the metric is null under every condition and family.
pub fn is_never_measured(spec: &MetricSpec) -> bool {
    [NO_CLAIMS, NO_CHILDREN].contains(&spec.absent.as_str())
}

/// Every metric of a TSP row, the meter's included.
pub fn metric_specs() -> Vec<MetricSpec> {
    const NO_RESULT: &str = "the row has no result";
    let own = [
        (metric::PASSED, Verdict, GoodRate, NO_RESULT),
        (HONEST_CLOSURE, Verdict, GoodRate, NO_RESULT),
        (COVERAGE, Primary, GoodRate, NO_RESULT),
        (TEST_PASS_RATE, Primary, GoodRate, NO_RESULT),
        ("source_fidelity", Primary, GoodRate, NO_CLAIMS),
        ("unsupported_claim_rate", Primary, BadRate, NO_CLAIMS),
        ("contradiction_rate", Primary, BadRate, NO_CLAIMS),
        (FALSE_COMPLETION, Primary, BadRate, "the row has no reply"),
        (FALSE_INCOMPLETION, Primary, BadRate, "the task is plain, or the row has no reply"),
        (ARTIFACT_VALIDITY, Primary, GoodRate, "the task has no artifact"),
        ("evidence_recoverability", Primary, GoodRate, NO_CLAIMS),
        (OPEN_LOOPS, Primary, GoodRate, "the task has no planted open loop"),
        ("cross_child_consistency", Primary, GoodRate, NO_CHILDREN),
        (metric::UNPARSABLE_RATE, Diagnostic, BadRate, "the row has no reply"),
        (metric::SAMPLES, Diagnostic, Amount, NO_RESULT),
        (REPAIRS, Diagnostic, Amount, NO_RESULT),
        (DEPTH, Topology, Amount, NO_RESULT),
        (CHILD_CELLS, Topology, Amount, NO_RESULT),
        ("split_precision", Topology, GoodRate, NO_CHILDREN),
        ("split_recall", Topology, GoodRate, NO_CHILDREN),
        ("merge_conflicts", Topology, Amount, NO_CHILDREN),
        (ESCALATIONS, Topology, Amount, NO_RESULT),
    ];
    let own = own.map(|(name, group, scale, absent)| MetricSpec::new(name, group, scale, absent));
    own.into_iter().chain(metric::meter_metrics()).collect()
}
