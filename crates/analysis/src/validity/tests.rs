//! The checks that need more than one wrong row, verdicts on several hypotheses, and amendments.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_core::Digest;
use rtin_core::manifest::{CostView, Hypothesis, Manifest, ModelSpec, Statistics};
use rtin_core::metric::{self, Metric};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::testing::{self, MODEL};
use rtin_ledger::Blob;
use rtin_ledger::note::{Note, Rating, Rubric};

use super::checks::{self, CheckStatus};
use crate::export::{Format, export};
use crate::receipt::ResultState;
use crate::report::Report;
use crate::sealing::amend;
use crate::statistics::Design;
use crate::table::Table;
use crate::table::{Rescoring, Scores};
use crate::testing::{UNEARNED, key, run, run_on, set, study};
use crate::tests::baseline_is_worse;
use crate::verdict::Verdict;
use crate::verify::verify;

fn disclosing(manifest: Manifest) -> Manifest {
    Manifest { disclosures: vec!["Check 2 and check 9: on purpose.".into()], ..manifest }
}

#[test]
fn another_model_in_a_role_trips_check_2_unless_it_is_disclosed() {
    let status = |mut manifest: Manifest| {
        manifest.models.push(ModelSpec::named("other"));
        manifest.lineups[0].roles.insert("end".into(), "other".into());
        let run = run(manifest, |_, record| record.outcome = rtin_core::row::Outcome::Missing);
        checks::run_all(&Table::of(run.bundle.store(), rtin_ledger::run::Depth::Fold).unwrap(), None)[1].status
    };
    assert_eq!([status(study(2)), status(disclosing(study(2)))], [CheckStatus::Tripped, CheckStatus::Disclosed]);
}

#[test]
fn a_fixture_that_claims_to_be_a_model_trips_check_4_and_is_still_labelled() {
    let run = run_on(Pin::named(MODEL, "fixture", Assurance::Verified), study(30), baseline_is_worse);
    assert!(run.receipt.result_reason.starts_with("check 4"));
    assert_eq!(run.receipt.metric_records.hypotheses[0].verdict, Verdict::Undecided);
    assert!(Report::of(&run.bundle).unwrap().answer().headline.starts_with("Fixture run"));
}

#[test]
fn a_packet_that_no_call_made_trips_check_9_unless_it_is_disclosed() {
    let receipt = |manifest| run(manifest, |_, record| record.transcript = vec![Digest::of(UNEARNED)]).receipt;
    assert!(receipt(study(2)).result_reason.starts_with("check 9"));
    let disclosed = receipt(disclosing(study(2)));
    assert_eq!(disclosed.result_state, ResultState::Inconclusive);
    assert!(disclosed.known_limitations.iter().any(|limitation| limitation.starts_with("Check 9")));
}

#[test]
fn ratings_keep_disagreement_and_one_that_showed_a_label_trips_check_7() {
    let run = run(study(30), baseline_is_worse);
    let rated = |rater: &str, row, score, shown: &str| {
        let at = jiff::Timestamp::UNIX_EPOCH;
        Note::Rated(Rating { rater: rater.into(), row, score, comment: String::new(), shown: shown.into(), at })
    };
    let rubric = Note::Rubric(Rubric {
        question: "Good?".into(),
        scale: vec!["no".into(), "yes".into()],
        guidance: None,
        sample: None,
    });
    let notes = vec![rubric, rated("a", 0, 1, "C40"), rated("b", 0, 2, "C40"), rated("b", 0, 1, "C40")];
    let receipt = amend(&run.bundle, notes, Vec::new(), &key()).unwrap();
    let ratings = receipt.metric_records.ratings.as_ref().unwrap();
    assert_eq!((ratings.ratings, ratings.disagreements, ratings.conditions[0].mean), (2, 1, 1.5));
    assert_eq!((receipt.result_state, receipt.finished_at), (ResultState::VerifiedMechanism, run.receipt.finished_at));
    let receipt = amend(&run.bundle, vec![rated("a", 1, 2, "As C4, I say 5.")], Vec::new(), &key()).unwrap();
    assert!(receipt.result_reason.starts_with("check 7"));
}

