//! The whole quickstart on the embedded runtime, beside llama-server on the same f32 weights.

use crate::support::studies::examples;
use crate::{Verdicts, peer, timed};

const MOST_RATIO: f64 = 1.25;

pub fn measure(verdicts: &mut Verdicts) {
    let machine = examples();
    // Each side has its weights on disk before it is timed.
    machine.ok("doctor --config quickstart.toml --start");
    peer(&machine, "f32_gguf HuggingFaceTB/SmolLM2-135M-Instruct f32.gguf");
    let runtime = "[model.runtime]\nkind = \"llama-server\"\npath = \"f32.gguf\"\ngpus = 0\nslots = 1\n";
    machine.write("llama.toml", machine.read("quickstart.toml") + runtime);
    // Each llama-server takes every core, so two are slower than one.
    let [(own, own_work), (llama, llama_work)] = [("quickstart", 2), ("llama", 1)].map(|(study, workers)| {
        let run = timed(machine.start(&format!("run {study}.toml --workers {workers} --json")));
        let report = run.ended.json();
        assert_eq!(report["result_state"], "VERIFIED_MECHANISM", "{study}");
        let [calls, read, written] =
            ["model_invocations", "input_tokens_total", "output_tokens_total"].map(|name| &report["totals"][name]);
        (run.seconds, format!("{calls} calls, {read} tokens in and {written} out"))
    });
    verdicts.judge(
        own <= MOST_RATIO * llama,
        format!(
            "quickstart: {own:.0} s for {own_work}, {:.2} × llama-server's {llama:.0} s for {llama_work}; the reach is {MOST_RATIO} ×",
            own / llama
        ),
    );
}
