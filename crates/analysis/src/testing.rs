//! Ledgers that tests write row by row. Not a stable interface.
#![allow(clippy::unwrap_used, reason = "a helper that cannot go on fails its test")]

use rtin_core::envelope::{Envelope, ROW_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::{Direction, Hypothesis, Manifest, Row};
use rtin_core::metric::{self, Metric};
use rtin_core::pin::Pin;
use rtin_core::row::{Outcome, Reason, RowRecord};
use rtin_core::testing::{self, MODEL, PAGE};
use rtin_ledger::event::{Ending, Enrolment, Lease};
use rtin_ledger::run::{Depth, create, replay};
use rtin_ledger::{Blob, Event};
use tempfile::TempDir;

use crate::suite::Analysers;
use crate::{Bundle, Receipt};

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
        baseline_model: None,
        baseline_budget: None,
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
    pub _folder: TempDir,
}

/// `edit` is given each row's passing record. A row that it makes `missing` is leased and never reported.
pub fn run_in(suites: Analysers, pin: Pin, manifest: Manifest, edit: impl Fn(Row<'_>, &mut RowRecord)) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let bundle = Bundle::at(folder.path(), suites);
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
        receipt: crate::sealing::issue(&rtin_ledger::FolderArchive::Bundle(bundle.folder().into()), "", &key(), suites)
            .unwrap(),
        bundle,
        _folder: folder,
    }
}

pub fn run_on(pin: Pin, manifest: Manifest, edit: impl Fn(Row<'_>, &mut RowRecord)) -> Run {
    run_in(Analysers::default(), pin, manifest, edit)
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
