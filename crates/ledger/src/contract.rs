//! What every archive must do. The tests of each run it. Not a stable interface.

#![allow(clippy::unwrap_used, reason = "a broken contract fails its test")]

use std::sync::Arc;

use rtin_core::pin::Build;
use rtin_core::{Digest, testing};

use crate::cluster::ClusterLog;
use crate::run::{self, Resumed, resume};
use crate::{Archive, Blob, Event, LedgerError, SegmentRef};

/// Each call gives a new handle on the same storage, as a restart would.
type Reopen<'a> = &'a dyn Fn() -> Arc<dyn Archive>;

pub fn check(reopen: Reopen<'_>) {
    assert!(ClusterLog::open(&*reopen()).unwrap().state().runs.is_empty());
    commits_come_back_in_order_and_apart(reopen);
    a_writer_that_is_behind_is_refused(reopen);
    a_checkpoint_spares_the_segments_before_it(reopen);
    receipt_files_are_kept_and_removed(reopen);
    the_cluster_chain_outlives_its_writer(reopen);
    a_removed_run_is_gone(reopen);
}

fn a_removed_run_is_gone(reopen: Reopen<'_>) {
    let has = |run_id: &str| reopen().runs().unwrap().iter().any(|stored| stored == run_id);
    assert!(has("long"));
    (0..2).for_each(|_| reopen().remove("long").unwrap());
    // Some stores go on listing a folder that is empty.
    let refusal = resume(&*reopen(), "long").err();
    assert!(matches!(refusal, Some(LedgerError::NoRun | LedgerError::Io(_))), "{refusal:?}");
    assert!(has("race") && reopen().checkpoint("long").unwrap().is_none());
}

fn create(archive: &dyn Archive, run_id: &str) -> Resumed {
    let manifest = Blob::new(serde_json::to_vec(&testing::manifest(2, &["C0"])).unwrap());
    let opening = |store| run::create(store, run_id, manifest, vec![Blob::new(testing::PAGE.into())], Build::default());
    archive.create(run_id, Box::new(opening)).unwrap();
    resume(archive, run_id).unwrap()
}

fn restart(run: &mut Resumed, blobs: Vec<Blob>) -> Result<(), LedgerError> {
    let event = Event::Resumed { build: Build::default() };
    run.state.apply(&event).unwrap();
    run.chain.commit(&[event], blobs)
}

fn commits_come_back_in_order_and_apart(reopen: Reopen<'_>) {
    let (mut run, _other) = (create(&*reopen(), "order"), create(&*reopen(), "order-2"));
    // Larger than any request that etcd takes, and it does not compress.
    let large = Blob::new((0..100_000u32).flat_map(|number| Digest::of(number.to_le_bytes()).0).collect());
    restart(&mut run, vec![large.clone()]).unwrap();
    (0..40).for_each(|_| restart(&mut run, Vec::new()).unwrap());

    let store = reopen().store("order");
    let sequences = |segments: Vec<SegmentRef>| segments.iter().map(|segment| segment.sequence).collect::<Vec<_>>();
    assert_eq!(sequences(store.list().unwrap()), Vec::from_iter(1..=42));
    assert_eq!([40, 42].map(|after| sequences(store.list_after(after).unwrap())), [vec![41, 42], vec![]]);
    assert!(store.read(SegmentRef { sequence: 1, digest: Digest::ZERO }).is_err_and(|error| !error.may_pass()));
    let again = resume(&*reopen(), "order").unwrap();
    assert!(
        again.state.agrees_with(&run.state)
            && again.chain.locate(large.digest()).unwrap().read().unwrap() == large.bytes()
    );
    assert_eq!(reopen().store("order-2").list().unwrap().len(), 1);
}

fn a_writer_that_is_behind_is_refused(reopen: Reopen<'_>) {
    let mut behind = create(&*reopen(), "race");
    let mut ahead = resume(&*reopen(), "race").unwrap();
    restart(&mut ahead, Vec::new()).unwrap();
    assert!(matches!(restart(&mut behind, Vec::new()), Err(LedgerError::Fenced)));
    assert_eq!(resume(&*reopen(), "race").unwrap().chain.head(), ahead.chain.head());
}

fn a_checkpoint_spares_the_segments_before_it(reopen: Reopen<'_>) {
    let (archive, early) = (reopen(), Blob::new(b"early".to_vec()));
    let mut run = create(&*archive, "long");
    (0..5).for_each(|_| restart(&mut run, vec![early.clone()]).unwrap());
    run.state.checkpoint(&run.chain, run.started_at).unwrap().store(&*archive).unwrap();
    (0..2).for_each(|_| restart(&mut run, Vec::new()).unwrap());
    let again = resume(&*reopen(), "long").unwrap();
    assert_eq!((again.segments_read, again.started_at), (2, run.started_at));
    assert!(again.state.agrees_with(&run.state) && again.chain.has_blob(early.digest()));

    let mut stored = archive.checkpoint("long").unwrap().unwrap();
    archive.set_checkpoint("race", Some(&stored)).unwrap();
    assert_eq!(resume(&*reopen(), "race").unwrap().state.run_id(), "race");
    *stored.last_mut().unwrap() ^= 1;
    archive.set_checkpoint("long", Some(&stored)).unwrap();
    assert_eq!(resume(&*reopen(), "long").unwrap().segments_read, 8);
}

fn receipt_files_are_kept_and_removed(reopen: Reopen<'_>) {
    let head = create(&*reopen(), "sealed").chain.head().unwrap();
    for content in [None, Some(b"text".as_slice()), None] {
        reopen().set_receipt_file("sealed", head, "receipt.json", content).unwrap();
        assert_eq!(reopen().receipt_file("sealed", head, "receipt.json").unwrap().as_deref(), content);
    }
}

fn the_cluster_chain_outlives_its_writer(reopen: Reopen<'_>) {
    let mut log = ClusterLog::open(&*reopen()).unwrap();
    log.record(Event::RunListed { run_id: "order".into(), submission: "s".into(), priority: 3, basis: None }).unwrap();
    log.commit().unwrap();
    log.checkpoint().unwrap().store(&*reopen()).unwrap();
    log.record(Event::KeyRevoked { key: Digest::ZERO }).unwrap();
    assert!(ClusterLog::open(&*reopen()).unwrap().state().revoked.is_empty());
    log.commit().unwrap();
    let again = ClusterLog::open(&*reopen()).unwrap();
    assert_eq!((again.state().run_of_submission("s"), again.state().revoked.len()), (Some("order"), 1));
}
