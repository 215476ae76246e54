//! TLS, tokens and keys: who is let in, and what a worker can report.

use rtin_core::envelope::{CHALLENGE_TYPE, Envelope, ROW_TYPE};
use rtin_core::keys::SecretKey;
use rtin_core::manifest::Manifest;
use rtin_core::pin::{Assurance, Pin};
use rtin_core::row::RowRecord;
use rtin_core::testing;
use rtin_proto::address::Coordinators;
use rtin_proto::connection::Connection;
use rtin_proto::v1::session_request::Message as Up;
use rtin_proto::v1::session_response::Message as Down;
use rtin_proto::v1::{GetBlobRequest, Heartbeat, Hello, SessionRequest, SessionResponse, Upload, UploadVerdict};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::endpoint::{Endpoint, echo};
use crate::support::studies::{SLOTS, echo_study};
use crate::support::wait_until;

const GUARDED: &str = "--tokens keys --tls-cert keys/tls.crt --tls-key keys/tls.key --key keys/signer.key";

#[test]
fn each_role_has_its_own_calls_and_no_secret_is_repeated() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 3);
    machine.ok("credentials keys");
    let made = machine.files("keys");
    machine.ok("credentials keys").says("Kept");
    assert_eq!(machine.files("keys"), made);
    let coordinator = machine.start_coordinator(GUARDED);
    machine.run("runs").exits(1).says("certificate").says("--ca");
    machine.set_variable("RTIN_CA", "keys/ca.crt");
    machine.run("runs --server-name other").exits(1).says("certificate");
    machine.run("runs").exits(2).says("needs a token");
    machine.write("wrong.token", "not-a-token-of-this-cluster");
    machine.run("runs --token-file wrong.token").exits(2).says("not one of this coordinator's");
    machine
        .run("runs --token-file keys/worker.token")
        .exits(2)
        .says("takes a reader's token, and the one given is a worker's");
    machine.run("submit study.toml --token-file keys/reader.token").exits(2).says("takes a submitter's token");
    machine
        .run("worker --data w --config study.toml --token-file keys/submitter.token")
        .exits(1)
        .says("takes a worker's token");

    let worker = machine.start("worker --data w --config study.toml --token-file keys/worker.token");
    machine.ok("submit study.toml --out out --token-file keys/submitter.token");
    machine.ok("fetch --out read --token-file keys/reader.token");
    machine.ok("verify read --trust keys/signer.pub");
    let said = [
        coordinator.log(),
        worker.log(),
        machine.ok("export out --transcripts").stdout,
        machine.read("out/receipt.json"),
    ]
    .concat();
    assert!(
        ["worker", "submitter", "reader"]
            .iter()
            .all(|role| !said.contains(machine.read(&format!("keys/{role}.token")).trim()))
    );

    let (old, address) = (machine.read("keys/reader.token"), machine.variable("RTIN_COORDINATOR"));
    machine.set_variable("RTIN_SETTINGS", "home/settings.toml");
    machine.write("home/settings.toml", "# mine\nlisten = \"127.0.0.1:1\"\n");
    machine.ok(&format!("login {address} --token-file keys/reader.token"));
    ["RTIN_COORDINATOR", "RTIN_CA"].into_iter().for_each(|name| machine.unset_variable(name));
    machine.ok("runs").prints("finished");
    assert!(
        machine.read("home/settings.toml").starts_with("# mine\nlisten")
            && !machine.read("home/settings.toml").contains(old.trim())
    );
    machine.write("keys/reader.token", "a-token-that-replaces-the-old-one\n");
    wait_until("the old token to lapse", || machine.run("runs").stderr.contains("not one of this coordinator's"));
}

#[test]
fn a_revoked_key_is_refused_for_good_and_its_rows_move() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 12);
    let coordinator = machine.start_coordinator("");
    endpoint.hold_after(2);
    let doomed = machine.start("worker --data a --name a --config study.toml");
    machine.ok("submit study.toml");
    wait_until("calls in flight", || endpoint.held() == SLOTS);
    machine.wait_for_status("2 completed");
    machine.run("revoke nobody").exits(2).says("no worker `nobody`");
    machine.ok("revoke a").prints("Revoked sha256:");
    doomed.wait().exits(1).says("is revoked");

    coordinator.kill();
    let _coordinator = machine.start_coordinator("");
    machine.run("worker --data a --name renamed --config study.toml").exits(1).says("is revoked");
    endpoint.release();
    let _worker = machine.start("worker --data b --name b --config study.toml");
    machine.ok("watch").prints("12 completed");
    machine.ok("fetch --out out");
    machine.ok("report out").prints("The key of a was revoked during the run");
    assert_eq!(machine.rows("out").iter().filter(|row| row["worker"] == "a").count(), 2);
}

