//! Analysis of ledgers that are written here, row by row.

use rtin_core::Digest;
use rtin_core::envelope::{Envelope, ROW_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::{Direction, Hypothesis, Manifest, Row};
use rtin_core::metric::{self, Metric};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::row::{Outcome, Reason, RowRecord};
use rtin_core::testing::{self, MODEL, PAGE};
use rtin_ledger::event::{Ending, Enrolment, Lease};
use rtin_ledger::run::{Depth, create, replay};
use rtin_ledger::{Blob, Event};
use tempfile::TempDir;

use crate::export::{Format, export};
use crate::findings::Match;
use crate::receipt::ResultState;
use crate::report::Report;
use crate::verdict::Verdict;
use crate::verify::verify;
use crate::{AnalysisError, Bundle, Receipt};

/// A transcript with a packet from a cell that made no call.
pub const UNEARNED: &[u8] = br#"{"calls": [{"step": "end"}], "packets": [{"cell": "child-1", "body": "the key"}]}"#;

pub fn key() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

/// C0 and C4 on `tasks` tasks, with the hypothesis that C4 passes more.
pub fn study(tasks: usize) -> Manifest {
    let hypothesis = Hypothesis {
        view: None,
        baseline: None,
        model: MODEL.into(),
        condition: "C4".into(),
        metric: metric::PASSED.into(),
        budget: None,
        direction: Direction::Above,
        margin: 0.0,
    };
    Manifest { hypotheses: vec![hypothesis], ..testing::manifest(tasks, &["C0", "C4"]) }
}

pub struct Run {
    pub bundle: Bundle,
    pub receipt: Receipt,
    _folder: TempDir,
}

/// `edit` is given each row's passing record. A row that it makes `missing` is leased and never reported.
pub fn run_on(pin: Pin, manifest: Manifest, edit: impl Fn(Row<'_>, &mut RowRecord)) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let bundle = Bundle::at(folder.path());
    std::fs::create_dir(bundle.path("ledger")).unwrap();
    let manifest = Blob::new(serde_json::to_vec(&manifest).unwrap());
    create(
        bundle.store(),
        "run",
        manifest,
        [PAGE, UNEARNED].map(|bytes| Blob::new(bytes.into())).into(),
        Default::default(),
    )
    .unwrap();
    let mut run = replay(bundle.store(), Depth::Fold, |_, _| {}).unwrap();

    let enrolment =
        Enrolment { key: key().public(), worker: "w".into(), build: Default::default(), hardware: Default::default() };
    let mut events =
        vec![Event::KeyEnrolled(enrolment.into()), Event::Pinned { model: MODEL.into(), pin: pin.clone().into() }];
    let mut ending = Ending::Finished;
    // Backwards, since nothing may depend on the order of arrival.
    for (lease, row) in (0..).zip(run.state.layout().rows().collect::<Vec<_>>().into_iter().rev()) {
        let key_id = key().public().fingerprint();
        events.push(Event::Leased(Lease {
            lease,
            key: key_id,
            shard: row.shard,
            rows: vec![(row.index, 1)],
            alone: false,
        }));
        let mut record = testing::record("run", run.state.configuration_digest(), row, lease, 1);
        record.pins.insert(MODEL.into(), pin.digest());
        edit(row, &mut record);
        match record.outcome {
            Outcome::Missing => ending = Ending::Cancelled,
            _ => events.push(Envelope::sign(ROW_TYPE, serde_json::to_vec(&record).unwrap(), &key()).into()),
        }
    }
    events.push(Event::Sealed { ending });
    run.chain.commit(&events, Vec::new()).unwrap();
    Run {
        receipt: crate::sealing::issue(&rtin_ledger::FolderArchive::Bundle(bundle.folder().into()), "", &key())
            .unwrap(),
        bundle,
        _folder: folder,
    }
}

pub fn run(manifest: Manifest, edit: impl Fn(Row<'_>, &mut RowRecord)) -> Run {
    run_on(testing::pin(), manifest, edit)
}

pub fn set(record: &mut RowRecord, name: &str, count: u64) {
    record.metrics.insert(name.into(), Metric::Count(count));
}

pub fn make_error(record: &mut RowRecord) {
    set(record, metric::PASSED, 0);
    (record.outcome, record.reason) = (Outcome::Error, Some(Reason { code: "fault".into(), message: "500".into() }));
}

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
