//! The real NVML bindings, against a stand-in library.

use serde_json::{Value, json};

use crate::support::endpoint::{Endpoint, echo};
use crate::support::gpus::{GIB, Gpus};
use crate::support::machine::{Machine, Process};
use crate::support::servers::{logged, served_study};
use crate::support::studies::{SLOTS, append_to_study, echo_study};
use crate::support::wait_until;

const RUN: &str = "run study.toml --out out";

/// A run whose endpoint has two GPUs, and holds its calls.
struct Bench {
    machine: Machine,
    gpus: Gpus,
    endpoint: Endpoint,
}

impl Bench {
    fn new(tasks: usize, settings: &str) -> Self {
        let endpoint = Endpoint::start(echo);
        let mut machine = echo_study(&endpoint.url, tasks);
        append_to_study(&machine, settings);
        Self { gpus: Gpus::install(&mut machine, 2), machine, endpoint }
    }

    /// Returns once `held` calls are in flight, after `answered` others.
    fn start(&self, answered: usize, held: usize) -> Process {
        self.endpoint.hold_after(answered);
        let run = self.machine.start(RUN);
        wait_until("calls", || self.endpoint.held() == held);
        self.gpus.wait_for_sample();
        run
    }

    /// Lets the calls end. Each counter then keeps moving by a millijoule, as an idle GPU's does.
    fn finish(&self, mut run: Process, counters: &[u64]) -> Vec<Value> {
        self.gpus.wait_for_sample();
        self.endpoint.release();
        let mut idle = 0;
        wait_until("the run", || {
            idle += 1;
            counters.iter().enumerate().for_each(|(gpu, counter)| self.gpus.set(gpu, "millijoules", counter + idle));
            run.has_ended()
        });
        run.wait().exits(0);
        self.machine.rows("out")
    }
}

fn sum(rows: &[Value], name: &str) -> f64 {
    rows.iter().map(|row| row[name].as_f64().unwrap()).sum()
}

#[test]
fn concurrent_rows_share_the_energy_and_time_of_two_gpus() {
    let bench = Bench::new(SLOTS, "gpus = [0, \"GPU-stand-in-1\"]\nprice_per_gpu_hour = 3600");
    let run = bench.start(0, SLOTS);
    for (gpu, used, counter) in [(0, 30 * GIB, 701_000_000), (1, 20 * GIB, 301_000_000)] {
        bench.gpus.set(gpu, "used", used);
        bench.gpus.set(gpu, "millijoules", counter);
    }
    bench.gpus.wait_for_sample();
    bench.gpus.set(0, "used", GIB);
    let rows = bench.finish(run, &[701_000_000, 301_000_000]);

    assert!((1_000_000.0..1_000_024.0).contains(&sum(&rows, "energy_joules")), "{rows:?}");
    assert!((sum(&rows, "gpu_seconds") - sum(&rows, "estimated_cost_usd")).abs() < 1e-6);
    // Shared time cannot exceed the longest row's on each GPU by much, where unshared time would be four times it.
    let longest = rows.iter().map(|row| row["wall_time_ms"].as_f64().unwrap() / 1000.0).fold(0.0, f64::max);
    assert!(sum(&rows, "gpu_seconds") < 2.0 * 2.0 * longest);
    for row in &rows {
        assert_eq!(json!([row["peak_vram_bytes"], row["peak_concurrent_calls"]]), json!([50 * GIB, SLOTS]));
        assert_eq!(row["details"]["gpu"]["uuids"], json!(["GPU-stand-in-0", "GPU-stand-in-1"]));
        assert!(row["energy_joules"].as_f64() > Some(0.0));
    }
    assert!(bench.machine.read("out/receipt.json").contains("Stand-in, 80.0 GiB, driver 999.1"));
    bench.machine.ok("report out").prints("joules").prints("50.0 GiB");
}

#[test]
fn a_counter_reset_makes_energy_null_for_the_rows_that_it_met() {
    let bench = Bench::new(2, "gpus = [0]");
    bench.machine.edit("study.toml", "slots = 4", "slots = 1");
    let run = bench.start(0, 1);
    bench.gpus.set(0, "millijoules", 7);
    let mut rows = bench.finish(run, &[7]);
    rows.sort_by_key(|row| row["energy_joules"].is_number());
    assert_eq!(
        rows[0]["details"]["gpu"]["unmeasured"],
        json!({"energy_joules": "the GPU's energy counter was reset during the row"})
    );
    assert_eq!(json!([rows[0]["energy_joules"], rows[0]["peak_vram_bytes"]]), json!([null, GIB]));
    assert!(rows[1]["energy_joules"].as_f64().unwrap() < 12.0);
    bench.machine.ok("report out").prints("energy_joules is null in 1 row: the GPU's energy counter was reset");
}

