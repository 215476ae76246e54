//! Traces over OTLP, the terminal's waterfall, metrics and logs.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::Value;

use crate::support::endpoint::{Endpoint, echo, refusal, serve};
use crate::support::machine::{Machine, Process};
use crate::support::studies::{echo_study, examples};
use crate::support::wait_until;

/// An OTLP receiver. Each span is kept with the name of the service that sent it.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.take(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

impl Collector {
    fn take(&self, request: ExportTraceServiceRequest) {
        for sent in request.resource_spans {
            let name = sent.resource.unwrap().attributes.into_iter().find(|own| own.key == "service.name").unwrap();
            let service = format!("{:?}", name.value).split('"').nth(1).unwrap().to_owned();
            self.0
                .lock()
                .unwrap()
                .extend(sent.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| (service.clone(), span)));
        }
    }

    fn spans(&self) -> Vec<(String, Span)> {
        self.0.lock().unwrap().clone()
    }

    fn over_http(machine: &mut Machine) -> (Self, tokio::runtime::Runtime) {
        let collector = Self::default();
        let own = collector.clone();
        let receive = async move |body: Bytes| own.take(ExportTraceServiceRequest::decode(body).unwrap());
        let (origin, server) = serve(axum::Router::new().route("/v1/traces", axum::routing::post(receive)));
        machine.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &origin);
        machine.set_variable("OTEL_BSP_SCHEDULE_DELAY", "100");
        (collector, server)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The span and all below it, in the order in which they began, as `service: parent/name`.
fn tree(spans: &[(String, Span)], parent: &[u8], path: &str) -> Vec<String> {
    let mut children: Vec<_> = spans.iter().filter(|(_, span)| span.parent_span_id == parent).collect();
    children.sort_by_key(|(_, span)| span.start_time_unix_nano);
    let below = |(service, span): &(String, Span)| {
        let path = format!("{path}/{}", span.name);
        [vec![format!("{service}: {path}")], tree(spans, &span.span_id, &path)].concat()
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn a_rows_trace_spans_coordinator_worker_phase_child_call_and_commit() {
    let mut machine = examples();
    let (collector, _server) = Collector::over_http(&mut machine);
    machine.write(
        "study.toml",
        "name = \"t\"\nsuite = \"tsp\"\nconditions = [\"C5-forced\"]\nmodel = { id = \"m\", runtime.kind = \"fixture\" }\n\
         tasks = { source = \"builtin:dev\", families = [\"synthesis\"], limit = 1 }\n",
    );
    let _coordinator = machine.start_coordinator("");
    let _worker = machine.start("worker --data w --config study.toml");
    machine.ok("submit study.toml --out out");
    let has = |name: &str| collector.spans().iter().any(|(_, span)| span.name == name);
    wait_until("the spans", || has("run t") && has("score"));

    let (trace_id, spans) = (machine.rows("out")[0]["trace_id"].clone(), collector.spans());
    let (own, others): (Vec<_>, Vec<_>) = spans.into_iter().partition(|(_, span)| trace_id == hex(&span.trace_id));
    let found = tree(&own, &[], "");
    assert_eq!(found.len(), own.len(), "a span has no parent");
    for expected in [
        "rtin-coordinator: /row C5-forced",
        "rtin-worker: /row C5-forced/attempt 1/beginning/chat m",
        "rtin-worker: /row C5-forced/attempt 1/middle/child-1/chat m",
        "rtin-worker: /row C5-forced/attempt 1/end/chat m",
        "rtin-coordinator: /row C5-forced/commit",
    ] {
        assert!(found.iter().any(|line| line == expected), "no {expected} in {found:#?}");
    }
    let span = |name: &str| &own.iter().find(|(_, span)| span.name == name).unwrap().1;
    let link = &span("row C5-forced").links[0];
    let other = |name: &str| &others.iter().find(|(_, span)| span.name == name).unwrap().1;
    assert_eq!((&link.trace_id, &link.span_id), (&other("run t").trace_id, &other("run t").span_id));
    assert!(other("ledger commit").attributes.iter().any(|attribute| attribute.key == "rtin.run.id"));
    assert!(others.iter().any(|(_, span)| span.name.starts_with("rtin.v1.") && span.name.ends_with("/GetBlob")));
    let attributes: BTreeSet<_> =
        span("chat m").attributes.iter().filter_map(|own| own.key.strip_prefix("gen_ai.")).collect();
    let required = [
        "operation.name",
        "provider.name",
        "request.model",
        "usage.input_tokens",
        "usage.output_tokens",
        "response.finish_reasons",
    ];
    assert!(attributes.is_superset(&required.into()) && !attributes.contains("input.messages"));

    let drawn = machine.ok("trace out 0 --json").json();
    assert_eq!((&drawn["trace_id"], drawn["spans"].as_array().unwrap().len()), (&trace_id, own.len()));
    machine.ok("trace out 0").prints("      child-1").prints("####");
}

#[test]
fn grpc_export_has_errors_and_prompts_once_asked_for() {
    let endpoint =
        Endpoint::start(
            |call| if call.task() == 0 && call.number < 5 { refusal(500, "private words") } else { echo(call) },
        );
    let mut machine = echo_study(&endpoint.url, 1);
    let collector = Collector::default();
    let (origin, _server) =
        serve(tonic::service::Routes::new(TraceServiceServer::new(collector.clone())).into_axum_router());
    machine.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &origin);
    machine.set_variable("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    machine.set_variable("OTEL_SERVICE_NAME", "lab");
    machine.set_variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    machine.ok("run study.toml --out out");
    let sent = format!("{:?}", collector.spans());
    assert!(tree(&collector.spans(), &[], "").contains(&"lab: /row C0/attempt 2".to_owned()));
    assert!(sent.contains("Repeat word0.") && sent.contains("error.type") && !sent.contains("private words"));
}

#[test]
fn a_run_does_not_wait_for_a_collector_that_never_answers() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 200);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    machine.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", silent.local_addr().unwrap()));
    // One export would outlast the test's patience, and the queue is full after a few rows.
    machine.set_variable("OTEL_EXPORTER_OTLP_TIMEOUT", "9000000");
    machine.set_variable("OTEL_BSP_MAX_QUEUE_SIZE", "16");
    machine.ok("run study.toml --out out").prints("200 completed");
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_ok());
}

