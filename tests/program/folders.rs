//! Ledgers in folders as they really are, over months of use.

use std::fs;

use crate::support::endpoint::{Endpoint, echo};
use crate::support::machine::{Machine, Process};
use crate::support::studies::{SLOTS, echo_study, examples};
use crate::support::wait_until;

const WORKER: &str = "worker --data w --config study.toml";

fn submit(machine: &Machine) -> String {
    machine.ok("submit study.toml").stdout.trim().to_owned()
}

/// A coordinator with one finished run, whose id is returned.
fn finished_run(endpoint: &Endpoint) -> (Machine, Process, String) {
    let mut machine = echo_study(&endpoint.url, 5);
    let coordinator = machine.start_coordinator("");
    let (_worker, run) = (machine.start(WORKER), submit(&machine));
    machine.ok("watch");
    (machine, coordinator, run)
}

#[test]
fn stray_files_are_passed_over_and_a_removed_run_stops_no_other() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 40);
    let coordinator = machine.start_coordinator("");
    let [removed_while_down, removed_while_open, kept] = [(); 3].map(|()| submit(&machine));
    coordinator.kill();
    for folder in ["cluster/lost+found", "runs/lost+found", "checkpoints/lost+found"] {
        fs::create_dir(machine.path(&format!("coordinator/{folder}"))).unwrap();
    }
    machine.write(&format!("coordinator/runs/{kept}/ledger/Thumbs.db"), "x");
    fs::remove_dir_all(machine.path(&format!("coordinator/runs/{removed_while_down}"))).unwrap();
    let _coordinator = machine.start_coordinator("");
    fs::remove_dir_all(machine.path(&format!("coordinator/runs/{removed_while_open}"))).unwrap();
    let _worker = machine.start(WORKER);
    machine.ok(&format!("watch {kept}"));
    for run in [removed_while_down, removed_while_open] {
        machine.run(&format!("watch {run}")).exits(1).says("its ledger is damaged");
    }
    assert!(machine.path("coordinator/runs/lost+found").exists());
    for command in ["verify", "report", "export"] {
        machine.ok(&format!("{command} coordinator/runs/{kept}"));
    }
}

#[test]
fn a_run_whose_tasks_are_lost_does_not_hold_its_workers() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 10);
    let _coordinator = machine.start_coordinator("");
    let broken = submit(&machine);
    let first = machine.files(&format!("coordinator/runs/{broken}/ledger")).into_keys().next().unwrap();
    fs::remove_file(machine.path(&first)).unwrap();
    let _worker = machine.start(WORKER);
    machine.run(&format!("watch {broken}")).exits(1).says("its ledger is damaged");
    machine.ok("submit study.toml --out out");
}

#[test]
fn a_growing_run_is_read_whole_and_makes_few_files() {
    let mut machine = echo_study("", 1500);
    machine.edit("study.toml", "\"openai\"\nurl = \"\"", "\"fixture\"\ndelay_ms = 10");
    let _coordinator = machine.start_coordinator("");
    let (_worker, run) = (machine.start(WORKER), submit(&machine));
    while !machine.path("copy/receipt.json").exists() {
        machine.ok("fetch --out copy");
        machine.ok(&format!("report coordinator/runs/{run} --no-html"));
    }
    assert!(machine.ok("verify copy --json").json()["segments"].as_u64() > Some(50));
    let ledger = machine.files(&format!("coordinator/runs/{run}/ledger"));
    assert_eq!(ledger.len(), 33);

    machine.ok("publish copy --to site");
    let (name, mut pack) = machine.files("site/ledger").pop_last().unwrap();
    pack.pop();
    machine.write(&name, pack);
    machine.run("verify site").exits(1);
}

#[test]
fn no_command_writes_into_a_coordinators_ledger() {
    let endpoint = Endpoint::start(echo);
    let (machine, coordinator, run) = finished_run(&endpoint);
    let (bundle, before) = (format!("coordinator/runs/{run}"), machine.files("coordinator/runs"));
    std::os::unix::fs::symlink(machine.path(&bundle), machine.path("link")).unwrap();
    machine.run(&format!("fetch --out {bundle}")).exits(2).says("a coordinator's ledgers");
    coordinator.kill();
    for command in [format!("rescore {bundle}"), "retry ./link".into(), format!("run study.toml --out {bundle}")] {
        machine.run(&command).exits(2).says("a coordinator's ledgers");
    }
    assert_eq!(machine.files("coordinator/runs"), before);
    machine.ok(&format!("rescore {bundle} --out copy"));
}

#[test]
fn an_archived_run_leaves_its_bundle_with_the_user_and_its_record_in_the_history() {
    let endpoint = Endpoint::start(echo);
    let (mut machine, coordinator, run) = finished_run(&endpoint);
    let open = submit(&machine);
    machine.run(&format!("runs --archive {open}")).exits(2).says("only a finished run");
    machine.ok(&format!("cancel {open}"));
    for _ in 0..2 {
        machine.ok(&format!("runs --archive {run} --out kept")).prints("archived");
    }
    machine.ok("verify kept");
    assert!(!machine.path(&format!("coordinator/runs/{run}")).exists());
    coordinator.kill();
    let _coordinator = machine.start_coordinator("");
    assert_eq!(machine.ok("runs --json").json()[0]["phase"], "archived");
    machine.run(&format!("fetch {run}")).exits(2).says("was archived");
    let _worker = machine.start(WORKER);
    machine.ok("submit study.toml --out later");
    assert_eq!(machine.report("later")["earlier_runs"][0]["run_id"], run);
}

#[test]
fn a_bundle_survives_git_on_windows_and_an_export_survives_head() {
    let machine = examples();
    machine.ok("run fixture.toml --out repository/out");
    let script = "cd repository && git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a \
                  && git clone -q -c core.autocrlf=true . ../clone";
    machine.start_in_shell(script).wait().exits(0);
    assert!(machine.read("clone/out/receipt.json").contains("\r\n"));
    machine.ok("verify clone/out --trust clone/out/signer.pub");
    machine.ok("rescore clone/out");
    machine.start_in_shell("\"$0\" export clone/out --format parquet | head -c 0").wait().exits(0);
}

#[test]
fn the_limit_on_open_files_is_raised_or_the_run_refused_at_once() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 300);
    machine.edit("study.toml", &format!("slots = {SLOTS}"), "slots = 300");
    let run = "exec \"$0\" run study.toml --out out";
    machine.start_in_shell(&format!("ulimit -n 256; {run}")).wait().exits(2).says("open files");
    endpoint.hold_after(0);
    let raised = machine.start_in_shell(&format!("ulimit -Sn 256; {run}"));
    wait_until("every slot to be in use", || endpoint.held() == 300);
    endpoint.release();
    raised.wait().exits(0);
}