#[test]
fn unsupported_calls_give_null_with_a_reason() {
    let bench = Bench::new(1, "gpus = [0]");
    ["millijoules", "used", "processes"].into_iter().for_each(|figure| bench.gpus.unsupport(0, figure));
    bench.machine.ok(RUN).prints("gave no energy reading").prints("gave no memory reading");
    let row = &bench.machine.rows("out")[0];
    assert!(row["energy_joules"].is_null() && row["peak_vram_bytes"].is_null() && row["gpu_seconds"].is_number());
}

#[test]
fn another_process_on_the_gpu_is_noticed() {
    let bench = Bench::new(2, "gpus = [0]");
    bench.machine.edit("study.toml", "slots = 4", "slots = 1");
    bench.gpus.set(0, "processes", "41");
    let mut run = bench.start(1, 1);
    wait_until("the first row", || bench.machine.completed_tasks("out").len() == 1);
    bench.gpus.set(0, "processes", "41 42");
    run.wait_for_log("another process is on GPU 0");
    let mut memory: Vec<_> =
        bench.finish(run, &[1_000_000]).iter().map(|row| row["peak_vram_bytes"].as_u64()).collect();
    memory.sort_unstable();
    assert_eq!(memory, [None, Some(GIB)]);
    bench.machine.ok("report out").prints("energy_joules is null in 1 row: another process was on the GPU");
}

#[test]
fn passing_the_ceiling_stops_rows_at_no_cost_to_them() {
    let bench = Bench::new(6, "gpus = [0, 1]\ngpu_memory_ceiling = \"40 GiB\"");
    let run = bench.start(0, SLOTS);
    bench.gpus.set(1, "used", 41 * GIB);
    run.wait().exits(1).says("GPU 1 holds 41.0 GiB, over its `gpu_memory_ceiling` of 40.0 GiB");
    assert!(bench.machine.rows("out").iter().all(|row| row["outcome"] == "missing"));
    bench.gpus.set(1, "used", 40 * GIB);
    bench.endpoint.release();
    bench.machine.ok(RUN).prints("6 completed");
}

fn gpu_study(count: usize) -> (Machine, Gpus) {
    let mut machine = served_study("vllm", 2, json!({}));
    machine.unset_variable("CUDA_VISIBLE_DEVICES");
    let gpus = Gpus::install(&mut machine, count);
    (machine, gpus)
}

fn given_gpus(machine: &Machine) -> Vec<String> {
    let given = |launch: &Value| launch["env"]["CUDA_VISIBLE_DEVICES"].as_str().unwrap().to_owned();
    logged(machine, "launches").iter().map(given).collect()
}

#[test]
fn workers_on_one_node_take_gpus_of_their_own() {
    let (mut machine, gpus) = gpu_study(4);
    gpus.set(0, "processes", "41");
    machine.ok("run study.toml --out out --workers 2");
    assert_eq!(given_gpus(&machine), ["GPU-stand-in-1", "GPU-stand-in-2"]);

    let _coordinator = machine.start_coordinator("");
    append_to_study(&machine, "gpus = 2");
    machine.set_variable("CUDA_VISIBLE_DEVICES", "1,2,GPU-stand-in-3");
    let mut first = machine.start("worker --data a --config study.toml");
    first.wait_for_log(" serves ");
    assert_eq!(given_gpus(&machine)[2], "GPU-stand-in-1,GPU-stand-in-2");
    machine.run("worker --data b --config study.toml").exits(2).says("takes 2 GPUs, and 1 of the 3 here are free");
}

#[test]
fn a_mig_instance_has_memory_and_no_energy() {
    let (machine, gpus) = gpu_study(1);
    gpus.set(0, "instances", 2);
    append_to_study(&machine, "gpus = [\"MIG-stand-in-1\"]");
    machine.ok(RUN);
    let row = &machine.rows("out")[0];
    assert_eq!(
        json!([given_gpus(&machine), row["peak_vram_bytes"], row["energy_joules"]]),
        json!([["MIG-stand-in-1"], GIB, null])
    );
}

#[test]
fn without_a_gpu_its_figures_are_null_and_host_memory_is_recorded() {
    let machine = served_study("vllm", 1, json!({}));
    append_to_study(&machine, "price_per_gpu_hour = 2.5");
    machine.ok(RUN).says("GPU memory and energy will be null");
    let metrics = &machine.report("out")["conditions"][0]["metrics"];
    for name in ["peak_vram_bytes", "energy_joules", "gpu_seconds", "estimated_cost_usd"] {
        assert!(
            metrics[name]["mean"].is_null() && metrics[name]["reason"].as_str().unwrap().contains("no GPU"),
            "{name}"
        );
    }
    assert!(machine.rows("out")[0]["peak_host_bytes"].as_u64() > Some(10 << 20));
}