/// A worker that speaks the API itself, and can send what no real one would.
struct Impostor {
    key: SecretKey,
    requests: mpsc::Sender<SessionRequest>,
    responses: Streaming<SessionResponse>,
}

fn pin() -> Pin {
    Pin::named("served", "openai", Assurance::Declared)
}

impl Impostor {
    async fn join(connection: &Connection, key: SecretKey, prover: &SecretKey) -> Result<Self, Status> {
        let hello = Hello {
            public_key: key.public().as_bytes().to_vec(),
            proof: Envelope::sign(CHALLENGE_TYPE, connection.cluster.challenge.clone(), prover).signature,
            suites: rtin_eval::runner::Runners(&[&rtin_tsp::TspSuite]).versions(),
            models: vec![pin().into()],
            slots: 1,
            ..Hello::default()
        };
        let (requests, queued) = mpsc::channel(8);
        requests.send(SessionRequest { message: Some(Up::Hello(hello)) }).await.unwrap();
        Ok(Self {
            key,
            requests,
            responses: connection.work().session(ReceiverStream::new(queued)).await?.into_inner(),
        })
    }

    async fn exchange(&mut self, message: Up) -> Option<Down> {
        self.requests.send(SessionRequest { message: Some(message) }).await.unwrap();
        self.responses.message().await.ok()??.message
    }

    /// Takes a lease, and returns a valid record of its row.
    async fn take_row(&mut self, connection: &Connection) -> RowRecord {
        let Some(Down::Lease(lease)) =
            self.exchange(Up::Heartbeat(Heartbeat { wanted_rows: 1, ..Heartbeat::default() })).await
        else {
            panic!("no lease")
        };
        let request = GetBlobRequest { run_id: lease.run_id.clone(), digest: lease.configuration_digest.clone() };
        let layout = Manifest::open(
            &connection.work().get_blob(request).await.unwrap().into_inner().message().await.unwrap().unwrap().data,
        )
        .unwrap();
        let row = layout.row(lease.rows[0].index).unwrap();
        let record = testing::record(&lease.run_id, lease.configuration_digest.parse().unwrap(), row, lease.lease, 1);
        RowRecord { pins: [("served".into(), pin().digest())].into(), ..record }
    }

    fn signed(&self, record: &RowRecord) -> Upload {
        let Envelope { payload, signature, .. } =
            Envelope::sign(ROW_TYPE, serde_json::to_vec(record).unwrap(), &self.key);
        Upload { id: 1, payload, signature, chunks: vec![testing::PAGE.into()] }
    }

    async fn upload(&mut self, upload: Upload) -> (UploadVerdict, String) {
        let Some(Down::Answer(answer)) = self.exchange(Up::Upload(upload)).await else { panic!("no answer") };
        (answer.verdict(), answer.reason)
    }
}

