//! The shared ledger on real etcd: its contract, its fence, its size, its loss, and TLS.

use std::sync::Arc;

use rtin_coordinator::election::Etcd;
use rtin_ledger::cluster::ClusterLog;
use rtin_ledger::shared::{Fence, Heads, Objects, SharedArchive};
use rtin_ledger::{Event, LedgerError};
use serde_json::Value;

use crate::support::endpoint::{Endpoint, echo};
use crate::support::machine::{Machine, fill};
use crate::support::services::{Coordinators, Server, ended_rows, s3_variables, wait_for_more_rows};
use crate::support::studies::echo_study;
use crate::support::{eventually, wait_until};

#[test]
fn a_bucket_and_a_volume_keep_the_contract_and_a_deposed_leader_is_fenced() {
    rtin_runtime::install_tls_provider();
    let (mut machine, runtime) = (Machine::new(), tokio::runtime::Runtime::new().unwrap());
    let (etcd, s3) = (Server::etcd(&machine, false), Server::s3(&mut machine));
    let settings = Etcd { endpoints: vec![etcd.url.clone()], ..Etcd::default() };
    let mut client = eventually("etcd", || runtime.block_on(settings.connect()).ok());
    for (prefix, location) in
        [("/bucket", "s3://ledger/some/prefix".to_owned()), ("/volume", machine.path("volume").display().to_string())]
    {
        let revision = runtime.block_on(client.put("leader", "", None)).unwrap().header().unwrap().revision();
        let archive = SharedArchive {
            objects: Objects::open(&location, s3_variables(&s3.url)).unwrap(),
            heads: Heads {
                client: client.kv_client(),
                prefix: prefix.into(),
                fence: Fence { key: "leader".into(), revision },
            },
            runtime: runtime.handle().clone(),
        };
        wait_until("the store to take writes", || {
            rtin_ledger::Archive::set_checkpoint(&archive, "probe", Some(b"x")).is_ok()
        });
        rtin_ledger::contract::check(&|| Arc::new(archive.clone()));

        let mut log = ClusterLog::open(&archive).unwrap();
        runtime.block_on(client.delete("leader", None)).unwrap();
        log.record(Event::SignerChanged { key: rtin_core::Digest::ZERO }).unwrap();
        assert!(matches!(log.commit(), Err(LedgerError::Fenced)));
        assert_eq!(ClusterLog::open(&archive).unwrap().state().signer, None);
    }
}

/// Its rows are slow enough to be committed one by one.
fn slow_study(tasks: usize) -> Machine {
    let machine = echo_study("", tasks);
    machine.edit("study.toml", "\"openai\"\nurl = \"\"\nslots = 4", "\"fixture\"\nslots = 1\ndelay_ms = 25");
    machine
}

#[test]
fn etcd_stays_small_and_can_be_rebuilt_from_the_store() {
    let mut machine = slow_study(5000);
    let mut etcd = Server::etcd(&machine, false);
    let storage = format!("--etcd {} --objects volume", etcd.url);
    let mut coordinators = Coordinators::start(&mut machine, 1, &storage);
    machine.write("short.toml", machine.read("study.toml").replace("[model]", "limit = 2\n[model]"));
    let _worker = machine.start("worker --data w --config study.toml");
    let finished = machine.ok("submit short.toml --out short --json").json()["run_id"].as_str().unwrap().to_owned();
    machine.ok("submit study.toml");

    let keys =
        |etcd: &Server| serde_json::from_str::<Value>(&etcd.etcdctl(&machine, "get / --prefix -w json")).unwrap();
    wait_for_more_rows(&machine, 200);
    let early = keys(&etcd);
    let look_back = format!("etcdctl --endpoints {} get / --rev {}", etcd.url, early["header"]["revision"]);
    wait_until("that history to be dropped", || machine.start_program(&look_back).wait().stderr.contains("compacted"));
    assert_eq!((&early["count"], &keys(&etcd)["count"]), (&5.into(), &5.into()));
    machine.run(&format!("rebuild {storage}")).exits(1).says("leads this cluster");
    machine.run(&format!("rebuild {storage} --etcd-prefix /drill")).exits(1).says("is using this store");

    let acknowledged = ended_rows(&machine);
    etcd.kill();
    std::fs::remove_dir_all(machine.path("etcd")).unwrap();
    etcd.start(&machine);
    coordinators.processes[0].take().unwrap().wait().exits(1).says("run `rtinctl rebuild`");
    machine.ok(&format!("rebuild {storage}")).prints("restored");
    machine.ok(&format!("rebuild {storage}")).prints("already current");
    coordinators.restart(&machine, 0);
    let reading = coordinators.process(0).wait_for_log(", reading ");
    let numbers: Vec<u64> = reading.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(numbers[0] + 64 <= numbers[1], "{reading}");
    assert!(ended_rows(&machine) >= acknowledged);
    wait_for_more_rows(&machine, 10);
    machine.ok(&format!("fetch {finished} --out again"));
    assert_eq!(
        machine.files("again").into_values().collect::<Vec<_>>(),
        machine.files("short").into_values().collect::<Vec<_>>()
    );
}

