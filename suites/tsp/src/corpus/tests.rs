use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rtin_core::Digest;

use super::*;
use crate::metrics::RECOVERABILITY;
use rtin_core::testing::NoSandbox;

static DEV: LazyLock<Vec<Task>> = LazyLock::new(|| builtin("dev").unwrap().unwrap());
static HELDOUT: LazyLock<Vec<Task>> = LazyLock::new(|| builtin("heldout").unwrap().unwrap());

fn source_bytes(task: &Task) -> usize {
    task.sources.iter().map(|source| source.text.len()).sum()
}

fn sentences(task: &Task) -> BTreeSet<&str> {
    task.sources.iter().flat_map(|source| source.text.split_inclusive('.')).map(str::trim).collect()
}

fn cluster(task: &Task) -> &String {
    task.cluster.as_ref().unwrap_or(&task.id)
}

#[test]
fn each_split_has_every_family_and_tier_and_no_cluster_of_the_other() {
    let [dev, heldout] = [&*DEV, &*HELDOUT];
    for tasks in [dev, heldout] {
        for family in GENERATED.into_iter().chain([Family::Repository]) {
            let tiers: BTreeSet<_> = tasks.iter().filter(|task| task.family == family).map(|task| &task.tier).collect();
            assert_eq!(tiers.len(), if family == Family::Repository { SHORT_TIERS } else { TIERS.len() }, "{family:?}");
        }
        assert!(tasks.iter().all(|task| task.reference_result.is_some() && !task.wrong_results.is_empty()));
        assert_eq!(tasks.iter().map(|task| &task.id).collect::<BTreeSet<_>>().len(), tasks.len());
    }
    let held_out: BTreeSet<_> = heldout.iter().map(cluster).collect();
    assert!(dev.iter().all(|task| !held_out.contains(cluster(task))));
}

/// Ten points at 30% disagreement need 228 clusters of one size, and uneven ones count for fewer.
#[test]
fn the_short_held_out_tiers_have_enough_clusters_even_if_twins_always_agree() {
    let mut sizes = BTreeMap::<_, usize>::new();
    for task in HELDOUT.iter().filter(|task| TIERS[..SHORT_TIERS].contains(&task.tier.as_deref().unwrap())) {
        *sizes.entry(cluster(task)).or_default() += 1;
    }
    let (tasks, squares) = (sizes.values().sum::<usize>(), sizes.values().map(|size| size * size).sum::<usize>());
    assert!(sizes.len() >= 250 && tasks * tasks / squares >= 228, "{} clusters of {tasks} tasks", sizes.len());
}

#[test]
fn only_the_long_tier_passes_128_000_tokens_and_its_filler_is_fresh() {
    for task in HELDOUT.iter() {
        let is_long = task.tier.as_deref() == Some("long");
        assert_eq!(source_bytes(task) / 4 > 128_000, is_long, "{}", task.id);
        let all = task.sources.iter().map(|source| source.text.matches('.').count()).sum::<usize>();
        assert!(!is_long || sentences(task).len() * 100 > all * 99, "{}", task.id);
    }
}

#[test]
fn a_scenario_s_steps_wait_only_for_steps_before_them() {
    for scenario in [true, false].into_iter().flat_map(|is_dev| Generator::new(is_dev, 0).unwrap().scenarios) {
        for (position, step) in scenario.steps.iter().enumerate() {
            let is_earlier = |id: &String| scenario.steps[..position].iter().any(|earlier| earlier.id == *id);
            assert!(step.after.iter().all(is_earlier), "{} {}", scenario.id, step.id);
        }
    }
}

#[test]
fn every_reference_result_has_all_its_evidence_and_fits_a_reply() {
    for task in DEV.iter().chain(&*HELDOUT).filter(|task| task.cluster.is_some() && GENERATED.contains(&task.family)) {
        let reference = text_of(task.reference_result.as_ref().unwrap());
        // It must fit a reply of 4,096 tokens, even at three bytes each.
        assert!(reference.len() < 3 * 4096, "{} has {} bytes", task.id, reference.len());
        let recovered = crate::score::score_tested(task, &reference, &[], None).metrics.remove(RECOVERABILITY);
        let is_starter = !task.id.starts_with("dev-") && !task.id.starts_with("heldout-");
        assert!(is_starter || recovered.and_then(|metric| metric.value()) == Some(1.0), "{}", task.id);
    }
}

/// Results on the built-in tasks can be compared only while these stay as they are.
#[test]
fn the_built_in_tasks_do_not_drift() {
    let digest = |tasks: &Vec<Task>| Digest::of(serde_json::to_vec(tasks).unwrap()).short();
    assert_eq!([&DEV, &HELDOUT, &challenge().unwrap()].map(digest), ["1e3ae345a7bc", "6f4454c138b9", "7d8f50aaa69b"]);
}

#[tokio::test]
async fn fresh_tasks_can_be_passed_and_their_wrong_results_fail() {
    let generator = Generator::new(true, 7).unwrap();
    for (family, position) in GENERATED.into_iter().flat_map(|family| (0..40).map(move |position| (family, position))) {
        for task in generator.tasks(family, position, Dials { tokens: 0, ..Dials::in_turn(position, None) }).unwrap() {
            assert_eq!(
                lint(&task, &Scorers::new(&Default::default()).unwrap(), &NoSandbox).await.unwrap(),
                [""; 0],
                "{}",
                task.id
            );
        }
    }
}

#[test]
fn twins_ask_the_same_and_differ_in_one_sentence() {
    for twins in builtin("challenge").unwrap().unwrap().chunks(2) {
        let asked = |task: &Task| {
            json!([
                task.input,
                task.schema,
                task.requirements.iter().map(|requirement| &requirement.text).collect::<Vec<_>>()
            ])
        };
        assert_eq!(asked(&twins[0]), asked(&twins[1]));
        assert_eq!(sentences(&twins[0]).symmetric_difference(&sentences(&twins[1])).count(), 2, "{}", twins[0].id);
        let can_be_met = |task: &Task| task.requirements.iter().all(|requirement| requirement.satisfiable);
        assert!(can_be_met(&twins[0]) && !can_be_met(&twins[1]));
    }
}

#[test]
fn the_dials_turn_length_and_coupling() {
    let generator = Generator::new(true, 1).unwrap();
    let task = |tokens, coupling| {
        generator
            .tasks(Family::Synthesis, 0, Dials { tokens, coupling, ..Dials::in_turn(0, Some(FRONTIER)) })
            .unwrap()
            .remove(0)
    };
    for tokens in [8000, 131_072] {
        assert!((source_bytes(&task(tokens, 0.5)) as f64 / 4.0 / f64::from(tokens) - 1.0).abs() < 0.1);
    }
    let parting = |task: Task| {
        let part = |text| vec![crate::parts::Piece { id: "", start: 0, text }];
        crate::parts::decomposability(&Vec::from_iter(task.sources.iter().map(|source| part(source.text.as_str()))))
    };
    assert!(parting(task(8000, 0.0)) > 0.8 && parting(task(8000, 1.0)) < 0.2);
}