fn get(process: &mut Process, path: &str) -> String {
    let mut stream =
        TcpStream::connect(process.wait_for_log("metrics are at http://").split('/').next().unwrap()).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).map(|_| reply).unwrap()
}

#[test]
fn metrics_cover_the_dashboard_and_logs_can_be_json() {
    let endpoint = Endpoint::start(echo);
    let mut machine = echo_study(&endpoint.url, 7);
    #[cfg(target_os = "linux")]
    {
        crate::support::gpus::Gpus::install(&mut machine, 1);
        crate::support::studies::append_to_study(&machine, "gpus = [0]");
    }
    machine.set_variable("RTIN_METRICS_LISTEN", "127.0.0.1:0");
    let mut coordinator = machine.start_coordinator("");
    machine.ok("submit study.toml");
    wait_until("the queue's depth", || {
        get(&mut coordinator, "/metrics").contains("rtin_open_rows{model=\"served\"} 7")
    });
    let mut worker = machine.start("worker --data w --config study.toml --log-format json");
    machine.ok("watch");
    wait_until("an empty queue", || get(&mut coordinator, "/metrics").contains("rtin_open_rows{model=\"served\"} 0"));

    let exposed = get(&mut coordinator, "/metrics") + &get(&mut worker, "/metrics");
    for line in [
        "rtin_leader 1",
        "rtin_attempts_total{outcome=\"completed\"} 7",
        "rtin_worker_tokens_total{kind=\"input\"} 1400",
    ] {
        assert!(exposed.contains(line), "no {line} in {exposed}");
    }
    let words =
        include_str!("../../deploy/grafana-dashboard.json").split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let charted: BTreeSet<_> = words.filter(|word| word.starts_with("rtin_")).collect();
    let is_exposed = |name: &&str| exposed.contains(&format!("\n{name}")) || !cfg!(target_os = "linux");
    assert!(charted.len() > 10 && charted.iter().all(is_exposed), "{charted:?}");
    assert!(["/healthz", "/readyz"].iter().all(|path| get(&mut worker, path).contains(" 200 ")));
    let lines: Vec<Value> = worker.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "info" && line["time"].is_string()));
}
