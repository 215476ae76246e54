//! vLLM and SGLang, against a stand-in: their flags, their replies, the probe and the pin.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::gpus::Gpus;
use crate::support::machine::Machine;
use crate::support::servers::{STAND_IN, logged, served_study, write_model};
use crate::support::studies::append_to_study;
use crate::support::{eventually, wait_until};

const RUN: &str = "run study.toml --out out";
const KINDS: [&str; 2] = ["vllm", "sglang"];

fn set_model(machine: &Machine, lines: &str) {
    machine.edit("study.toml", "[model.runtime]", &format!("{lines}\n[model.runtime]"));
}

fn columns(machine: &Machine, names: &[&str]) -> Value {
    machine.rows("out").iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

/// tests/reference/server_sources.py checks the expected flags and keys against the servers' sources.
#[test]
fn flags_and_requests_follow_the_pin_and_the_budget() {
    let expected: Value = serde_json::from_str(include_str!("../reference/server-interface.json")).unwrap();
    for kind in KINDS {
        let mut machine = served_study(kind, 1, json!({}));
        machine.unset_variable("CUDA_VISIBLE_DEVICES");
        Gpus::install(&mut machine, 2);
        set_model(
            &machine,
            "context_tokens = 32768\ntemperature = 0.6\ntop_p = 0.95\ntop_k = 20\nreasoning_effort = \"low\"\n\
             chat_template_args = { enable_thinking = true }\ncache = \"cold\"",
        );
        append_to_study(
            &machine,
            "gpus = 2\nkv_dtype = \"fp8_e4m3\"\ndeterministic = true\ntool_parser = \"hermes\"\nreasoning_parser = \"qwen3\"\n\
             chat_template = \"model/chat_template.jinja\"\nrope_scaling = { rope_type = \"yarn\", factor = 4.0 }\n\
             args = [\"--trust-remote-code\"]\n[[budget]]\nname = \"b\"\npeak_memory = \"5 GiB\"",
        );
        machine.ok(RUN);

        let (launch, mut call) = (logged(&machine, "launches").remove(0), logged(&machine, "calls").remove(0));
        let mut args: Vec<String> = serde_json::from_value(launch["args"].clone()).unwrap();
        let (folder, mut env) = (machine.path("").canonicalize().unwrap(), launch["env"].clone());
        for position in 1..args.len() {
            let varies = ["--port", "--api-key"].contains(&args[position - 1].as_str());
            args[position] = if varies { "*".into() } else { args[position].replace(folder.to_str().unwrap(), ".") };
        }
        env.get_mut("VLLM_API_KEY").into_iter().for_each(|key| *key = "*".into());
        ["messages", "seed", "cache_salt"].into_iter().for_each(|key| *call.get_mut(key).unwrap() = "*".into());
        let found = json!({"args": args.join(" "), "env": env, "request": call});
        assert_eq!(found, expected[kind], "{found}");

        let receipt: Value = serde_json::from_str(&machine.read("out/receipt.json")).unwrap();
        let model = &receipt["model_and_runtime"][0];
        assert_eq!(
            json!([model["cache"], model["top_k"], model["pin"]["settings"]["tool_parser"]]),
            json!(["cold", 20, "hermes"])
        );
        assert_eq!(
            model["pin"]["memory"],
            json!({"weights_bytes": 4000, "overhead_bytes": 4u64 << 30, "kv_bytes_per_token": 65_536})
        );
    }
}

#[test]
fn each_bad_reply_has_its_own_outcome() {
    for kind in KINDS {
        let faults = json!({"word0": "overflow", "word1": "abort", "word2": "no_usage", "word3": "truncate"});
        let machine = served_study(kind, 5, json!({"faults": faults}));
        machine.edit("tasks.jsonl", "Repeat word3.", &format!("Repeat word3.{}", " more".repeat(60)));
        machine.run(RUN).exits(1).prints("error (truncated)").prints("finish_reason abort");
        let expected = json!([
            ["context_overflow", false, 1],
            ["error", false, 3],
            ["completed", true, 1],
            ["error", false, 1],
            ["completed", true, 1]
        ]);
        assert_eq!(columns(&machine, &["outcome", "passed", "attempts"]), expected);
        let rows = machine.ok("export out --transcripts").json_lines();
        let call = &rows[4]["transcript"]["calls"][0];
        assert_eq!((&call["estimated"], &call["admitted_tokens"]), (&json!(false), &rows[4]["input_tokens_total"]));
        assert!(rows[2]["total_tokens"].is_null() && rows[4]["peak_concurrent_calls"].as_u64() >= Some(1));
        assert_eq!(machine.report("out")["conditions"][0]["waste"]["model_invocations"], 4);
    }
}

#[test]
fn reasoning_is_charged_apart_and_a_run_that_cuts_it_off_warns_at_once() {
    for kind in KINDS {
        let machine = served_study(kind, 8, json!({"thinks": true}));
        machine.write("hold-word7", "");
        let mut run = machine.start(RUN);
        assert!(run.wait_for_log("cut off while it is still thinking").contains("`max_output_tokens` (16)"));
        std::fs::remove_file(machine.path("hold-word7")).unwrap();
        run.wait().exits(0).prints("reasoning tokens");
        // The answer is in the reasoning, which is never scored.
        assert_eq!(
            columns(&machine, &["passed", "reasoning_tokens_total", "output_tokens_total"]),
            json!(vec![(false, 15, 16); 8])
        );

        machine.edit("study.toml", "max_output_tokens = 16", "max_output_tokens = 32");
        std::fs::remove_dir_all(machine.path("out")).unwrap();
        assert!(!machine.ok(RUN).stderr.contains("cut off"));
        assert_eq!(
            columns(&machine, &["passed", "reasoning_tokens_total", "output_tokens_total"]),
            json!(vec![(true, 15, 18); 8])
        );
    }
}

#[test]
fn a_cold_study_gets_no_cache_even_from_a_warm_server() {
    let mut machine = served_study("vllm", 6, json!({}));
    let _coordinator = machine.start_coordinator("");
    machine.write("worker.toml", machine.read("study.toml").replace("slots = 4", "slots = 1"));
    let _worker = machine.start("worker --data w --config worker.toml");
    let hits = |out: &str| {
        machine.ok(&format!("submit study.toml --out {out}"));
        machine.report(out)["conditions"][0]["metrics"]["cache_hit_rate"]["pooled"]["numerator"].clone()
    };
    assert_eq!(hits("warm"), 5 * 4);
    set_model(&machine, "cache = \"cold\"");
    assert_eq!(hits("cold"), 0);

    machine.write("behaviour.json", json!({"always_caches": true}).to_string());
    machine.run(RUN).exits(1).says("took 4 tokens from its cache");
    assert!(machine.completed_tasks("out").is_empty());
}

#[test]
fn the_probe_keeps_a_study_from_a_server_that_lacks_what_it_needs() {
    let machine = served_study("vllm", 1, json!({"ignores_schemas": true}));
    machine.ok("run study.toml --out plain");
    machine.edit("study.toml", "[\"C0\"]", "[\"C0\", \"C4\"]");
    machine.run(RUN).exits(2).says("the server ignores schemas").says("constrain = \"nothing\"");

    let runtime = machine.read("study.toml").split_once("[model]").unwrap().1.to_owned();
    let study = "name = \"t\"\nsuite = \"heldout\"\nconditions = [\"FULL\"]\ncatalog_sizes = [100]\n\
                 tasks = { source = \"builtin:dev\", limit = 1 }\nprotocol = { calling = \"native\" }\n[model]";
    machine.write("study.toml", format!("{study}{runtime}"));
    machine.run(RUN).exits(2).says("the server refuses tools").says("`tool_parser`");
    machine.write("unparsed.toml", machine.read("study.toml").replace("\"vllm\"", "\"sglang\""));
    machine.run("run unparsed.toml").exits(2).says("no parser for tool calls");
    machine.write("behaviour.json", json!({"drops_tools": true}).to_string());
    append_to_study(&machine, "tool_parser = \"hermes\"");
    machine.run(RUN).exits(2).says("the server drops tools");

    machine.write("behaviour.json", json!({"miscounts": 2}).to_string());
    machine.run(RUN).exits(1).says("counts 3 tokens in a prompt and then charges 5");
    machine.write("behaviour.json", json!({"cache_tokens": 4000}).to_string());
    machine.edit("study.toml", "\"vllm\"", "\"sglang\"");
    machine.run(RUN).exits(1).says("it holds 4000 tokens");
    assert!(!machine.path("out").exists());
}

#[test]
fn a_worker_with_another_pin_gets_no_rows_and_status_names_the_field() {
    let mut machine = served_study("vllm", 2, json!({}));
    let _coordinator = machine.start_coordinator("");
    machine.write("hold-word1", "");
    machine.ok("submit study.toml");
    let _first = machine.start("worker --data first --name first --config study.toml");
    machine.wait_for_status("1 completed");

    let changes =
        [("weights", "model.safetensors"), ("tokenizer", "tokenizer.json"), ("chat_template", "chat_template.jinja")];
    for (field, file) in changes.into_iter().chain([("runtime_version", "README")]) {
        write_model(&machine, field);
        let path = format!("{field}/{file}");
        machine.write(&path, [std::fs::read(machine.path(&path)).unwrap_or_default(), b" ".to_vec()].concat());
        if field == "runtime_version" {
            machine.write("behaviour.json", json!({"version": "2.0"}).to_string());
        }
        machine.write(
            "other.toml",
            machine.read("study.toml").replace("path = \"model\"", &format!("path = \"{field}\"")),
        );
        let _other = machine.start(&format!("worker --data w-{field} --name other --config other.toml"));
        machine.wait_for_status(&format!("other is passed over: {field} is "));
    }
    assert_eq!(logged(&machine, "calls").len(), 2);

    set_model(&machine, &format!("pin = {{ weights = \"sha256:{}\" }}", "0".repeat(64)));
    machine.ok("submit study.toml");
    machine.wait_for_status("but the study pins sha256:0000");
}

#[test]
fn an_unknown_architecture_asks_for_its_figures_when_memory_is_limited() {
    let machine = served_study("vllm", 1, json!({}));
    machine.edit("model/config.json", "llama", "jamba");
    machine.ok("run study.toml --out unlimited");
    assert!(machine.rows("unlimited")[0]["peak_needed_bytes"].is_null());
    append_to_study(&machine, "[[budget]]\nname = \"b\"\npeak_memory = \"2 GiB\"");
    machine.run(RUN).exits(2).says("`jamba` is not known").says("`kv_per_token` under [model.memory]");
    set_model(&machine, "memory = { weights = \"1 GiB\", kv_per_token = 1000 }");
    machine.ok(RUN);
    let row = &machine.rows("out")[0];
    assert_eq!(row["peak_needed_bytes"], (1 << 30) + 1000 * row["total_tokens"].as_u64().unwrap());
}

#[test]
fn a_setting_that_cannot_work_is_refused_before_any_launch() {
    let cases = [
        ("args = [\"--max_model_len=9\"]", "set `context_tokens`"),
        ("args = [\"--foo 1\"]", "separate items"),
        ("env = { HF_TOKEN = \"x\" }", "published in the receipt"),
        ("kv_cache = \"10 MiB\"", "one context takes 1.0 GiB"),
        ("url = \"http://127.0.0.1:1\"", "remove `url`"),
        ("env = { VLLM_BATCH_INVARIANT = \"1\" }", "set `deterministic`"),
        ("gpus = [0]", "none can be chosen"),
        ("gpus = \"all\"", "such as [0, 1]"),
        ("top_k = 20", "under [model]"),
        ("chat_template = \"absent\"", "absent"),
    ];
    for (line, advice) in cases {
        let machine = served_study("vllm", 1, json!({}));
        append_to_study(&machine, line);
        machine.run(RUN).exits(2).says("study.toml, line").says(advice);
        assert!(logged(&machine, "launches").is_empty());
    }
}

#[test]
fn a_windowed_model_is_sized_by_its_window_and_quantization_is_found_in_its_own_file() {
    let mut machine = served_study("vllm", 1, json!({}));
    machine.unset_variable("CUDA_VISIBLE_DEVICES");
    Gpus::install(&mut machine, 1).set(0, "total", 10u64 << 30);
    machine.edit("model/config.json", "\"llama\"", "\"mistral\",\"sliding_window\":4096");
    machine.edit("model/config.json", "8192", "131072");
    machine.write("model/hf_quant_config.json", json!({"quantization": {"quant_algo": "FP8"}}).to_string());
    set_model(&machine, "context_tokens = 131072");
    machine.ok(RUN);
    assert!(machine.read("out/receipt.json").contains("\"quantization\": \"FP8\""));
}

struct Sidecar(std::process::Child);

impl Sidecar {
    fn start(machine: &Machine, port: u64) -> (Self, u64) {
        let before = logged(machine, "launches").len();
        let flags = format!("--served-model-name served --max-model-len 8192 --port {port}");
        let mut command = Command::new(STAND_IN);
        command
            .arg("serve")
            .arg(machine.path("model"))
            .args(flags.split(' '))
            .current_dir(machine.path(""))
            .stderr(Stdio::null());
        let sidecar = Self(command.spawn().unwrap());
        (sidecar, eventually("the sidecar", || logged(machine, "launches").get(before)?["port"].as_u64()))
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_sidecar_is_verified_only_by_its_files_and_checked_again_when_it_returns() {
    let machine = served_study("vllm", 3, json!({}));
    let (sidecar, port) = Sidecar::start(&machine, 0);
    machine.edit("study.toml", &format!("program = \"{STAND_IN}\""), &format!("url = \"http://127.0.0.1:{port}/v1\""));
    machine.write("unseen.toml", machine.read("study.toml").replace("path = \"model\"", ""));
    machine.ok("run unseen.toml").prints("pin declared").prints("could not see the files");
    write_model(&machine, "other");
    machine.write("other.toml", machine.read("study.toml").replace("\"model\"", "\"other\""));
    machine.run("run other.toml").exits(1).says("the same absolute path");

    machine.write("hold-word2", "");
    let mut run = machine.start(RUN);
    wait_until("two rows", || machine.completed_tasks("out").len() == 2);
    drop(sidecar);
    run.wait_for_log("waiting for it");
    machine.write("behaviour.json", json!({"version": "2.0"}).to_string());
    let (changed, _) = Sidecar::start(&machine, port);
    run.wait().exits(1).says("came back changed: runtime_version is 2.0");

    drop(changed);
    machine.write("behaviour.json", "{}");
    std::fs::remove_file(machine.path("hold-word2")).unwrap();
    let _restored = Sidecar::start(&machine, port);
    machine.ok(RUN).says("1 row to go").prints("pin verified").prints("did not launch its server");
}
