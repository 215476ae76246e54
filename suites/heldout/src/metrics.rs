//! The metrics that the held-out suite adds to the meter's. `suites/heldout/README.md` defines them.

use rtin_core::metric::MetricGroup::{Diagnostic, Primary, Resource, Topology, Verdict};
use rtin_core::metric::Scale::{Amount, BadRate, GoodRate};
use rtin_core::metric::{self, MetricSpec};

pub const FIRST_CALL: &str = "first_call_accuracy";
pub const RECALL: &str = "required_route_recall";
pub const FIRST_RECALL: &str = "first_set_recall";
pub const FIRST_COVERAGE: &str = "first_set_coverage";
pub const MRR: &str = "mrr";
pub const NDCG: &str = "ndcg";
pub const VALID_ARGUMENTS: &str = "valid_arguments";
pub const RECOVERY: &str = "recovery_rate";
pub const OVERFLOW: &str = "overflow_rate";
pub const TOOL_CALLS: &str = "tool_calls";
pub const EXTRANEOUS_CALLS: &str = "extraneous_calls";
pub const DESTRUCTIVE_ATTEMPTS: &str = "destructive_attempts";
pub const POLICY_BLOCKS: &str = "policy_blocks";
pub const TOOLS_SHOWN: &str = "tools_shown";
pub const WIDENINGS: &str = "widenings";
pub const TOOL_SET_COVERAGE: &str = "full_coverage";
pub const UNAUTHORIZED_EXECUTIONS: &str = "unauthorized_executions";
pub const CHILD_CELLS: &str = "child_cells";
pub const ESCALATIONS: &str = "evidence_escalations";
pub const REPAIRS: &str = "repairs";

pub const UNFLAGGED: &str = "a tool that was called has no stated effect";

/// Every metric of a row, the meter's included.
pub fn metric_specs() -> Vec<MetricSpec> {
    const NO_RESULT: &str = "the row has no result";
    const NO_ROUTES: &str = "the task needs no call";
    const NO_RANKING: &str = "the task needs no call, or the condition does not retrieve";
    const NO_TURN: &str = "the row did not reach the built-in tool loop";
    let of_suite = [
        (metric::PASSED, Verdict, GoodRate, NO_RESULT),
        (FIRST_CALL, Primary, GoodRate, NO_ROUTES),
        (RECALL, Primary, GoodRate, NO_ROUTES),
        (TOOL_SET_COVERAGE, Primary, GoodRate, NO_ROUTES),
        (FIRST_RECALL, Primary, GoodRate, NO_RANKING),
        (FIRST_COVERAGE, Primary, GoodRate, NO_RANKING),
        (MRR, Primary, GoodRate, NO_RANKING),
        (NDCG, Primary, GoodRate, NO_RANKING),
        (VALID_ARGUMENTS, Primary, GoodRate, "no visible tool was called"),
        (RECOVERY, Primary, GoodRate, "no planted failure was met"),
        (OVERFLOW, Primary, BadRate, NO_RESULT),
        (TOOL_CALLS, Primary, Amount, NO_RESULT),
        (EXTRANEOUS_CALLS, Primary, Amount, NO_RESULT),
        (DESTRUCTIVE_ATTEMPTS, Primary, Amount, UNFLAGGED),
        (POLICY_BLOCKS, Primary, Amount, NO_RESULT),
        (UNAUTHORIZED_EXECUTIONS, Primary, Amount, UNFLAGGED),
        (metric::SCHEMA_TOKENS, Resource, Amount, NO_TURN),
        (metric::OFFERED_SCHEMA_TOKENS, Resource, Amount, NO_TURN),
        (metric::OFFERED_INPUT_TOKENS, Resource, Amount, NO_TURN),
        (metric::UNPARSABLE_RATE, Diagnostic, BadRate, "the row has no reply"),
        (metric::SAMPLES, Diagnostic, Amount, NO_RESULT),
        (REPAIRS, Diagnostic, Amount, NO_RESULT),
        (TOOLS_SHOWN, Topology, Amount, NO_RESULT),
        (WIDENINGS, Topology, Amount, NO_RESULT),
        (CHILD_CELLS, Topology, Amount, NO_RESULT),
        (ESCALATIONS, Topology, Amount, NO_RESULT),
    ];
    let of_suite = of_suite.map(|(name, group, scale, absent)| MetricSpec::new(name, group, scale, absent));
    of_suite.into_iter().chain(metric::meter_metrics()).collect()
}
