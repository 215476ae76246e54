//! Real etcd and a real S3 server, and coordinators on them.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::Value;

use super::machine::{Machine, Process};
use super::{eventually, wait_until};

pub const S3_SECRET: &str = "s3-secret-that-no-log-may-hold";

/// Below the range from which the system hands out ports, so that one is still free when its server restarts.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    loop {
        let port =
            10_000 + (std::process::id() % 100) as u16 * 200 + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// A server that can be killed and started again with its data.
pub struct Server {
    command: String,
    pub url: String,
    process: Option<Process>,
}

impl Server {
    pub fn start(&mut self, machine: &Machine) {
        self.process = Some(machine.start_program(&self.command));
        wait_until(&self.command, || TcpStream::connect(self.url.rsplit('/').next().unwrap()).is_ok());
    }

    pub fn kill(&mut self) {
        self.process.take().unwrap().kill();
        assert!(TcpStream::connect(self.url.rsplit('/').next().unwrap()).is_err());
    }

    /// With `tls`, it demands the certificate that `rtinctl credentials keys` made.
    pub fn etcd(machine: &Machine, tls: bool) -> Self {
        let url = format!("http{}://127.0.0.1:{}", if tls { "s" } else { "" }, free_port());
        let mut command = format!(
            "etcd --data-dir etcd --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls http://127.0.0.1:{}",
            free_port()
        );
        if tls {
            command += " --cert-file keys/etcd-tls.crt --key-file keys/etcd-tls.key --client-cert-auth --trusted-ca-file keys/etcd-ca.crt";
        }
        let mut server = Self { command, url, process: None };
        server.start(machine);
        server
    }

    /// It has the bucket `ledger`. The machine's later commands get its address and keys.
    pub fn s3(machine: &mut Machine) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        s3_variables(&url).iter().for_each(|(name, value)| machine.set_variable(name, value));
        std::fs::create_dir(machine.path("s3")).unwrap();
        let ports = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ];
        let ports: String = ports.iter().map(|name| format!(" -{name}={}", free_port())).collect();
        let command = format!(
            "weed server -dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.port={port}{ports} -s3.port.iceberg=0 \
             -master.telemetry=false -master.electionTimeout=1s -master.volumeSizeLimitMB=64 -volume.max=64 -volume.minFreeSpace=0"
        );
        let mut server = Self { command, url, process: None };
        server.start(machine);
        let create = || {
            let mut curl = Command::new("curl");
            curl.args([
                "-sf",
                "--noproxy",
                "*",
                "-X",
                "PUT",
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
                "-u",
                &format!("tests:{S3_SECRET}"),
            ]);
            curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", &format!("{}/ledger", server.url)])
                .output()
                .unwrap()
                .status
                .success()
        };
        wait_until("the bucket", create);
        server
    }

    pub fn etcdctl(&self, machine: &Machine, arguments: &str) -> String {
        let tls = if self.url.starts_with("https") {
            " --cacert keys/etcd-ca.crt --cert keys/etcd-tls.crt --key keys/etcd-tls.key"
        } else {
            ""
        };
        machine.start_program(&format!("etcdctl --endpoints {}{tls} {arguments}", self.url)).wait().exits(0).stdout
    }
}

pub fn s3_variables(url: &str) -> Vec<(String, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_ACCESS_KEY_ID", "tests"),
        ("AWS_SECRET_ACCESS_KEY", S3_SECRET),
        ("AWS_REGION", "us-east-1"),
    ];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// Coordinators that share etcd, a store and a key. The machine's later commands reach them all.
pub struct Coordinators {
    flags: String,
    pub addresses: Vec<String>,
    pub processes: Vec<Option<Process>>,
}

impl Coordinators {
    pub fn start(machine: &mut Machine, count: usize, flags: &str) -> Self {
        let addresses: Vec<_> = (0..count).map(|_| format!("http://127.0.0.1:{}", free_port())).collect();
        machine.set_variable("RTIN_COORDINATOR", &addresses.join(","));
        let mut all = Self { flags: flags.to_owned(), addresses, processes: (0..count).map(|_| None).collect() };
        (0..count).for_each(|position| all.restart(machine, position));
        all
    }

    pub fn restart(&mut self, machine: &Machine, position: usize) {
        let listen = self.addresses[position].trim_start_matches("http://");
        let mut process =
            machine.start(&format!("coordinator --listen {listen} --data c{position} --key signer.key {}", self.flags));
        process.wait_for_log("listening on");
        self.processes[position] = Some(process);
    }

    pub fn leader(&self, machine: &Machine, etcd: &Server) -> usize {
        eventually("a leader", || {
            let address = etcd.etcdctl(machine, "get /rtin/leader --print-value-only");
            self.addresses.iter().position(|own| own == address.trim())
        })
    }

    pub fn process(&mut self, position: usize) -> &mut Process {
        self.processes[position].as_mut().unwrap()
    }
}

/// The newest run's ended rows, once a leader answers.
pub fn ended_rows(machine: &Machine) -> u64 {
    let status: Value = eventually("a status", || serde_json::from_str(&machine.run("status --json").stdout).ok());
    ["completed", "context_overflow", "budget_exceeded", "error"]
        .iter()
        .map(|outcome| status["rows"][outcome].as_u64().unwrap())
        .sum()
}

pub fn wait_for_more_rows(machine: &Machine, more: u64) {
    let before = ended_rows(machine);
    wait_until("rows to flow", || ended_rows(machine) >= before + more);
}
