//! Studies that invite a false finding, and honest ones that must keep theirs.

mod cost;
mod limits;
mod power;
mod sample;
mod scores;
mod secrets;
mod tries;
mod unearned;

use serde_json::Value;

use crate::support::machine::Machine;

const VERIFIED: &str = "VERIFIED_MECHANISM";

/// A run's `report --json`.
struct Report(Value);

/// Runs `study.toml` into `out`, whatever its state, and checks that the bundle verifies.
fn run(machine: &Machine, out: &str) -> Report {
    let ended = machine.run(&format!("run study.toml --out {out}"));
    assert!(machine.path(out).join("receipt.json").exists(), "{}", ended.stderr);
    machine.ok(&format!("verify {out}"));
    Report(machine.report(out))
}

impl Report {
    fn hypothesis(&self) -> &Value {
        &self.0["hypotheses"][0]
    }

    #[track_caller]
    fn is(self, state: &str, verdict: &str, reason_code: &str) -> Self {
        let found = [&self.0["result_state"], &self.hypothesis()["verdict"], &self.hypothesis()["reason_code"]];
        assert_eq!(found, [state, verdict, reason_code], "{}", self.0["result_reason"]);
        self
    }

    #[track_caller]
    fn gets_verified(self) -> Self {
        self.is(VERIFIED, "holds", "beyond_margin")
    }

    #[track_caller]
    fn gets_withheld(self, reason_code: &str) -> Self {
        self.is("INCONCLUSIVE", "undecided", reason_code)
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.0["result_reason"].as_str().unwrap().contains(text), "{}", self.0["result_reason"]);
        self
    }

    fn metric(&self, condition: &str, metric: &str) -> &Value {
        let conditions = self.0["conditions"].as_array().unwrap();
        &conditions.iter().find(|listed| listed["condition"] == condition).unwrap()["metrics"][metric]
    }

    fn mean(&self, condition: &str, metric: &str) -> f64 {
        self.metric(condition, metric)["mean"].as_f64().unwrap()
    }

    /// The first comparison of `passed`.
    fn comparison(&self) -> &Value {
        self.0["comparisons"].as_array().unwrap().iter().find(|listed| listed["metric"] == "passed").unwrap()
    }

    fn check(&self, number: usize) -> &Value {
        &self.0["invalid_conditions_checked"][number - 1]["status"]
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!(found.as_f64().is_some_and(|found| (found - expected).abs() < 1e-6), "{found} is not {expected}");
}

/// Adds keys to the top level of `study.toml`.
fn set(machine: &Machine, lines: &str) {
    machine.write("study.toml", format!("{lines}\n{}", machine.read("study.toml")));
}

/// Adds keys to one of its tables.
fn set_in(machine: &Machine, table: &str, lines: &str) {
    machine.edit("study.toml", &format!("[{table}]\n"), &format!("[{table}]\n{lines}\n"));
}
