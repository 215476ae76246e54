//! LLMBar's recorded ChatGPT judge, corrected by 100 of its human labels.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_analysis::statistics::Design;
use rtin_analysis::statistics::correction::corrected;
use rtin_core::manifest::Statistics;

use crate::lines;

const DRAWS: u32 = 1000;
const LABELS: usize = 100;

#[test]
fn the_corrected_interval_covers_the_human_rate() {
    // Whether the judge prefers the first output, and whether people do.
    let mut pairs = Vec::new();
    for reply in lines("llmbar/replies.jsonl.gz")
        .iter()
        .filter(|reply| reply["model"] == "ChatGPT/Vanilla" && reply["swapped"] == false)
    {
        let judged = reply["winner"] == 1;
        pairs.push((f64::from(judged), f64::from(judged == (reply["label"] == true))));
    }
    let (count, mut random) = (pairs.len(), ChaCha8Rng::seed_from_u64(1));
    let truth = pairs.iter().map(|(_, label)| label).sum::<f64>() / count as f64;
    let corpus = rtin_core::testing::manifest(count, &["a"]).corpus;
    let design =
        Design::new(&corpus, Statistics { iterations: 2000, seed: 1, widened: true }).with_labels(Some(LABELS));
    let mut coverage = |draws_tasks: bool| {
        let mut covered = 0;
        for _ in 0..DRAWS {
            let mut drawn = pairs.clone();
            drawn.sort_by_cached_key(|_| random.next_u64());
            if draws_tasks {
                drawn.fill_with(|| pairs[random.next_u32() as usize % count]);
            }
            let rows = Vec::from_iter(
                drawn.iter().enumerate().map(|(row, (verdict, label))| (*verdict, (row < LABELS).then_some(*label))),
            );
            let values = Vec::from_iter(corrected(&rows).into_iter().map(Some));
            let (low, high) = design.estimate(&values, Some((0.0, 1.0))).unwrap().interval.unwrap();
            covered += u32::from((low..=high).contains(&truth));
        }
        f64::from(covered) / f64::from(DRAWS)
    };
    // An interval also allows for other tasks, so it covers more often when only the labels are drawn.
    let (of_labels, of_both) = (coverage(false), coverage(true));
    println!("{count} pairs: {of_labels} with labels drawn, and {of_both} with tasks drawn too");
    assert!((0.94..0.99).contains(&of_labels) && (0.93..0.97).contains(&of_both));
}
