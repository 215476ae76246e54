//! `doctor`, on machines that are set up well and badly.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, echo};
use crate::support::gpus::{GIB, Gpus};
use crate::support::machine::Ended;
use crate::support::servers::{STAND_IN, logged, served_study};
use crate::support::studies::{append_to_study, echo_study};

const DOCTOR: &str = "doctor --config study.toml --json";

fn failures(ended: Ended) -> Vec<Value> {
    let failed = |check: &&Value| check["status"] == "failed";
    let report = ended.json();
    let failures: Vec<_> = report["checks"].as_array().unwrap().iter().filter(failed).collect();
    assert!(failures.iter().all(|check| check["fix"].is_string()), "{report}");
    failures.iter().map(|check| check["check"].clone()).collect()
}

#[test]
fn each_fault_fails_its_own_check_with_a_fix() {
    let mut machine = served_study("vllm", 1, json!({}));
    let gpus = Gpus::install(&mut machine, 1);
    assert_eq!(failures(machine.run(DOCTOR).exits(1)), ["gpu"]);
    machine.unset_variable("CUDA_VISIBLE_DEVICES");
    let coordinator = machine.start_coordinator("");
    machine
        .ok("doctor --config study.toml")
        .prints("NVIDIA 999.1")
        .prints("131,072 bytes a token")
        .prints("answers, and signs as sha256:");
    assert!(logged(&machine, "launches").is_empty());
    machine.ok("doctor --config study.toml --start").prints("weights = \"sha256:").prints("the server refuses tools");

    gpus.set(0, "total", 3 * GIB);
    machine.edit("study.toml", STAND_IN, "no-such-vllm");
    coordinator.kill();
    let ended = machine.run(DOCTOR).exits(1).prints("pip install vllm").prints("give it more GPUs");
    assert_eq!(failures(ended), ["runtime", "model fit", "coordinator"]);
}

#[test]
fn a_laptop_with_an_endpoint_passes_without_a_call() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 1);
    machine.ok("doctor").prints("sandbox");
    assert!(failures(machine.ok(DOCTOR)).is_empty() && endpoint.calls().is_empty());
    append_to_study(&machine, "api_key_env = \"UNSET_KEY\"");
    assert_eq!(failures(machine.run(DOCTOR).exits(1)), ["runtime"]);
}
