use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_core::manifest::TaskGroup;
use rtin_core::testing;

use super::*;

const DIFFERENCE: Option<(f64, f64)> = Some((-1.0, 1.0));

/// `place` gives each task's stratum and cluster.
fn design(tasks: usize, place: impl Fn(usize) -> (usize, usize)) -> Design {
    let manifest = testing::manifest(tasks, &["C0"]);
    let mut corpus = manifest.corpus;
    corpus.groups = (0..tasks).map(|n| TaskGroup { stratum: n.to_string(), ..corpus.groups[0].clone() }).collect();
    for (n, task) in corpus.tasks.iter_mut().enumerate() {
        (task.group, task.cluster) = (place(n).0 as u32, Some(place(n).1.to_string()));
    }
    Design::new(&corpus, manifest.statistics)
}

fn estimate(design: &Design, tasks: usize, value: impl FnMut(usize) -> f64) -> Estimate {
    design.estimate(&(0..tasks).map(value).map(Some).collect::<Vec<_>>(), DIFFERENCE).unwrap()
}

#[track_caller]
fn assert_interval(estimate: Estimate, method: Method, expected: (f64, f64), within: f64) {
    let (low, high) = estimate.interval.unwrap();
    assert_eq!(estimate.method, method);
    assert!((low - expected.0).abs() < within && (high - expected.1).abs() < within, "{low} to {high}");
}

/// 30% wins and 10% losses: the mean is 0.2, and one task's variance 0.36.
fn wins_and_losses(task: usize) -> f64 {
    [1.0, 1.0, 1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0][task % 10]
}

#[test]
fn independent_tasks_give_the_textbook_interval() {
    // 0.2 ± 1.96 × 0.6 / √n
    let resampled = estimate(&design(400, |n| (0, n)), 400, wins_and_losses);
    assert_interval(resampled, Method::Bootstrap, (0.1412, 0.2588), 0.005);
    let large = estimate(&design(10_000, |n| (0, n)), 10_000, wins_and_losses);
    assert_interval(large, Method::Normal, (0.18824, 0.21176), 1e-5);
}

#[test]
fn copies_of_a_task_in_one_cluster_add_no_certainty() {
    let copied = estimate(&design(400, |n| (0, n / 4)), 400, |n| wins_and_losses(n / 4));
    assert_eq!((copied.tasks, copied.clusters), (400, 100));
    assert_interval(copied, Method::Bootstrap, (0.0818, 0.3182), 0.011);
}

#[test]
fn differences_between_strata_add_no_uncertainty() {
    // Each stratum's values lie 0.2 from its own mean of ±0.8: 0 ± 1.96 × 0.2 / √200.
    let value = |n: usize| [1.0, -1.0, 0.6, -0.6][n % 4];
    assert_interval(estimate(&design(200, |n| (n % 2, n)), 200, value), Method::Bootstrap, (-0.0277, 0.0277), 0.002);
}

#[test]
fn strata_of_one_task_are_pooled_rather_than_certain() {
    let apart = estimate(&design(400, |n| (n, n)), 400, wins_and_losses);
    assert_interval(apart, Method::Bootstrap, (0.1412, 0.2588), 0.005);
}

#[test]
fn agreement_on_every_task_is_not_certainty() {
    // The exact upper bound for 0 of 10 is 0.3085.
    assert_interval(estimate(&design(10, |n| (0, n)), 10, |_| 0.0), Method::NoVariation, (-0.3085, 0.3085), 1e-4);
    assert_interval(estimate(&design(10, |n| (0, n)), 10, |_| 1.0), Method::NoVariation, (0.383, 1.0), 1e-3);
    assert_interval(estimate(&design(4, |n| (0, n)), 4, |_| 1.0), Method::TooFewClusters, (-1.0, 1.0), 1e-9);
}

#[test]
fn a_few_wins_decide_nothing_and_one_more_never_weakens_them() {
    for tasks in [5, 8, 20] {
        let design = design(tasks, |n| (0, n));
        let low = |wins| estimate(&design, tasks, |n| f64::from(n < wins)).interval.unwrap().0;
        let lows: Vec<f64> = (0..=tasks).map(low).collect();
        assert!(lows.is_sorted() && lows[3] < 0.0, "{lows:?}");
    }
}

#[test]
fn tasks_without_a_value_are_left_out() {
    let design = design(6, |n| (0, n));
    assert_eq!(design.estimate(&[None; 6], None), None);
    let estimate = design.estimate(&[Some(2.0), None, None, Some(4.0), None, None], None).unwrap();
    assert_eq!((estimate.tasks, estimate.mean, estimate.interval), (2, 3.0, None));
}

#[test]
fn the_interval_covers_the_truth_about_nineteen_times_in_twenty() {
    let mut design = design(60, |n| (n % 3, n));
    design.settings.iterations = 400;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let covers = |_: &u32| {
        let (low, high) = estimate(&design, 60, |_| wins_and_losses(random.next_u32() as usize)).interval.unwrap();
        (low..=high).contains(&0.2)
    };
    let covered = (0..600).filter(covers).count();
    assert!((555..=588).contains(&covered), "{covered} of 600");
}

/// 78 cells of ten tasks.
fn heldout_design(iterations: u32, widened: bool) -> Design {
    let settings = Statistics { iterations, seed: 20_260_929, widened };
    Design { settings, draws: Arc::new(Draws::new(settings, 780)), ..design(780, |n| (n / 10, n)) }
}

#[test]
fn the_78_cell_bootstrap_agrees_with_numpy_on_any_number_of_threads() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("../../../../tests/reference/bootstrap.json")).unwrap();
    for (name, widened) in [("plain", false), ("widened", true)] {
        let found =
            || estimate(&heldout_design(10_000, widened), 780, |n| reference["thirds"][n].as_f64().unwrap() / 3.0);
        // An end's Monte Carlo error is 0.0003, and the mean moves in steps of 0.0004. Widening moves an end by 0.0013.
        assert_interval(found(), Method::Bootstrap, serde_json::from_value(reference[name].clone()).unwrap(), 0.0009);
        assert_eq!(rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(found), found());
    }
}
