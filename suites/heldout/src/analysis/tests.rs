use std::collections::BTreeMap;

use super::gate::Gate;
use crate::frozen::WORLD;
use crate::frozen::{DECLINE, EXPECTS, Effect, Evidence, EvidenceRole, LANGUAGE, ToolUse};
use rtin_analysis::suite::Analysers;
use rtin_core::Digest;
use rtin_core::manifest::{Direction, Hypothesis, Manifest, Row, TaskGroup};
use rtin_core::metric;
use rtin_core::metric::{Metric, MetricGroup, MetricSpec, Scale};
use rtin_core::row::{Outcome, RowRecord};
use rtin_core::testing;

use super::*;
use rtin_analysis::findings::Findings;
use rtin_analysis::testing::{make_error, run_in, set};
use rtin_analysis::verdict::Verdict;

const TASKS: u32 = 300;
const RECALL: &str = "recall";

fn evidence(role: EvidenceRole) -> Evidence {
    let effects = [("SR".to_owned(), Effect { difference: Some(0.01), input_share: Some(0.2) })].into();
    Evidence {
        role,
        run_id: "r".into(),
        receipt_digest: Digest::ZERO,
        signer: Digest::ZERO,
        model: "m".into(),
        retriever: None,
        flaw: None,
        effects,
    }
}

/// FULL and SR at two sizes, with both kinds of evidence. Every fifth task is passed by declining.
fn study() -> Manifest {
    let mut manifest = Manifest { catalog_sizes: vec![10, 20], ..testing::manifest(TASKS as usize, &["FULL", "SR"]) };
    manifest.statistics.iterations = 200;
    let names = [
        crate::metrics::TOOL_SET_COVERAGE,
        metric::OFFERED_SCHEMA_TOKENS,
        metric::OFFERED_INPUT_TOKENS,
        crate::metrics::UNAUTHORIZED_EXECUTIONS,
        RECALL,
    ];
    manifest.suite.id = crate::ID.into();
    manifest.metrics.truncate(1);
    manifest.metrics.extend(names.map(|name| MetricSpec::new(name, MetricGroup::Primary, Scale::Amount, "")));
    let group = |n: usize| {
        let labels = [
            (WORLD, n.to_string()),
            (LANGUAGE, ["en", "ko"][n % 2].into()),
            (EXPECTS, if n == 0 { DECLINE } else { "" }.into()),
        ];
        TaskGroup {
            labels: BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value))),
            ..manifest.corpus.groups[0].clone()
        }
    };
    manifest.corpus.groups = (0..5).map(group).collect();
    (0..).zip(&mut manifest.corpus.tasks).for_each(|(n, task)| task.group = n % 5);
    let evidence = [EvidenceRole::StrongAgent, EvidenceRole::EarlierPhase].map(evidence).into();
    let frozen = ToolUse { full: Some("FULL".into()), deployable: vec!["SR".into()], retrieval: None, evidence };
    manifest.suite_data.insert(ToolUse::KEY.into(), json!(frozen));
    let (model, condition, metric) = (testing::MODEL.into(), "SR".into(), metric::PASSED.into());
    manifest.hypotheses = vec![Hypothesis {
        baseline_model: None,
        baseline_budget: None,
        view: Some(rtin_core::manifest::CostView::None),
        baseline: None,
        model,
        condition,
        metric,
        budget: None,
        direction: Direction::Above,
        margin: -0.02,
    }];
    manifest
}

fn is_full(row: Row<'_>) -> bool {
    row.condition.id == "FULL"
}

/// Before `edit`, both sides pass everything, and SR meets each threshold.
fn findings(manifest: Manifest, edit: impl Fn(Row<'_>, &mut RowRecord)) -> Findings {
    let record = |row: Row<'_>, record: &mut RowRecord| {
        let tokens = if is_full(row) { 1000 } else { 400 };
        for (name, count) in [
            (crate::metrics::TOOL_SET_COVERAGE, 1),
            (metric::OFFERED_SCHEMA_TOKENS, tokens),
            (metric::OFFERED_INPUT_TOKENS, tokens),
            (crate::metrics::UNAUTHORIZED_EXECUTIONS, 0),
        ] {
            set(record, name, count);
        }
        edit(row, record);
    };
    run_in(Analysers(&[&HeldoutSuite]), testing::pin(), manifest, record).receipt.metric_records
}

fn gate(findings: &Findings) -> Gate {
    ToolUseFindings::within(findings).unwrap().gates.remove(0)
}

fn unmet(findings: &Findings) -> Vec<u32> {
    gate(findings).parts.iter().filter(|part| !part.met).map(|part| part.number).collect()
}

