//! Durable, signed one-call rows a second against nginx, beside lm-eval and Ray.

use std::net::TcpStream;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::json;

use crate::support::endpoint::completion;
use crate::support::machine::{Machine, Process};
use crate::support::services::{Coordinators, Server, free_port};
use crate::support::studies::echo_study;
use crate::support::wait_until;
use crate::{Verdicts, peer, thrice, timed};

const ROWS: usize = 60_000;
const CALL_BYTES: usize = 2000;
/// lm-eval's rate is the slope between two runs, which leaves its start-up out.
const LM_EVAL_ROWS: [usize; 2] = [200, 4200];
const RAY_ROWS: usize = 5000;

/// Random words, so that no two rows share much and the ledger cannot compress them away.
pub fn prose(seed: u64, bytes: usize) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let letter = |draw: u32| if draw.is_multiple_of(6) { ' ' } else { char::from(b'a' + ((draw >> 8) % 26) as u8) };
    (0..bytes).map(|_| letter(random.next_u32())).collect()
}

pub struct Nginx {
    pub url: String,
    _process: Process,
    _machine: Machine,
}

impl Nginx {
    pub fn start() -> Self {
        let (machine, port) = (Machine::new(), free_port());
        let mut reply = completion("Final answer: yes").1;
        reply["choices"][0]["index"] = 0.into();
        reply["usage"]["prompt_tokens"] = (CALL_BYTES / 4).into();
        let folders: String =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .; ")).concat();
        let server = format!("listen 127.0.0.1:{port}; default_type application/json; return 200 '{reply}';");
        let http = format!("access_log off; keepalive_requests 10000000; {folders} server {{ {server} }}");
        machine.write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ {http} }}"));
        let process =
            machine.start_program(&format!("nginx -e stderr -p {} -c nginx.conf", machine.path("").display()));
        wait_until("nginx", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("http://127.0.0.1:{port}/v1"), _process: process, _machine: machine }
    }
}

/// With no worked examples, a call is little more than its task.
pub fn study(url: &str, tasks: usize, slots: usize) -> Machine {
    let machine = echo_study(url, 0);
    let task = |n| format!("{}\n", json!({"id": n, "input": prose(n, CALL_BYTES), "target": "yes"}));
    machine.write("tasks.jsonl", (0..tasks as u64).map(task).collect::<String>());
    machine.edit("study.toml", "slots = 4", &format!("slots = {slots}\n\n[protocol]\nexamples = 0"));
    machine
}

fn require_verified(machine: &Machine) {
    assert_eq!(machine.ok("verify out --json").json()["rows"]["completed"], ROWS);
}

fn on_one_machine(url: &str) -> f64 {
    let machine = study(url, ROWS, 64);
    let seconds = timed(machine.start("run study.toml --out out")).seconds;
    require_verified(&machine);
    ROWS as f64 / seconds
}

fn through_etcd(url: &str) -> f64 {
    let mut machine = study(url, ROWS, 32);
    let etcd = Server::etcd(&machine, false);
    let _coordinator = Coordinators::start(&mut machine, 1, &format!("--etcd {} --objects volume", etcd.url));
    let _workers =
        ["a", "b"].map(|name| machine.start(&format!("worker --data {name} --name worker-{name} --config study.toml")));
    wait_until("both workers", || machine.run("workers").stdout.matches("worker-").count() == 2);
    let seconds = timed(machine.start("submit study.toml --out out")).seconds;
    require_verified(&machine);
    ROWS as f64 / seconds
}

pub fn measure(verdicts: &mut Verdicts) {
    let Nginx { url, .. } = &Nginx::start();
    let machine = study(url, RAY_ROWS, 1);
    let lm_eval = |rows: usize| peer(&machine, &format!("lm_eval_rows {url} {rows}")).ended.stdout;
    let seconds = |printed: String| printed.lines().last().unwrap().parse::<f64>().unwrap();
    // The first run fills its caches.
    lm_eval(1);
    let (lm_eval, lm_evals) = thrice(|| {
        let [few, many] = LM_EVAL_ROWS.map(|rows| seconds(lm_eval(rows)));
        (LM_EVAL_ROWS[1] - LM_EVAL_ROWS[0]) as f64 / (many - few)
    });
    let (ray, rays) = thrice(|| RAY_ROWS as f64 / seconds(peer(&machine, &format!("ray_rows {url}")).ended.stdout));
    let (local, locals) = thrice(|| on_one_machine(url));
    verdicts.judge(
        local >= 15.0 * lm_eval && local >= 4.0 * ray,
        format!(
            "rows a second: {locals:.0?}, {:.1} × lm-eval's {lm_evals:.0?} and {:.1} × Ray's {rays:.0?}; the reach is 15 × and 4 ×",
            local / lm_eval,
            local / ray
        ),
    );
    let (shared, shareds) = thrice(|| through_etcd(url));
    verdicts.judge(
        shared >= local / 2.0,
        format!("through etcd and two workers: {shareds:.0?}, {:.2} of that; the reach is 0.5", shared / local),
    );
}