#[tokio::test]
async fn forged_replayed_and_unleased_rows_are_refused() {
    let mut machine = echo_study("http://127.0.0.1:1", 2);
    let _coordinator = machine.start_coordinator("");
    machine.ok("submit study.toml");
    machine.edit("study.toml", "seed = 7", "seed = 8");
    machine.ok("submit study.toml");
    let connection = Coordinators::new(&machine.variable("RTIN_COORDINATOR"), None, &Default::default())
        .unwrap()
        .connect()
        .await
        .unwrap();
    let [own, other] = [1, 2].map(|seed| SecretKey::from_seed([seed; 32]));
    let claimed = Impostor::join(&connection, own.clone(), &other).await;
    assert!(claimed.is_err_and(|status| status.code() == Code::FailedPrecondition));

    let mut worker = Impostor::join(&connection, own.clone(), &own).await.unwrap();
    let record = worker.take_row(&connection).await;
    let mut neighbour = Impostor::join(&connection, other.clone(), &other).await.unwrap();
    let others = neighbour.take_row(&connection).await;
    assert_ne!(record.run_id, others.run_id);

    let honest = worker.signed(&record);
    let altered =
        String::from_utf8(honest.payload.clone()).unwrap().replace("\"passed\":1", "\"passed\":0").into_bytes();
    let refused = [
        (Upload { payload: altered, ..honest.clone() }, "signature does not match"),
        (neighbour.signed(&others), "signature does not match"),
        (worker.signed(&RowRecord { run_id: record.run_id.clone(), ..others.clone() }), "another run"),
        (worker.signed(&RowRecord { index: 1, ..record.clone() }), "no such attempt was leased"),
        (worker.signed(&others), "not enrolled"),
    ];
    for (upload, why) in refused {
        let (verdict, reason) = worker.upload(upload).await;
        assert!(verdict == UploadVerdict::Refused && reason.contains(why), "{reason}");
    }
    assert_eq!(worker.upload(honest.clone()).await.0, UploadVerdict::Committed);
    let runs = machine.ok("runs --json").json();
    assert_eq!(runs.as_array().unwrap().iter().map(|run| run["rows"]["completed"].as_u64().unwrap()).sum::<u64>(), 1);
    let transcript = GetBlobRequest { run_id: record.run_id, digest: record.transcript[0].to_string() };
    assert_eq!(connection.work().get_blob(transcript).await.unwrap_err().code(), Code::NotFound);
    neighbour
        .requests
        .send(SessionRequest { message: Some(Up::Upload(Upload { payload: vec![0; 17 << 20], ..honest })) })
        .await
        .unwrap();
    assert_eq!(neighbour.responses.message().await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn health_and_reflection_need_no_token() {
    let mut machine = echo_study("http://127.0.0.1:1", 1);
    machine.ok("credentials keys");
    let _coordinator = machine.start_coordinator("--tokens keys");
    let channel =
        tonic::transport::Endpoint::from_shared(machine.variable("RTIN_COORDINATOR")).unwrap().connect().await.unwrap();
    for service in ["", "rtin.v1.RunService"] {
        let health =
            HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await.unwrap();
        assert_eq!(health.get_ref().status().as_str_name(), "SERVING");
    }
    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut listed =
        ServerReflectionClient::new(channel).server_reflection_info(tokio_stream::once(list)).await.unwrap();
    assert!(format!("{:?}", listed.get_mut().message().await).contains("rtin.v1.WorkService"));
}

#[test]
fn removing_a_token_cuts_off_its_connections() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 2);
    machine.ok("credentials keys");
    let _coordinator = machine.start_coordinator("--tokens keys");
    for role in ["worker", "reader"] {
        machine.write(&format!("old-{role}"), machine.read(&format!("keys/{role}.token")));
    }
    machine.set_variable("RTIN_TOKEN_FILE", "keys/submitter.token");
    endpoint.hold_after(0);
    let mut worker = machine.start("worker --data w --name w --config study.toml --token-file old-worker");
    machine.ok("submit study.toml");
    let mut watching = machine.start("watch --token-file old-reader");
    watching.wait_for_log("0/2 rows");
    wait_until("calls in flight", || endpoint.held() == 2);
    for role in ["worker", "reader"] {
        machine.write(&format!("keys/{role}.token"), format!("another-token-for-the-{role}"));
    }
    watching.wait().exits(2).says("not one of this coordinator's");
    worker.wait_for_log("not one of this coordinator's");
    endpoint.release();
    assert_eq!(machine.ok("status --json").json()["workers"], 0);
}

#[cfg(target_os = "linux")]
#[test]
fn the_port_that_run_opens_answers_nobody_else() {
    let endpoint = Endpoint::start(echo);
    let machine = echo_study(&endpoint.url, 1);
    endpoint.hold_after(0);
    let run = machine.start("run study.toml --out out");
    wait_until("a call in flight", || endpoint.held() == 1);
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap();
    let sockets: Vec<_> = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok()).collect();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let is_its_listener =
        |fields: &Vec<&str>| fields[3] == "0A" && sockets.contains(&format!("socket:[{}]", fields[9]).into());
    let listener = table.lines().map(|line| line.split_whitespace().collect()).find(is_its_listener).unwrap();
    let port = u16::from_str_radix(listener[1].split_once(':').unwrap().1, 16).unwrap();
    for command in ["runs", "fetch", "cancel x"] {
        machine.run(&format!("{command} --coordinator 127.0.0.1:{port}")).exits(2).says("needs a token");
    }
    endpoint.release();
    run.wait().exits(0);
}
