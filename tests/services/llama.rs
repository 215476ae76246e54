//! A real llama-server, with SmolLM2-135M-Instruct as a GGUF.

use serde_json::{Value, json};

use crate::support::machine::Machine;
use crate::support::servers::{is_alive, signal};
use crate::support::studies::{append_to_study, echo_study};
use crate::support::{eventually, wait_until};

const RUN: &str = "run study.toml --out out";

fn llama_study(tasks: usize) -> Machine {
    let gguf = std::env::var("TEST_GGUF").expect("TEST_GGUF must name a GGUF of SmolLM2-135M-Instruct");
    let machine = echo_study("", tasks);
    let runtime =
        format!("\"llama-server\"\npath = \"{gguf}\"\ngpus = 0\nargs = [\"-fa\", \"1\", \"-t\", \"1\"]\nslots = 2");
    machine.edit("study.toml", "\"openai\"\nurl = \"\"\nslots = 4", &runtime);
    machine.edit("study.toml", "max_output_tokens = 16", "max_output_tokens = 8\ncontext_tokens = 1024");
    machine
}

fn children(pid: u64) -> Vec<u64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let listed: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    listed.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

/// The worker's supervisor, and its server.
fn server_of(worker: u64) -> Option<[u64; 2]> {
    let supervisor = *children(worker).first()?;
    Some([supervisor, *children(supervisor).first()?])
}

#[test]
fn a_study_survives_kill_9_of_the_server_and_of_the_worker_and_leaves_no_orphan() {
    let machine = llama_study(16);
    let mut run = machine.start(RUN);
    wait_until("a first row", || !machine.completed_tasks("out").is_empty());
    let first = server_of(run.id()).unwrap();
    signal(first[1], "KILL");
    assert!(run.wait_for_log("llama-server for served is down").contains("SIGKILL"));
    let second = eventually("another server", || server_of(run.id()).filter(|own| *own != first));
    let before = machine.completed_tasks("out").len();
    wait_until("rows on the second server", || machine.completed_tasks("out").len() > before + 2);
    run.kill();
    wait_until("the servers to go", || !first.iter().chain(&second).any(|pid| is_alive(*pid)));

    let run = machine.start(RUN);
    let third = eventually("a third server", || server_of(run.id()));
    run.wait().exits(0).says("Resuming").prints("16 completed").prints("llama-server, pin verified");
    assert!(!third.into_iter().any(is_alive));
    machine.ok("verify out");

    let rows = machine.ok("export out --transcripts").json_lines();
    assert!(rows.iter().any(|row| row["retried_calls"] == 1), "the kill met no call");
    assert!(rows.iter().any(|row| row["cache_hit_rate"].as_f64() > Some(0.5)));
    for row in &rows {
        let call = row["transcript"]["calls"].as_array().unwrap().last().unwrap();
        assert_eq!(
            (&call["estimated"], &call["admitted_tokens"]),
            (&json!(false), &call["completion"]["usage"]["input_tokens"])
        );
        assert!(row["peak_host_bytes"].as_u64() > Some(140 << 20) && row["energy_joules"].is_null());
    }
    let receipt: Value = serde_json::from_str(&machine.read("out/receipt.json")).unwrap();
    let pin = &receipt["model_and_runtime"][0]["pin"];
    assert_eq!(json!([pin["quantization"], pin["memory"]["kv_bytes_per_token"]]), json!(["Q8_0", 23_040]));
    assert_eq!(
        json!([pin["settings"]["schemas"], pin["settings"]["tools"]]),
        json!([null, "the server drops tools from the prompt"])
    );
}

#[test]
fn a_cold_cache_stays_cold_and_rope_scaling_stretches_the_context() {
    let machine = llama_study(3);
    machine.edit(
        "study.toml",
        "context_tokens = 1024",
        "context_tokens = 10000\ncache = \"cold\"\ntemperature = 0.5\ntop_k = 1",
    );
    machine.edit("study.toml", "slots = 2", "slots = 1\ndeterministic = true\nkv_dtype = \"q8_0\"");
    machine.run(RUN).exits(2).says("this model holds 8192 tokens");
    append_to_study(&machine, "rope_scaling = { rope_type = \"yarn\", factor = 2.0 }");
    machine.ok(RUN).prints("3 completed");
    assert!(machine.rows("out").iter().all(|row| row["cache_hit_rate"] == 0.0));
}
