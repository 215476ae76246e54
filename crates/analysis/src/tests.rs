//! Analysis of ledgers that are written here, row by row.

use rtin_core::Digest;
use rtin_core::manifest::{Direction, Manifest, Row};
use rtin_core::metric::{self};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::row::{Outcome, RowRecord};
use rtin_core::testing::MODEL;

use crate::contrasts::Match;
use crate::export::{Format, export};
use crate::receipt::ResultState;
use crate::report::Report;
use crate::testing::*;
use crate::verdict::Verdict;
use crate::verify::verify;
use crate::{AnalysisError, Receipt};

fn is_baseline(row: Row<'_>) -> bool {
    row.condition.id == "C0"
}

/// The baseline fails the first 12 tasks.
pub fn baseline_is_worse(row: Row<'_>, record: &mut RowRecord) {
    set(record, metric::PASSED, (!is_baseline(row) || row.task_index >= 12).into());
}

#[test]
fn the_state_follows_the_primary_hypothesis() {
    let state = |manifest| run(manifest, baseline_is_worse).receipt.result_state;
    let with = |direction, margin| {
        let mut manifest = study(30);
        (manifest.hypotheses[0].direction, manifest.hypotheses[0].margin) = (direction, margin);
        manifest
    };
    assert_eq!(state(with(Direction::Above, 0.0)), ResultState::VerifiedMechanism);
    assert_eq!(state(with(Direction::Above, 0.4)), ResultState::Inconclusive);
    assert_eq!(state(with(Direction::Above, 0.8)), ResultState::Failed);
    assert_eq!(state(with(Direction::Below, 0.0)), ResultState::Failed);
    assert_eq!(state(Manifest { hypotheses: Vec::new(), ..study(30) }), ResultState::Inconclusive);
}

#[test]
fn a_fixture_gets_no_verdict() {
    let receipt = run_on(Pin::named(MODEL, "fixture", Assurance::Fixture), study(30), baseline_is_worse).receipt;
    assert_eq!(
        (receipt.result_state, receipt.metric_records.hypotheses[0].verdict),
        (ResultState::Implemented, Verdict::Undecided)
    );
}

#[test]
fn errors_stay_in_the_denominator_but_cannot_win_a_verdict() {
    let receipt = run(study(30), |row, record| {
        if is_baseline(row) && row.task_index < 12 {
            make_error(record);
        }
    })
    .receipt;
    let findings = &receipt.metric_records;
    assert_eq!(findings.conditions[0].metrics[metric::PASSED].mean, Some(0.6));
    assert!(findings.comparisons[0].ci_low.unwrap() > 0.0);
    assert_eq!(receipt.result_state, ResultState::Inconclusive);
    assert_eq!((findings.conditions[0].waste.attempts, findings.totals.spent.model_invocations), (12, Some(60)));
}

#[test]
fn a_condition_is_not_cheaper_for_being_stopped() {
    let state = |outcome| {
        let mut manifest = study(30);
        let claim = &mut manifest.hypotheses[0];
        (claim.metric, claim.direction) = (metric::TOTAL_TOKENS.into(), Direction::Below);
        let edit = |row: Row<'_>, record: &mut RowRecord| {
            if !is_baseline(row) {
                record.outcome = outcome;
                [(metric::PASSED, 0), (metric::TOTAL_TOKENS, 10)]
                    .into_iter()
                    .for_each(|(name, count)| set(record, name, count));
            }
        };
        run(manifest, edit).receipt.result_state
    };
    assert_eq!(state(Outcome::Completed), ResultState::VerifiedMechanism);
    assert_eq!(state(Outcome::BudgetExceeded), ResultState::Inconclusive);
}

#[test]
fn repeats_are_nested_in_their_task() {
    let passed = |repeats| {
        run(Manifest { repeats, ..study(30) }, baseline_is_worse).receipt.metric_records.comparisons[0].clone()
    };
    assert_eq!((passed(1).n, passed(1).estimate), (30, 0.4));
    assert_eq!(passed(5), passed(1));
}

#[test]
fn a_cancelled_run_makes_no_claim_and_its_totals_are_lower_bounds() {
    let run = run(study(30), |row, record| {
        baseline_is_worse(row, record);
        record.outcome = if row.index == 59 { Outcome::Missing } else { record.outcome };
    });
    let findings = &run.receipt.metric_records;
    assert_eq!((run.receipt.result_state, findings.hypotheses[0].verdict), (ResultState::Failed, Verdict::Undecided));
    assert_eq!((findings.totals.spent.at_least, findings.totals.spent.lost_attempts), (true, 1));
    assert_eq!(verify(&run.bundle, &[]).unwrap().rows.missing, 1);
}

