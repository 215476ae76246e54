use rtin_core::envelope::{Envelope, ROW_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::metric::{self, Metric};
use rtin_core::row::{Retry, RowRecord};
use rtin_core::testing;

use super::*;
use crate::{Blob, FolderStore, LedgerError};

fn secret(worker: u8) -> SecretKey {
    SecretKey::from_seed([worker; 32])
}

fn key(worker: u8) -> Digest {
    secret(worker).public().fingerprint()
}

fn opening_events() -> Vec<Event> {
    let enrol = |worker: u8| {
        let (build, hardware) = Default::default();
        Event::KeyEnrolled(Box::new(Enrolment {
            key: secret(worker).public(),
            worker: format!("w{worker}"),
            build,
            hardware,
        }))
    };
    vec![enrol(1), enrol(2), Event::Pinned { model: testing::MODEL.into(), pin: Box::new(testing::pin()) }]
}

/// A run of one row, with two enrolled workers.
fn run() -> RunState {
    let layout = Arc::new(Layout::new(testing::manifest(1, &["C0"])).unwrap());
    let mut state = RunState::new("run", Digest::ZERO, layout, Build::default());
    opening_events().iter().for_each(|event| state.apply(event).unwrap());
    state
}

fn next_lease(state: &RunState, worker: u8) -> (Event, RowRecord) {
    let (lease, attempt) = (state.leases().len() as u64, state.rows()[0].attempts + 1);
    let event = Event::Leased(Lease { lease, key: key(worker), shard: 0, rows: vec![(0, attempt)], alone: false });
    (event, testing::record("run", state.configuration_digest(), state.layout().row(0).unwrap(), lease, attempt))
}

/// Leases the row, and returns the record that a faithful worker would sign.
fn lease(state: &mut RunState, worker: u8) -> RowRecord {
    let (event, record) = next_lease(state, worker);
    state.apply(&event).unwrap();
    record
}

fn failed(record: RowRecord, retry: Retry) -> RowRecord {
    let reason = Some(Reason { code: "server".into(), message: "500".into() });
    RowRecord { outcome: Outcome::Error, reason, retry: Some(retry), metrics: BTreeMap::new(), ..record }
}

#[test]
fn the_first_result_wins_even_under_a_lost_lease() {
    let mut state = run();
    let first = lease(&mut state, 1);
    state.apply(&Event::Lost { lease: 0, cause: LossCause::Worker }).unwrap();
    let second = lease(&mut state, 2);
    assert_eq!(state.unreported_attempts().count(), 2);

    assert_eq!(state.apply_row(key(1), &first, false).unwrap(), Standing::Won);
    assert!(matches!(state.apply_row(key(1), &first, false), Err(RowRefusal::Repeated)));
    assert_eq!(state.apply_row(key(2), &second, false).unwrap(), Standing::Superseded);
    assert_eq!((state.counts().completed, state.counts().planned(), state.unreported_attempts().count()), (1, 1, 0));
}

#[test]
fn only_counted_faults_use_up_attempts() {
    let mut state = run();
    lease(&mut state, 1);
    state.apply(&Event::Released { lease: 0 }).unwrap();
    assert_eq!(state.rows()[0].attempts, 0);
    let standings = [Retry::Counted, Retry::Free, Retry::Free, Retry::Counted, Retry::Counted].map(|retry| {
        let record = failed(lease(&mut state, 1), retry);
        state.apply_row(key(1), &record, false).unwrap()
    });
    assert_eq!(standings, [Standing::Failed, Standing::Failed, Standing::Failed, Standing::Failed, Standing::Won]);
    assert_eq!((state.counts().error, state.errors()[&0].code.as_str()), (1, "server"));

    state.apply(&Event::Sealed { ending: Ending::Finished }).unwrap();
    state.apply(&Event::Reopened { receipt: Digest::of("receipt"), signed: None }).unwrap();
    let retried = lease(&mut state, 1);
    assert_eq!((retried.attempt, state.apply_row(key(1), &retried, false).unwrap()), (6, Standing::Won));
    assert_eq!((state.counts().error, state.previous_receipt()), (0, Some(Digest::of("receipt"))));
}

#[test]
fn refuses_rows_that_were_not_asked_for() {
    let mut state = run();
    let good = lease(&mut state, 1);
    let mut refusal = |worker: u8, change: fn(&mut RowRecord)| {
        let mut record = good.clone();
        change(&mut record);
        state.apply_row(key(worker), &record, false).unwrap_err()
    };
    assert!(matches!(refusal(2, |_| {}), RowRefusal::NotLeased));
    assert!(matches!(refusal(3, |_| {}), RowRefusal::Key));
    assert!(matches!(refusal(1, |record| record.run_id = "other".into()), RowRefusal::OtherRun));
    assert!(matches!(refusal(1, |record| record.configuration_digest = Digest::of("x")), RowRefusal::OtherRun));
    assert!(matches!(refusal(1, |record| record.attempt = 2), RowRefusal::NotLeased));
    assert!(matches!(refusal(1, |record| record.row.condition = "C4".into()), RowRefusal::NotLeased));
    assert!(matches!(refusal(1, |record| record.pins.clear()), RowRefusal::Pin));
    assert!(matches!(refusal(1, |record| record.outcome = Outcome::BudgetExceeded), RowRefusal::Inconsistent(_)));
    let inflate = |record: &mut RowRecord| drop(record.metrics.insert(metric::PASSED.into(), Metric::Count(2)));
    assert!(matches!(refusal(1, inflate), RowRefusal::Inconsistent(_)));

    assert!(state.apply(&Event::Sealed { ending: Ending::Finished }).is_err());
    state.apply(&Event::KeyRevoked { key: key(1) }).unwrap();
    assert!(matches!(state.apply_row(key(1), &good, false), Err(RowRefusal::Key)));
    assert_eq!(state.counts().missing, 1);
}

#[test]
fn an_audit_finds_a_forged_row_in_a_well_linked_chain() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(FolderStore::at(folder.path()));
    let manifest = Blob::new(serde_json::to_vec(&testing::manifest(1, &["C0"])).unwrap());
    create(store.clone(), "run", manifest, vec![Blob::new(testing::PAGE.into())], Build::default()).unwrap();
    let Replayed { mut chain, state, .. } = replay(store.clone(), Depth::Audit, |_, _| {}).unwrap();
    let (leased, record) = next_lease(&state, 1);
    let forged = Envelope { key: key(1), ..Envelope::sign(ROW_TYPE, serde_json::to_vec(&record).unwrap(), &secret(2)) };
    chain.commit(&[opening_events(), vec![leased, forged.into()]].concat(), Vec::new()).unwrap();

    let Err(LedgerError::Event { segment, position, problem }) = replay(store, Depth::Audit, |_, _| {}) else {
        panic!("the forgery passed");
    };
    assert!(matches!((segment.sequence, position, problem), (2, 4, FoldError::Row(RowRefusal::Signature))));
}