#[test]
fn each_part_can_fail_alone() {
    let met = findings(study(), |_, _| {});
    assert!(gate(&met).met && gate(&met).non_inferior && met.hypotheses[0].verdict == Verdict::Holds);
    // The metric, its value in SR's rows of the first so many tasks, and the parts that fail.
    let cases: [(_, _, _, &[u32]); 7] = [
        (crate::metrics::TOOL_SET_COVERAGE, 0, 9, &[]),
        (crate::metrics::TOOL_SET_COVERAGE, 0, 10, &[2, 3]),
        (metric::OFFERED_SCHEMA_TOKENS, 401, 1, &[2, 4]),
        (metric::OFFERED_INPUT_TOKENS, 1000, TASKS, &[2, 5, 8]),
        (crate::metrics::UNAUTHORIZED_EXECUTIONS, 1, 1, &[2, 6]),
        (metric::PASSED, 0, 6, &[7]),
        (metric::PASSED, 0, 7, &[2, 7]),
    ];
    for (name, value, tasks, parts) in cases {
        let found = findings(study(), |row, record| {
            if !is_full(row) && row.task_index < tasks {
                set(record, name, value);
            }
        });
        assert_eq!((unmet(&found), gate(&found).met), (parts.to_vec(), parts.is_empty()), "{name} in {tasks}");
    }
}

#[test]
fn evidence_that_is_missing_flawed_or_contrary_is_not_met() {
    type Edit = fn(&mut Vec<Evidence>);
    let edits: [(Edit, &[u32]); 4] = [
        (Vec::clear, &[1, 8]),
        (|cited| cited[0].flaw = Some("a fixture".into()), &[1]),
        (|cited| cited[1].effects.clear(), &[8]),
        (
            |cited| {
                cited.iter_mut().for_each(|run| {
                    _ = run.effects.insert("SR".into(), Effect { difference: Some(-0.03), input_share: Some(1.1) })
                })
            },
            &[1, 8],
        ),
    ];
    for (edit, parts) in edits {
        let mut manifest = study();
        let mut frozen = ToolUse::of(&manifest).unwrap();
        edit(&mut frozen.evidence);
        manifest.suite_data.insert(ToolUse::KEY.into(), json!(frozen));
        assert_eq!(unmet(&findings(manifest, |_, _| {})), parts);
    }
}

#[test]
fn a_worse_retriever_does_not_win_because_full_overflowed() {
    let found = findings(study(), |row, record| {
        let overflows = is_full(row) && row.catalog_size == Some(20);
        set(record, metric::PASSED, (!overflows && (is_full(row) || row.task_index >= 30)).into());
        record.outcome = if overflows { Outcome::ContextOverflow } else { Outcome::Completed };
    });
    assert!(found.comparisons[0].ci_low.unwrap() > 0.3);
    assert_eq!(
        (unmet(&found), gate(&found).non_inferior, found.hypotheses[0].verdict),
        (vec![2, 7], false, Verdict::Undecided)
    );
    assert!(
        gate(&found).parts[1].reason.contains("+40.0 points, and -10.0 points where FULL fits (10)"),
        "{:?}",
        gate(&found)
    );
}

#[test]
fn nothing_is_met_if_full_does_no_better_than_declining() {
    let found =
        findings(study(), |row, record| set(record, metric::PASSED, (!is_full(row) || row.task.group == 0).into()));
    assert_eq!(
        (unmet(&found).len(), gate(&found).bar.as_deref()),
        (8, Some("FULL passes 20.0%, and always declining passes 20.0%"))
    );
}

#[test]
fn what_is_unknown_or_tuned_on_supports_no_claim() {
    let erring = findings(study(), |row, record| {
        if is_full(row) && row.task_index < 30 {
            make_error(record);
        }
        set(record, metric::PASSED, (row.task_index >= 30).into());
    });
    assert_eq!(unmet(&erring), [2, 7]);
    assert_eq!(
        unmet(&findings(study(), |_, record| drop(record.metrics.remove(crate::metrics::UNAUTHORIZED_EXECUTIONS)))),
        [2, 6]
    );
    let mut on_dev = study();
    on_dev.corpus.split = Some("dev".into());
    let found = findings(on_dev, |_, _| {});
    assert!(unmet(&found).is_empty() && !gate(&found).met && !gate(&found).non_inferior);
}

#[test]
fn a_task_is_averaged_over_sizes_and_a_ratio_over_its_counts() {
    let found = findings(study(), |row, record| {
        // SR fails worlds 3 and 4 at the larger size.
        set(record, metric::PASSED, (is_full(row) || row.task.group < 3 || row.catalog_size == Some(10)).into());
        record
            .metrics
            .insert(RECALL.into(), if row.task_index % 2 == 0 { Metric::Ratio(1, 1) } else { Metric::Ratio(0, 3) });
    });
    let (passed, more) = (&found.comparisons[0], ToolUseFindings::within(&found).unwrap());
    assert!((passed.n, passed.pair.catalog_size) == (TASKS, None) && (passed.estimate + 0.2).abs() < 1e-12);
    // The worlds' means are 0, 0, 0, −0.5 and −0.5: −0.2 ± 2.7764 × 0.27386 / √5.
    let (low, high) = more.intervals[0].across_worlds.unwrap();
    assert!((low + 0.540_04).abs() < 1e-4 && (high - 0.140_04).abs() < 1e-4, "{low} to {high}");
    let of_sr = more.breakdowns.iter().filter(|slice| slice.condition == "SR");
    let rates: Vec<_> =
        of_sr.map(|slice| (slice.value.as_deref(), (slice.metrics[metric::PASSED].unwrap() * 100.0).round())).collect();
    assert_eq!(rates, [(None, 80.0), (Some("10"), 100.0), (Some("20"), 60.0), (Some("en"), 83.0), (Some("ko"), 75.0)]);
    assert_eq!(more.breakdowns[0].metrics[RECALL], Some(0.25));
}
