//! Studies whose server the worker launches, and the processes that come of them.

use std::process::Command;

use serde_json::{Value, json};

use super::machine::Machine;
use super::studies::echo_study;
use super::wait_until;

pub const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/server.py");

/// A model folder with the shape of Llama 3 8B, and 4,000 bytes of weights.
pub fn write_model(machine: &Machine, folder: &str) {
    let config = json!({"model_type": "llama", "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
        "hidden_size": 4096, "max_position_embeddings": 8192, "rope_theta": 500_000.0, "torch_dtype": "bfloat16"});
    let index = json!({"w": {"dtype": "BF16", "shape": [2000], "data_offsets": [0, 4000]}}).to_string();
    let weights = [&(index.len() as u64).to_le_bytes(), index.as_bytes(), &[0; 4000]].concat();
    machine.write(&format!("{folder}/config.json"), config.to_string());
    machine.write(&format!("{folder}/model.safetensors"), weights);
    machine.write(&format!("{folder}/tokenizer.json"), "{}");
    machine.write(&format!("{folder}/chat_template.jinja"), "{{ messages }}");
}

/// `echo_study`, on the stand-in server. `behaviour` is as server.py reads it.
pub fn served_study(kind: &str, tasks: usize, behaviour: Value) -> Machine {
    let mut machine = echo_study("", tasks);
    machine.edit(
        "study.toml",
        "\"openai\"\nurl = \"\"",
        &format!("\"{kind}\"\nprogram = \"{STAND_IN}\"\npath = \"model\""),
    );
    machine.write("behaviour.json", behaviour.to_string());
    machine.set_variable("CUDA_VISIBLE_DEVICES", "");
    write_model(&machine, "model");
    machine
}

/// The stand-in's `launches` or `calls`.
pub fn logged(machine: &Machine, what: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(machine.path(&format!("{what}.jsonl"))).unwrap_or_default();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn signal(pid: u64, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]).status().unwrap().success());
}

/// A zombie, which only waits for the machine's init, does not count.
pub fn is_alive(pid: u64) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn launched_pids(machine: &Machine) -> Vec<u64> {
    let launches = logged(machine, "launches");
    launches.iter().flat_map(|launch| launch["pids"].as_array().unwrap()).map(|pid| pid.as_u64().unwrap()).collect()
}

pub fn wait_for_call(machine: &Machine, word: &str, times: usize) {
    let asks = |call: &&Value| call["messages"].to_string().contains(&format!("Repeat {word}."));
    wait_until(word, || logged(machine, "calls").iter().filter(asks).count() >= times);
}
