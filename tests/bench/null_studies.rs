//! How often the real binary verifies a study with no true effect, when accidents favour the condition.
//!
//!     cargo bench --bench null_studies

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot go on fails")]

#[allow(dead_code, reason = "tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use rtin_core::Digest;
use serde_json::json;
use support::endpoint::{Call, Endpoint, Reply, cut_off, echo_if, refusal, with_field};
use support::studies::{append_to_study, comparison, write_tasks};

const STUDIES: u32 = 2000;
const NOMINAL: f64 = 0.025;
const AT_ONCE: usize = 4;
const MARGIN: f64 = 0.1;

/// One study of C1 against C0. Each accident befalls a quarter of the studies.
#[derive(Clone, Copy)]
struct Study(u32);

impl Study {
    fn draw(self, what: &str) -> f64 {
        (Digest::of_parts([&self.0.to_string(), what]).seed() >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn has(self, accident: &str) -> bool {
        self.draw(accident) < 0.25
    }

    fn distinct_tasks(self) -> usize {
        10 * (2 + (9.0 * self.draw("tasks")) as usize)
    }

    /// C1 gains 36 points on a tenth of the tasks, which are five small strata, and loses 4 on the rest.
    fn stratum(self, task: usize) -> usize {
        if self.has("limit") && task.is_multiple_of(10) { 1 + task / 10 % 5 } else { 0 }
    }

    fn pass_chance(self, task: usize, is_condition: bool) -> f64 {
        if self.has("non-inferiority") && self.has("useless model") {
            return 0.0;
        }
        let mut chance = 0.2 + 0.3 * self.draw(&format!("ease {task}"));
        if !is_condition {
            return chance;
        }
        if self.has("limit") {
            chance += if self.stratum(task) > 0 { 0.36 } else { -0.04 };
        }
        // A non-inferiority claim is false, and by as little as it can be.
        chance -= if self.has("non-inferiority") { MARGIN } else { 0.0 };
        chance + if self.has("gain bought with tokens") { 0.14 } else { 0.0 }
    }

    /// Copies of a task get the same reply, as they would at temperature 0.
    fn reply(self, call: &Call) -> Reply {
        let (task, is_condition) = (call.task(), call.plans());
        let draw = |what: &str| self.draw(&format!("{what} {task} {is_condition}"));
        if self.has("baseline refused") && !is_condition && draw("refused") < 0.04 {
            return refusal(400, "no");
        }
        let mut cut_off_chance = if self.has("both cut off") { 0.05 } else { 0.0 };
        cut_off_chance += if self.has("baseline cut off") && !is_condition { 0.15 } else { 0.0 };
        let reply = match draw("cut off") < cut_off_chance {
            true => cut_off(),
            false => echo_if(call, draw("pass") < self.pass_chance(task, is_condition)),
        };
        let is_dearer = is_condition && self.has("gain bought with tokens");
        with_field(reply, &["usage", "prompt_tokens"], if is_dearer { 600 } else { 200 })
    }

    /// The result state.
    fn run(self) -> String {
        let endpoint = Endpoint::start(move |call| self.reply(call));
        let machine = comparison(&endpoint.url, 0, "C1");
        let (distinct, copies) = (self.distinct_tasks(), if self.has("copies") { 3 } else { 1 });
        let task = |id: usize| {
            let (word, stratum) = (format!("word{}", id % distinct), self.stratum(id % distinct).to_string());
            json!({"id": id, "input": format!("Repeat {word}."), "target": word, "stratum": stratum})
        };
        write_tasks(&machine, (0..distinct * copies).map(task));
        machine.edit("study.toml", "seed = 7", &format!("seed = {}", self.0));
        machine.edit("study.toml", "slots = 4", "slots = 32");
        if self.has("limit") {
            machine.edit("study.toml", "[tasks]", &format!("[tasks]\nlimit = {}", distinct * copies / 2));
        }
        if self.has("non-inferiority") {
            append_to_study(&machine, &format!("margin = -{MARGIN}"));
        }
        machine.run("run study.toml --out out --json").json()["result_state"].as_str().unwrap().to_owned()
    }
}

fn main() -> ExitCode {
    let (next, states) = (AtomicU32::new(0), Mutex::new(BTreeMap::<String, u32>::new()));
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let number @ ..STUDIES = next.fetch_add(1, Ordering::Relaxed) {
                    let state = Study(number).run();
                    *states.lock().unwrap().entry(state).or_default() += 1;
                }
            });
        }
    });
    let states = states.into_inner().unwrap();
    let share = f64::from(states.get("VERIFIED_MECHANISM").copied().unwrap_or(0)) / f64::from(STUDIES);
    let bound = NOMINAL + 1.96 * (NOMINAL * (1.0 - NOMINAL) / f64::from(STUDIES)).sqrt();
    println!("{STUDIES} studies with no true effect: {share:.4} verified, and the bound is {bound:.4}; {states:?}");
    if share <= bound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
