//! 100,000 rows on a cluster for 20 minutes, through outages, a lying server, restarts, stray files and live fetches.
//! Its figures must be those of a calm run. It needs `etcd` and `etcdctl` in PATH.
//!
//!     cargo bench --features etcd --bench soak

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot go on fails")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use support::endpoint::{Call, Endpoint, Outage, Reply, echo_if, refusal};
use support::machine::{Machine, Process};
use support::services::{Coordinators, Server};
use support::studies::{comparison, start_worker_on};

const TASKS: usize = 50_000;
/// With four slots on each of three sound workers, this spreads the run over about twenty minutes.
const CALL: Duration = Duration::from_millis(105);
const BETWEEN_FAULTS: Duration = Duration::from_secs(15);
const OUTAGE: Duration = Duration::from_secs(12);
const REFUSALS: [u16; 5] = [500, 429, 400, 404, 503];

/// It depends on the request alone.
fn reply(call: &Call) -> Reply {
    echo_if(call, call.chance() < if call.plans() { 0.62 } else { 0.6 })
}

struct Cluster {
    machine: Machine,
    etcd: Server,
    coordinators: Coordinators,
    /// The last one lies.
    servers: Vec<(Outage, Endpoint)>,
    workers: Vec<Process>,
}

impl Cluster {
    fn start_worker(&self, number: usize) -> Process {
        start_worker_on(&self.machine, &format!("w{number}"), &self.servers[number].1.url)
    }

    fn restart_worker(&mut self, number: usize, signal: &str) {
        let worker = self.workers.remove(number);
        worker.signal(signal);
        worker.wait();
        self.workers.insert(number, self.start_worker(number));
    }

    /// Returns the fault's name.
    fn cause_fault(&mut self, round: usize, run: &str) -> &'static str {
        let (worker, status) = (round / 7 % 4, REFUSALS[round / 7 % REFUSALS.len()]);
        match round % 7 {
            0 => {
                self.servers.iter().for_each(|(outage, _)| outage.set(Some(status)));
                sleep(OUTAGE / 2);
                self.restart_worker(worker, "TERM");
                sleep(OUTAGE / 2);
                self.servers.iter().for_each(|(outage, _)| outage.set(None));
                "outages of every server, with a restart"
            }
            1 => {
                self.servers[worker].0.set(Some(status));
                sleep(OUTAGE);
                self.servers[worker].0.set(None);
                "outages of one server"
            }
            2 => {
                self.restart_worker(worker, "KILL");
                "killed workers"
            }
            3 | 4 => {
                let leader = self.coordinators.leader(&self.machine, &self.etcd);
                self.coordinators.process(leader).signal(if round % 7 == 3 { "KILL" } else { "STOP" });
                sleep(OUTAGE / 2);
                self.coordinators.processes[leader] = None;
                self.coordinators.restart(&self.machine, leader);
                "killed or frozen leaders"
            }
            5 => {
                for folder in [format!("volume/runs/{run}/commits"), "volume/runs".into(), "live/ledger".into()] {
                    self.machine.write(&format!("{folder}/Thumbs-{round}.db"), "stray");
                }
                "stray files"
            }
            _ => {
                self.machine.ok("fetch --out live");
                "live fetches"
            }
        }
    }
}

/// All of a report but what depends on time, on the machine, or on wasted attempts.
fn figures(report: &Value) -> Vec<Value> {
    let varies = |metric: &str| {
        metric.ends_with("_ms") || ["retried_calls", "peak_host_bytes", "peak_concurrent_calls"].contains(&metric)
    };
    let mut figures = vec![report["rows"].clone(), report["result_state"].clone(), report["hypotheses"].clone()];
    let comparisons = report["comparisons"].as_array().unwrap().iter();
    figures.extend(comparisons.filter(|comparison| !varies(comparison["metric"].as_str().unwrap())).cloned());
    for condition in report["conditions"].as_array().unwrap() {
        let metrics = condition["metrics"].as_object().unwrap().iter();
        figures.extend(metrics.filter(|(name, _)| !varies(name)).map(|(_, figure)| figure.clone()));
    }
    figures
}

fn main() {
    let calm = Endpoint::start(reply).forgetful();
    let mut machine = comparison(&calm.url, TASKS, "C1");
    machine.edit("study.toml", "[model]\n", "[model]\ncontext_tokens = 131072\n");
    let mut calm_run = machine.start("run study.toml --out calm --workers 4");
    while !calm_run.has_ended() {
        sleep(Duration::from_secs(1));
    }
    calm_run.wait().exits(0);

    let server = |lies: bool| {
        let outage = Outage::default();
        let endpoint = outage.or(move |call| match lies && call.plans() {
            true => refusal(400, "This model's maximum context length is 256 tokens."),
            false => reply(call),
        });
        (outage, endpoint.forgetful().taking(CALL))
    };
    let etcd = Server::etcd(&machine, false);
    let coordinators = Coordinators::start(&mut machine, 3, &format!("--etcd {} --objects volume", etcd.url));
    let servers = [false, false, false, true].map(server).into();
    let mut cluster = Cluster { machine, etcd, coordinators, servers, workers: Vec::new() };
    cluster.workers = (0..4).map(|number| cluster.start_worker(number)).collect();
    support::wait_until("the workers", || cluster.machine.run("workers").stdout.matches("connected").count() == 4);
    let (began, mut waiting) = (Instant::now(), cluster.machine.start("submit study.toml --out out"));
    let run = waiting.wait_for_log("Submitted as run ").trim_end_matches('.').to_owned();

    let mut faults = BTreeMap::<_, u32>::new();
    for round in 0.. {
        sleep(BETWEEN_FAULTS);
        assert!(!cluster.workers.iter_mut().any(Process::has_ended), "a worker has stopped");
        if waiting.has_ended() {
            break;
        }
        *faults.entry(cluster.cause_fault(round, &run)).or_default() += 1;
    }
    waiting.wait().exits(0);
    let minutes = began.elapsed().as_secs_f64() / 60.0;
    cluster.machine.ok("fetch --out live");
    let (report, calm) = (cluster.machine.report("out"), cluster.machine.report("calm"));
    println!(
        "{} in {minutes:.1} minutes, with {} wasted attempts, through {faults:?}",
        report["rows"], report["totals"]["waste"]["attempts"]
    );
    assert_eq!(report["rows"]["completed"], 2 * TASKS);
    assert_eq!(figures(&report), figures(&calm));
    println!("Its figures are those of a calm run.");
}