#[test]
fn views_are_judged_on_what_was_used() {
    let compute = |tokens: Option<u64>| {
        let edit = |row: Row<'_>, record: &mut RowRecord| match tokens {
            Some(tokens) if !is_baseline(row) => set(record, metric::TOTAL_TOKENS, tokens),
            None if row.index == 3 => drop(record.metrics.remove(metric::TOTAL_TOKENS)),
            _ => {}
        };
        let views = run(study(6), edit).receipt.metric_records.views.remove(0);
        assert_eq!(views.memory.status, Match::Unmeasured);
        views.compute.status
    };
    assert_eq!(
        [Some(110), Some(112), Some(89), None].map(compute),
        [Match::Matched, Match::Unmatched, Match::Unmatched, Match::Unmeasured]
    );
}

#[test]
fn a_tripped_check_makes_the_run_invalid() {
    type Edit = fn(&mut RowRecord);
    let edits: [(&str, Edit); 5] = [
        ("check 1", |record| record.brief = Some(Digest::ZERO)),
        ("check 3", |record| set(record, metric::INVOCATIONS, 9)),
        ("check 5", |record| set(record, metric::INVOCATIONS, 0)),
        ("check 5", |record| set(record, metric::TOTAL_TOKENS, 9)),
        ("check 8", |record| record.transcript.clear()),
    ];
    for (check, edit) in edits {
        let receipt = run(study(6), |row, record| {
            if row.index == 4 {
                edit(record)
            }
        })
        .receipt;
        assert_eq!(receipt.result_state, ResultState::Invalid);
        assert!(
            receipt.result_reason.contains(check) && receipt.result_reason.contains("task t2"),
            "{}",
            receipt.result_reason
        );
    }
}

#[test]
fn a_signed_receipt_that_misstates_its_ledger_fails() {
    let Run { bundle, receipt, _folder } = run(study(30), baseline_is_worse);
    let resign = |mut receipt: Receipt| {
        receipt.receipt_digest = Digest::ZERO;
        receipt.receipt_digest = Digest::of(serde_json::to_string_pretty(&receipt).unwrap() + "\n");
        receipt.write(&rtin_ledger::FolderArchive::Bundle(bundle.folder().into()), &key()).unwrap();
        verify(&bundle, &[])
    };
    assert!(resign(receipt.clone()).unwrap().recomputed);

    let mut inflated = receipt.clone();
    inflated.metric_records.comparisons[0].estimate = 0.41;
    let error = resign(inflated.clone()).unwrap_err().to_string();
    assert!(error.contains("/metric_records/comparisons/0/estimate"), "{error}");

    inflated.analysis_version += 1;
    assert!(!resign(inflated.clone()).unwrap().recomputed);
    inflated.metric_records.rows.completed += 1;
    assert!(resign(inflated).is_err());
}

#[test]
fn only_a_trusted_signer_passes_when_keys_are_given() {
    let run = run(study(2), |_, _| {});
    assert!(verify(&run.bundle, &[Digest::ZERO, key().public().fingerprint()]).unwrap().signer_checked);
    assert!(matches!(verify(&run.bundle, &[Digest::ZERO]), Err(AnalysisError::Untrusted(_))));
}

#[test]
fn model_text_cannot_drive_a_spreadsheet_or_a_terminal() {
    let answers = ["=HYPERLINK(\"x\")", "-5", "a,\"b\"\nc", "@x"];
    let manifest = Manifest { disclosures: vec!["\u{1b}[2J".into()], ..study(2) };
    let run = run(manifest, |row, record| record.answer = Some(answers[row.index as usize].into()));
    let mut bytes = Vec::new();
    export(&run.bundle, Format::Csv, &mut bytes).unwrap();
    let mut reader = csv::Reader::from_reader(bytes.as_slice());
    let column = reader.headers().unwrap().iter().position(|name| name == "answer").unwrap();
    let exported: Vec<_> = reader.records().map(|record| record.unwrap()[column].to_owned()).collect();
    assert_eq!(exported, ["'=HYPERLINK(\"x\")", "-5", "a,\"b\"\nc", "'@x"]);
    assert!(Report::of(&run.bundle).unwrap().to_string().contains("\\u{1b}[2J"));
}