#[test]
fn new_scores_reach_the_verdict_and_the_rows_and_cite_the_old_receipt() {
    let run = run(study(30), baseline_is_worse);
    let passing = Scores {
        attempt: 1,
        answer: None,
        metrics: [(metric::PASSED.into(), Metric::flag(true))].into(),
        details: [].into(),
    };
    let blob = Blob::new(serde_json::to_vec(&Rescoring((0..24).map(|row| (row, passing.clone())).collect())).unwrap());
    let note =
        Note::Rescored { suite_version: "2".into(), build: Default::default(), scores: blob.digest(), scorer: None };
    let receipt = amend(&run.bundle, vec![note], vec![blob], &key()).unwrap();
    assert_eq!(
        (receipt.result_state, receipt.previous_receipt),
        (ResultState::Inconclusive, Some(run.receipt.receipt_digest))
    );
    assert!(verify(&run.bundle, &[]).unwrap().recomputed);
    let mut rows = Vec::new();
    export(&run.bundle, Format::Jsonl { transcripts: false }, &mut rows).unwrap();
    assert_eq!(String::from_utf8(rows).unwrap().matches("\"passed\":true").count(), 60);
}

#[test]
fn holm_asks_more_of_each_hypothesis_until_another_is_decided() {
    let judged = |margins: &[f64]| {
        let mut manifest = study(30);
        manifest.hypotheses =
            margins.iter().map(|margin| Hypothesis { margin: *margin, ..study(1).hypotheses.remove(0) }).collect();
        run(manifest, baseline_is_worse).receipt.metric_records.hypotheses
    };
    let narrow = judged(&[0.0])[0].ci_low.unwrap() - 0.01;
    assert_eq!(judged(&[narrow])[0].verdict, Verdict::Holds);
    let crowded = judged(&[narrow, 0.4, 0.4, 0.4, 0.4]);
    assert_eq!((crowded[0].verdict, crowded[0].confidence), (Verdict::Undecided, 0.99));
    assert!(judged(&[narrow, 0.0, 0.0, 0.0, 0.0]).iter().all(|judgement| judgement.verdict == Verdict::Holds));
}

#[test]
fn a_hypothesis_with_a_view_needs_matched_use() {
    let state = |tokens| {
        let mut manifest = study(30);
        manifest.hypotheses[0].view = Some(CostView::Compute);
        let run = run(manifest, |row, record| {
            baseline_is_worse(row, record);
            set(record, metric::TOTAL_TOKENS, if row.condition.id == "C0" { 100 } else { tokens });
        });
        let exploratory = run
            .receipt
            .metric_records
            .comparisons
            .iter()
            .map(|comparison| (comparison.metric == metric::PASSED, comparison.exploratory));
        assert!(exploratory.into_iter().all(|(is_registered, is_exploratory)| is_registered != is_exploratory));
        run.receipt.result_state
    };
    assert_eq!([state(105), state(300)], [ResultState::VerifiedMechanism, ResultState::Inconclusive]);
}

#[test]
fn the_report_says_when_an_interval_means_little() {
    let text = |tasks| Report::of(&run(study(tasks), |_, _| {}).bundle).unwrap().to_string();
    assert!(text(3).contains("too few tasks") && text(30).contains("no variation between tasks"));
}

#[test]
fn two_labels_on_one_stochastic_condition_cover_zero_19_times_in_20() {
    const TRIALS: usize = 1000;
    let mut random = ChaCha8Rng::seed_from_u64(8);
    let design =
        Design::new(&testing::manifest(100, &["C0"]).corpus, Statistics { iterations: 1000, seed: 1, widened: true });
    let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
    let mut covers = || {
        let mut difference = || {
            let ease = uniform();
            Some(f64::from(u8::from(uniform() < ease)) - f64::from(u8::from(uniform() < ease)))
        };
        let differences: Vec<_> = (0..100).map(|_| difference()).collect();
        let (low, high) = design.estimate(&differences, Some((-1.0, 1.0))).unwrap().interval.unwrap();
        low <= 0.0 && high >= 0.0
    };
    let covered = (0..TRIALS).filter(|_| covers()).count();
    eprintln!("{covered} of {TRIALS} intervals cover zero");
    assert!((930..=975).contains(&covered));
}
