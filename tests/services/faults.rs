//! One run through every fault, on three coordinators, etcd and S3.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rtin_ledger::FolderStore;
use rtin_ledger::run::{Depth, Standing, replay};
use serde_json::json;

use crate::support::endpoint::{Endpoint, completion, echo};
use crate::support::machine::{Machine, Process, fill, without_place_and_time};
use crate::support::proxy::Proxy;
use crate::support::services::{Coordinators, S3_SECRET, Server, ended_rows, wait_for_more_rows};
use crate::support::studies::echo_study;
use crate::support::wait_until;

const TASKS: usize = 1500;

fn start_worker(machine: &Machine, name: &str, flags: &str) -> Process {
    machine.start(format!("worker --data {name} --name {name} --config study.toml {flags}").trim_end())
}

fn wait_until_it_holds_rows(machine: &Machine, name: &str) {
    wait_until(name, || {
        let listed: serde_json::Value =
            serde_json::from_str(&machine.run("workers --json").stdout).unwrap_or(json!([]));
        listed
            .as_array()
            .unwrap()
            .iter()
            .any(|own| own["name"] == name && own["leased_rows"] != 0 && own["reported_rows"] != 0)
    });
}

#[test]
fn every_row_ends_once_and_the_results_are_an_undisturbed_runs() {
    // Replies depend on the request alone. Until the faults are over they come slowly, so that rows remain.
    let pace = Arc::new(Mutex::new(Duration::ZERO));
    let own_pace = Arc::clone(&pace);
    let endpoint = Endpoint::start(move |call| {
        std::thread::sleep(*own_pace.lock().unwrap());
        if call.body["seed"].as_u64().unwrap() % 3 == 0 { completion("Final answer: other") } else { echo(call) }
    });
    let mut machine = echo_study(&endpoint.url, TASKS);
    machine.edit("study.toml", "[\"C0\"]", "[\"C0\", \"C1\"]");
    machine.ok("run study.toml --out undisturbed");
    *pace.lock().unwrap() = Duration::from_millis(60);

    let (mut etcd, mut s3) = (Server::etcd(&machine, false), Server::s3(&mut machine));
    let mut coordinators =
        Coordinators::start(&mut machine, 3, &format!("--etcd {} --objects s3://ledger/sweep", etcd.url));
    let proxies: Vec<_> = coordinators.addresses.iter().map(|address| Proxy::to(address)).collect();
    let through_proxies = proxies.iter().map(|proxy| proxy.address.as_str()).collect::<Vec<_>>().join(",");
    let mut distant = start_worker(&machine, "distant", &format!("--coordinator {through_proxies}"));
    let (cramped, disk) =
        machine.start_on_small_disk("cramped", "worker --data cramped --name cramped --config study.toml");
    let mut doomed = ["doomed-1", "doomed-2"].map(|name| Some(start_worker(&machine, name, "")));
    wait_until("a leader", || machine.run("runs").stdout.contains("phase"));
    let waiting = machine.start("submit study.toml --out out");
    // After each fault: rows flow again, and all that the ledger held before it is still there.
    let goes_on = |fault: &str| {
        eprintln!("{fault}: {} rows", ended_rows(&machine));
        wait_for_more_rows(&machine, 10);
        wait_until("the bundle so far", || machine.run("fetch --out so-far").stderr.contains("no receipt yet"));
    };
    goes_on("no fault");

    for (name, worker) in ["doomed-1", "doomed-2"].iter().zip(&mut doomed) {
        wait_until_it_holds_rows(&machine, name);
        worker.take().unwrap().kill();
    }
    machine.wait_for_status("doomed-2 is out of touch");
    let _reborn = start_worker(&machine, "doomed-1", "");
    goes_on("killed workers");

    let killed = coordinators.leader(&machine, &etcd);
    coordinators.processes[killed].take().unwrap().kill();
    wait_until("another leader", || coordinators.leader(&machine, &etcd) != killed);
    goes_on("killed leader");
    coordinators.restart(&machine, killed);

    let paused = coordinators.leader(&machine, &etcd);
    coordinators.process(paused).signal("STOP");
    wait_until("another leader", || coordinators.leader(&machine, &etcd) != paused);
    goes_on("paused leader");
    coordinators.process(paused).signal("CONT");
    wait_until("the old leader to step down", || {
        let log = coordinators.process(paused).log();
        let since = log.rsplit("leading the cluster").next().unwrap();
        (since.contains("lost the lead") || since.contains("another writer") || since.contains("etcd fails"))
            && since.contains("following")
    });
    goes_on("woken leader");

    etcd.kill();
    wait_until("status to blame etcd", || machine.run("status").stderr.contains("etcd fails"));
    etcd.start(&machine);
    goes_on("restarted etcd");

    s3.kill();
    wait_until("a leader to miss the store", || {
        (0..3).any(|own| coordinators.process(own).log().contains("the object store fails"))
    });
    s3.start(&machine);
    goes_on("restarted store");

    wait_until_it_holds_rows(&machine, "distant");
    proxies.iter().for_each(|proxy| proxy.faults.is_cut.store(true, Relaxed));
    wait_until("its leases to end", || {
        machine.run("workers").stdout.contains("cramped") && !machine.run("workers").stdout.contains("distant")
    });
    assert!(proxies.iter().any(|proxy| proxy.faults.bytes_lost.load(Relaxed) > 0));
    goes_on("cut-off worker");
    proxies.iter().for_each(|proxy| proxy.faults.is_cut.store(false, Relaxed));
    wait_until_it_holds_rows(&machine, "distant");
    assert!(!distant.has_ended());

    let mut filler = fill(&disk);
    // Each answered row frees its own file's room.
    wait_until("the spool to fail", || {
        filler = fill(&disk);
        cramped.log().contains("rows cannot be spooled")
    });
    goes_on("full disk");
    std::fs::remove_file(filler).unwrap();

    *pace.lock().unwrap() = Duration::ZERO;
    waiting.wait().exits(0);
    machine.ok("verify out");
    machine.ok("fetch --out so-far");
    assert_eq!(without_place_and_time(machine.rows("out")), without_place_and_time(machine.rows("undisturbed")));
    let (report, undisturbed) = (machine.report("out"), machine.report("undisturbed"));
    let passed = |report: &serde_json::Value| {
        report["comparisons"].as_array().unwrap().iter().find(|own| own["metric"] == "passed").cloned()
    };
    assert_eq!(passed(&report).unwrap(), passed(&undisturbed).unwrap());
    assert!(report["totals"]["starts"].as_u64() >= Some(5) && report["totals"]["lost_attempts"] != 0);

    let mut wins = BTreeMap::<u32, u32>::new();
    let ledger = Arc::new(FolderStore::at(machine.path("out/ledger")));
    replay(ledger, Depth::Fold, |_, attempt| {
        *wins.entry(attempt.record.index).or_default() += u32::from(attempt.standing == Standing::Won)
    })
    .unwrap();
    assert!(wins.len() == 2 * TASKS && wins.values().all(|wins| *wins == 1));
    assert!((0..3).all(|own| !coordinators.process(own).log().contains(S3_SECRET)));
}
