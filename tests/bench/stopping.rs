//! What `[stopping]` saves, and whether its verdicts and intervals stay right. `docs/performance.md` gives the method.
//!
//!     cargo bench --bench stopping

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot go on fails")]

#[allow(dead_code, reason = "tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_analysis::statistics::Design;
use rtin_analysis::statistics::sequential::{Look, schedule};
use rtin_analysis::verdict::{Verdict, verdict_by_interval};
use rtin_core::manifest::Statistics;
use support::endpoint::{Endpoint, echo_if};
use support::studies::ordinary_study;

const TASKS: usize = 12_032;
const DISCORDANT: f64 = 0.25;
const SMALLEST_EFFECT: f64 = 0.02;
const STUDIES: u32 = 10_000;
const REAL_STUDIES: u64 = 10;
/// True differences, with the most tokens allowed at each.
const TARGETS: [(f64, f64); 4] = [(0.1, 0.05), (0.05, 0.12), (0.02, 0.55), (0.0, 0.6)];
const SLOTS: usize = 16;
/// A wrong answer has so many times the tokens, and takes so many times as long.
const WRONG_COST: f64 = 4.0;

/// Whether the baseline and the condition pass each task.
fn draw(seed: u64, difference: f64) -> Vec<[bool; 2]> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let pair = |_| match f64::from(random.next_u32()) / 2f64.powi(32) {
        drawn if drawn < DISCORDANT => {
            [drawn >= (DISCORDANT + difference) / 2.0, drawn < (DISCORDANT + difference) / 2.0]
        }
        drawn => [drawn < 0.65; 2],
    };
    (0..TASKS).map(pair).collect()
}

fn tokens(pairs: &[[bool; 2]]) -> f64 {
    pairs.as_flattened().iter().map(|passed| if *passed { 1.0 } else { WRONG_COST }).sum()
}

/// The share of tokens, of false verdicts, and of intervals that cover, and the mean estimate.
fn simulate(difference: f64) -> [f64; 4] {
    let (manifest, early) = (rtin_analysis::testing::study(TASKS), schedule(TASKS));
    let design = Design::new(&manifest.corpus, Statistics { iterations: 10_000, seed: 1, widened: true });
    let (at_looks, at_end) = (design.clone().at(Look::Early(early.len())), design.at(Look::Last));
    let mut totals = [0.0; 4];
    for study in 0..STUDIES {
        let pairs = draw(study.into(), difference);
        let gains = Vec::from_iter(pairs.iter().map(|[a, b]| Some(f64::from(*b) - f64::from(*a))));
        for (tasks, design) in early.iter().map(|tasks| (*tasks, &at_looks)).chain([(TASKS, &at_end)]) {
            let estimate = design.estimate(&gains[..tasks], Some((-1.0, 1.0))).unwrap();
            let verdict = verdict_by_interval(&manifest.hypotheses[0], Some(SMALLEST_EFFECT), estimate);
            if verdict == Verdict::Undecided && tasks < TASKS {
                continue;
            }
            // As if every row that may run ahead of the look had.
            let spent = tokens(&pairs[..(tasks + (tasks / 40).max(2 * SLOTS)).min(TASKS)]) / tokens(&pairs);
            let is_false = match verdict {
                Verdict::Holds => difference <= 0.0,
                Verdict::Refuted => difference > 0.0,
                Verdict::Negligible => difference >= SMALLEST_EFFECT,
                _ => false,
            };
            let covers = estimate.interval.is_some_and(|(low, high)| (low..=high).contains(&difference));
            for (total, value) in totals.iter_mut().zip([spent, is_false.into(), covers.into(), estimate.mean]) {
                *total += value / f64::from(STUDIES);
            }
            break;
        }
    }
    totals
}

/// The share of a whole run's calls that the real binary makes.
fn run(seed: u64, difference: f64) -> f64 {
    let pairs = draw(seed, difference);
    let endpoint = Endpoint::start(move |call| {
        echo_if(call, pairs[call.task() % TASKS][usize::from(call.prompt().ends_with('!'))])
    });
    let tables = format!(
        "[conditions.a]\n[conditions.b]\nprompt = \"{{{{ input }}}}!\"\n[[hypothesis]]\ncondition = \"b\"\n[stopping]\nsmallest_effect = {SMALLEST_EFFECT}"
    );
    let machine = ordinary_study(&endpoint.url, TASKS, &tables);
    machine.edit("study.toml", "slots = 4", &format!("slots = {SLOTS}"));
    machine.ok("run study.toml --out out");
    endpoint.calls().len() as f64 / (2 * TASKS) as f64
}

fn main() -> ExitCode {
    let mut is_met = true;
    for (difference, most) in TARGETS {
        let [spent, false_verdicts, covered, estimate] = simulate(difference);
        let real = (0..REAL_STUDIES).map(|seed| run(seed, difference)).sum::<f64>() / REAL_STUDIES as f64;
        println!(
            "at {difference}: {spent:.4} of the tokens (at most {most}), {false_verdicts:.4} false, {covered:.4} covered, \
 mean estimate {estimate:.4}; {real:.4} in {REAL_STUDIES} real runs"
        );
        is_met &= spent <= most && false_verdicts <= 0.025 && covered >= 0.945;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