#[test]
fn etcd_with_tls_and_a_password_and_a_follower_that_passes_calls_on() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 5);
    machine.ok("credentials keys");
    let etcd = Server::etcd(&machine, true);
    ["user add root:etcd-password", "user grant-role root root", "auth enable"]
        .into_iter()
        .for_each(|step| drop(etcd.etcdctl(&machine, step)));
    let flags = format!(
        "--etcd {} --objects volume --etcd-ca keys/etcd-ca.crt --etcd-cert keys/etcd-tls.crt --etcd-key keys/etcd-tls.key \
         --etcd-user root --tokens keys --tls-cert keys/tls.crt --tls-key keys/tls.key",
        etcd.url
    );
    machine.set_variable("RTIN_CA", "keys/ca.crt");
    machine.set_variable("RTIN_ETCD_PASSWORD", "wrong-password");
    let refused = machine
        .run(&format!("coordinator --listen 127.0.0.1:0 --data c {flags}"))
        .exits(1)
        .says("authentication failed");
    assert!(!refused.stderr.contains("wrong-password"));

    machine.set_variable("RTIN_ETCD_PASSWORD", "etcd-password");
    let mut leader = machine.start(&format!("coordinator --listen 127.0.0.1:0 --data c {flags}"));
    leader.wait_for_log("leading the cluster");
    let mut follower = machine.start_coordinator(&flags);
    follower.wait_for_log("following the leader");
    let _worker = machine.start("worker --data w --config study.toml --token-file keys/worker.token");
    machine.run("runs").exits(2).says("needs a token");
    machine.ok("submit study.toml --out out --token-file keys/submitter.token").prints("5 completed");
    leader.signal("TERM");
    assert!(!leader.wait().exits(0).stderr.contains("etcd-password"));
    follower.wait_for_log("give every coordinator the same --key");
    machine.ok("runs --token-file keys/reader.token").prints("finished");
}

#[test]
fn a_coordinator_with_a_folder_waits_out_a_full_disk() {
    let mut machine = slow_study(150);
    let (mut coordinator, disk) = machine.start_on_small_disk("data", "coordinator --listen 127.0.0.1:0 --data data");
    machine.set_variable("RTIN_COORDINATOR", coordinator.wait_for_log("listening on ").split(' ').next().unwrap());
    let _worker = machine.start("worker --data w --config study.toml");
    let mut waiting = machine.start("submit study.toml --out out");
    wait_for_more_rows(&machine, 5);
    let filler = fill(&disk);
    waiting.wait_for_log("No space left on device");
    std::fs::remove_file(filler).unwrap();
    waiting.wait().exits(0).prints("150 completed");
}

#[test]
fn a_submission_that_does_not_fit_leaves_nothing_and_a_full_disk_lets_a_coordinator_start() {
    let mut machine = slow_study(10);
    let (mut first, disk) = machine.start_on_small_disk("data", "coordinator --listen 127.0.0.1:0 --data data");
    machine.set_variable("RTIN_COORDINATOR", first.wait_for_log("listening on ").split(' ').next().unwrap());
    let noise: String = (0..200_000).map(|line| rtin_core::Digest::of(line.to_string()).hex()).collect();
    let halves = [&noise[..noise.len() / 2], &noise[noise.len() / 2..]];
    machine.write("large.jsonl", halves.map(|half| format!("{{\"input\": \"{half}\", \"target\": \"x\"}}\n")).concat());
    machine.write("large.toml", machine.read("study.toml").replace("tasks.jsonl", "large.jsonl"));
    machine.run("submit large.toml --out out").exits(1).says("No space left");
    assert!(std::fs::read_dir(disk.join("runs")).unwrap().next().is_none() && !machine.path("out").exists());

    machine.ok("submit study.toml");
    // A second data folder on the same disk. Its coordinator has another key, which it must record before it leads.
    let second = disk.join("second");
    std::fs::create_dir_all(&second).unwrap();
    machine
        .start_program(&format!("cp -r {0}/runs {0}/cluster {0}/checkpoints -t {1}", disk.display(), second.display()))
        .wait()
        .exits(0);
    let filler = fill(&disk);
    let flags = format!("--data {} --key other.key", second.display());
    let mut started = machine.start(&format!("coordinator --listen 127.0.0.1:0 {flags}"));
    machine.set_variable("RTIN_COORDINATOR", started.wait_for_log("listening on ").split(' ').next().unwrap());
    started.wait_for_log("No space left");
    std::fs::remove_file(filler).unwrap();
    machine.ok("runs").prints("running");
}

#[test]
fn a_store_that_never_answers_does_not_hang_a_rebuild() {
    let mut machine = Machine::new();
    let (etcd, silent) = (Server::etcd(&machine, false), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for (name, value) in s3_variables(&format!("http://{}", silent.local_addr().unwrap())) {
        machine.set_variable(&name, &value);
    }
    machine
        .run(&format!("rebuild --etcd {} --objects s3://ledger/x", etcd.url))
        .exits(1)
        .says("did not answer in time");
}
