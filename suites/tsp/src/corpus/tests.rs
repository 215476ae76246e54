use std::collections::BTreeSet;

use rtin_core::Digest;

use super::*;
use rtin_core::testing::NoSandbox;

fn source_bytes(task: &Task) -> usize {
    task.sources.iter().map(|source| source.text.len()).sum()
}

fn sentences(task: &Task) -> BTreeSet<&str> {
    task.sources.iter().flat_map(|source| source.text.split_inclusive('.')).map(str::trim).collect()
}

#[test]
fn each_split_has_every_family_and_tier_and_no_scenario_of_the_other() {
    let [dev, heldout] = ["dev", "heldout"].map(|name| builtin(name).unwrap().unwrap());
    for (tasks, least) in [(&dev, 10), (&heldout, 40)] {
        for family in &[Family::Artifact, Family::Closure, Family::Synthesis, Family::Planning, Family::Repository] {
            let of_family = || tasks.iter().filter(|task| task.family == *family);
            let clusters: BTreeSet<_> = of_family().map(|task| task.cluster.as_ref().unwrap_or(&task.id)).collect();
            assert!(clusters.len() >= least, "{family:?}");
            assert_eq!(of_family().map(|task| &task.tier).collect::<BTreeSet<_>>().len(), TIERS.len());
        }
        assert!(tasks.iter().all(|task| task.reference_result.is_some() && !task.wrong_results.is_empty()));
    }
    assert!(dev.iter().all(|task| task.cluster.is_none() || heldout.iter().all(|other| other.cluster != task.cluster)));
}

/// Results on the built-in tasks can be compared only while these stay as they are.
#[test]
fn the_built_in_tasks_do_not_drift() {
    let digest = |name| Digest::of(serde_json::to_vec(&builtin(name).unwrap().unwrap()).unwrap()).short();
    assert_eq!(BUILTIN.map(digest), ["57f4127d9ff6", "957d1302649c", "02e75f596ea9"]);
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
        generator.tasks(Family::Synthesis, 0, Dials { difficulty: 3, tokens, coupling }).unwrap().remove(0)
    };
    for tokens in [8000, MOST_TOKENS] {
        assert!((source_bytes(&task(tokens, 0.5)) as f64 / 4.0 / f64::from(tokens) - 1.0).abs() < 0.1);
    }
    let parting = |task: Task| {
        let part = |text| vec![crate::parts::Piece { id: "", start: 0, text }];
        crate::parts::decomposability(&Vec::from_iter(task.sources.iter().map(|source| part(source.text.as_str()))))
    };
    assert!(parting(task(8000, 0.0)) > 0.8 && parting(task(8000, 1.0)) < 0.2);
}
